//! Against the float64 results that `xtask/peer/parity.py` writes into `VWCI_PARITY_DIR`.

use std::collections::HashMap;

use vwci_models::{Draw, Mode, Path};

use super::*;

/// f32 rounding through up to forty layers.
const LOGIT_TOLERANCE: f64 = 1e-4;
/// Rounding opens or shuts the odd ReLU, and each one moves every earlier gradient a little.
const GRADIENT_TOLERANCE: f64 = 3e-2;

fn with_prefix(tensors: &HashMap<String, Tensor>, prefix: &str) -> HashMap<String, Tensor> {
    let stripped = tensors
        .iter()
        .filter_map(|(name, tensor)| Some((name.strip_prefix(prefix)?.to_owned(), tensor.clone())));
    stripped.collect()
}

fn check(model: &str, path: Path, expected: &HashMap<String, Tensor>) {
    let images = &expected["images"];
    let classes = expected["eval_logits"].dims()[1];
    let spec = Spec::new(model.parse().unwrap(), classes)
        .width(0.25)
        .noise(0.0);
    let mut network = Network::new(&spec, 0, &Device::Cpu).unwrap();
    network.set_path(path).unwrap();
    network.load(&with_prefix(expected, "state.")).unwrap();

    let mut errors = vec![relative_error(
        &network.predictor().unwrap().logits(images).unwrap(),
        &expected["eval_logits"],
    )];
    let forward = network.forward(images, Mode::Train, Draw::SINGLE).unwrap();
    errors.push(relative_error(
        &forward.logits().squeeze(0).unwrap(),
        &expected["train_logits"],
    ));
    let after = network.tensors().unwrap();
    errors.extend(
        with_prefix(expected, "after.")
            .iter()
            .map(|(name, want)| relative_error(&after[name], want)),
    );
    assert!(
        errors.iter().all(|&error| error < LOGIT_TOLERANCE),
        "{model} {path}: {errors:?}"
    );

    let gradient = network
        .backward(forward, &expected["logits_gradient"].unsqueeze(0).unwrap())
        .unwrap();
    let mut worst = 0f64;
    for slot in network.graph().parameters() {
        let error = relative_error(
            &slot.read(&gradient).unwrap(),
            &expected[&format!("gradient.{}", slot.name())],
        );
        assert!(
            error < GRADIENT_TOLERANCE,
            "{model} {path} {}: {error}",
            slot.name()
        );
        worst = worst.max(error);
    }
    println!(
        "{model} {path}: logits {:.1e}, worst gradient {worst:.1e}",
        errors[0].max(errors[1])
    );
}

#[test]
#[ignore = "needs PyTorch's results in VWCI_PARITY_DIR"]
fn pytorch_agrees_on_logits_gradients_and_running_statistics() {
    let folder = std::env::var("VWCI_PARITY_DIR").expect("VWCI_PARITY_DIR is set");
    for model in ["resnet34", "vgg16", "wrn16-8", "densenet40-12"] {
        let expected =
            candle_core::safetensors::load(format!("{folder}/{model}.safetensors"), &Device::Cpu)
                .unwrap();
        for path in Path::available() {
            check(model, path, &expected);
        }
    }
}
