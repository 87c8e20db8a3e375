//! From framed pictures to features.

use candle_core::Tensor;
use vwci_data::Batcher;
use vwci_models::{Backbone, Extractor};

use crate::images::{to_tensor, unlabelled};
use crate::{Preprocessing, Result};

/// Backbones that are ready for any number of pictures.
pub struct Embedder<'a>(Vec<Extractor<'a>>);

impl<'a> Embedder<'a> {
    /// Packs their weights.
    pub fn new(backbones: &'a [Backbone]) -> Result<Self> {
        Ok(Self(
            backbones
                .iter()
                .map(Backbone::extractor)
                .collect::<Result<_, _>>()?,
        ))
    }

    /// As many pictures as keep every thread busy.
    pub fn batch() -> usize {
        (8 * rayon::current_num_threads()).min(128)
    }

    /// Takes pictures that were framed by [`Preprocessing::of_backbones`], one after another, and gives
    /// pictures × features, with the backbones' side by side.
    pub fn features(&self, pixels: Vec<u8>) -> Result<Tensor> {
        let preprocessing = Preprocessing::of_backbones(None);
        let images = unlabelled(preprocessing.framing().shape(), pixels)?;
        let batch = Batcher::new(&images, &preprocessing.normalization)?
            .batch(&(0..images.len()).collect::<Vec<_>>(), 0)?;
        self.of_normalised(&to_tensor(batch)?)
    }

    pub(super) fn of_normalised(&self, images: &Tensor) -> Result<Tensor> {
        let each = self.0.iter().map(|extractor| extractor.features(images));
        Ok(Tensor::cat(&each.collect::<Result<Vec<_>, _>>()?, 1)?)
    }
}
