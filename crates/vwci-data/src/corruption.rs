//! Damaged images and pure noise, on which a classifier should lose confidence.
//!
//! The five strengths are those of CIFAR-10-C (Hendrycks and Dietterich, 2019). The images are not:
//! they are made here, from any set.

use std::fmt;
use std::str::FromStr;

use image::codecs::jpeg::JpegEncoder;
use image::{ExtendedColorType, ImageFormat};

use crate::random::{Purpose, Stream};
use crate::{Error, ImageSet, Result, Shape};

/// The blur's deviations are for images of this side, and scale with it.
const BLUR_SIDE: f64 = 32.0;

/// A kind of damage. Parses from its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Corruption {
    /// Normal noise on every value, with a deviation of 0.04, 0.06, 0.08, 0.09 or 0.1 of full scale.
    Noise,
    /// Gaussian blur, with a deviation of 0.4, 0.6, 0.7, 0.8 or 1 pixel for every 32 of the shorter side.
    Blur,
    /// Each channel's distances from its mean, times 0.75, 0.5, 0.4, 0.3 or 0.15.
    Contrast,
    /// JPEG compression at quality 80, 65, 58, 50 or 40.
    Jpeg,
}

impl Corruption {
    /// Strengths run from 1 to this.
    pub const STRONGEST: usize = 5;

    /// Every kind.
    pub fn all() -> &'static [Self] {
        &[Self::Noise, Self::Blur, Self::Contrast, Self::Jpeg]
    }

    fn amounts(self) -> [f64; Self::STRONGEST] {
        match self {
            Self::Noise => [0.04, 0.06, 0.08, 0.09, 0.1],
            Self::Blur => [0.4, 0.6, 0.7, 0.8, 1.0],
            Self::Contrast => [0.75, 0.5, 0.4, 0.3, 0.15],
            Self::Jpeg => [80.0, 65.0, 58.0, 50.0, 40.0],
        }
    }
}

impl fmt::Display for Corruption {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Noise => "noise",
            Self::Blur => "blur",
            Self::Contrast => "contrast",
            Self::Jpeg => "jpeg",
        })
    }
}

impl FromStr for Corruption {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_named = |kind: &Self| kind.to_string().eq_ignore_ascii_case(text.trim());
        Self::all().iter().copied().find(is_named).ok_or_else(|| {
            Error::Invalid(format!(
                "unknown corruption {text:?}; choose noise, blur, contrast or jpeg"
            ))
        })
    }
}

impl ImageSet {
    /// The images, damaged at a `strength` from 1 to 5. Only the noise depends on `seed`.
    pub fn corrupt(&self, kind: Corruption, strength: usize, seed: u64) -> Result<Self> {
        let Some(&amount) = kind.amounts().get(strength.wrapping_sub(1)) else {
            return Err(Error::Invalid(format!(
                "the strength is {strength}; choose from 1 to 5"
            )));
        };
        let shape = self.shape();
        self.map_images(shape, |row, image, out| match kind {
            Corruption::Noise => {
                let mut stream = Stream::new(seed, Purpose::Corruption, row as u64, 0);
                let noisy = |&byte: &u8| f64::from(byte) + 255.0 * amount * stream.normal();
                round(image.iter().map(noisy), out);
            }
            Corruption::Blur => round(blur(image, shape, amount), out),
            Corruption::Contrast => round(fade(image, shape.channels, amount), out),
            Corruption::Jpeg => out.copy_from_slice(&compress(image, shape, amount as u8)),
        })
    }

    /// The same labels, with images whose every byte is uniformly random.
    pub fn pure_noise(&self, seed: u64) -> Result<Self> {
        self.map_images(self.shape(), |row, _, out| {
            let mut stream = Stream::new(seed, Purpose::PureNoise, row as u64, 0);
            out.fill_with(|| stream.below(256) as u8);
        })
    }
}

/// The cast clips to 0 and 255.
fn round(values: impl IntoIterator<Item = f64>, out: &mut [u8]) {
    for (byte, value) in out.iter_mut().zip(values) {
        *byte = value.round() as u8;
    }
}

/// The kernel reaches four deviations, and the edge's pixels stand in for those beyond it.
fn blur(image: &[u8], shape: Shape, amount: f64) -> Vec<f64> {
    let deviation = amount * shape.height.min(shape.width) as f64 / BLUR_SIDE;
    let reach = (4.0 * deviation).round() as isize;
    let weight = |offset: isize| (-0.5 * (offset as f64 / deviation).powi(2)).exp();
    let total: f64 = (-reach..=reach).map(weight).sum();
    let taps: Vec<_> = (-reach..=reach)
        .map(|offset| (offset, weight(offset) / total))
        .collect();
    let along = |values: Vec<f64>, (stride, length): (usize, usize)| {
        let smoothed = |at: usize| {
            let place = at / stride % length;
            let tap = |&(offset, weight): &(isize, f64)| {
                let other = place.saturating_add_signed(offset).min(length - 1);
                weight * values[at - place * stride + other * stride]
            };
            taps.iter().map(tap).sum()
        };
        (0..values.len()).map(smoothed).collect()
    };
    let axes = [
        (shape.channels, shape.width),
        (shape.channels * shape.width, shape.height),
    ];
    axes.into_iter()
        .fold(image.iter().copied().map(f64::from).collect(), along)
}

fn fade(image: &[u8], channels: usize, factor: f64) -> impl Iterator<Item = f64> {
    let values = || image.iter().copied().map(f64::from);
    let pixels = (image.len() / channels) as f64;
    let mean = |channel| values().skip(channel).step_by(channels).sum::<f64>() / pixels;
    let means: Vec<_> = (0..channels).map(mean).collect();
    (values().zip(means.into_iter().cycle()))
        .map(move |(value, mean)| mean + factor * (value - mean))
}

fn compress(image: &[u8], shape: Shape, quality: u8) -> Vec<u8> {
    let is_grey = shape.channels == 1;
    let colour = if is_grey {
        ExtendedColorType::L8
    } else {
        ExtendedColorType::Rgb8
    };
    let mut file = Vec::new();
    let decoded = JpegEncoder::new_with_quality(&mut file, quality)
        .encode(image, shape.width as u32, shape.height as u32, colour)
        .and_then(|()| image::load_from_memory_with_format(&file, ImageFormat::Jpeg))
        .expect("JPEG holds every size that `map_images` allows");
    if is_grey {
        decoded.into_luma8().into_raw()
    } else {
        decoded.into_rgb8().into_raw()
    }
}
