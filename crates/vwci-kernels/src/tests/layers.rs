//! Single layers, at sizes below, at and above the edges of vectors, panels and tiles.

use super::*;
use crate::Conv;

fn check_conv(shape: [usize; 4], conv: Conv) {
    Case::new(shape, |net, x| net.conv("conv", x, conv)).check(Mode::Train, Draw::SINGLE);
}

#[test]
fn convolution_at_every_small_image_size() {
    for height in 1..=9 {
        for width in [1, 2, 3, 4, 5, 8, 9] {
            check_conv(
                [1 + (height + width) % 3 * 5, 3, height, width],
                Conv::to(5),
            );
        }
    }
}

#[test]
fn convolution_at_channel_counts_around_vectors_and_panels() {
    let counts = [1, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33];
    for (index, &inputs) in counts.iter().enumerate() {
        for outputs in [
            counts[(index + 4) % counts.len()],
            counts[counts.len() - 1 - index],
        ] {
            check_conv([3, inputs, 7, 8], Conv::to(outputs));
            check_conv([7, inputs, 2, 2], Conv::to(outputs));
            check_conv([2, inputs, 5, 4], Conv::to(outputs).stride(2));
        }
    }
}

#[test]
fn convolution_over_several_blocks() {
    // Many tiles and few weights; then many weights, deeper than one block of the product.
    check_conv([5, 4, 22, 37], Conv::to(6));
    check_conv([3, 261, 4, 4], Conv::to(99));
    check_conv([35, 97, 5, 5], Conv::to(171));
    check_conv([70, 5, 4, 4], Conv::to(3).stride(2));
}

#[test]
fn convolution_of_other_sizes_and_strides() {
    for (size, stride) in [(1, 1), (1, 2), (3, 2), (3, 3), (5, 1), (7, 2)] {
        for (height, width) in [(1, 1), (4, 7), (9, 6)] {
            check_conv(
                [3, 5, height, width],
                Conv::to(19).size(size).stride(stride),
            );
        }
    }
}

#[test]
fn patches_over_several_blocks_of_lines_channels_and_depth() {
    for (size, stride) in [(1, 1), (1, 2), (3, 2), (7, 2)] {
        for channels in [3, 16] {
            check_conv([2, channels, 75, 29], Conv::to(9).size(size).stride(stride));
        }
    }
    check_conv([2, 401, 3, 2], Conv::to(273).size(1));
}

fn after_relu(shape: [usize; 4], conv: Conv) -> Case {
    Case::new(shape, |net, x| {
        let x = net.relu(x);
        net.conv("conv", x, conv)
    })
}

#[test]
fn convolution_that_skips_zeros() {
    // One block of depth and two, and columns that leave a remainder or fill no tile.
    for (inputs, outputs) in [(64, 64), (128, 137), (64, 31)] {
        for width in [7, 8, 70] {
            after_relu([1, inputs, 1, width], Conv::to(outputs).size(1))
                .check(Mode::Train, Draw::SINGLE);
        }
    }
    // Sums that are split along the depth, and a map so small that most of each patch is padding.
    after_relu([1, 64, 5, 6], Conv::to(64).stride(2)).check(Mode::Train, Draw::SINGLE);
    after_relu([2, 128, 2, 2], Conv::to(130)).check(Mode::Train, Draw::SINGLE);
}

#[test]
fn skipping_zeros_changes_no_bit() {
    let case = after_relu([1, 832, 3, 3], Conv::to(128).size(1));
    // Beside an image without zeros, the product is dense.
    let company = Tensor::cat(&[&case.images, &case.images.abs().unwrap()], 0).unwrap();
    let one_thread = rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build()
        .unwrap();
    for path in Path::available()
        .into_iter()
        .filter(|&path| path != Path::Portable)
    {
        let engine = Engine::new(case.graph.clone(), path, Precision::F32).unwrap();
        let frozen = engine.freeze(case.weights());
        let [alone, together] = [&case.images, &company].map(|images| {
            one_thread.install(|| flat(&frozen.apply(images).unwrap().get(0).unwrap()))
        });
        assert_eq!(alone, together, "{path}");
    }
}

#[test]
fn linear_layers_at_every_tile_height() {
    for batch in 1..=17 {
        Case::new([batch, 13, 1, 1], |net, x| net.linear("linear", x, 40))
            .check(Mode::Train, Draw::SINGLE);
    }
}

#[test]
fn batch_norm_with_and_without_relu() {
    for channels in [1, 7, 8, 17, 32] {
        for mode in [Mode::Train, Mode::Eval] {
            Case::new([3, channels, 3, 5], |net, x| net.norm("norm", x)).check(mode, Draw::SINGLE);
            Case::new([3, channels, 3, 5], |net, x| net.norm_relu("norm", x))
                .check(mode, Draw::SINGLE);
        }
    }
}

#[test]
fn batch_norm_when_the_mean_dwarfs_the_spread() {
    let mut case = Case::new([4, 3, 8, 8], |net, x| net.norm("norm", x));
    case.images = (case.images + 100.0).unwrap();
    case.check(Mode::Train, Draw::SINGLE);
}

#[test]
fn pooling_at_even_and_odd_sizes() {
    let pools = [
        Builder::max_pool,
        Builder::overlapping_max_pool,
        Builder::mean_pool,
        Builder::global_mean,
    ];
    for pool in pools {
        for (channels, height, width) in [
            (1, 1, 1),
            (7, 2, 2),
            (8, 3, 4),
            (9, 4, 5),
            (17, 5, 1),
            (3, 7, 8),
        ] {
            // After ReLU many windows are tied at zero.
            let layers = |net: &mut Builder, x| {
                let x = net.relu(x);
                pool(net, x)
            };
            Case::new([3, channels, height, width], layers).check(Mode::Train, Draw::SINGLE);
        }
    }
}

#[test]
fn a_nan_reaches_the_output() {
    let mut case = Case::new([2, 3, 4, 4], |net, x| {
        let x = net.norm_relu("norm", x);
        let x = net.overlapping_max_pool(x);
        let x = net.max_pool(x);
        net.linear("linear", x, 2)
    });
    let mut pixels = flat(&case.images);
    pixels[5] = f32::NAN;
    case.images = Tensor::from_vec(pixels, case.images.shape(), &Device::Cpu).unwrap();
    for path in Path::available() {
        let engine = Engine::new(case.graph.clone(), path, Precision::F32).unwrap();
        let forward = engine
            .forward(case.weights(), &case.images, Mode::Train, Draw::SINGLE)
            .unwrap();
        assert!(
            flat(forward.output()).iter().all(|value| value.is_nan()),
            "{path}"
        );
    }
}
