use std::collections::HashMap;

use vwci_models::{Draw, Error, Mode, Stem};

use super::*;

#[test]
fn parameter_counts_are_pytorchs() {
    let counts = [
        ("resnet34", 21_328_292, 1_346_228),
        ("vgg16", 15_032_868, 951_252),
        ("wrn16-8", 11_007_540, 699_096),
        ("densenet40-12", 1_060_132, 78_226),
    ];
    for (name, full, quarter) in counts {
        let spec = Spec::new(name.parse().unwrap(), 100);
        assert_eq!(spec.graph().unwrap().parameter_count(), full, "{name}");
        assert_eq!(
            spec.width(0.25).graph().unwrap().parameter_count(),
            quarter,
            "{name}"
        );
    }
}

#[test]
fn imagenet_resnets_have_torchvisions_parameter_counts() {
    for (name, want) in [
        ("resnet18", 11_689_512),
        ("resnet34", 21_797_672),
        ("resnet50", 25_557_032),
    ] {
        let spec = Spec::new(name.parse().unwrap(), 1000).stem(Stem::ImageNet);
        assert_eq!(spec.graph().unwrap().parameter_count(), want, "{name}");
    }
}

#[test]
fn modes_differ_as_documented() {
    let images = random(&[3, 3, 12, 12], 0);
    let draw = Draw {
        seed: 1,
        step: 0,
        passes: 2,
    };
    for &architecture in Architecture::all() {
        let mut network = narrow(architecture, 0);
        let statistics = |network: &Network| {
            let slot = &network.graph().statistics()[0];
            flat(&network.tensors().unwrap()[slot.name()])
        };
        for (mode, passes_differ, statistics_move) in [
            (Mode::Train, true, true),
            (Mode::Sample, true, false),
            (Mode::Eval, false, false),
        ] {
            let before = statistics(&network);
            let logits = flat(network.forward(&images, mode, draw).unwrap().logits());
            assert_eq!(
                logits[..15] != logits[15..],
                passes_differ,
                "{architecture} {mode:?}"
            );
            assert_eq!(
                statistics(&network) != before,
                statistics_move,
                "{architecture} {mode:?}"
            );
        }
        assert!(
            !Spec::new(architecture, 5)
                .noise(0.0)
                .graph()
                .unwrap()
                .is_stochastic()
        );
    }
}

#[test]
fn loaded_weights_predict_the_same() {
    let images = random(&[3, 3, 8, 8], 0);
    let predict = |network: &Network| flat(&network.predictor().unwrap().logits(&images).unwrap());
    for &architecture in Architecture::all() {
        let mut trained = narrow(architecture, 1);
        let mut fresh = narrow(architecture, 2);
        trained.forward(&images, Mode::Train, Draw::SINGLE).unwrap();
        assert_ne!(predict(&fresh), predict(&trained));
        fresh
            .load(&trained.tensors().unwrap().into_iter().collect())
            .unwrap();
        assert_eq!(predict(&fresh), predict(&trained));
    }
}

#[test]
fn weights_of_another_model_are_refused_by_name() {
    let mut network = narrow("vgg16".parse().unwrap(), 0);
    let own: HashMap<_, _> = network.tensors().unwrap().into_iter().collect();
    let mut changed = own.clone();
    changed.remove("hidden.bias");
    assert!(
        matches!(network.load(&changed), Err(Error::MissingTensor(name)) if name == "hidden.bias")
    );
    changed.insert("hidden.bias".to_owned(), random(&[2], 0));
    assert_eq!(
        network.load(&changed).unwrap_err().to_string(),
        "hidden.bias: found [2], expected the shape [51]"
    );
    changed = own;
    changed.insert("extra".to_owned(), random(&[2], 0));
    assert!(matches!(network.load(&changed), Err(Error::UnknownTensor(name)) if name == "extra"));
}

#[test]
fn impossible_settings_are_named() {
    let spec = Spec::new("VGG16".parse().unwrap(), 10);
    for (spec, name) in [
        (spec.width(0.0), "width"),
        (spec.width(f64::NAN), "width"),
        (spec.width(1e9), "width"),
        (spec.noise(1.0), "dropout"),
        (spec.channels(0), "channels"),
    ] {
        assert!(spec.graph().unwrap_err().to_string().contains(name));
    }
    assert!(
        "vgg"
            .parse::<Architecture>()
            .unwrap_err()
            .to_string()
            .contains("vgg16")
    );
}
