//! Backbones in int8, and the cache of features that `fit` and `predict` share.

use std::fs;

use super::photos::{with_photos, write_photos};
use super::tiny::read_features;
use super::{number, predictions};
use crate::support::{Outcome, Sandbox};

fn bytes(sandbox: &Sandbox, name: &str) -> u64 {
    fs::metadata(sandbox.path(name)).unwrap().len()
}

/// Of all the cache's files.
fn cached_bytes(sandbox: &Sandbox, data_dir: &str) -> u64 {
    let folders = fs::read_dir(sandbox.path(data_dir).join("features")).unwrap();
    let files = folders.flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap());
    files
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum()
}

#[test]
fn int8_features_are_near_those_in_f32_and_have_a_cache_of_their_own() {
    let sandbox = with_photos(2);
    let [exact, rounded] = ["f32", "INT8"].map(|precision| {
        let embed =
            format!("embed photos --backbone dino --precision {precision} --out f.npz --json");
        assert_eq!(sandbox.run(&embed).json()["new"], 6);
        read_features(&sandbox, "f.npz")
    });
    let gaps = exact.iter().zip(&rounded).map(|(a, b)| (a - b).powi(2));
    let share = (gaps.sum::<f32>() / exact.iter().map(|a| a * a).sum::<f32>()).sqrt();
    assert!(share > 1e-4 && share < 0.1, "{share}");
    sandbox
        .run("embed photos --backbone dino --precision int4 --out f.npz")
        .fails(2, &["int8, bf16 or f32"]);
}

#[test]
fn a_run_keeps_its_precision_and_exports_in_either() {
    let sandbox = with_photos(8);
    for precision in ["int8", "f32"] {
        let fit = format!("fit photos --backbone dino --precision {precision} --out {precision}");
        sandbox.run(&fit).succeeds();
        let manifest = sandbox.text(&format!("{precision}/run.toml"));
        assert!(manifest.contains(&format!("precision = \"{precision}\"")));
        let export = format!("export {precision} --onnx model.onnx --json");
        assert_eq!(sandbox.run(&export).json()["precision"], precision);
        let [small, large] = ["int8", "f32"].map(|stored| {
            number(
                &sandbox
                    .run(&format!("{export} --precision {stored}"))
                    .json()["bytes"],
            )
        });
        // The positions stay in f32, and are much of so small a network.
        assert!(small < 0.5 * large, "{small} of {large} bytes");
    }
    assert!(bytes(&sandbox, "int8/backbone-1.safetensors") < bytes(&sandbox, "dino"));

    // The rounded file serves as a backbone too, whose features are in the cache.
    let embed = "embed photos --backbone int8/backbone-1.safetensors --out f.npz --json";
    assert_eq!(sandbox.run(embed).json()["new"], 0);
    sandbox
        .run(&format!("{embed} --precision f32"))
        .fails(1, &["only int8 weights"]);
}

#[test]
fn int8_is_refused_where_nothing_would_be_rounded() {
    let sandbox = with_photos(8);
    sandbox
        .run("fit photos --backbone none --precision int8 --out run")
        .fails(1, &["trains in f32"]);
    sandbox
        .run("embed photos --backbone dino --out f.npz")
        .succeeds();
    sandbox.run("fit --features f.npz --out run").succeeds();
    sandbox
        .run("export run --precision int8 --onnx model.onnx")
        .fails(1, &["no network to round"]);
}

#[test]
fn the_scalar_kernels_keep_their_features_apart() {
    let sandbox = with_photos(2);
    let embed = "embed photos --backbone dino --precision int8 --out f.npz --json";
    let mut command = sandbox.command(embed);
    let scalar = command.env("VWCI_KERNELS", "scalar").output().unwrap();
    assert_eq!(Outcome::from(scalar).json()["new"], 6);
    assert_eq!(sandbox.run(embed).json()["new"], 6);
}

#[test]
fn predict_shares_the_cache_and_answers_as_it_does_without() {
    let sandbox = with_photos(8);
    let fit = "fit photos --backbone dino --precision int8 --out run --data-dir kept";
    sandbox.run(fit).succeeds();
    let of_24 = cached_bytes(&sandbox, "kept");
    let predict = |photos: &str| {
        predictions(
            sandbox
                .run(&format!("predict run {photos} --data-dir kept --json"))
                .json(),
        )
    };
    let cached = predict("photos");
    assert_eq!(cached_bytes(&sandbox, "kept"), of_24);
    // So few photos pass the cache by.
    assert_eq!(predict("photos/cat/000.jpg")[0], cached[0]);

    write_photos(&sandbox, "later", 4);
    let first = predict("later");
    assert_eq!(predict("later"), first);
    assert_eq!(cached_bytes(&sandbox, "kept"), of_24 / 24 * 36);
}
