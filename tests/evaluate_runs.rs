//! `evaluate`, `calibrate` and `predict` where they put a run's network to work again.

use candle_core::{DType, Device};
use serde_json::Value;

use crate::support::{Sandbox, TINY_RECIPE};

fn trained(flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("tiny.toml", TINY_RECIPE);
    for (flags, name) in flags.iter().zip('a'..) {
        let base =
            "train --config tiny.toml --model wrn16-8 --image-size 8 --train-size 300 --epochs 3";
        sandbox
            .run(&format!("{base} --loss ce {flags} --out {name}"))
            .succeeds();
    }
    sandbox
}

#[track_caller]
fn assert_near(got: &Value, want: f64) {
    assert!(
        (got.as_f64().unwrap() - want).abs() < 1e-5,
        "{got}, not {want}"
    );
}

#[test]
fn passes_give_the_figures_of_their_mean_and_save_each_rows() {
    let sandbox = trained(&[""]);
    let plain = sandbox.run("evaluate a --quick --json").json();
    let sampled = sandbox
        .run("evaluate a --quick --passes 10 --save-passes p.safetensors --json")
        .json();
    let passes = &sampled["monte_carlo"];
    assert_near(
        &passes["single_shot"]["nll"],
        plain["nll"].as_f64().unwrap(),
    );
    assert_ne!(sampled["nll"], plain["nll"]);
    assert_eq!(passes["by_variance"][9]["coverage"], 1.0);

    let saved = sandbox.run(
        "evaluate --quick --probabilities p.safetensors:mean --labels p.safetensors:labels --json",
    );
    assert_eq!(saved.json()["nll"], sampled["nll"]);
    let file = candle_core::safetensors::load(sandbox.path("p.safetensors"), &Device::Cpu).unwrap();
    let mean = |name: &str| file[name].mean_all().unwrap().to_scalar::<f64>().unwrap();
    assert_near(
        &passes["mean_mutual_information"],
        mean("mutual_information"),
    );
    assert!(0.0 < mean("mutual_information") && mean("mutual_information") < mean("entropy"));
    // Probabilities add up to 1, so each row of their covariance adds up to 0.
    let covariance = file["covariance"].to_dtype(DType::F64).unwrap();
    assert_eq!(covariance.dims(), [40, 10, 10]);
    let largest = |values: candle_core::Tensor| {
        values
            .abs()
            .unwrap()
            .max_all()
            .unwrap()
            .to_scalar::<f64>()
            .unwrap()
    };
    assert!(largest(covariance.sum(2).unwrap()) < 1e-5 * largest(covariance));
}

#[test]
fn the_variance_names_its_rule() {
    let sandbox = trained(&[""]);
    sandbox
        .run("train --init a --loss vwci --alpha raw --out b")
        .succeeds();
    let sampled = sandbox.run("evaluate b --quick --passes 2 --json").json();
    assert_eq!(sampled["monte_carlo"]["alpha_rule"], "raw");
    let plain = sandbox.run("evaluate a --quick --passes 2").stdout;
    assert!(plain.contains("by the rule normalized is"), "{plain}");
}

#[test]
fn strange_images_each_get_their_figures() {
    let sandbox = trained(&["--classes 5 --val-fraction 0.2"]);
    let flags = "--corruptions --fgsm 2,16/255 --unfamiliar noise --unfamiliar unseen-classes";
    let found = sandbox
        .run(&format!("evaluate a --quick {flags} --json"))
        .json();
    assert_eq!(found["corruptions"].as_array().unwrap().len(), 20);
    let nll = |figures: &Value| figures["nll"].as_f64().unwrap();
    assert!(
        nll(&found) < nll(&found["fgsm"][0]) && nll(&found["fgsm"][0]) < nll(&found["fgsm"][1])
    );
    assert!(nll(&found) < nll(&found["corruptions"][14]));
    assert_eq!(found["unfamiliar"][1]["ood"][2]["score"], "energy");

    sandbox
        .run("calibrate a --passes 4 --out t.json")
        .succeeds();
    let text = sandbox
        .run("evaluate a --corruptions JPEG --passes 4 --unfamiliar noise --calibrator t.json")
        .succeeds()
        .stdout;
    assert!(
        text.contains("mutual-information") && text.contains("jpeg") && !text.contains("blur"),
        "{text}"
    );
    let warning = sandbox
        .run("evaluate a --quick --calibrator t.json")
        .succeeds()
        .stderr;
    assert!(
        warning.contains("fitted on the mean of 4 passes"),
        "{warning}"
    );
    for (split, rows) in [("train", 240), ("validation", 60)] {
        assert_eq!(
            sandbox
                .run(&format!("evaluate a --quick --split {split} --json"))
                .json()["rows"],
            rows
        );
    }
    assert_eq!(
        sandbox.run("calibrate a --on-training-rows --json").json()["rows"],
        240
    );
}

#[test]
fn several_runs_are_an_ensemble() {
    let sandbox = trained(&[
        "--val-fraction 0.2",
        "--val-fraction 0.2 --seed 1",
        "--classes 5",
    ]);
    image::GrayImage::from_fn(28, 28, |x, y| [(x * y) as u8].into())
        .save(sandbox.path("x.png"))
        .unwrap();
    let probability = |runs: &str| {
        let found = sandbox
            .run(&format!("predict {runs} x.png --top-k 10 --json"))
            .json();
        let top = found["predictions"][0]["top"].as_array().unwrap();
        top.iter().find(|one| one["class"] == "Bag").unwrap()["probability"]
            .as_f64()
            .unwrap()
    };
    assert_near(
        &probability("a b").into(),
        probability("a").midpoint(probability("b")),
    );
    // By Jensen's inequality.
    let nll = |runs: &str| {
        sandbox
            .run(&format!("evaluate {runs} --quick --json"))
            .json()["nll"]
            .as_f64()
            .unwrap()
    };
    assert!(nll("a b") < nll("a").midpoint(nll("b")));
    assert_near(
        &sandbox.run("calibrate a b --json").json()["test"]["before"]["nll"],
        nll("a b"),
    );

    for command in ["evaluate a b ./a", "calibrate a a", "predict a a x.png"] {
        let stderr = sandbox.run(command).stderr;
        assert!(stderr.contains("a is given twice"), "{command}: {stderr}");
    }

    sandbox.run("calibrate a b --out ab.json").succeeds();
    let warns = |command: &str| {
        sandbox
            .run(&format!("{command} --calibrator ab.json"))
            .succeeds()
            .stderr
            .contains("of 2 runs")
    };
    assert!(
        warns("export a --onnx a.onnx") && warns("predict a x.png") && !warns("predict a b x.png")
    );
    sandbox
        .run("evaluate a c --split train")
        .fails(1, &["different training rows"]);
    sandbox
        .run("evaluate a c")
        .fails(1, &["a and c", "different classes"]);
    sandbox
        .run("predict a c x.png")
        .fails(1, &["different classes"]);
    sandbox.run("predict a b").fails(2, &["add the images"]);
}

#[test]
fn what_a_run_cannot_give_is_named() {
    let sandbox = trained(&["--noise 0"]);
    for (flags, code, want) in [
        ("a --passes 5", 1, "no masks"),
        ("a --split validation", 1, "--val-fraction"),
        ("a --unfamiliar unseen-classes", 1, "--classes"),
        ("a --unfamiliar cifar10", 1, "cifar10"),
        ("a --unfamiliar nowhere", 1, "a folder with images"),
        ("a --corruptions=fog", 2, "noise, blur, contrast or jpeg"),
        ("a --fgsm 0", 2, "--fgsm"),
        (
            "--logits a/test-logits.npy --fgsm 1",
            2,
            "--fgsm needs a run folder",
        ),
    ] {
        sandbox
            .run(&format!("evaluate {flags}"))
            .fails(code, &[want]);
    }
}
