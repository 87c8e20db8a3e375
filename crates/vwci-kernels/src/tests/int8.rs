//! A transformer whose linear layers are in int8.

use super::transformer::{affine, block_with, every_isa, run};
use super::*;
use crate::{Affine, Int8Affine, Map, TokenLayer, Transformer};

fn rounded(transformer: &Transformer) -> Transformer {
    let mut transformer = transformer.clone();
    for layer in &mut transformer.layers {
        if let TokenLayer::Linear(map) | TokenLayer::Add(map) = layer {
            *map = Map::Int8(Int8Affine::round(&map.affine().unwrap()).unwrap());
        }
    }
    transformer
}

/// As a share of the length of `want`.
fn distance(got: &[f32], want: &[f32]) -> f32 {
    let differences = got.iter().zip(want).map(|(got, want)| (got - want).powi(2));
    (differences.sum::<f32>() / want.iter().map(|want| want * want).sum::<f32>()).sqrt()
}

/// A layer alone, on a class token and one patch that are `tokens`, which must be standardised.
fn alone(map: Map, tokens: &Tensor) -> Transformer {
    let ones = map.bias().ones_like().unwrap();
    let token = |row: usize| TokenLayer::Pool {
        rows: row..row + 1,
        scale: ones.clone(),
        shift: ones.zeros_like().unwrap(),
    };
    Transformer {
        side: 1,
        patch: 1,
        embedding: random(&[3, tokens.dims()[1]], 0).zeros_like().unwrap(),
        positions: tokens.clone(),
        layers: vec![
            TokenLayer::Norm,
            TokenLayer::Linear(map),
            token(0),
            token(1),
        ],
    }
}

#[test]
fn int8_is_near_f32_and_the_same_to_the_bit_on_every_cpu_with_fma() {
    // 2, 17 and 26 tokens lie on both sides of a tile, and 832 inputs take two blocks.
    for (across, width, hidden) in [(1, 64, 64), (4, 128, 832), (5, 64, 192)] {
        let exact = block_with(across, width, 2, hidden);
        let images = random(&[2, 3, 2 * across, 2 * across], 11);
        let want = run(&exact, None, &images);
        let rounded = rounded(&exact);
        let reference = run(&rounded, Some(Isa::WIDE), &images);
        for path in Path::available() {
            let got = run(&rounded, Isa::of(path).unwrap(), &images);
            // A weight errs by about 2% of a typical one, and an input by 1%.
            let distance = distance(&got, &want);
            assert!((1e-4..0.03).contains(&distance), "{path}: {distance}");
            if !matches!(path, Path::Portable | Path::Scalar) {
                assert_eq!(got, reference, "{path}, {across} across");
            }
        }
    }
}

#[test]
fn the_largest_sums_do_not_overflow() {
    // Rows of H's first column are turned into equal weights, and a lone input into bytes of 255 or 1.
    let mut weight = vec![0f32; 64 * 64];
    weight[..64].copy_from_slice(&[1.0, -1.0].repeat(32));
    let map = Int8Affine::round(&Affine {
        weight: Tensor::from_vec(weight, (64, 64), &Device::Cpu).unwrap(),
        bias: Tensor::new(&[0f32; 64], &Device::Cpu).unwrap(),
    })
    .unwrap();
    // Eight of them share 124 steps, which rounds up to 16 each.
    assert!(map.matrix().unwrap().iter().all(|value| value.abs() == 16));
    let signs = Tensor::new([1f32, -1.0].repeat(32), &Device::Cpu).unwrap();
    let tokens = Tensor::stack(&[signs.clone(), signs.neg().unwrap()], 0).unwrap();
    let size = 16.0 / 15.5;
    let want = [[size, -size].repeat(32), [-size, size].repeat(32)].concat();
    let transformer = alone(Map::Int8(map), &tokens);
    for isa in every_isa() {
        let got = run(&transformer, isa, &random(&[1, 3, 1, 1], 0));
        assert!(distance(&got, &want) < 1e-5, "{isa:?}: {got:?}");
    }
}

#[test]
fn a_huge_input_that_its_weights_mute_costs_no_precision() {
    let mut loudness = vec![1f32; 128];
    loudness[5] = 300.0;
    let loudness = Tensor::new(loudness, &Device::Cpu).unwrap();
    let tokens = random(&[2, 128], 1).broadcast_mul(&loudness).unwrap();
    let mut map = affine(128, 64, 2);
    map.weight = map
        .weight
        .broadcast_div(&loudness.unsqueeze(1).unwrap())
        .unwrap();
    map.bias = map.bias.zeros_like().unwrap();
    let exact = alone(Map::F32(map), &tokens);
    let image = random(&[1, 3, 1, 1], 0);
    let got = run(&rounded(&exact), Some(Isa::WIDE), &image);
    assert!(distance(&got, &run(&exact, None, &image)) < 0.03);
}

#[test]
fn weights_that_cannot_be_rounded_are_refused() {
    let error = Int8Affine::round(&affine(48, 64, 0)).unwrap_err();
    assert!(error.to_string().contains("multiples of 64"), "{error}");
    let mut map = affine(64, 64, 0);
    map.weight = (map.weight * f64::NAN).unwrap();
    let error = Int8Affine::round(&map).unwrap_err();
    assert!(error.to_string().contains("a finite number"), "{error}");
}
