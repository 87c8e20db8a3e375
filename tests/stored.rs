//! What released versions stored still opens, and predicts what it did.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::Sandbox;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/stored")
        .join(name)
}

pub fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// The fixture as `run`, beside the `inputs`.
pub fn with_fixture(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    copy_files(&fixture(name), &sandbox.path("run"));
    copy_files(&fixture("inputs"), &sandbox.path("inputs"));
    sandbox
}

/// A training photo's distance in format 1 is 0, but for the root of a rounding error.
fn is_rounding_error(distance: &Value) -> bool {
    distance.as_f64().is_some_and(|distance| distance < 1.25e-3)
}

/// Other kernels round differently.
#[track_caller]
fn check_close(got: &Value, want: &Value) {
    match (got, want) {
        (Value::Number(got), Value::Number(want)) => {
            let want = want.as_f64().unwrap();
            let got = got.as_f64().unwrap();
            let is_close = (got - want).abs() <= 1e-4 * (1.0 + want.abs());
            assert!(is_close, "{got}, not {want}");
        }
        (Value::Array(got), Value::Array(want)) => {
            assert_eq!(got.len(), want.len());
            for (got, want) in got.iter().zip(want) {
                check_close(got, want);
            }
        }
        (_, Value::Object(want)) => {
            for (key, want) in want {
                if key == "distance" && is_rounding_error(want) {
                    assert!(is_rounding_error(&got[key]), "{}, not 0", got[key]);
                } else {
                    check_close(&got[key], want);
                }
            }
        }
        _ => assert_eq!(got, want),
    }
}

#[test]
fn every_probe_predicts_what_it_did_and_can_be_measured_and_exported() {
    for (name, inputs) in [
        ("probe-1-tuned", "inputs/0.png inputs/1.png inputs/2.png"),
        ("probe-1-features", "--features inputs/rows.csv"),
        ("probe-2", "--features inputs/rows.csv"),
        // Its int8 came from the AVX2 kernels, and any that have FMA must give the same.
        ("probe-3", "inputs/0.png inputs/1.png inputs/2.png"),
    ] {
        let sandbox = with_fixture(name);
        let expected = serde_json::from_str(&sandbox.text("run/expected.json")).unwrap();
        check_close(
            &sandbox.run(&format!("predict run {inputs} --json")).json(),
            &expected,
        );
        let stored: Value = serde_json::from_str(&sandbox.text("run/metrics.json")).unwrap();
        let measured = sandbox.run("evaluate run --quick --json").json();
        check_close(&measured["nll"], &stored["nll"]);
        assert!(measured["rule"].is_object(), "{name}");
        sandbox.run("export run --onnx run.onnx").succeeds();
    }
}

#[test]
fn a_refit_removes_just_what_the_stored_fit_wrote() {
    let sandbox = with_fixture("probe-1-tuned");
    sandbox.write("run/backbone-2.safetensors", "mine");
    sandbox
        .run("fit --features inputs/training.csv --out run")
        .succeeds();
    for gone in [
        "tuned.safetensors",
        "backbone-1.safetensors",
        "run-rule.json",
    ] {
        assert!(!sandbox.path("run").join(gone).exists(), "{gone}");
    }
    assert_eq!(sandbox.text("run/backbone-2.safetensors"), "mine");
    assert!(sandbox.path("run/expected.json").exists());
    sandbox
        .run("predict run --features inputs/rows.csv")
        .succeeds();
}

#[test]
fn a_stopped_training_goes_on_as_it_would_have() {
    let sandbox = with_fixture("checkpoint-1");
    let resumed = sandbox
        .run("train --config run/run.toml --out run")
        .succeeds();
    assert!(
        resumed.stderr.contains("resuming after epoch 2"),
        "{}",
        resumed.stderr
    );
    let losses = |name: &str| -> Vec<f64> {
        let text = sandbox.text(name);
        let rows = text.lines().skip(1);
        rows.map(|row| row.split(',').nth(2).unwrap().parse().unwrap())
            .collect()
    };
    let got = losses("run/history.csv");
    let want = losses("run/expected.csv");
    assert_eq!(got.len(), want.len());
    for (got, want) in got.iter().zip(want) {
        // Other kernels round differently, which training makes more of.
        assert!((got - want).abs() < 5e-3 * want, "{got}, not {want}");
    }
}

#[test]
fn a_network_opens_with_a_setting_that_the_trainer_no_longer_has() {
    let sandbox = with_fixture("network-1");
    let predict = || sandbox.run("predict run inputs/0.png --json").json();
    let before = predict();
    let manifest = sandbox.text("run/run.toml");
    sandbox.write("run/run.toml", manifest.replace("momentum", "inertia"));
    assert_eq!(predict(), before);
    sandbox.run("evaluate run --quick --passes 2").succeeds();
}
