//! The ImageNet stem, and stages that stay fixed.

use vwci_models::{Draw, Mode, Path, Stem};

use super::*;

const DRAW: Draw = Draw {
    seed: 3,
    step: 1,
    passes: 3,
};

fn spec() -> Spec {
    let spec = Spec::new("resnet18".parse().unwrap(), 5);
    spec.width(0.1).stem(Stem::ImageNet)
}

#[test]
fn freezing_changes_no_prediction_and_no_later_gradient() {
    let images = random(&[4, 3, 37, 45], 0);
    let mut whole = Network::new(&spec().noise(0.0), 1, &Device::Cpu).unwrap();
    whole.forward(&images, Mode::Train, DRAW).unwrap();
    let run = |network: &mut Network| {
        let forward = network.forward(&images, Mode::Eval, DRAW).unwrap();
        let logits = forward.logits().clone();
        let gradient = network
            .backward(forward, &random(logits.dims(), 1))
            .unwrap();
        (logits, gradient.copy().unwrap())
    };
    let (logits, gradient) = run(&mut whole);
    for stages in 1..=4 {
        let mut frozen = Network::new(&spec().noise(0.0).freeze(stages), 2, &Device::Cpu).unwrap();
        frozen
            .load(&whole.tensors().unwrap().into_iter().collect())
            .unwrap();
        let found = run(&mut frozen);
        assert!(relative_error(&found.0, &logits) < 1e-5, "{stages}");
        let single = frozen.predictor().unwrap().logits(&images).unwrap();
        assert!(relative_error(&single, &logits.get(0).unwrap()) < 1e-5);
        let trained = frozen.parameter_count();
        let all = whole.parameter_count();
        assert!(trained < all);
        let later = gradient.narrow(0, all - trained, trained).unwrap();
        assert!(relative_error(&found.1, &later) < 1e-4, "{stages}");
    }
}

#[test]
fn the_gradient_with_masks_on_agrees_with_finite_differences_on_every_path() {
    let images = random(&[6, 3, 40, 40], 0);
    for (stages, path) in [
        (0, Path::fastest()),
        (0, Path::Portable),
        (2, Path::fastest()),
    ] {
        let mut network = Network::new(&spec().freeze(stages), 0, &Device::Cpu).unwrap();
        network.set_path(path).unwrap();
        let start = network.parameters().as_detached_tensor().copy().unwrap();
        let forward = network.forward(&images, Mode::Train, DRAW).unwrap();
        let weighting = random(forward.logits().dims(), 1);
        let gradient = network.backward(forward, &weighting).unwrap();
        let length = norm(flat(&gradient));
        let mut loss_at = |distance: f64| {
            let moved = (&start + (&gradient * (distance / length)).unwrap()).unwrap();
            network.parameters().set(&moved).unwrap();
            let forward = network.forward(&images, Mode::Train, DRAW).unwrap();
            let terms = flat(&(forward.logits() * &weighting).unwrap());
            terms.into_iter().map(f64::from).sum::<f64>()
        };
        // Short enough to cross few kinks of ReLU, long enough for f32.
        let slope = (loss_at(1e-4) - loss_at(-1e-4)) / 2e-4;
        assert!(
            (slope / length - 1.0).abs() < 0.02,
            "{stages} {path}: {slope}, not {length}"
        );
    }
}
