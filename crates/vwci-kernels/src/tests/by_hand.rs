//! Every path, the portable one too, against arithmetic done by hand.

use candle_core::DType;

use super::*;
use crate::{Conv, Error, SgdStep, ops, sgd_step};

fn variable(values: &[f32], shape: &[usize]) -> Var {
    Var::from_slice(values, shape, &Device::Cpu).unwrap()
}

#[track_caller]
fn assert_values(path: Path, got: &Tensor, want: &[f32]) {
    assert_close(&path.to_string(), &flat(got), want, largest(want));
}

#[test]
fn convolution_as_a_candle_op() {
    let image = variable(&[1., 2., 3., 4.], &[1, 1, 2, 2]);
    let weight = variable(&[1., 2., 3., 4., 5., 6., 7., 8., 9.], &[1, 1, 3, 3]);
    for path in Path::available() {
        let output = ops::conv2d(path, &image, &weight, 1).unwrap();
        // The top left is 5·1 + 6·2 + 8·3 + 9·4.
        assert_values(path, &output, &[77., 67., 47., 37.]);
        let loss = output.sum_all().unwrap();
        for gradients in [loss.backward().unwrap(), loss.backward().unwrap()] {
            assert_values(path, gradients.get(&image).unwrap(), &[12., 16., 24., 28.]);
            assert_values(
                path,
                gradients.get(&weight).unwrap(),
                &[1., 3., 2., 4., 10., 6., 3., 7., 4.],
            );
        }
    }
}

#[test]
fn max_pooling_gives_the_whole_gradient_to_the_first_maximum() {
    let image = variable(&[1., 5., 2., 5., 0., 3.], &[1, 1, 2, 3]);
    for path in Path::available() {
        let output = ops::max_pool2d(path, &image).unwrap();
        assert_values(path, &output, &[5., 3.]);
        let gradients = output.sum_all().unwrap().backward().unwrap();
        assert_values(
            path,
            gradients.get(&image).unwrap(),
            &[0., 1., 0., 0., 0., 1.],
        );
        assert_values(path, &ops::mean_pool2d(path, &image).unwrap(), &[2.75, 2.5]);
    }
}

#[test]
fn batch_norm_with_relu_as_a_candle_op() {
    // Mean 4 and variance 4: x̂ = (−1, −1, 1, 1), and relu(3x̂ + 1) = (0, 0, 4, 4).
    let images = variable(&[2., 2., 6., 6.], &[4, 1, 1, 1]);
    let scale = variable(&[3.], &[1]);
    let shift = variable(&[1.], &[1]);
    for path in Path::available() {
        let output = ops::batch_norm_relu(path, &images, &scale, &shift).unwrap();
        assert_values(path, &output, &[0., 0., 4., 4.]);
        // g = (0, 0, 0, 1), so the gradient is 3/2 × (g − 1/4 − x̂/4).
        let gradients = output
            .get(3)
            .unwrap()
            .sum_all()
            .unwrap()
            .backward()
            .unwrap();
        assert_values(
            path,
            gradients.get(&images).unwrap(),
            &[0., 0., -0.75, 0.75],
        );
        assert_values(path, gradients.get(&scale).unwrap(), &[1.]);
        assert_values(path, gradients.get(&shift).unwrap(), &[1.]);
    }
}

#[test]
fn running_statistics_move_once_and_only_in_passes_that_ran() {
    let mut case = Case::new([4, 1, 1, 1], |net, x| {
        let branch = net.norm("norm", x);
        net.stochastic_add(x, branch, 0.5)
    });
    case.images = variable(&[2., 2., 6., 6.], &[4, 1, 1, 1]).as_detached_tensor();
    case.statistics = Tensor::new(&[0f32, 1.], &Device::Cpu).unwrap();
    for path in Path::available() {
        let engine = Engine::new(case.graph.clone(), path, Precision::F32).unwrap();
        let mut seen = [false; 4];
        for step in 0..40 {
            let draw = Draw {
                seed: 0,
                step,
                passes: 3,
            };
            let forward = engine
                .forward(case.weights(), &case.images, Mode::Train, draw)
                .unwrap();
            let kept = flat(forward.output())
                .chunks(4)
                .filter(|&pass| pass != [2., 2., 6., 6.])
                .count();
            seen[kept] = true;
            // A tenth of the way to mean 4 and unbiased variance 16/3.
            let expected = if kept == 0 {
                [0., 1.]
            } else {
                [0.4, 0.9 + 1.6 / 3.]
            };
            assert_values(path, forward.statistics(), &expected);
        }
        assert_eq!(seen, [true; 4]);
    }
}

#[test]
fn two_steps_of_sgd() {
    // g = 0.5 + 0.1 × 1 = 0.6 = v. Plain: p = 0.94, g = 0.594, v = 1.134, p = 0.8266.
    // Nesterov: p = 1 − 0.114 = 0.886, g = 0.5886, v = 1.1286, p = 0.886 − 0.160434.
    for (nesterov, expected) in [(false, 0.8266), (true, 0.725566)] {
        for path in Path::available() {
            let [parameters, velocity, gradient] =
                [1., 0., 0.5].map(|value| variable(&[value; 37], &[37]));
            let step = SgdStep {
                rate: 0.1,
                momentum: 0.9,
                weight_decay: 0.1,
                nesterov,
            };
            for _ in 0..2 {
                sgd_step(path, &parameters, &velocity, &gradient, &step).unwrap();
            }
            assert_values(path, &parameters, &[expected; 37]);
            assert!(sgd_step(path, &parameters, &parameters, &gradient, &step).is_err());
        }
    }
}

#[test]
fn faults_are_named() {
    let fault = |build: fn(&mut Builder, Node) -> Node| {
        let (mut net, x) = Builder::new(3);
        let output = build(&mut net, x);
        net.finish(output).unwrap_err().to_string()
    };
    assert!(fault(|net, x| net.conv("a", x, Conv::to(4).size(2))).contains("size must be odd"));
    assert!(fault(|net, x| net.conv("a", x, Conv::to(0))).contains("no channels"));
    assert!(fault(|net, x| net.conv("a", x, Conv::to(usize::MAX))).contains("more than"));
    assert!(fault(|net, x| net.dropout(x, 1.0)).contains("drop rate is 1"));

    let case = Case::new([2, 3, 4, 4], |net, x| net.conv("conv", x, Conv::to(4)));
    let engine = Engine::new(case.graph.clone(), Path::fastest(), Precision::F32).unwrap();
    let wrong = [
        random(&[2, 1, 4, 4], 0),
        random(&[0, 3, 4, 4], 0),
        random(&[3, 4, 4], 0),
        case.images.to_dtype(DType::F64).unwrap(),
    ];
    for images in wrong {
        let result = engine.forward(case.weights(), &images, Mode::Eval, Draw::SINGLE);
        assert!(matches!(result, Err(Error::Argument { what, .. }) if what == "images"));
    }
    for passes in [0, Draw::MAX_PASSES + 1, usize::MAX] {
        let draw = Draw {
            passes,
            ..Draw::SINGLE
        };
        let result = engine.forward(case.weights(), &case.images, Mode::Train, draw);
        assert!(matches!(result, Err(Error::Argument { what, .. }) if what == "passes"));
    }
    for path in Path::available() {
        assert_eq!(
            path.to_string().to_uppercase().parse::<Path>().unwrap(),
            path
        );
    }
    assert!(
        "sse"
            .parse::<Path>()
            .unwrap_err()
            .to_string()
            .contains("avx2")
    );
}

#[test]
fn bf16_halves_the_maps_between_the_images_and_the_output() {
    let (mut builder, mut node) = Builder::new(32);
    for name in ["a", "b", "c", "d", "e"] {
        node = builder.conv(name, node, Conv::to(32));
    }
    let graph = builder.finish(node).unwrap();
    let floats = |precision| graph.training_floats(4, 4, 1, precision).unwrap();
    let map = 4 * 4 * 32;
    // Each convolution keeps its input, and two maps are in flight. All inputs but the images are halved.
    assert_eq!(floats(Precision::F32), 7 * map);
    assert_eq!(floats(Precision::Bf16), 5 * map);
}
