//! Changing the size of images.

use image::imageops::{self, FilterType};
use image::{ImageBuffer, Luma, Pixel, Rgb};
use rayon::prelude::*;

use crate::shape::MAX_BYTES;
use crate::{Error, ImageSet, Result, Shape};

const MAX_SIDE: usize = 4096;

impl ImageSet {
    /// Scales every image to `height` × `width`, with an antialiased bilinear filter like Pillow's.
    pub fn resize(&self, height: usize, width: usize) -> Result<Self> {
        let from = self.shape();
        let to = Shape::new(height, width, from.channels);
        if to == from {
            return Ok(self.clone());
        }
        self.map_images(to, |_, image, out| scale(image, from, to, out))
    }

    /// Surrounds every image with `border` black pixels on each side.
    pub fn pad(&self, border: usize) -> Result<Self> {
        let from = self.shape();
        let padded = |side: usize| side.saturating_add(border.saturating_mul(2));
        let to = Shape::new(padded(from.height), padded(from.width), from.channels);
        self.map_images(to, |_, image, out| pad(image, from, border, out))
    }

    /// Makes the images grey (1 channel) or colour (3).
    pub fn with_channels(&self, channels: usize) -> Result<Self> {
        let from = self.shape();
        if !matches!(channels, 1 | 3) {
            return Err(Error::Invalid(format!(
                "images have 1 or 3 channels, not {channels}"
            )));
        }
        if channels == from.channels {
            return Ok(self.clone());
        }
        self.map_images(Shape { channels, ..from }, |_, image, out| {
            for (pixel, out) in image.chunks(from.channels).zip(out.chunks_mut(channels)) {
                out.fill(pixel.try_into().map_or(pixel[0], luma));
            }
        })
    }

    /// Lets `paint` draw each row's image onto a black one of shape `to`.
    pub(crate) fn map_images(
        &self,
        to: Shape,
        paint: impl Fn(usize, &[u8], &mut [u8]) + Sync,
    ) -> Result<Self> {
        check_size(to)?;
        let bytes = self.len().saturating_mul(to.values());
        let mut pixels = Vec::new();
        if bytes as u64 > MAX_BYTES || pixels.try_reserve_exact(bytes).is_err() {
            return Err(Error::Invalid(format!(
                "{} images of {to} need {:.1} GiB, more than the memory or the limit of {} GiB; choose a smaller image size",
                self.len(),
                bytes as f64 / f64::from(1 << 30),
                MAX_BYTES >> 30
            )));
        }
        pixels.resize(bytes, 0);
        (self.indices().par_iter())
            .zip(pixels.par_chunks_exact_mut(to.values()))
            .enumerate()
            .for_each(|(row, (&index, out))| paint(row, &self.store().image(index), out));
        Self::new(
            to,
            pixels,
            self.labels().to_vec(),
            self.class_names().to_vec(),
        )
    }
}

pub(crate) fn check_size(Shape { height, width, .. }: Shape) -> Result<()> {
    if !(1..=MAX_SIDE).contains(&height) || !(1..=MAX_SIDE).contains(&width) {
        return Err(Error::Invalid(format!(
            "an image size of {height}×{width} is out of range; each side must be from 1 to {MAX_SIDE}"
        )));
    }
    Ok(())
}

/// Draws `image` onto the middle of `out`, which has `border` more pixels on each side.
pub(crate) fn pad(image: &[u8], from: Shape, border: usize, out: &mut [u8]) {
    let lines = out.chunks_exact_mut((from.width + 2 * border) * from.channels);
    for (line, source) in lines
        .skip(border)
        .zip(image.chunks_exact(from.width * from.channels))
    {
        line[border * from.channels..][..source.len()].copy_from_slice(source);
    }
}

pub(crate) fn scale(image: &[u8], from: Shape, to: Shape, out: &mut [u8]) {
    match from.channels {
        1 => scale_as::<Luma<u8>>(image, from, to, out),
        _ => scale_as::<Rgb<u8>>(image, from, to, out),
    }
}

fn scale_as<P: Pixel<Subpixel = u8> + 'static>(
    image: &[u8],
    from: Shape,
    to: Shape,
    out: &mut [u8],
) {
    let image = ImageBuffer::<P, _>::from_raw(from.width as u32, from.height as u32, image)
        .expect("an ImageSet holds whole images");
    out.copy_from_slice(&imageops::resize(
        &image,
        to.width as u32,
        to.height as u32,
        FilterType::Triangle,
    ));
}

/// ITU-R 601, whose weights add up to 2¹⁶, so grey stays as it is.
pub(crate) fn luma(pixel: &[u8; 3]) -> u8 {
    let [red, green, blue] = pixel.map(u32::from);
    ((19_595 * red + 38_470 * green + 7_471 * blue + 0x8000) >> 16) as u8
}
