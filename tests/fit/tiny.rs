//! A tiny DINOv2 whose weights are a formula, which `make.py` also gives to Transformers.

use std::collections::HashMap;

use candle_core::{Device, Tensor};
use image::{Rgb, RgbImage};
use serde::Deserialize;
use vwci_metrics::read::Reader;

use crate::support::{Outcome, Sandbox};

#[derive(Deserialize)]
struct Reference {
    shapes: HashMap<String, Vec<usize>>,
    features: Vec<f32>,
}

const PLAIN: &str = include_str!("dinov2.json");
const WITH_REGISTERS: &str = include_str!("dinov2-registers.json");

fn reference(json: &str) -> Reference {
    serde_json::from_str(json).unwrap()
}

fn weights(json: &str) -> HashMap<String, Tensor> {
    let tensor = |(name, shape): (String, Vec<usize>)| {
        let seed: usize = (1..)
            .zip(name.bytes())
            .map(|(place, byte)| place * usize::from(byte))
            .sum();
        let is_scale =
            name.ends_with("lambda1") || (name.contains("norm") && name.ends_with("weight"));
        let values = (seed..).take(shape.iter().product()).map(|index| {
            let spread = ((index * index % 1009) as f64 - 504.0) / 504.0;
            (if is_scale {
                1.0 + spread / 2.0
            } else {
                spread / 4.0
            }) as f32
        });
        (
            name,
            Tensor::from_vec(values.collect(), shape, &Device::Cpu).unwrap(),
        )
    };
    reference(json).shapes.into_iter().map(tensor).collect()
}

pub fn write_dinov2(sandbox: &Sandbox, name: &str) {
    candle_core::safetensors::save(&weights(PLAIN), sandbox.path(name)).unwrap();
}

pub fn read_features(sandbox: &Sandbox, name: &str) -> Vec<f32> {
    Reader::new()
        .features(sandbox.path(name))
        .unwrap()
        .value
        .values
}

fn with_a_picture() -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("photos")).unwrap();
    let picture = RgbImage::from_fn(224, 224, |x, y| Rgb([x as u8, y as u8, (x * y) as u8]));
    picture.save(sandbox.path("photos/ramp.png")).unwrap();
    sandbox
}

#[test]
fn features_are_those_of_transformers() {
    check_features(PLAIN);
    check_features(WITH_REGISTERS);
}

fn check_features(json: &str) {
    let sandbox = with_a_picture();
    let want = reference(json).features;
    candle_core::safetensors::save(&weights(json), sandbox.path("dino")).unwrap();
    for kernels in vwci_kernels::Path::available() {
        let mut embed = sandbox.command(&format!(
            "embed photos --backbone dino --precision f32 --out f.npz --data-dir {kernels}"
        ));
        Outcome::from(
            embed
                .env("VWCI_KERNELS", kernels.to_string())
                .output()
                .unwrap(),
        )
        .succeeds();
        let got = read_features(&sandbox, "f.npz");
        assert_eq!(got.len(), want.len());
        for (got, want) in got.iter().zip(&want) {
            assert!((got - want).abs() < 2e-4, "{kernels}: {got}, not {want}");
        }
    }
}

#[test]
fn other_and_damaged_weights_are_named() {
    let sandbox = with_a_picture();
    let check = |change: &dyn Fn(&mut HashMap<String, Tensor>), cause: &str| {
        let mut weights = weights(PLAIN);
        change(&mut weights);
        candle_core::safetensors::save(&weights, sandbox.path("dino")).unwrap();
        sandbox
            .run("embed photos --backbone dino --out f.npz")
            .fails(1, &["dino", cause]);
    };
    let filled = |value: f32, length: usize| Tensor::full(value, length, &Device::Cpu).unwrap();
    check(
        &|all| all.retain(|name, _| !name.contains("layer_scale")),
        "another vision transformer",
    );
    check(
        &|all| all.retain(|name, _| !name.contains("cls_token")),
        "an unknown network",
    );
    check(
        &|all| all.retain(|name, _| !name.contains("1.mlp.fc2")),
        "encoder.layer.1.mlp.fc2.weight",
    );
    check(
        &|all| _ = all.insert("layernorm.bias".into(), filled(0.0, 4)),
        "wrong shape",
    );
    check(
        &|all| _ = all.insert("layernorm.bias".into(), filled(f32::NAN, 128)),
        "aren't finite",
    );
}

#[test]
fn a_configuration_that_the_features_would_not_follow_is_refused_by_its_key() {
    let sandbox = with_a_picture();
    std::fs::create_dir(sandbox.path("dino")).unwrap();
    write_dinov2(&sandbox, "dino/model.safetensors");
    let config = r#"{"model_type": "dinov2", "hidden_size": 128, "num_attention_heads": 2, "hidden_act": "gelu", "layer_norm_eps": 1e-06}"#;
    let processor = r#"{"do_normalize": true, "rescale_factor": 0.00392156862745098, "image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}"#;
    let embed = |from: &str, to: &str| {
        sandbox.write("dino/config.json", config.replace(from, to));
        sandbox.write("dino/preprocessor_config.json", processor.replace(from, to));
        sandbox.run("embed photos --backbone dino --out f.npz")
    };
    embed("", "").succeeds();
    for (from, to, key) in [
        (": 2,", ": 4,", "num_attention_heads is 4"),
        ("gelu", "quick_gelu", "hidden_act"),
        ("1e-06", "1e-12", "layer_norm_eps"),
        ("dinov2", "vit", "model_type"),
        ("0.485", "0.5", "image_mean"),
        ("true", "false", "do_normalize"),
        ("0.00392156862745098", "1", "rescale_factor"),
    ] {
        embed(from, to).fails(1, &[key]);
    }
}

#[test]
fn a_cache_that_cannot_be_written_only_costs_time() {
    let sandbox = with_a_picture();
    write_dinov2(&sandbox, "dino");
    sandbox.write("data", "a file where the folder should be");
    let stderr = sandbox
        .run("embed photos --backbone dino --out f.npz")
        .succeeds()
        .stderr;
    assert_eq!(stderr.matches("make these features again").count(), 1);
    assert_eq!(read_features(&sandbox, "f.npz").len(), 384);
}
