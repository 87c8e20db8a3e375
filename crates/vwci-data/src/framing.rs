//! How a picture of any size becomes a network's input.

use std::path::Path;

use image::ExtendedColorType;
use image::codecs::jpeg::JpegEncoder;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::formats::idx::{BORDER, PADDED};
use crate::picture::{self, Axis, Levels, Picture};
use crate::resize::{self, check_size, luma};
use crate::{Error, Result, Shape};

/// The least share of the shorter side that a centre crop may cover.
const MIN_CROP_FRACTION: f64 = 0.1;

/// The steps from an image file to the bytes that a test row has: decode, turn upright, lay over
/// white, scale and crop.
///
/// Impossible sizes are refused when it is used, so one that was read from a file is safe.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Framing {
    shape: Shape,
    fit: Fit,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    levels: Option<Levels>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Fit {
    CropFraction(f64),
    Through(Shape),
}

impl Framing {
    /// As for [`Photos`](crate::Photos): scales a picture's shorter side to ⌊`side` /
    /// `crop_fraction`⌋ with Pillow's bicubic filter, and takes the middle `side` × `side` in RGB.
    pub fn centre_crop(side: usize, crop_fraction: f64) -> Self {
        Self {
            shape: Shape::new(side, side, 3),
            fit: Fit::CropFraction(crop_fraction),
            levels: None,
        }
    }

    /// As for a benchmark set whose images are `source`, after
    /// [`ImageSet::resize`](crate::ImageSet::resize) to `height` × `width`.
    ///
    /// A picture of another size is first scaled and cropped to the set's. For 32×32 grey sets that
    /// means 28×28 with a black border, which is how MNIST's relatives are loaded.
    pub fn like_set(source: Shape, height: usize, width: usize) -> Self {
        Self {
            shape: Shape::new(height, width, source.channels),
            fit: Fit::Through(source),
            levels: None,
        }
    }

    /// The 16-bit values that become 0 and 255, as in [`DataSet::levels`](crate::DataSet::levels).
    /// Default: 0 and 65,535. Pictures of 8 bits stay as they are.
    #[must_use]
    pub fn levels(mut self, levels: Option<[u16; 2]>) -> Self {
        self.levels = levels;
        self
    }

    /// The [`levels`](Self::levels) that suit these files: the range that their 16-bit pictures use, if it
    /// is narrow. Files that can't be read play no part.
    pub fn levels_of(files: &[impl AsRef<Path> + Sync]) -> Option<[u16; 2]> {
        let deep = files
            .par_iter()
            .map(AsRef::as_ref)
            .filter(|file| picture::has_16_bits(file));
        let used = deep.filter_map(|file| picture::read(file, None, |_, used| used).ok()?);
        picture::narrow_range(used.collect::<Vec<_>>().into_iter())
    }

    /// The shape of what [`read`](Self::read) and [`decode`](Self::decode) give.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Reads a JPEG, PNG, HEIC, WebP, GIF, BMP or TIFF file, whatever its name. Threads that call this at once
    /// take turns where their pictures are large, so their memory is bounded.
    pub fn read(&self, path: &Path) -> Result<Vec<u8>> {
        self.check()?;
        picture::read(path, self.levels, |picture, _| self.frame(picture))
            .map_err(|problem| Error::format(path, problem))
    }

    /// Like [`read`](Self::read), for a file's contents.
    pub fn decode(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        self.check()?;
        picture::decode(bytes, self.levels, |picture, _| self.frame(picture))
            .map_err(Error::Invalid)
    }

    /// A JPEG of the middle of a picture, `side` pixels wide, with this framing's levels.
    pub fn thumbnail(&self, path: &Path, side: u16) -> Result<Vec<u8>> {
        let pixels = Self::centre_crop(side.into(), 1.0)
            .levels(self.levels)
            .read(path)?;
        let mut file = Vec::new();
        (JpegEncoder::new_with_quality(&mut file, 80).encode(
            &pixels,
            side.into(),
            side.into(),
            ExtendedColorType::Rgb8,
        ))
        .map_err(|problem| Error::format(path, problem.to_string()))?;
        Ok(file)
    }

    /// Refuses impossible sizes, as reading any picture would.
    pub fn check(&self) -> Result<()> {
        check_size(self.shape)?;
        if let Some([low, high]) = self.levels.filter(|[low, high]| low >= high) {
            return Err(Error::Invalid(format!(
                "the levels are {low} and {high}; the first must be below the second"
            )));
        }
        let channels = match self.fit {
            Fit::CropFraction(fraction) if !(MIN_CROP_FRACTION..=1.0).contains(&fraction) => {
                return Err(Error::Invalid(format!(
                    "the crop fraction is {fraction}; it must be from {MIN_CROP_FRACTION} to 1"
                )));
            }
            Fit::CropFraction(_) => 3,
            Fit::Through(source) => check_size(source).map(|()| source.channels)?,
        };
        if !matches!(channels, 1 | 3) || channels != self.shape.channels {
            let shape = self.shape;
            return Err(Error::Invalid(format!("pictures can't be made {shape}")));
        }
        Ok(())
    }

    /// Takes an RGB picture, once [`check`](Self::check) has passed.
    pub(crate) fn frame(&self, picture: Picture<'_>) -> Vec<u8> {
        let source = match self.fit {
            Fit::CropFraction(fraction) => return cover(picture, self.shape, fraction),
            Fit::Through(source) => source,
        };
        let is_padded = source == Shape::new(PADDED, PADDED, 1)
            && picture.shape != Shape::new(PADDED, PADDED, 3);
        let border = if is_padded { BORDER } else { 0 };
        let height = source.height - 2 * border;
        let width = source.width - 2 * border;
        let inner = Shape::new(height, width, source.channels);
        let mut bytes = cover(picture, inner, 1.0);
        if source.channels == 1 {
            bytes = bytes.as_chunks().0.iter().map(luma).collect();
        }
        let mut padded = vec![0; source.values()];
        resize::pad(&bytes, inner, border, &mut padded);
        if source == self.shape {
            return padded;
        }
        let mut scaled = vec![0; self.shape.values()];
        resize::scale(&padded, source, self.shape, &mut scaled);
        scaled
    }
}

/// Scales a picture to just cover `to` / `fraction`, rounding down as timm does, and takes the middle.
fn cover(picture: Picture<'_>, to: Shape, fraction: f64) -> Vec<u8> {
    let Shape { height, width, .. } = picture.shape;
    let [least_height, least_width] =
        [to.height, to.width].map(|side| (side as f64 / fraction) as usize);
    let scaled_height = least_height.max(least_width * height / width);
    let scaled_width = least_width.max(least_height * width / height);
    picture.resample(
        Axis::middle(height, scaled_height, to.height),
        Axis::middle(width, scaled_width, to.width),
    )
}
