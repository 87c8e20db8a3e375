//! The random draws that change a training image.

use crate::picture::Axis;
use crate::random::Stream;
use crate::{Error, Result, Shape};

/// A resized crop's width is between this many times its height and the inverse.
const MAX_ASPECT: f64 = 4.0 / 3.0;

/// Random changes to training images. The default changes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Augmentation {
    crop_padding: usize,
    crop_scale: Option<f64>,
    flip: bool,
}

impl Augmentation {
    /// Pads each side with this many black pixels, then crops back to size at a random place.
    #[must_use]
    pub fn crop_padding(mut self, pixels: usize) -> Self {
        self.crop_padding = pixels;
        self
    }

    /// First cuts a random crop that has from `least_area` to all of the picture's area and sides
    /// from 3:4 to 4:3, and scales it to size. A crop that doesn't fit is shrunk until it does.
    ///
    /// For [`Photos`](crate::Photos) the picture is the whole photo, not its centre crop.
    /// A `least_area` of 1 turns these crops off.
    #[must_use]
    pub fn crop_scale(mut self, least_area: f64) -> Self {
        self.crop_scale = (least_area != 1.0).then_some(least_area);
        self
    }

    /// Whether to mirror half of the images from left to right.
    #[must_use]
    pub fn flip(mut self, flip: bool) -> Self {
        self.flip = flip;
        self
    }

    pub(crate) fn check(self, Shape { height, width, .. }: Shape) -> Result<()> {
        let padding = self.crop_padding;
        let side = height.min(width);
        if padding >= side {
            return Err(Error::Invalid(format!(
                "a crop padding of {padding} can leave nothing of a {height}×{width} image; choose one below {side}"
            )));
        }
        match self.crop_scale {
            Some(scale) if !(scale > 0.0 && scale < 1.0) => Err(Error::Invalid(format!(
                "the crop scale is {scale}; it must be above 0 and at most 1"
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) fn draw(self, stream: &mut Stream) -> View {
        let mut shift =
            || stream.below(2 * self.crop_padding + 1) as isize - self.crop_padding as isize;
        let down = shift();
        let right = shift();
        // Drawn even when unused, so that turning flips off leaves the crops as they were.
        let heads = stream.below(2) == 1;
        let crop = self.crop_scale.map(|least| Crop {
            area: least + (1.0 - least) * stream.unit(),
            aspect: MAX_ASPECT.powf(2.0 * stream.unit() - 1.0),
            down: stream.unit(),
            right: stream.unit(),
        });
        let placement = Placement {
            down,
            right,
            mirrored: self.flip && heads,
        };
        View { crop, placement }
    }
}

/// What is seen of one image: a resized crop, which is then placed.
pub(crate) struct View {
    pub crop: Option<Crop>,
    pub placement: Placement,
}

/// Pixel (y, x) of the result is the image's (y + `down`, x + `right`), or black outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The rows by which the crop lies below the image.
    pub down: isize,
    /// The columns by which the crop lies to the right of the image.
    pub right: isize,
    /// Whether the result is then mirrored from left to right.
    pub mirrored: bool,
}

/// A resized crop in shares of the picture, whose size the draws therefore don't depend on.
#[derive(Clone, Copy)]
pub(crate) struct Crop {
    area: f64,
    aspect: f64,
    down: f64,
    right: f64,
}

impl Crop {
    /// The axes, down and across, that cut this from a picture of shape `from`.
    pub fn axes(self, from: Shape, to: Shape) -> (Axis, Axis) {
        let all_height = from.height as f64;
        let all_width = from.width as f64;
        let height = (self.area * all_height * all_width / self.aspect).sqrt();
        let height = height.min(all_height).min(all_width / self.aspect);
        let width = height * self.aspect;
        (
            Axis::span(self.down * (all_height - height), height, to.height),
            Axis::span(self.right * (all_width - width), width, to.width),
        )
    }
}
