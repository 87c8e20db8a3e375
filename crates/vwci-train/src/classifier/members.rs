//! What is behind a classifier: one network, an ensemble's, or backbones with a probe.

use candle_core::{Device, Tensor};
use vwci_data::{Batcher, ImageSet, Normalization};
use vwci_models::{Backbone, Network, Path as Kernels, Predictor, Probe, mean_logits};

use super::embedder::Embedder;
use crate::run::to_tensor;
use crate::{Error, Result, RunFolder};

/// A batch has about this many pixels, so that large images need no more memory than small ones.
const BATCH_PIXELS: usize = 1 << 18;
/// Images of up to this size come in batches that let each thread take whole ones, which is faster.
const PHOTO_PIXELS: usize = 256 * 256;

pub(crate) struct Members {
    pub networks: Vec<Network>,
    pub normalizations: Vec<Normalization>,
    /// With it there are no networks.
    pub probe: Option<(Vec<Backbone>, Probe)>,
}

/// [`Members`] with their weights packed.
pub(super) enum Predictors<'a> {
    Networks(Vec<Predictor<'a>>),
    Probe(Embedder<'a>, &'a Probe),
}

impl Predictors<'_> {
    /// batch × classes logits and, from a probe, each row's distance.
    pub fn logits(&self, inputs: &[Tensor]) -> Result<(Tensor, Vec<f32>)> {
        Ok(match self {
            Self::Networks(each) => (mean_logits(&each_logits(each, inputs)?)?, Vec::new()),
            Self::Probe(embedder, probe) => probe.predict(&embedder.of_normalised(&inputs[0])?)?,
        })
    }

    /// The rows of each batch.
    pub fn batches(&self, images: &ImageSet) -> impl Iterator<Item = Vec<usize>> + use<> {
        let pixels = images.shape().height * images.shape().width;
        let size = match self {
            Self::Networks(_) if pixels > PHOTO_PIXELS => BATCH_PIXELS.div_ceil(pixels),
            Self::Networks(_) => BATCH_PIXELS.div_ceil(pixels).max(Embedder::batch()),
            Self::Probe(..) => Embedder::batch(),
        };
        batches_of(images.len(), size)
    }
}

impl Members {
    pub fn load(runs: &[RunFolder], device: &Device) -> Result<Self> {
        let load = |run: &RunFolder| {
            run.check_trained("place in an ensemble")?;
            let mut network = run.network_on(device)?;
            if device.is_cpu() {
                network.set_path(Kernels::from_env()?)?;
            }
            Ok(network)
        };
        let normalization = |run: &RunFolder| run.preprocessing().normalization.clone();
        let (networks, probe) = match runs {
            [run] if let Some(fit) = &run.fit => (Vec::new(), Some(run.probe_on(fit, device)?)),
            _ => (runs.iter().map(load).collect::<Result<_>>()?, None),
        };
        Ok(Self {
            networks,
            probe,
            normalizations: runs.iter().map(normalization).collect(),
        })
    }

    pub(super) fn predictors(&self) -> Result<Predictors<'_>> {
        match &self.probe {
            None => self.each_predictor().map(Predictors::Networks),
            Some((backbones, _)) if backbones.is_empty() => Err(Error::Setting {
                key: "the input",
                found: "pictures".into(),
                expected: "features like those that the run was fitted on, given with --features"
                    .into(),
            }),
            Some((backbones, probe)) => Ok(Predictors::Probe(Embedder::new(backbones)?, probe)),
        }
    }

    pub fn each_predictor(&self) -> Result<Vec<Predictor<'_>>> {
        Ok(self
            .networks
            .iter()
            .map(Network::predictor)
            .collect::<Result<_, _>>()?)
    }

    /// The images at `rows`, as each network expects them.
    pub fn inputs(&self, images: &ImageSet, rows: &[usize]) -> Result<Vec<Tensor>> {
        let input = |normalization| to_tensor(Batcher::new(images, normalization)?.batch(rows, 0)?);
        self.normalizations.iter().map(input).collect()
    }
}

/// Each network's single-shot logits: networks × batch × classes.
pub(super) fn each_logits(predictors: &[Predictor<'_>], inputs: &[Tensor]) -> Result<Tensor> {
    let each = predictors
        .iter()
        .zip(inputs)
        .map(|(predictor, input)| predictor.logits(input));
    Ok(Tensor::stack(&each.collect::<Result<Vec<_>, _>>()?, 0)?)
}

/// Smaller batches, for work that keeps every layer's maps.
pub(super) fn small_batches(images: &ImageSet) -> impl Iterator<Item = Vec<usize>> {
    let shape = images.shape();
    batches_of(
        images.len(),
        (BATCH_PIXELS / 8).div_ceil(shape.height * shape.width),
    )
}

fn batches_of(rows: usize, size: usize) -> impl Iterator<Item = Vec<usize>> {
    (0..rows)
        .step_by(size)
        .map(move |start| (start..rows.min(start + size)).collect())
}
