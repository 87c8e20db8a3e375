//! The CPU's products in bf16: imitated on every machine, and by the instruction where there is one.

use candle_core::DType;

use super::*;
use crate::Conv;

fn with_bf16() -> impl Iterator<Item = Isa> {
    let native = Isa::with_precision(Path::Avx512, Precision::Bf16);
    native.into_iter().flatten().chain([Isa::WIDE_BF16])
}

fn rounded(tensor: &Tensor) -> Tensor {
    let narrow = tensor.to_dtype(DType::BF16).unwrap();
    narrow.to_dtype(DType::F32).unwrap()
}

#[test]
fn operands_round_to_nearest_even_and_keep_nan() {
    // From 256 on, bf16 has the even numbers, and a tie goes to a multiple of four.
    let images = [257.0, 259.0, 257.5, f32::from_bits(0x7fff_ffff)];
    let mut case = Case::new([4, 1, 1, 1], |net, x| net.conv("a", x, Conv::to(9).size(1)));
    case.images = Tensor::from_slice(&images, (4, 1, 1, 1), &Device::Cpu).unwrap();
    case.parameters = Tensor::new(&[1.003f32; 9], &Device::Cpu).unwrap();
    for isa in with_bf16() {
        let engine = Engine::with_isa(case.graph.clone(), Some(isa));
        let output = flat(&engine.freeze(case.weights()).apply(&case.images).unwrap());
        assert_eq!(output[..27], [[256.0; 9], [260.0; 9], [258.0; 9]].concat());
        assert!(output[27..].iter().all(|value| value.is_nan()));
    }
}

#[test]
fn a_direct_convolution_equals_one_of_rounded_operands_in_f32() {
    // Odd and even depths on both sides of a block, and columns on both sides of one and two panels.
    for (shape, conv) in [
        ([3, 3, 9, 7], Conv::to(9).size(7).stride(2)),
        ([2, 57, 6, 6], Conv::to(33).stride(2)),
        ([5, 64, 3, 3], Conv::to(65).size(1)),
        ([1, 17, 1, 1], Conv::to(515).size(1)),
        // Its weights are rounded in several parts.
        ([2, 1031, 1, 1], Conv::to(99).size(1)),
    ] {
        let mut case = Case::new(shape, |net, x| net.conv("a", x, conv));
        let results = |case: &Case, isa, prepare: fn(&Tensor) -> Tensor| {
            let engine = Engine::with_isa(case.graph.clone(), isa);
            let forward = engine.forward(case.weights(), &case.images, Mode::Train, Draw::SINGLE);
            let forward = forward.unwrap();
            let output = flat(forward.output());
            let by_output = random(forward.output().dims(), 2);
            let into = Var::from_tensor(&case.parameters.copy().unwrap()).unwrap();
            let by_images = engine.backward_to_images(forward, &prepare(&by_output), &into);
            [output, flat(&by_images.unwrap()), flat(&into)]
        };
        let found: Vec<_> = with_bf16()
            .map(|isa| results(&case, Some(isa), Tensor::clone))
            .collect();
        case.parameters = rounded(&case.parameters);
        case.images = rounded(&case.images);
        let expected = results(&case, None, rounded);
        for (got, want) in found.iter().flat_map(|found| found.iter().zip(&expected)) {
            assert_close(&format!("{shape:?}"), got, want, largest(want) / 10.0);
        }
    }
}

/// The largest difference, as a share of the largest value.
fn error(got: &[f32], want: &[f32]) -> f32 {
    assert!(got.iter().all(|value| value.is_finite()));
    let differences = got.iter().zip(want).map(|(got, want)| got - want);
    largest(&differences.collect::<Vec<_>>()) / largest(want)
}

#[test]
fn winograd_tiles_are_near_those_in_f32() {
    // A rounding is at most 2⁻⁸, and the larger tile magnifies it five times.
    for (side, inputs, outputs, most) in [
        (2, 40, 48, 1e-2),
        (8, 40, 48, 3e-2),
        // An odd number of tiles, and fewer channels than a vector has.
        (12, 3, 17, 3e-2),
        // Its weights are rounded in several parts, an odd row among them, and it is split by channels.
        (8, 141, 133, 3e-2),
    ] {
        let case = Case::new([9, inputs, side, side], |net, x| {
            net.conv("a", x, Conv::to(outputs))
        });
        let run = |isa| {
            case.run(
                &Engine::with_isa(case.graph.clone(), isa),
                Mode::Train,
                Draw::SINGLE,
            )
        };
        let expected = run(None);
        for found in with_bf16().map(Some).map(run) {
            let both = found.iter().zip(&expected);
            for ((what, got), (_, want)) in both.filter(|((_, got), _)| !got.is_empty()) {
                let error = error(got, want);
                assert!((1e-4..most).contains(&error), "{what} at {side}: {error}");
            }
        }
    }
}

#[test]
fn training_rounds_the_maps_between_stages_and_inference_does_not() {
    let mut case = Case::new([1, 17, 4, 4], |net, x| {
        let x = net.mean_pool(x);
        net.mean_pool(x)
    });
    case.images = Tensor::full(257.0f32, (1, 17, 4, 4), &Device::Cpu).unwrap();
    for isa in with_bf16() {
        let engine = Engine::with_isa(case.graph.clone(), Some(isa));
        let frozen = engine.freeze(case.weights()).apply(&case.images);
        assert_eq!(flat(&frozen.unwrap()), [257.0; 17]);
        let forward = engine.forward(case.weights(), &case.images, Mode::Train, Draw::SINGLE);
        let forward = forward.unwrap();
        assert_eq!(flat(forward.output()), [256.0; 17]);
        // Each pool hands back a quarter: 259, which rounds to 260, and then 65.
        let by_output = (forward.output().ones_like().unwrap() * 1036.0).unwrap();
        let into = Var::from_tensor(&case.parameters).unwrap();
        let by_images = engine.backward_to_images(forward, &by_output, &into);
        assert_eq!(flat(&by_images.unwrap()), [65.0; 17 * 16]);
    }
}

#[test]
fn a_network_of_rounded_maps_is_near_the_one_in_f32() {
    // It has no ReLU, whose gradient would jump where a rounding crosses zero.
    let case = Case::new([5, 3, 7, 6], |net, x| {
        let mut x = net.conv("stem", x, Conv::to(17).size(1));
        // Slices at odd channels, of which one is too narrow for bf16.
        for (name, channels) in [("a", 9), ("b", 35), ("c", 4)] {
            let normal = net.norm(&format!("{name}.norm"), x);
            let grown = net.conv(name, normal, Conv::to(channels).size(1));
            let grown = net.dropout(grown, 0.25);
            x = net.concat(x, grown);
            x = net.norm(&format!("{name}.joined"), x);
        }
        let x = net.conv("wide", x, Conv::to(33).stride(2));
        let branch = net.norm("branch.norm", x);
        let branch = net.conv("branch", branch, Conv::to(33));
        let x = net.add(x, branch);
        let x = net.global_mean(x);
        net.linear("classifier", x, 11)
    });
    for passes in [1, 3] {
        let draw = Draw {
            passes,
            ..Draw::SINGLE
        };
        let run = |isa| {
            case.run(
                &Engine::with_isa(case.graph.clone(), isa),
                Mode::Train,
                draw,
            )
        };
        let expected = run(None);
        for found in with_bf16().map(Some).map(run) {
            for ((what, got), (_, want)) in found.iter().zip(&expected) {
                // A dozen roundings of at most 2⁻⁸ each.
                let error = error(got, want);
                assert!(error < 3e-2, "{what} with {passes} passes: {error}");
            }
        }
    }
}

#[test]
fn a_transformer_block_is_near_the_one_in_f32() {
    let block = transformer::block(8, 48, 3);
    let images = random(&[2, 3, 16, 16], 11);
    let want = transformer::run(&block, None, &images);
    for isa in with_bf16() {
        let error = error(&transformer::run(&block, Some(isa), &images), &want);
        assert!((1e-4..2e-2).contains(&error), "{error}");
    }
}
