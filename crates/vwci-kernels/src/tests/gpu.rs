//! The GPU path on its emulator, beyond the comparisons that `VWCI_EMULATE_GPU` adds to every case.

use super::*;
use crate::Conv;

fn output(case: &Case, path: Path, precision: Precision, mode: Mode, draw: Draw) -> Vec<f32> {
    let engine = Engine::new(case.graph.clone(), path, precision).unwrap();
    let forward = engine.forward(case.weights(), &case.images, mode, draw);
    flat(forward.unwrap().output())
}

#[test]
#[ignore = "needs a C++ compiler"]
fn emulated_masks_are_the_cpus_bit_for_bit() {
    // With and without packs of four, and over several blocks of threads.
    for shape in [[3, 8, 9, 11], [3, 7, 9, 11]] {
        let case = Case::new(shape, |net, x| net.dropout(x, 0.3));
        for (seed, step) in [(0, 0), (u64::MAX, 12_345)] {
            let draw = Draw {
                seed,
                step,
                passes: 3,
            };
            let [found, expected] = [Path::Cudnn, Path::Portable]
                .map(|path| output(&case, path, Precision::F32, Mode::Train, draw));
            assert_eq!(found, expected);
        }
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn emulated_bf16_rounds_to_nearest_even_and_keeps_nan() {
    let mut case = Case::new([1, 2, 1, 4], |net, x| net.global_mean(x));
    // Means of 257, 259, 257.5 and NaN, where bf16 has the even numbers.
    for (row, expected) in [
        ([256., 256., 258., 258.], 256.),
        ([258., 258., 260., 260.], 260.),
        ([256., 258., 258., 258.], 258.),
    ] {
        let pixels = [row, [1., f32::NAN, 1., 1.]].concat();
        case.images = Tensor::from_vec(pixels, (1, 2, 1, 4), &Device::Cpu).unwrap();
        let found = output(
            &case,
            Path::Cudnn,
            Precision::Bf16,
            Mode::Eval,
            Draw::SINGLE,
        );
        assert!(found[0] == expected && found[1].is_nan(), "{found:?}");
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn emulated_blocks_may_be_dropped_by_any_set_of_passes() {
    let case = Case::new([2, 4, 3, 3], |net, x| {
        let x = net.dropout(x, 0.2);
        let branch = net.conv("conv", x, Conv::to(4));
        let branch = net.norm_relu("norm", branch);
        let branch = net.max_pool(branch);
        let shortcut = net.mean_pool(x);
        net.stochastic_add(shortcut, branch, 0.5)
    });
    let [gpu, portable] = [Path::Cudnn, Path::Portable]
        .map(|path| Engine::new(case.graph.clone(), path, Precision::F32).unwrap());
    let mut seen = [false; 8];
    for step in 0..40 {
        let draw = Draw {
            seed: 0,
            step,
            passes: 3,
        };
        let kept = (0..3).filter(|&pass| draw.mask(pass, 2, 0.5).factor(0) > 0.0);
        seen[kept.map(|pass| 1 << pass).sum::<usize>()] = true;
        let [found, expected] = [&gpu, &portable].map(|engine| case.run(engine, Mode::Train, draw));
        for ((what, got), (_, want)) in found.iter().zip(&expected) {
            assert_close(&format!("step {step}: {what}"), got, want, largest(want));
        }
    }
    assert_eq!(seen, [true; 8]);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn emulated_profile_names_each_kind_that_ran() {
    let case = Case::new([2, 4, 3, 3], |net, x| net.norm("a", x));
    let mut engine = Engine::new(case.graph.clone(), Path::Cudnn, Precision::F32).unwrap();
    engine.set_profiling(true);
    case.run(&engine, Mode::Train, Draw::SINGLE);
    let mut kinds: Vec<_> = engine.profile().into_iter().map(|(kind, _)| kind).collect();
    kinds.sort_unstable();
    assert_eq!(kinds, ["batch norm, backward", "batch norm, forward"]);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn emulated_weight_masks_are_the_cpus_bit_for_bit() {
    let case = Case::new([2, 3, 1, 1], |net, x| {
        let x = net.conv("a", x, Conv::to(5));
        let x = net.norm("b", x);
        net.linear("c", x, 7)
    });
    let engine = Engine::new(case.graph.clone(), Path::Cudnn, Precision::Bf16).unwrap();
    let found = engine.weight_mask(Draw::SINGLE, 0.3, &Device::Cpu).unwrap();
    assert_eq!(flat(&found), case.graph.weight_mask(Draw::SINGLE, 0.3));
}
