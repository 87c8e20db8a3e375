//! `--device`, `--precision` and `vwci doctor` without a GPU, and the portable kernels, which run the
//! same tensor operations on the CPU as on one.

use crate::support::{Outcome, Sandbox, TINY_RECIPE};

fn portable(sandbox: &Sandbox, arguments: &str) -> Outcome {
    let mut command = sandbox.command(arguments);
    command
        .env("VWCI_KERNELS", "portable")
        .output()
        .unwrap()
        .into()
}

#[test]
#[cfg(not(any(feature = "cuda", feature = "cudnn")))]
fn a_build_without_cuda_names_the_command_that_makes_one() {
    let sandbox = Sandbox::new();
    for command in ["train", "bench", "doctor", "evaluate run", "data list"] {
        sandbox.run(&format!("{command} --device cuda:1")).fails(
            1,
            &[
                "cuda:1",
                "cargo build --release --features cudnn",
                "--device cpu",
            ],
        );
    }
    let report = sandbox.run("doctor --list --json").json();
    assert_eq!(report["gpus"], serde_json::json!([]));
    assert_eq!(report["checks"], serde_json::json!([]));
}

#[test]
fn the_cpu_refuses_a_precision_that_it_lacks_before_it_writes_anything() {
    let sandbox = Sandbox::new();
    sandbox
        .run("bench --precision tf32 --device cpu")
        .fails(1, &["NVIDIA GPU", "--precision f32"]);
    let has_bf16 = vwci_kernels::Path::fastest().has_precision(vwci_kernels::Precision::Bf16);
    if has_bf16 {
        let command =
            "bench --model vgg16 --width 0.1 --steps 1 --precision bf16 --device cpu --json";
        assert_eq!(sandbox.run(command).json()["precision"], "bf16");
    }
    for command in ["train", "fit photos"].iter().filter(|_| !has_bf16) {
        sandbox
            .run(&format!(
                "{command} --out run --precision bf16 --device cpu"
            ))
            .fails(1, &["avx512_bf16", "--precision f32"]);
    }
    assert!(!sandbox.path("run").exists());
    sandbox
        .run("train --precision f16")
        .fails(2, &["f32, tf32 or bf16"]);
}

#[test]
fn doctor_compares_each_layer_and_each_networks_step() {
    let sandbox = Sandbox::new();
    let report = sandbox.run("doctor --device cpu --networks --json").json();
    assert_eq!(report["cpu_kernels"][0], "portable");
    let checks = report["checks"].as_array().unwrap();
    for name in [
        "batch norm",
        "the optimiser",
        "resnet34's gradient",
        "densenet40-12's gradient",
    ] {
        let check = checks.iter().find(|check| check["name"] == name).unwrap();
        assert!(check["error"].as_f64().unwrap() <= check["tolerance"].as_f64().unwrap());
    }
    let text = sandbox.run("doctor --device cpu").succeeds().stdout;
    assert!(
        text.contains("kernels: portable, scalar") && text.contains("max pooling"),
        "{text}"
    );
}

#[test]
fn every_network_trains_alike_on_the_portable_kernels() {
    let sandbox = Sandbox::new();
    sandbox.write("tiny.toml", TINY_RECIPE);
    for model in [
        "resnet18",
        "resnet34",
        "resnet50",
        "vgg16",
        "wrn16-8",
        "densenet40-12",
    ] {
        // At a low rate the two runs' rounding errors don't grow apart.
        let train = |out| {
            format!(
                "train --config tiny.toml --device cpu --model {model} --loss vwci --passes 2 \
                 --lr 1e-5 --train-size 30 --batch 10 --out {out}-{model} --json"
            )
        };
        let tuned = sandbox.run(&train("tuned")).json();
        let plain = portable(&sandbox, &train("portable")).json();
        // The epoch's loss, accuracy and α, then the test set's NLL.
        let figures = |out, result: &serde_json::Value| -> Vec<f64> {
            let history = sandbox.text(&format!("{out}-{model}/history.csv"));
            let cells = history.lines().nth(1).unwrap().split(',').skip(2).take(3);
            let cells = cells.map(|cell| cell.parse().unwrap());
            cells.chain(result["nll"].as_f64()).collect()
        };
        let found = figures("portable", &plain);
        let expected = figures("tuned", &tuned);
        assert_eq!(found.len(), 4);
        let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-2 * b;
        assert!(
            found.iter().zip(&expected).all(close),
            "{model}: {found:?}, {expected:?}"
        );
    }
}
