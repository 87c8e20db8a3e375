//! Pretrained networks that turn an image into features.

use std::collections::HashMap;

use candle_core::{Device, Tensor};
use vwci_kernels::{LayerKind, Precision, Transformer, TransformerEngine, device};

use crate::dinov2::{self, Dinov2};
use crate::{CLASSIFIER_PREFIX, Error, Network, Predictor, Pretrained, Result, Spec, Stem};

/// A frozen network whose output is a vector of features.
///
/// A DINOv2 gives the mean of its patch tokens after each quarter of its blocks, and its class token
/// before the last mean, all through its last norm. A ResNet gives the mean of each channel of its four stages.
pub struct Backbone(pub(crate) Kind);

pub(crate) enum Kind {
    /// The description is kept for an export.
    Transformer(Box<(Transformer, TransformerEngine)>),
    Network(Box<Network>),
}

/// A [`Backbone`] whose weights are packed once. Threads can share it.
pub struct Extractor<'a>(Packed<'a>);

enum Packed<'a> {
    Transformer(&'a TransformerEngine),
    Network(Predictor<'a>),
}

impl Backbone {
    /// The width of each of a DINOv2's heads, which its tensors don't show.
    pub const HEAD_WIDTH: usize = dinov2::HEAD;

    /// Whether tensors of these names are a DINOv2's in f32, the one kind that [`round`](Self::round) takes.
    pub fn can_be_rounded(names: &[String]) -> bool {
        dinov2::published::is_in(names)
    }

    /// Whether tensors of these names came from [`round`](Self::round).
    pub fn is_rounded(names: &[String]) -> bool {
        dinov2::rounded::is_in(names)
    }

    /// A DINOv2's tensors with its blocks' weights in int8, for images of `side` pixels.
    pub fn round(tensors: HashMap<String, Tensor>, side: usize) -> Result<HashMap<String, Tensor>> {
        Dinov2::round(tensors, side)
    }

    /// Tells the network from its tensors, and prepares it for RGB images of `side` pixels. A DINOv2's
    /// patches must tile that side. On the CPU, `VWCI_KERNELS` can choose the kernels.
    /// A rounded DINOv2 runs in int8 there, and on a GPU any DINOv2 runs in f32.
    pub fn load(
        tensors: HashMap<String, Tensor>,
        side: usize,
        device: &Device,
        precision: Precision,
    ) -> Result<Self> {
        let path = device::select(device, precision)?.path;
        let names: Vec<String> = tensors.keys().cloned().collect();
        if Self::can_be_rounded(&names) || Self::is_rounded(&names) {
            let transformer = Dinov2::load(tensors, side)?.into_transformer(side)?;
            let engine = TransformerEngine::new(&transformer, device, path, precision)?;
            return Ok(Self(Kind::Transformer(Box::new((transformer, engine)))));
        }
        let shapes = tensors
            .iter()
            .map(|(name, tensor)| (name.as_str(), tensor.dims()));
        let found =
            Pretrained::recognise(shapes)?.ok_or(Error::OtherBackbone("an unknown network"))?;
        let mut spec = Spec::new(found.architecture, 2)
            .width(found.width)
            .stem(Stem::ImageNet)
            .noise(0.0);
        spec.trunk.stage_means = true;
        let mut tensors = Pretrained::rename(tensors, 3)?;
        tensors.retain(|name, _| !name.starts_with(CLASSIFIER_PREFIX));
        Ok(Network::with_tensors(&spec, &tensors, device, path, precision)?.into())
    }

    /// The length of an image's features.
    pub fn features(&self) -> usize {
        match &self.0 {
            Kind::Transformer(both) => both.1.outputs(),
            Kind::Network(network) => network.outputs(),
        }
    }

    /// The widths of the blocks that the features come in, for each depth from the input on.
    pub fn blocks(&self) -> Vec<Vec<usize>> {
        match &self.0 {
            Kind::Transformer(both) => {
                let width = both.0.positions.dims()[1];
                let mut depths = vec![vec![width]; self.features() / width - 2];
                depths.push(vec![width; 2]);
                depths
            }
            Kind::Network(network) => {
                let means = network
                    .graph()
                    .layers()
                    .filter(|layer| matches!(layer.kind, LayerKind::GlobalMean));
                means.map(|layer| vec![layer.channels]).collect()
            }
        }
    }

    /// Prepares it for any number of batches.
    pub fn extractor(&self) -> Result<Extractor<'_>> {
        Ok(Extractor(match &self.0 {
            Kind::Transformer(both) => Packed::Transformer(&both.1),
            Kind::Network(network) => Packed::Network(network.predictor()?),
        }))
    }
}

/// A trained classifier, whose features are its logits.
impl From<Network> for Backbone {
    fn from(network: Network) -> Self {
        Self(Kind::Network(Box::new(network)))
    }
}

impl Extractor<'_> {
    /// From normalised images, batch × 3 × side × side, to batch × features on the CPU.
    pub fn features(&self, images: &Tensor) -> Result<Tensor> {
        let features = match &self.0 {
            Packed::Transformer(engine) => engine.apply(images)?,
            Packed::Network(predictor) => predictor.logits(images)?,
        };
        Ok(features.to_device(&Device::Cpu)?)
    }
}
