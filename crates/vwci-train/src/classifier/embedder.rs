//! From framed pictures to features.

use candle_core::Tensor;
use vwci_data::{Batcher, ImageSet, Shape};
use vwci_models::{Backbone, Extractor};

use crate::run::to_tensor;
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
            .batch(&Vec::from_iter(0..images.len()), 0)?;
        self.of_normalised(&to_tensor(batch)?)
    }

    pub(super) fn of_normalised(&self, images: &Tensor) -> Result<Tensor> {
        let each = self.0.iter().map(|extractor| extractor.features(images));
        Ok(Tensor::cat(&each.collect::<Result<Vec<_>, _>>()?, 1)?)
    }
}

pub(super) fn unlabelled(shape: Shape, pixels: Vec<u8>) -> vwci_data::Result<ImageSet> {
    let labels = vec![0; pixels.len().div_ceil(shape.values().max(1))];
    ImageSet::new(shape, pixels, labels, vec![String::new()])
}
