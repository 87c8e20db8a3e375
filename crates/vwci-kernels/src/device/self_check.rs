//! Comparing a device's kernels with the portable ones on the CPU, on small tensors.

use std::iter::once_with;

use candle_core::{DType, Device, Tensor, Var};

use crate::check::Check;
use crate::{
    Builder, Conv, Draw, Engine, Graph, Mode, Node, Path, Precision, Result, Role, SgdStep, Slot,
    Weights, sgd_step,
};

/// Drops the branch of "stochastic depth" in the second pass alone.
const DRAW: Draw = Draw {
    seed: 2,
    step: 0,
    passes: 3,
};

/// A name, the images' batch, channels, height and width, and the layers.
type Case = (&'static str, [usize; 4], fn(&mut Builder, Node) -> Node);

/// No convolution comes before a ReLU or a maximum, where its rounding could change a choice.
const CASES: &[Case] = &[
    ("3×3 convolution", [4, 16, 8, 6], |net, x| {
        net.conv("a", x, Conv::to(24))
    }),
    ("residual convolution", [2, 64, 6, 6], |net, x| {
        let branch = net.conv("a", x, Conv::to(64));
        net.add(x, branch)
    }),
    ("7×7 convolution", [2, 3, 9, 8], |net, x| {
        net.conv("a", x, Conv::to(8).size(7).stride(2))
    }),
    ("summed convolutions", [3, 5, 6, 7], |net, x| {
        let branch = net.conv("a", x, Conv::to(7).stride(2));
        let shortcut = net.conv("b", x, Conv::to(7).size(1).stride(2));
        net.add(shortcut, branch)
    }),
    ("linear layer", [6, 24, 1, 1], |net, x| {
        net.linear("a", x, 10)
    }),
    ("batch norm", [4, 16, 5, 6], |net, x| net.norm_relu("a", x)),
    ("batch norm of one pixel", [8, 16, 1, 1], |net, x| {
        net.norm("a", x)
    }),
    ("max pooling", [3, 8, 6, 4], |net, x| {
        let first = net.max_pool(x);
        let second = net.overlapping_max_pool(x);
        net.add(first, second)
    }),
    ("mean pooling", [3, 8, 12, 6], |net, x| {
        let x = net.mean_pool(x);
        let x = net.mean_pool(x);
        net.global_mean(x)
    }),
    ("pooling at odd sizes", [2, 3, 5, 7], |net, x| {
        let first = net.max_pool(x);
        let second = net.overlapping_max_pool(x);
        net.add(first, second)
    }),
    ("dropout and concatenation", [3, 4, 3, 5], |net, x| {
        let x = net.dropout(x, 0.3);
        let normalized = net.norm("a", x);
        net.concat(x, normalized)
    }),
    ("stochastic depth", [3, 5, 3, 3], |net, x| {
        let x = net.dropout(x, 0.3);
        let branch = net.conv("a", x, Conv::to(5));
        let branch = net.norm("b", branch);
        net.stochastic_add(x, branch, 0.5)
    }),
];

/// Compares each kind of layer, in all modes and with its gradients, and the optimiser.
pub fn self_check(device: &Device, path: Path, precision: Precision) -> Vec<Check> {
    // A few roundings of 2⁻¹¹ and 2⁻⁸ each. f32's is above Winograd's error, and below TF32's.
    let tolerance = match precision {
        Precision::F32 => 1e-4,
        Precision::Tf32 => 5e-3,
        Precision::Bf16 => 3e-2,
    };
    type Results<'a> = dyn Fn(&Device, Path, Precision) -> Result<Vec<Tensor>> + 'a;
    let check = |name: &str, results: &Results<'_>| {
        Check::run(name, path, precision, tolerance, || -> Result<_> {
            let expected = results(&Device::Cpu, Path::Portable, Precision::F32)?;
            let found = results(device, path, precision)?;
            Ok(found.into_iter().zip(expected).map(Into::into).collect())
        })
    };
    // Values that fill f32's digits show up a GPU that quietly rounds to TF32. In bf16 their rounding
    // would open and shut ReLUs.
    let gain = if precision == Precision::Bf16 {
        1.0
    } else {
        0.7
    };
    let layers = CASES.iter().map(|&(name, shape, build)| {
        check(name, &|device, path, precision| {
            let (mut net, images) = Builder::new(shape[1]);
            let output = build(&mut net, images);
            run_layers(net.finish(output)?, shape, gain, device, path, precision)
        })
    });
    let optimiser = || {
        check("the optimiser", &|device, path, _| {
            run_optimiser(device, path)
        })
    };
    let ties = || check("tied maxima", &run_ties);
    layers
        .chain(once_with(ties))
        .chain(once_with(optimiser))
        .collect()
}

fn run_layers(
    graph: Graph,
    shape: [usize; 4],
    gain: f64,
    device: &Device,
    path: Path,
    precision: Precision,
) -> Result<Vec<Tensor>> {
    let parameters =
        (Tensor::new(weights(graph.parameters()), &Device::Cpu)? * gain)?.to_device(device)?;
    let statistics = Tensor::new(weights(graph.statistics()), device)?;
    let weights = Weights::new(&parameters, &statistics);
    let gradient = Var::zeros(parameters.shape(), parameters.dtype(), device)?;
    // One order throughout, so that no two values in a pooling window are tied.
    let images = values(0).take(251).collect::<Vec<_>>().into_iter().cycle();
    let images = Tensor::from_iter(images.take(shape.iter().product()), device)?.reshape(&shape)?;
    let images = (images * gain)?;
    let engine = Engine::new(graph, path, precision)?;

    let forward = engine.forward(weights, &images, Mode::Train, DRAW)?;
    let mut results = vec![forward.output().clone(), forward.statistics().clone()];
    let by_output = tensor(forward.output().dims(), 1, device)?;
    results.push(engine.backward_to_images(forward, &by_output, &gradient)?);
    for slot in engine.graph().parameters() {
        results.push(slot.read(&gradient.as_detached_tensor())?);
    }
    results.push(
        engine
            .forward(weights, &images, Mode::Sample, DRAW)?
            .output()
            .clone(),
    );
    results.push(engine.freeze(weights).apply(&images)?);
    Ok(results)
}

/// Any one of equal maxima may take the gradient, but not each of them.
fn run_ties(device: &Device, path: Path, precision: Precision) -> Result<Vec<Tensor>> {
    let (mut net, x) = Builder::new(8);
    let x = net.max_pool(x);
    let output = net.overlapping_max_pool(x);
    let engine = Engine::new(net.finish(output)?, path, precision)?;
    let [none, gradient] = [(); 2].map(|()| Var::zeros(0, DType::F32, device));
    let none = none?;
    let images = Tensor::ones((2, 8, 8, 8), DType::F32, device)?;
    let forward = engine.forward(
        Weights::new(&none, &none),
        &images,
        Mode::Train,
        Draw::SINGLE,
    )?;
    let by_output = forward.output().ones_like()?;
    let by_images = engine.backward_to_images(forward, &by_output, &gradient?)?;
    Ok(vec![by_images.sum((2, 3))?])
}

fn run_optimiser(device: &Device, path: Path) -> Result<Vec<Tensor>> {
    let vector = |seed| Ok::<_, crate::Error>(Var::from_tensor(&tensor(&[1001], seed, device)?)?);
    let parameters = vector(0)?;
    let velocity = vector(1)?;
    let gradient = vector(2)?;
    for nesterov in [false, true] {
        let step = SgdStep {
            rate: 0.5,
            momentum: 0.75,
            weight_decay: 0.25,
            nesterov,
        };
        sgd_step(path, &parameters, &velocity, &gradient, &step)?;
    }
    Ok(vec![
        parameters.as_detached_tensor(),
        velocity.as_detached_tensor(),
    ])
}

/// Values within ±1 that bf16 holds exactly: 251 of them, again and again in other orders.
fn values(seed: usize) -> impl Iterator<Item = f32> {
    (0usize..).map(move |index| {
        let stride = 1 + (36 + 53 * seed + 71 * (index / 251)) % 250;
        ((index * stride + 17 * seed) % 251) as f32 / 128.0 - 125.0 / 128.0
    })
}

fn tensor(shape: &[usize], seed: usize, device: &Device) -> Result<Tensor> {
    let values = values(seed).take(shape.iter().product()).collect();
    Ok(Tensor::from_vec(values, shape, device)?)
}

fn weights(slots: &[Slot]) -> Vec<f32> {
    let of = |(index, slot): (usize, &Slot)| {
        let positive = matches!(slot.role(), Role::RunningVariance | Role::Scale);
        let values = values(2 + index).take(slot.range().len());
        values.map(move |value| if positive { 1.5 + value } else { value })
    };
    slots.iter().enumerate().flat_map(of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cpu_path_passes() {
        for path in Path::available() {
            for check in self_check(&Device::Cpu, path, Precision::F32) {
                assert!(check.passed(), "{check}");
            }
        }
    }

    #[test]
    #[ignore = "needs a C++ compiler"]
    fn emulated_gpu_passes_with_room_to_spare_in_f32_and_bf16() {
        for precision in [Precision::F32, Precision::Bf16] {
            let checks = self_check(&Device::Cpu, Path::Cudnn, precision);
            for check in &checks {
                println!("{check}");
                assert!(matches!(check.error, Ok(error) if 3.0 * error < check.tolerance));
            }
            let rounded = checks[0].error.clone().unwrap() > 1e-4;
            assert_eq!(rounded, precision == Precision::Bf16);
        }
    }

    #[test]
    fn a_wrong_value_a_nan_or_an_error_fails() {
        let vector = |values: [f32; 2]| Tensor::new(&values, &Device::Cpu).unwrap();
        let check = |found: Result<[f32; 2], &str>| {
            Check::run("sum", Path::Cudnn, Precision::F32, 0.1, || {
                let pair = |found| [vector(found), vector([3.0, 4.0])];
                found.map(|found| vec![pair(found), pair([3.0, 4.25])])
            })
        };
        assert_eq!(check(Ok([3.0, 4.0])).error, Ok(0.05));
        assert!(check(Ok([3.0, 4.0])).passed());
        for found in [Ok([3.0, 5.0]), Ok([f32::NAN, 4.0]), Err("no driver")] {
            assert!(!check(found).passed());
        }
    }

    #[test]
    fn the_draw_both_keeps_and_drops_the_branch() {
        // The sum of "stochastic depth" is its second site.
        let kept = (0..DRAW.passes).filter(|&pass| DRAW.mask(pass, 2, 0.5).factor(0) > 0.0);
        assert_eq!(kept.count(), 2);
    }
}
