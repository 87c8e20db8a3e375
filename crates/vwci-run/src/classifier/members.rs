//! What is behind a classifier: one network, an ensemble's, or backbones with a probe.

use candle_core::{Device, Tensor};
use vwci_data::{Batcher, ImageSet, Normalization};
use vwci_models::{Backbone, Network, Path as Kernels, Predictor, Probe, mean_logits};

use super::embedder::Embedder;
use crate::folder::{Model, RunFolder};
use crate::images::to_tensor;
use crate::{Error, Result};

/// A batch has about this many pixels, so that large images need no more memory than small ones.
const BATCH_PIXELS: usize = 1 << 18;
/// Images of up to this size come in batches that let each thread take whole ones, which is faster.
const PHOTO_PIXELS: usize = 256 * 256;

pub(super) enum Members {
    Networks(Vec<Network>),
    /// With no backbones, it takes features.
    Probe(Vec<Backbone>, Box<Probe>),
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
        if let [run] = runs
            && let Model::Probe(record) = &run.manifest().model
        {
            let (backbones, probe) = run.load_probe(record, device)?;
            return Ok(Self::Probe(backbones, Box::new(probe)));
        }
        let mut networks = Vec::new();
        for run in runs {
            let mut network = run.network_on(device)?;
            if device.is_cpu() {
                network.set_path(Kernels::from_env().map_err(vwci_models::Error::from)?)?;
            }
            networks.push(network);
        }
        Ok(Self::Networks(networks))
    }

    pub fn predictors(&self) -> Result<Predictors<'_>> {
        match self {
            Self::Networks(networks) => each_predictor(networks).map(Predictors::Networks),
            Self::Probe(backbones, _) if backbones.is_empty() => Err(Error::setting(
                "the input",
                &format_args!("pictures"),
                "features like those that the run was fitted on, given with --features or to predict_features",
            )),
            Self::Probe(backbones, probe) => {
                Ok(Predictors::Probe(Embedder::new(backbones)?, probe))
            }
        }
    }

    /// A probe has none.
    pub fn networks(&self) -> &[Network] {
        match self {
            Self::Networks(networks) => networks,
            Self::Probe(..) => &[],
        }
    }
}

/// Refuses a partner for an ensemble that has other classes, or is a probe.
pub(crate) fn check_alike(first: &RunFolder, other: &RunFolder) -> Result<()> {
    if let Some(probe) = [first, other].into_iter().find(|run| run.is_probe()) {
        return Err(probe.probe_has_no("place in an ensemble"));
    }
    if first.class_names() != other.class_names() {
        return Err(Error::unlike(first.path(), other.path(), "classes"));
    }
    Ok(())
}

/// The images at `rows`, under each network's normalisation.
pub(super) fn inputs(
    normalizations: &[Normalization],
    images: &ImageSet,
    rows: &[usize],
) -> Result<Vec<Tensor>> {
    let input = |normalization| {
        let batch = Batcher::new(images, normalization)?.batch(rows, 0)?;
        Ok(to_tensor(batch)?)
    };
    normalizations.iter().map(input).collect()
}

pub(super) fn each_predictor(networks: &[Network]) -> Result<Vec<Predictor<'_>>> {
    let predictors = networks.iter().map(Network::predictor);
    Ok(predictors.collect::<Result<_, _>>()?)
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
