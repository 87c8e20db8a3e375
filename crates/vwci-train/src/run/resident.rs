//! A training set that stays on the device, which crops, flips and normalises it.

use candle_core::{DType, Device, Tensor};
use vwci_data::{ImageSet, Normalization, Placement, Shape};
use vwci_kernels::device;

use crate::Result;

/// candle's GPU kernels index with 32 bits, and the sum of two indices must fit too.
const MOST_BYTES: u64 = i32::MAX as u64;
/// The rest of the device's free memory is for the network.
const SHARE_OF_MEMORY: u64 = 4;

pub(crate) struct Resident {
    /// Pixels × channels, as bytes. A black pixel follows the last image's.
    pixels: Tensor,
    black: u32,
    shape: Shape,
    /// What each channel's bytes are divided by, reduced by and divided by again.
    full_scale: Tensor,
    mean: Tensor,
    sd: Tensor,
}

impl Resident {
    /// Copies `images` to the device, if they fit.
    pub fn new(
        images: &ImageSet,
        normalization: &Normalization,
        device: &Device,
    ) -> Result<Option<Self>> {
        let shape = images.shape();
        let bytes = images.len() * shape.values() + shape.channels;
        let room = device::free_memory(device)?.map_or(u64::MAX, |free| free / SHARE_OF_MEMORY);
        if bytes as u64 > room.min(MOST_BYTES) {
            return Ok(None);
        }
        let mut pixels = Vec::with_capacity(bytes);
        (images.images()).for_each(|image| pixels.extend_from_slice(&image));
        pixels.resize(bytes, 0u8);
        let count = bytes / shape.channels;
        Ok(Some(Self {
            pixels: Tensor::from_vec(pixels, (count, shape.channels), device)?,
            black: count as u32 - 1,
            shape,
            full_scale: Tensor::new(255f32, device)?,
            mean: Tensor::new(normalization.mean.as_slice(), device)?,
            sd: Tensor::new(normalization.sd.as_slice(), device)?,
        }))
    }

    /// What a [`Batcher`](vwci_data::Batcher) makes of these rows, as batch × channels × height ×
    /// width. Only each image's row and column numbers go to the device.
    pub fn batch(&self, rows: &[usize], placements: &[Placement]) -> Result<Tensor> {
        let Shape {
            height,
            width,
            channels,
            ..
        } = self.shape;
        let mut lines = Vec::new();
        let mut columns = Vec::new();
        // A place outside the image counts as the black pixel, so that no sum with it is below that.
        for (&row, placement) in rows.iter().zip(placements) {
            lines.extend(
                (0..height).map(|y| match y.wrapping_add_signed(placement.down) {
                    y if y < height => ((row * height + y) * width) as u32,
                    _ => self.black,
                }),
            );
            columns.extend((0..width).map(|x| {
                let x = if placement.mirrored { width - 1 - x } else { x };
                match x.wrapping_add_signed(placement.right) {
                    x if x < width => x as u32,
                    _ => self.black,
                }
            }));
        }
        let device = self.pixels.device();
        let lines = Tensor::from_vec(lines, (rows.len(), height, 1), device)?;
        let columns = Tensor::from_vec(columns, (rows.len(), 1, width), device)?;
        let places = lines.broadcast_add(&columns)?.minimum(self.black)?;
        let bytes = self.pixels.index_select(&places.flatten_all()?, 0)?;
        let values = (bytes
            .to_dtype(DType::F32)?
            .broadcast_div(&self.full_scale)?)
        .broadcast_sub(&self.mean)?
        .broadcast_div(&self.sd)?;
        let images = values.reshape((rows.len(), height, width, channels))?;
        Ok(images.permute((0, 3, 1, 2))?)
    }
}

#[cfg(test)]
mod tests {
    use vwci_data::{Augmentation, Batcher};

    use super::*;

    #[test]
    fn a_batch_is_the_hosts_bit_for_bit() {
        for channels in [1, 3] {
            let shape = Shape::new(5, 7, channels);
            let pixels = (0..6 * shape.values()).map(|at| (at * 37 % 256) as u8);
            let names = vec!["a".to_owned(), "b".to_owned()];
            let images = ImageSet::new(shape, pixels.collect(), [0, 1].repeat(3), names).unwrap();
            let normalization = Normalization::fit(&images);
            let augmentation = Augmentation::default().crop_padding(4).flip(true);
            let batcher = Batcher::new(&images, &normalization).unwrap();
            let batcher = batcher.augment(augmentation, 3).unwrap();
            let resident = Resident::new(&images, &normalization, &Device::Cpu);
            let resident = resident.unwrap().unwrap();
            let rows = [5, 0, 3, 5];
            for step in 0..20 {
                let placements = batcher.placements(rows.len(), step).unwrap();
                let batch = resident.batch(&rows, &placements).unwrap();
                let found = batch.permute((0, 2, 3, 1)).unwrap().flatten_all().unwrap();
                let expected = batcher.batch(&rows, step).unwrap().pixels;
                assert_eq!(found.to_vec1::<f32>().unwrap(), expected);
            }
        }
    }
}
