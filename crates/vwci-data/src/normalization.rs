use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Error, ImageSet, Result, Shape};

/// Each channel's mean and standard deviation, on a scale of 0 to 1.
///
/// A byte `b` reaches the network as `(b / 255 − mean) / sd`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Normalization {
    /// The mean of each channel.
    pub mean: Vec<f32>,
    /// The standard deviation of each channel.
    pub sd: Vec<f32>,
}

impl Normalization {
    /// Statistics from elsewhere, such as a pretrained network's. A [`Batcher`](crate::Batcher) checks them.
    pub fn new(mean: Vec<f32>, sd: Vec<f32>) -> Self {
        Self { mean, sd }
    }

    /// Measures `images`. A constant channel gets a standard deviation of 1.
    pub fn fit(images: &ImageSet) -> Self {
        let Shape {
            height,
            width,
            channels,
        } = images.shape();
        // Integer sums are exact, so the result doesn't depend on the number of threads.
        let sums = (images.indices().par_iter())
            .map(|&index| Sums::of_channels(&images.store().image(index), channels))
            .reduce(<[Sums; 3]>::default, |a, b| {
                std::array::from_fn(|c| a[c].add(b[c]))
            });
        let count = images.len() * height * width;
        let (mean, sd) = sums[..channels]
            .iter()
            .map(|sums| sums.moments(count))
            .unzip();
        Self { mean, sd }
    }

    /// For each channel, the normalised value of every byte.
    pub(crate) fn tables(&self, channels: usize) -> Result<Vec<[f32; 256]>> {
        let Self { mean, sd } = self;
        if mean.len() != channels || sd.len() != channels {
            return Err(Error::Invalid(format!(
                "the normalisation has {} means and {} deviations, but the images have {channels} channels",
                mean.len(),
                sd.len()
            )));
        }
        if !(mean.iter().all(|mean| mean.is_finite())
            && sd.iter().all(|&sd| sd.is_normal() && sd > 0.0))
        {
            return Err(Error::Invalid(format!(
                "the normalisation has means {mean:?} and deviations {sd:?}; all must be finite, and deviations above 0"
            )));
        }
        let table = |(mean, sd): (&f32, &f32)| {
            std::array::from_fn(|byte| (byte as f32 / 255.0 - mean) / sd)
        };
        Ok(mean.iter().zip(sd).map(table).collect())
    }
}

/// The sum of a channel's bytes, and of their squares.
#[derive(Clone, Copy, Default)]
struct Sums {
    bytes: u64,
    squares: u64,
}

impl Sums {
    fn of_channels(image: &[u8], channels: usize) -> [Self; 3] {
        let of_byte = |&byte: &u8| Self {
            bytes: u64::from(byte),
            squares: u64::from(byte).pow(2),
        };
        let mut sums = [Self::default(); 3];
        for (channel, sums) in sums[..channels].iter_mut().enumerate() {
            let bytes = image[channel..].iter().step_by(channels);
            *sums = bytes.map(of_byte).fold(Self::default(), Self::add);
        }
        sums
    }

    fn add(self, other: Self) -> Self {
        Self {
            bytes: self.bytes + other.bytes,
            squares: self.squares + other.squares,
        }
    }

    /// The mean and standard deviation of `count` bytes, scaled to [0, 1].
    fn moments(self, count: usize) -> (f32, f32) {
        let spread = count as u128 * u128::from(self.squares) - u128::from(self.bytes).pow(2);
        let scale = 255.0 * count as f64;
        let sd = if spread == 0 {
            1.0
        } else {
            (spread as f64).sqrt() / scale
        };
        ((self.bytes as f64 / scale) as f32, sd as f32)
    }
}
