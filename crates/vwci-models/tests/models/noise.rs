//! DropConnect, heads and the gradient by the images, each against plain networks.

use std::collections::HashMap;

use vwci_models::{Draw, Mode};

use super::*;

const DRAW: Draw = Draw {
    seed: 3,
    step: 5,
    passes: 2,
};

fn quiet(name: &str) -> Spec {
    Spec::new(name.parse().unwrap(), 5).width(0.1).noise(0.0)
}

fn network(spec: Spec) -> Network {
    Network::new(&spec, 0, &Device::Cpu).unwrap()
}

fn single_shot(network: &Network, images: &Tensor) -> Tensor {
    network.predictor().unwrap().logits(images).unwrap()
}

fn softmax(logits: &Tensor) -> Tensor {
    let weights = logits.exp().unwrap();
    let sums = weights.sum_keepdim(logits.rank() - 1).unwrap();
    weights.broadcast_div(&sums).unwrap()
}

#[test]
fn a_pass_with_drop_connect_is_a_plain_network_with_masked_weights() {
    let images = random(&[4, 3, 8, 8], 0);
    let noisy = network(quiet("wrn16-8").drop_connect(0.25));
    let plain = network(quiet("wrn16-8"));
    assert_eq!(
        flat(&single_shot(&noisy, &images)),
        flat(&single_shot(&plain, &images))
    );
    let sampled = noisy.sample(&images, DRAW).unwrap();
    let mut masks = Vec::new();
    for (pass, draw) in DRAW.separate().enumerate() {
        let mask = noisy.graph().weight_mask(draw, 0.25);
        let mut weights = 0.0;
        let mut dropped = 0.0;
        for slot in noisy.graph().parameters() {
            let allowed: &[f32] = if slot.shape().len() > 1 {
                &[0.0, 4.0 / 3.0]
            } else {
                &[1.0]
            };
            for factor in &mask[slot.range()] {
                assert!(allowed.contains(factor), "{}: {factor}", slot.name());
                weights += f64::from(*factor != 1.0);
                dropped += f64::from(*factor == 0.0);
            }
        }
        assert!((dropped / weights - 0.25).abs() < 0.01);
        let factors = Tensor::new(mask.clone(), &Device::Cpu).unwrap();
        let masked = (noisy.parameters().as_detached_tensor() * factors).unwrap();
        plain.parameters().set(&masked).unwrap();
        assert!(relative_error(&sampled.get(pass).unwrap(), &single_shot(&plain, &images)) < 1e-4);
        masks.push(mask);
    }
    assert_ne!(masks[0], masks[1]);
}

#[test]
fn layers_before_late_masks_see_what_they_would_without_masks() {
    let images = random(&[8, 3, 8, 8], 0);
    // A batch norm's running mean tells what it saw.
    let means = |spec: Spec| {
        let mut network = network(spec);
        let draw = Draw { passes: 8, ..DRAW };
        let forward = network.forward(&images, Mode::Train, draw).unwrap();
        let mut tensors = network.tensors().unwrap();
        tensors.retain(|name, _| name.ends_with("running_mean"));
        (tensors, forward.logits().clone())
    };
    for (model, last) in [
        ("resnet18", "stage3"),
        ("wrn16-8", "stage2"),
        ("densenet40-12", "stage2"),
    ] {
        let (plain, plain_logits) = means(quiet(model));
        let moved = |place| {
            let (found, logits) = means(quiet(model).noise(0.5).masks_from(place));
            assert!(
                relative_error(&logits, &plain_logits) > 0.01,
                "{model} {place}"
            );
            let differs = |name: &&String| relative_error(&found[*name], &plain[*name]) > 1e-3;
            plain.keys().filter(differs).cloned().collect::<Vec<_>>()
        };
        let is_late = |name: &String| name.starts_with(last) || name.starts_with("head");
        let late = moved(MasksFrom::LastStage);
        assert!(!late.is_empty() && late.iter().all(is_late), "{late:?}");
        assert!(!moved(MasksFrom::Start).iter().all(is_late), "{model}");
        assert_eq!(moved(MasksFrom::Classifier), [""; 0], "{model}");
    }
}

#[test]
fn heads_predict_by_the_mean_of_their_probabilities() {
    let mut network = network(quiet("wrn16-8").heads(2));
    // With no output weights, a head's logits are its biases.
    let mut tensors: HashMap<_, _> = network.tensors().unwrap().into_iter().collect();
    for (head, odds) in [[6f32, 1., 1., 1., 1.], [2., 8., 4., 4., 2.]]
        .iter()
        .enumerate()
    {
        let name = |part| format!("classifier.{head}.output.{part}");
        tensors.insert(
            name("weight"),
            tensors[&name("weight")].zeros_like().unwrap(),
        );
        tensors.insert(
            name("bias"),
            Tensor::new(odds, &Device::Cpu).unwrap().log().unwrap(),
        );
    }
    network.load(&tensors).unwrap();
    let images = random(&[1, 3, 8, 8], 0);
    let want = Tensor::new(&[[0.35f32, 0.25, 0.15, 0.15, 0.1]], &Device::Cpu).unwrap();
    assert!(relative_error(&softmax(&single_shot(&network, &images)), &want) < 1e-6);
    let sampled = softmax(&network.sample(&images, DRAW).unwrap());
    assert_eq!(sampled.dims(), [4, 1, 5]);
    assert!(relative_error(&sampled.mean(0).unwrap(), &want) < 1e-6);
}

#[test]
fn each_step_trains_a_random_half_of_the_heads() {
    let mut network = network(quiet("wrn16-8").heads(5));
    let images = random(&[4, 3, 8, 8], 0);
    let mut turns = [0; 5];
    for step in 0..40 {
        let forward = network
            .forward(
                &images,
                Mode::Train,
                Draw {
                    step,
                    ..Draw::SINGLE
                },
            )
            .unwrap();
        assert_eq!(forward.logits().dims(), [3, 4, 5]);
        let gradient = flat(&network.backward(forward, &random(&[3, 4, 5], 1)).unwrap());
        for (head, turns) in turns.iter_mut().enumerate() {
            let slots = network.graph().parameters().iter();
            let own = slots.filter(|slot| slot.name().starts_with(&format!("classifier.{head}.")));
            *turns += usize::from(
                own.flat_map(|slot| slot.range())
                    .any(|at| gradient[at] != 0.0),
            );
        }
    }
    assert_eq!(turns.iter().sum::<usize>(), 3 * 40);
    assert!(
        turns.iter().all(|turns| (12..=36).contains(turns)),
        "{turns:?}"
    );
}

#[test]
fn balancing_multiplies_the_heads_gradient_and_leaves_the_trunks() {
    for (spec, heads) in [
        (quiet("vgg16"), 1),
        (quiet("vgg16"), 3),
        (quiet("resnet18").freeze(2), 4),
    ] {
        let network = network(spec.heads(heads));
        let gradient = network.parameters().ones_like().unwrap();
        network.balance_heads(&gradient).unwrap();
        let slots = network.graph().parameters().iter();
        let own = slots.filter(|slot| slot.name().starts_with("classifier."));
        let trunk = network.parameter_count() - own.map(|slot| slot.range().len()).sum::<usize>();
        let gradient = flat(&gradient);
        assert!(gradient[..trunk].iter().all(|&factor| factor == 1.0));
        assert!(
            gradient[trunk..]
                .iter()
                .all(|&factor| factor == heads as f32)
        );
    }
}

#[test]
fn the_gradient_by_the_images_matches_finite_differences() {
    let images = random(&[2, 3, 8, 8], 0);
    let labels = [1, 4];
    for spec in [quiet("resnet18").freeze(2), quiet("wrn16-8").heads(3)] {
        let network = network(spec);
        // Fresh weights shrink the signal, and with it the slope, to near f32's rounding.
        let louder = (network.parameters().as_detached_tensor() * 1.5).unwrap();
        network.parameters().set(&louder).unwrap();
        let gradient = network.nll_gradient(&images, &labels).unwrap();
        let length = norm(flat(&gradient));
        let nll_at = |distance: f64| {
            let moved = (&images + (&gradient * (distance / length)).unwrap()).unwrap();
            let p = flat(&softmax(&single_shot(&network, &moved)));
            -f64::from(p[1]).ln() - f64::from(p[5 + 4]).ln()
        };
        // A long step crosses kinks of ReLU, and a short one drowns in f32's rounding.
        let slopes =
            [1e-2, 3e-3, 1e-3, 3e-4].map(|step| (nll_at(step) - nll_at(-step)) / (2.0 * step));
        let agrees = |slope: &f64| (slope - length).abs() < 0.02 * length;
        assert!(slopes.iter().any(agrees), "{slopes:?}, not {length}");
    }
}

#[test]
fn noise_that_does_not_fit_is_refused() {
    for (spec, want) in [
        (quiet("vgg16").stochastic_depth(0.1), "vgg16 has none"),
        (quiet("vgg16").drop_connect(1.0), "DropConnect is 1"),
        (quiet("vgg16").input_noise(f64::NAN), "input noise is NaN"),
        (quiet("vgg16").heads(0), "heads is 0"),
    ] {
        let error = spec.graph().unwrap_err().to_string();
        assert!(error.contains(want), "{error}");
    }
}
