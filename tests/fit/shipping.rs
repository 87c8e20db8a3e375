//! What is shipped holds no training row, and no row's name.

use std::fs;

use candle_core::{Device, Tensor};
use vwci_metrics::read::Reader;

use super::photos::with_test_photos;
use super::predictions;
use crate::evaluate::says;
use crate::stored::with_fixture;
use crate::support::Sandbox;

/// How many of the training rows can be told from a file: as they are, or as a probe holds or exports them.
fn rows_in(sandbox: &Sandbox, file: &str) -> usize {
    let table = Reader::new()
        .features(sandbox.path("inputs/training.csv"))
        .unwrap()
        .value;
    let rows = Tensor::from_vec(table.values, ((), table.width), &Device::Cpu).unwrap();
    let model = candle_core::safetensors::load(sandbox.path("run/model.safetensors"), &Device::Cpu)
        .unwrap();
    let centred = rows.broadcast_sub(&model["scaler.centre"]).unwrap();
    let scaled = centred.broadcast_mul(&model["scaler.factor"]).unwrap();
    let exported = (&scaled * -2.0).unwrap();
    // At any offset and in any order, since an export transposes its matrices.
    let bytes = sandbox.read(file);
    let values: Vec<f32> = bytes
        .array_windows()
        .map(|&four| f32::from_le_bytes(four))
        .collect();
    let is_there = |want: &f32| {
        values
            .iter()
            .any(|value| (value - want).abs() <= 2e-6 * want.abs())
    };
    let forms = [rows, scaled, exported].map(|form| form.to_vec2::<f32>().unwrap());
    forms
        .iter()
        .flatten()
        .filter(|row| row.iter().all(is_there))
        .count()
}

#[test]
fn no_training_row_is_in_the_model_or_its_export() {
    let sandbox = with_fixture("probe-1-features");
    assert_eq!(
        rows_in(&sandbox, "run/model.safetensors"),
        120,
        "format 1 held them all"
    );
    sandbox.run("export run --onnx stored.onnx").succeeds();
    assert_eq!(rows_in(&sandbox, "stored.onnx"), 0);

    // Copies of a row must not make up a summary.
    let table = sandbox.text("inputs/training.csv");
    let row = table.lines().last().unwrap();
    sandbox.write("copies.csv", table.clone() + &format!("{row}\n").repeat(40));
    for file in ["inputs/training.csv", "copies.csv"] {
        sandbox
            .run(&format!("fit --features {file} --out run"))
            .succeeds();
        sandbox.run("export run --onnx new.onnx").succeeds();
        assert_eq!(rows_in(&sandbox, "run/model.safetensors"), 0);
        assert_eq!(rows_in(&sandbox, "new.onnx"), 0);
        let found = predictions(
            sandbox
                .run("predict run --features inputs/rows.csv --json")
                .json(),
        );
        assert!(found[0]["class"] == "x" && found[3]["reason"] == "stranger");
    }
}

#[test]
fn predicting_needs_no_file_that_names_a_photo() {
    let sandbox = with_test_photos();
    let mut fit = sandbox.command("fit --max-error 45% --out run --backbone");
    fit.args(["dino", "photos"].map(|name| sandbox.path(name)));
    assert!(fit.output().unwrap().status.success());
    let place = sandbox
        .path("")
        .file_name()
        .unwrap()
        .to_string_lossy()
        .into_owned();
    let text = |name: &str| String::from_utf8_lossy(&sandbox.read(name)).into_owned();
    for file in fs::read_dir(sandbox.path("run")).unwrap() {
        let name = format!("run/{}", file.unwrap().file_name().display());
        assert!(
            !text(&name).contains(&place),
            "{name} says where the photos are"
        );
    }
    says(
        &text("run/run-fit.json"),
        &["\"train/cat/000.jpg\"", "\"../photos\""],
    );

    fs::create_dir(sandbox.path("shipped")).unwrap();
    for name in [
        "run.toml",
        "metrics.json",
        "model.safetensors",
        "backbone-1.safetensors",
        "run-rule.json",
    ] {
        assert!(!text(&format!("run/{name}")).contains(".jpg"), "{name}");
        fs::copy(
            sandbox.path("run").join(name),
            sandbox.path("shipped").join(name),
        )
        .unwrap();
    }
    let predict = |run: &str| sandbox.run(&format!("predict {run} photos/test --json"));
    assert_eq!(predict("shipped").json(), predict("run").json());
    sandbox.run("export shipped --onnx shipped.onnx").succeeds();
    assert!(!text("shipped.onnx").contains(".jpg"));

    // A rule for another model is still known as such, and a lost rule is not passed over.
    sandbox
        .run("fit photos --backbone resnet --max-error 45% --out other")
        .succeeds();
    predict("shipped --rule other/run-rule.json").fails(1, &["another model"]);
    fs::remove_file(sandbox.path("shipped/run-rule.json")).unwrap();
    predict("shipped").fails(1, &["run-rule.json"]);

    // The photos are found from any working folder.
    let mut elsewhere = sandbox.command("evaluate ../run --quick --corruptions blur");
    let output = elsewhere
        .current_dir(sandbox.path("shipped"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}
