//! The transformer's layers.

use super::*;
use crate::{Affine, Map, TokenLayer, Transformer, TransformerEngine};

pub(super) fn affine(inputs: usize, outputs: usize, seed: u64) -> Affine {
    Affine {
        weight: (random(&[inputs, outputs], seed) * (6.0 / inputs as f64).sqrt()).unwrap(),
        bias: random(&[outputs], seed + 1),
    }
}

fn pool(rows: std::ops::Range<usize>, width: usize) -> TokenLayer {
    TokenLayer::Pool {
        rows,
        scale: random(&[width], 20),
        shift: random(&[width], 21),
    }
}

pub(super) fn block(across: usize, width: usize, heads: usize) -> Transformer {
    block_with(across, width, heads, 272)
}

pub(super) fn block_with(across: usize, width: usize, heads: usize, hidden: usize) -> Transformer {
    use TokenLayer::*;
    Transformer {
        side: 2 * across,
        patch: 2,
        embedding: random(&[12, width], 1),
        positions: random(&[1 + across * across, width], 2),
        layers: vec![
            Norm,
            pool(0..1, width),
            Linear(Map::F32(affine(width, 3 * width, 3))),
            Attention { heads },
            Add(Map::F32(affine(width, width, 5))),
            Norm,
            Linear(Map::F32(affine(width, hidden, 7))),
            Gelu,
            Add(Map::F32(affine(hidden, width, 9))),
            Norm,
            pool(1..1 + across * across, width),
        ],
    }
}

pub(super) fn every_isa() -> impl Iterator<Item = Option<Isa>> {
    let paths = Path::available().into_iter();
    paths
        .map(|path| Isa::of(path).unwrap())
        .chain([Some(Isa::WIDE)])
}

pub(super) fn run(transformer: &Transformer, isa: Option<Isa>, images: &Tensor) -> Vec<f32> {
    let engine = TransformerEngine::with_isa(transformer, &Device::Cpu, isa).unwrap();
    flat(&engine.apply(images).unwrap())
}

#[test]
fn a_transformer_block_agrees_on_every_path() {
    // 2, 5, 17, 50 and 65 tokens lie on both sides of a tile, a vector and a piece of queries.
    for (across, width, heads) in [(1, 16, 1), (2, 48, 3), (4, 32, 1), (7, 64, 2), (8, 48, 1)] {
        let transformer = block(across, width, heads);
        let images = random(&[3, 3, 2 * across, 2 * across], 11);
        let want = run(&transformer, None, &images);
        for isa in every_isa() {
            let what = format!("{isa:?}, {across} across");
            assert_close(&what, &run(&transformer, isa, &images), &want, 0.1);
        }
    }
}

#[test]
fn attention_and_gelu_are_as_worked_by_hand() {
    // The tokens are ±1 throughout, so norm keeps them. The class token is +1, and the patch −1, in
    // even columns. Queries are ln 3 / 32 times a token, so it weighs itself 3 to 1.
    let signs = Tensor::new([1f32, -1.0].repeat(8), &Device::Cpu).unwrap();
    let eye = Tensor::eye(16, candle_core::DType::F32, &Device::Cpu).unwrap();
    let queries = (&eye * (3f64.ln() / 32.0)).unwrap();
    let weight = Tensor::cat(&[&queries, &eye, &(&eye * 2.0).unwrap()], 1).unwrap();
    let ones = signs.abs().unwrap();
    let bias = Tensor::new(&[0f32; 48], &Device::Cpu).unwrap();
    let token = |row: usize| TokenLayer::Pool {
        rows: row..row + 1,
        scale: ones.clone(),
        shift: ones.clone(),
    };
    let transformer = Transformer {
        side: 1,
        patch: 1,
        embedding: eye.narrow(0, 0, 3).unwrap().zeros_like().unwrap(),
        positions: Tensor::stack(&[signs.clone(), signs.neg().unwrap()], 0).unwrap(),
        layers: vec![
            TokenLayer::Norm,
            TokenLayer::Linear(Map::F32(Affine { weight, bias })),
            TokenLayer::Attention { heads: 1 },
            TokenLayer::Gelu,
            token(0),
            token(1),
        ],
    };
    // The means are ±2 × (3 − 1) / 4 = ±1, and Φ(1) = 0.841345.
    let want = [
        [1.841_345, 0.841_345].repeat(8),
        [0.841_345, 1.841_345].repeat(8),
    ]
    .concat();
    for isa in every_isa() {
        let got = run(&transformer, isa, &random(&[1, 3, 1, 1], 0));
        assert_close(&format!("{isa:?}"), &got, &want, 0.02);
    }
}

#[test]
fn layers_that_do_not_fit_are_refused() {
    let mut transformer = block(2, 32, 2);
    transformer.layers[3] = TokenLayer::Attention { heads: 3 };
    let error = transformer.outputs().unwrap_err().to_string();
    assert!(error.contains("attention has the wrong shape"), "{error}");
}
