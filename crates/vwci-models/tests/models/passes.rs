//! Passes and gradients that don't fit are refused.

use candle_core::Device;
use vwci_models::{Architecture, Draw, Mode, Network, Spec};

use crate::random;

#[test]
fn a_wrong_number_of_passes_is_refused() {
    let spec = Spec::new("vgg16".parse::<Architecture>().unwrap(), 5).width(0.05);
    let images = random(&[2, 3, 8, 8], 0);
    let draw = |passes| Draw {
        passes,
        ..Draw::SINGLE
    };
    // With DropConnect the passes run one at a time.
    for spec in [spec, spec.drop_connect(0.1)] {
        let mut network = Network::new(&spec, 0, &Device::Cpu).unwrap();
        for passes in 1..=4 {
            let forward = network.forward(&images, Mode::Train, draw(3)).unwrap();
            let gradient = network.backward(forward, &random(&[passes, 2, 5], 1));
            assert_eq!(gradient.is_ok(), passes == 3, "{passes}");
        }
        let error = network.sample(&images, draw(usize::MAX)).unwrap_err();
        assert!(error.to_string().contains("expected 1 to 65536"), "{error}");
    }
}
