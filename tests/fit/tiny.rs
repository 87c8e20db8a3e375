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

fn reference() -> Reference {
    serde_json::from_str(include_str!("dinov2.json")).unwrap()
}

fn weights() -> HashMap<String, Tensor> {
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
    reference().shapes.into_iter().map(tensor).collect()
}

pub fn write_dinov2(sandbox: &Sandbox, name: &str) {
    candle_core::safetensors::save(&weights(), sandbox.path(name)).unwrap();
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
    let sandbox = with_a_picture();
    let want = reference().features;
    write_dinov2(&sandbox, "dino");
    for kernels in vwci_kernels::Path::available() {
        let mut embed = sandbox.command(&format!(
            "embed photos --backbone dino --out f.npz --data-dir {kernels}"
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
        let mut weights = weights();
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
        &|all| _ = all.insert("embeddings.register_tokens".into(), filled(0.0, 4)),
        "registers",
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
