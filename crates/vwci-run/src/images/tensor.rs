//! Pixels on their way into a network.

use candle_core::{Device, Tensor};
use vwci_data::{Batch, ImageSet, Shape};

/// The images as batch × channels × height × width, without a copy.
pub fn to_tensor(batch: Batch) -> candle_core::Result<Tensor> {
    let dims = batch.dims();
    Tensor::from_vec(batch.pixels, &dims, &Device::Cpu)?.permute((0, 3, 1, 2))
}

pub(crate) fn unlabelled(shape: Shape, pixels: Vec<u8>) -> vwci_data::Result<ImageSet> {
    let labels = vec![0; pixels.len().div_ceil(shape.values().max(1))];
    ImageSet::new(shape, pixels, labels, vec![String::new()])
}
