//! Fused layers and shared work against the portable path, which makes T plain passes.

use super::*;
use crate::Conv;

fn check_all_modes(case: &Case) {
    for (mode, step, passes) in [
        (Mode::Train, 0, 1),
        (Mode::Train, 1, 3),
        (Mode::Train, 2, 2),
        (Mode::Sample, 3, 3),
        (Mode::Eval, 4, 2),
    ] {
        case.check(
            mode,
            Draw {
                seed: 7,
                step,
                passes,
            },
        );
    }
}

fn residual_blocks(net: &mut Builder, x: Node) -> Node {
    let x = net.conv("stem", x, Conv::to(9));
    let mut x = net.norm_relu("stem.norm", x);
    for block in 0..3 {
        let branch = net.conv(&format!("{block}.conv"), x, Conv::to(9));
        let branch = net.norm(&format!("{block}.norm"), branch);
        let sum = net.stochastic_add(x, branch, 0.5);
        x = net.relu(sum);
    }
    x
}

#[test]
fn stochastic_depth() {
    check_all_modes(&Case::new([3, 2, 6, 6], residual_blocks));
}

#[test]
fn stochastic_depth_for_each_example() {
    check_all_modes(&Case::new([7, 9, 6, 6], |net, mut x| {
        for block in 0..2 {
            let branch = net.conv(&format!("{block}.conv"), x, Conv::to(9));
            let branch = net.norm(&format!("{block}.norm"), branch);
            let branch = net.drop_images(branch, 0.5);
            x = net.add(x, branch);
        }
        x
    }));
}

#[test]
fn an_image_is_dropped_or_kept_whole() {
    let case = Case::new([400, 3, 2, 2], |net, x| net.drop_images(x, 0.25));
    let engine = Engine::new(case.graph.clone(), Path::fastest(), Precision::F32).unwrap();
    let [(_, output), ..] = case.run(&engine, Mode::Train, Draw::SINGLE);
    let mut dropped = 0;
    for (got, image) in output.chunks(12).zip(flat(&case.images).chunks(12)) {
        let gain = if got[0] == 0.0 { 0.0 } else { 4.0 / 3.0 };
        dropped += usize::from(gain == 0.0);
        let want: Vec<_> = image.iter().map(|value| value * gain).collect();
        assert_close("image", got, &want, 1.0);
    }
    // 100, give or take four standard deviations.
    assert!((65..=135).contains(&dropped), "{dropped}");
}

#[test]
fn separate_passes_move_a_statistic_by_those_that_ran_its_layer() {
    let case = Case::new([3, 2, 6, 6], residual_blocks);
    let draws: Vec<_> = Draw {
        passes: 6,
        ..Draw::SINGLE
    }
    .separate()
    .collect();
    let before = case.statistics.zeros_like().unwrap();
    // The layers that ran move by the same amounts in every pass.
    let engine = Engine::new(case.graph.clone(), Path::fastest(), Precision::F32).unwrap();
    let moved = |&draw: &Draw| {
        let [_, (_, after), ..] = case.run(&engine, Mode::Train, draw);
        let after = Tensor::new(after, &Device::Cpu).unwrap();
        after
            .ne(&case.statistics)
            .unwrap()
            .to_dtype(before.dtype())
            .unwrap()
    };
    let moved: Vec<_> = draws.iter().map(moved).collect();
    assert!(moved.iter().any(|after| flat(after).contains(&0.0)));
    let passes: Vec<_> = draws.into_iter().zip(&moved).collect();
    let merged = case.graph.merge_statistics(&before, &passes).unwrap();
    assert_eq!(flat(&merged), vec![1.0; case.graph.statistic_count()]);
}

#[test]
fn dropout_after_a_shared_trunk() {
    check_all_modes(&Case::new([5, 3, 4, 4], |net, x| {
        let x = net.conv("conv", x, Conv::to(11));
        let x = net.norm_relu("norm", x);
        let x = net.global_mean(x);
        let x = net.dropout(x, 0.5);
        let x = net.linear("hidden", x, 20);
        let x = net.relu(x);
        let x = net.dropout(x, 0.5);
        net.linear("classifier", x, 3)
    }));
}

#[test]
fn a_norm_that_feeds_a_branch_and_its_shortcut() {
    check_all_modes(&Case::new([3, 4, 8, 8], |net, x| {
        let x = net.norm_relu("norm1", x);
        let branch = net.conv("conv1", x, Conv::to(10).stride(2));
        let branch = net.norm_relu("norm2", branch);
        let branch = net.dropout(branch, 0.3);
        let branch = net.conv("conv2", branch, Conv::to(10));
        let shortcut = net.conv("shortcut", x, Conv::to(10).size(1).stride(2));
        net.add(shortcut, branch)
    }));
}

#[test]
fn dropout_before_a_convolution_that_is_split_by_channels() {
    check_all_modes(&Case::new([2, 100, 4, 4], |net, x| {
        let x = net.dropout(x, 0.3);
        let x = net.norm("norm", x);
        let x = net.dropout(x, 0.3);
        net.conv("conv", x, Conv::to(101))
    }));
}

#[test]
fn dense_concatenation() {
    check_all_modes(&Case::new([3, 2, 5, 6], |net, x| {
        let mut x = net.conv("stem", x, Conv::to(4));
        for layer in 0..4 {
            let grown = net.norm_relu(&format!("{layer}.norm"), x);
            let grown = net.conv(&format!("{layer}.conv"), grown, Conv::to(3));
            let grown = net.dropout(grown, 0.2);
            x = net.concat(x, grown);
        }
        net.mean_pool(x)
    }));
}

#[test]
fn layers_in_orders_that_do_not_fuse() {
    check_all_modes(&Case::new([3, 3, 3, 3], |net, x| {
        let twice = net.concat(x, x);
        let thrice = net.concat(twice, x);
        let other = net.concat(twice, x);
        let x = net.add(thrice, other);
        let x = net.add(x, x);
        let x = net.dropout(x, 0.2);
        let x = net.dropout(x, 0.2);
        let x = net.relu(x);
        let x = net.norm("first", x);
        net.norm_relu("second", x)
    }));
}

#[test]
fn inference_adds_in_place_only_to_a_map_that_is_spent() {
    let case = Case::new([2, 16, 6, 5], |net, x| {
        let mut x = net.norm_relu("stem", x);
        for name in ["a", "b"] {
            let branch = net.conv(&format!("{name}1"), x, Conv::to(16));
            let branch = net.conv(&format!("{name}2"), branch, Conv::to(16).size(1));
            let branch = net.norm(&format!("{name}3"), branch);
            let sum = net.add(x, branch);
            x = net.relu(sum);
        }
        // This convolution reads the other term, and the next one's is read again.
        let branch = net.conv("c", x, Conv::to(16));
        let x = net.add(branch, x);
        let branch = net.conv("d1", x, Conv::to(16));
        let branch = net.conv("d2", branch, Conv::to(16));
        let sum = net.add(x, branch);
        net.concat(sum, x)
    });
    case.check(Mode::Eval, Draw::SINGLE);
}

#[test]
fn a_large_batch_is_inferred_in_parts() {
    Case::new([150, 1, 3, 3], residual_blocks).check(Mode::Eval, Draw::SINGLE);
}

#[test]
fn a_step_repeats_bit_for_bit() {
    let case = Case::new([6, 2, 8, 8], residual_blocks);
    let engine = Engine::new(case.graph.clone(), Path::fastest(), Precision::F32).unwrap();
    let run = |step| {
        case.run(
            &engine,
            Mode::Train,
            Draw {
                seed: 1,
                step,
                passes: 4,
            },
        )
    };
    assert_eq!(run(0), run(0));
    assert_ne!(run(0), run(1));
}
