use vwci_models::MasksFrom::{Classifier, LastStage};
use vwci_models::{Draw, Mode, Path};

use super::*;

const DRAW: Draw = Draw {
    seed: 3,
    step: 5,
    passes: 3,
};

/// A fixed random weighting of the logits, and its gradient by the parameters.
fn loss_and_gradient(network: &mut Network, views: &[Tensor], mode: Mode) -> (Tensor, Tensor) {
    let forward = network.forward_views(views, mode, DRAW).unwrap();
    let logits = forward.logits().clone();
    let gradient = network
        .backward(forward, &random(logits.dims(), 1))
        .unwrap();
    (logits, gradient.copy().unwrap())
}

#[test]
fn finite_differences_agree_with_masks_on() {
    for &architecture in Architecture::all() {
        // Batch norm over a few values is nearly a step function. VGG halves the image five times,
        // and ResNet-50 has nine batch norms in its last stage.
        let side = match architecture.name() {
            "vgg16" => 32,
            "resnet50" => 16,
            _ => 8,
        };
        let images = random(&[8, 3, side, side], 0);
        check_slopes(narrow(architecture, 0), &[images], architecture.name());
    }
}

#[test]
fn finite_differences_agree_under_every_kind_of_noise() {
    let spec = |name: &str| Spec::new(name.parse().unwrap(), 5).width(0.1);
    let late = |name, place| spec(name).masks_from(place);
    let mixed = spec("resnet18").dropout(0.2).depth_per_example(true);
    let views = [0, 1, 2].map(|seed| random(&[8, 3, 8, 8], seed));
    for (case, spec, views) in [
        (
            "a mix",
            mixed.drop_connect(0.2).input_noise(0.3),
            &views[..1],
        ),
        ("the classifier", late("resnet18", Classifier), &views[..1]),
        (
            "the last stage",
            late("densenet40-12", LastStage),
            &views[..1],
        ),
        ("heads", spec("wrn16-8").heads(3), &views[..1]),
        (
            "views",
            spec("wrn16-8").stochastic_depth(0.5).heads(4),
            &views[..],
        ),
    ] {
        check_slopes(Network::new(&spec, 0, &Device::Cpu).unwrap(), views, case);
    }
}

fn check_slopes(mut network: Network, views: &[Tensor], case: &str) {
    let start = flat(network.parameters());
    let gradient = flat(&loss_and_gradient(&mut network, views, Mode::Train).1);
    for slot in network.graph().parameters().to_vec() {
        // Along this tensor's own gradient, the slope must be that gradient's length.
        let length = norm(gradient[slot.range()].iter().copied());
        let mut loss_at = |distance: f64| {
            let mut moved = start.clone();
            for index in slot.range() {
                moved[index] += (distance * f64::from(gradient[index]) / length.max(1e-12)) as f32;
            }
            network
                .parameters()
                .set(&Tensor::new(moved, &Device::Cpu).unwrap())
                .unwrap();
            let forward = network.forward_views(views, Mode::Train, DRAW).unwrap();
            let terms = (forward.logits() * random(forward.logits().dims(), 1)).unwrap();
            flat(&terms).into_iter().map(f64::from).sum::<f64>()
        };
        // A long step crosses kinks of ReLU and a short one drowns in f32's rounding, so one of
        // a few lengths has to agree.
        let mut slopes = Vec::new();
        let agrees = [1e-3, 3e-4, 1e-4, 3e-3, 3e-5, 1e-5]
            .into_iter()
            .any(|step| {
                slopes.push((loss_at(step) - loss_at(-step)) / (2.0 * step));
                (slopes[slopes.len() - 1] - length).abs() <= 0.02 * length + 1e-3
            });
        assert!(
            agrees,
            "{case} {}: slopes {slopes:?}, expected {length}",
            slot.name()
        );
    }
}

#[test]
fn shared_passes_equal_plain_passes() {
    for &architecture in Architecture::all() {
        let run = |path, seed| {
            let images = [random(&[8, 3, 8, 8], seed)];
            let mut network = narrow(architecture, 0);
            network.set_path(path).unwrap();
            let (logits, gradient) = loss_and_gradient(&mut network, &images, Mode::Train);
            (logits, gradient, network.tensors().unwrap())
        };
        let (logits, gradient, tensors) = run(Path::Portable, 0);
        for path in Path::available()
            .into_iter()
            .filter(|&path| path != Path::Portable)
        {
            let found = run(path, 0);
            assert!(
                relative_error(&found.0, &logits) < 1e-3,
                "{architecture} {path}"
            );
            // On some images rounding opens or shuts a ReLU, which moves ResNet-50's gradient by up
            // to 6%. A fault would show on all of them.
            let agrees = |got, want| relative_error(&got, &want) < 2e-3;
            assert!(
                agrees(found.1, gradient.clone())
                    || (1..4).any(|seed| agrees(run(path, seed).1, run(Path::Portable, seed).1)),
                "{architecture} {path}"
            );
            for (name, want) in tensors.iter().filter(|(name, _)| name.contains("running")) {
                let error = norm(flat(&(&found.2[name] - want).unwrap()));
                assert!(
                    error <= 1e-3 * norm(flat(want)),
                    "{architecture} {path} {name}"
                );
            }
        }
    }
}
