//! `vwci export`. The tests of `vwci-models` and `tests/onnx/check.py` run what it writes.

use crate::evaluate::says;
use crate::predict::stored_run;

fn holds(file: &[u8], part: impl AsRef<[u8]>) -> bool {
    let part = part.as_ref();
    file.windows(part.len()).any(|window| window == part)
}

#[test]
fn the_stored_run_is_exported_with_all_that_it_needs() {
    let sandbox = stored_run();
    let export = "export run --onnx out/a.onnx --temperature 1.7 --json";
    let result = sandbox.run(export).json();
    let file = sandbox.read("out/a.onnx");
    assert_eq!(result["bytes"], file.len());
    let shape = ["channels", "height", "width"].map(|key| result[key].clone());
    assert_eq!(shape, [1, 16, 16]);
    assert_eq!(result["class_names"][9], "Ankle boot");
    assert!(holds(&file, result["class_names"].to_string()));
    // The temperature, and the mean and deviation in run.toml.
    for value in [1.7f32, 0.217_639_97, 0.297_302_9] {
        assert!(holds(&file, value.to_le_bytes()), "{value}");
    }
    sandbox.run(export).succeeds();
    assert!(sandbox.read("out/a.onnx") == file);
}

#[test]
fn a_calibrator_is_exported_or_refused_by_name() {
    let sandbox = stored_run();
    let export = |method: &str| {
        let fit = format!("calibrate run --method {method} --out c.json");
        sandbox.run(&fit).succeeds();
        sandbox.run(&format!(
            "export run --onnx {method}.onnx --calibrator c.json"
        ))
    };
    for method in ["temperature", "vector", "matrix"] {
        says(&export(method).succeeds().stdout, &[method]);
    }
    assert!(holds(&sandbox.read("matrix.onnx"), "calibrator.weight"));
    for method in ["isotonic", "histogram"] {
        export(method).fails(1, &[method, "can't be exported"]);
        assert!(!sandbox.path(&format!("{method}.onnx")).exists());
    }
    let both = sandbox.run("export run --onnx a.onnx --calibrator c.json --temperature 2");
    both.fails(2, &["--temperature"]);
    let over_weights = sandbox.run("export run --onnx run/model.safetensors");
    over_weights.fails(2, &["also an input"]);
}
