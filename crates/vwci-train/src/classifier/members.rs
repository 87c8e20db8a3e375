//! The networks behind a classifier: one, or an ensemble's.

use candle_core::{Device, Tensor};
use vwci_data::{Batcher, ImageSet, Normalization};
use vwci_models::{Network, Path as Kernels, Predictor, mean_logits};

use crate::run::to_tensor;
use crate::{Result, RunFolder};

/// A batch has about this many pixels, so that large images need no more memory than small ones.
const BATCH_PIXELS: usize = 1 << 18;

pub(crate) struct Members {
    pub networks: Vec<Network>,
    pub normalizations: Vec<Normalization>,
}

impl Members {
    pub fn load(runs: &[RunFolder], device: &Device) -> Result<Self> {
        let load = |run: &RunFolder| {
            let mut network = run.network_on(device)?;
            if device.is_cpu() {
                network.set_path(Kernels::from_env()?)?;
            }
            Ok(network)
        };
        let normalization = |run: &RunFolder| run.preprocessing().normalization.clone();
        Ok(Self {
            networks: runs.iter().map(load).collect::<Result<_>>()?,
            normalizations: runs.iter().map(normalization).collect(),
        })
    }

    pub fn predictors(&self) -> Result<Vec<Predictor<'_>>> {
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

/// The logits of their mean: batch × classes.
pub(super) fn logits(predictors: &[Predictor<'_>], inputs: &[Tensor]) -> Result<Tensor> {
    Ok(mean_logits(&each_logits(predictors, inputs)?)?)
}

/// The rows of each batch.
pub(super) fn batches(images: &ImageSet) -> impl Iterator<Item = Vec<usize>> {
    let shape = images.shape();
    batches_of(
        images.len(),
        BATCH_PIXELS.div_ceil(shape.height * shape.width),
    )
}

/// Smaller ones, for work that keeps every layer's maps.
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
