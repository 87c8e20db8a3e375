//! Against what `xtask/peer/pretrained.py` writes into `VWCI_PARITY_DIR`.

use std::collections::HashMap;

use vwci_data::Framing;
use vwci_data::fetch::Fetcher;
use vwci_models::Pretrained;

use super::*;

fn expected(name: &str) -> PathBuf {
    Path::new(&std::env::var("VWCI_PARITY_DIR").expect("VWCI_PARITY_DIR is set")).join(name)
}

fn load(file: &Path) -> HashMap<String, Tensor> {
    candle_core::safetensors::load(file, &Device::Cpu).unwrap()
}

fn from_hub(name: &str) -> PathBuf {
    let data_dir = DataDir::resolve(None).unwrap();
    let fetcher = Fetcher::new(&data_dir);
    fetcher
        .fetch_weights(&format!("timm/{name}"), |_| {})
        .unwrap()
}

/// With its own head, for ImageNet's classes.
fn network(weights: &Path) -> Network {
    let tensors = load(weights);
    let shapes = tensors
        .iter()
        .map(|(name, tensor)| (&name[..], tensor.dims()));
    let found = Pretrained::recognise(shapes).unwrap().unwrap();
    let spec = Spec::new(found.architecture, 1000)
        .stem(Stem::ImageNet)
        .noise(0.0);
    let mut network = Network::new(&spec, 0, &Device::Cpu).unwrap();
    network
        .load(&Pretrained::rename(tensors, 3).unwrap())
        .unwrap();
    network
}

#[test]
#[ignore = "needs the hub, and timm's results in VWCI_PARITY_DIR"]
fn pytorch_libraries_give_the_same_logits_for_their_weights() {
    let hub = ["resnet18.a1_in1k", "resnet50.a1_in1k"].map(|name| (name, from_hub(name)));
    let torchvision = ("torchvision", expected("torchvision.weights"));
    for (name, weights) in hub.into_iter().chain([torchvision]) {
        let theirs = load(&expected(&format!("{name}.safetensors")));
        let network = network(&weights);
        let ours = network
            .predictor()
            .unwrap()
            .logits(&theirs["images"])
            .unwrap();
        let gap = largest_gap(&ours, &theirs["logits"]);
        println!("{name}: logits differ by at most {gap:.1e}");
        assert!(gap < 1e-3, "{name}: {gap}");
    }
}

#[test]
#[ignore = "needs the hub, and timm's results for real photos in VWCI_PARITY_DIR"]
fn pytorch_gives_photos_the_same_top_class() {
    const SIDE: usize = 224;
    let network = network(&from_hub("resnet18.a1_in1k"));
    let predictor = network.predictor().unwrap();
    let framing = Framing::centre_crop(SIDE, 0.95);
    let top_class = |photo: &str| {
        let bytes = framing.read(Path::new(photo)).unwrap();
        let channels = (0..3).cycle();
        let pixels = bytes.into_iter().zip(channels).map(|(byte, channel)| {
            (f32::from(byte) / 255.0 - Pretrained::MEAN[channel]) / Pretrained::SD[channel]
        });
        let image = Tensor::from_vec(pixels.collect(), (1, SIDE, SIDE, 3), &Device::Cpu).unwrap();
        let logits = predictor
            .logits(&image.permute((0, 3, 1, 2)).unwrap())
            .unwrap();
        logits.argmax(1).unwrap().to_vec1::<u32>().unwrap()[0]
    };
    let table = fs::read_to_string(expected("top-classes.tsv")).unwrap();
    let rows = table.lines().map(|line| line.rsplit_once('\t').unwrap());
    let agreed: Vec<bool> = rows
        .map(|(photo, theirs)| top_class(photo).to_string() == theirs)
        .collect();
    let same = agreed.iter().filter(|&&same| same).count();
    let all = agreed.len();
    println!("the same top class for {same} of {all} photos");
    assert!(all >= 100 && same * 100 >= all * 98);
}
