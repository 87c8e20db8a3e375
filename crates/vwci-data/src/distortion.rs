//! Random warps and changes of colour, on top of a batch's crops and flips.

use rayon::prelude::*;

use crate::random::{Purpose, Stream};
use crate::{Batch, Error, Result, Shape};

// How far each change reaches to either side at strength 1. Factors are given by their logarithms.
const ROTATION: f32 = 0.35;
const ZOOM: f32 = 0.2;
const STRETCH: f32 = 0.1;
const SHEAR: f32 = 0.15;
const COLOUR: f32 = 0.4;

/// Changes every image's brightness, contrast and saturation, and warps half of the images.
///
/// ```
/// use vwci_data::{Batcher, Distortion, ImageSet, Normalization, Shape};
///
/// let images = ImageSet::new(Shape::new(2, 2, 1), vec![0, 80, 160, 240], vec![0], vec!["a".into()])?;
/// let plain = Batcher::new(&images, &Normalization::fit(&images))?.batch(&[0], 0)?;
/// let seed = 7;
/// let step = 0;
/// let pass = 0;
/// let distorted = Distortion::new(1.0, seed)?.apply(plain.clone(), step, pass);
/// assert_ne!(distorted.pixels, plain.pixels);
/// # Ok::<(), vwci_data::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Distortion {
    strength: f32,
    seed: u64,
}

impl Distortion {
    /// Strengths run from 0 to this.
    pub const STRONGEST: f64 = 3.0;

    /// Its draws depend only on `seed`, the step, the pass and the place in the batch.
    pub fn new(strength: f64, seed: u64) -> Result<Self> {
        if !(0.0..=Self::STRONGEST).contains(&strength) {
            return Err(Error::Invalid(format!(
                "the distortion's strength is {strength}; it must be from 0 to {}",
                Self::STRONGEST
            )));
        }
        let strength = strength as f32;
        Ok(Self { strength, seed })
    }

    /// The batch with each image changed in its own way. One whose pixels don't match its labels
    /// and shape is returned as it is.
    #[must_use]
    pub fn apply(self, mut batch: Batch, step: u64, pass: u64) -> Batch {
        if !batch.is_consistent() {
            return batch;
        }
        let changes = self.changes(batch.labels.len(), step, pass);
        let shape = batch.shape;
        let images = batch.pixels.par_chunks_exact_mut(shape.values());
        images.zip(changes).for_each(|(image, (warp, tint))| {
            if let Some(warp) = warp {
                warp.apply(image, shape);
            }
            tint.apply(image, shape.channels);
        });
        batch
    }

    /// The draws of [`Distortion::apply`] for so many `rows`, to apply elsewhere, such as on a GPU.
    pub fn changes(self, rows: usize, step: u64, pass: u64) -> Vec<(Option<Warp>, Tint)> {
        let mut stream = Stream::new(self.seed, Purpose::Distortion, step, pass);
        (0..rows).map(|_| self.draw(&mut stream)).collect()
    }

    fn draw(self, stream: &mut Stream) -> (Option<Warp>, Tint) {
        let is_warped = stream.below(2) == 1;
        let mut within = |reach: f32| self.strength * reach * (2.0 * stream.unit() as f32 - 1.0);
        let (sin, cos) = within(ROTATION).sin_cos();
        let zoom = within(ZOOM).exp();
        let stretch = within(STRETCH).exp();
        let shear = within(SHEAR);
        let warp = Warp {
            down: [cos, sin].map(|weight| weight * zoom / stretch),
            across: [shear - sin, cos].map(|weight| weight * zoom * stretch),
        };
        let tint = Tint {
            brightness: within(COLOUR),
            contrast: within(COLOUR).exp(),
            saturation: within(COLOUR).exp(),
        };
        (is_warped.then_some(warp), tint)
    }
}

/// Where each pixel is taken from, as weights on its (y, x) from the centre.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Warp {
    /// The weights that give the source's y.
    pub down: [f32; 2],
    /// Those that give its x.
    pub across: [f32; 2],
}

impl Warp {
    /// Takes the nearest pixel, since blending would blur only the warped half of the images.
    fn apply(&self, image: &mut [f32], shape: Shape) {
        let source = image.to_vec();
        let channels = shape.channels;
        let centre = |side: usize| (side - 1) as f32 / 2.0;
        for (row, line) in image.chunks_exact_mut(shape.width * channels).enumerate() {
            for (column, pixel) in line.chunks_exact_mut(channels).enumerate() {
                let y = row as f32 - centre(shape.height);
                let x = column as f32 - centre(shape.width);
                // The cast rounds down, and stops at 0.
                let nearest = |[by_y, by_x]: [f32; 2], side: usize| {
                    ((by_y * y + by_x * x + centre(side) + 0.5) as usize).min(side - 1)
                };
                let from = nearest(self.down, shape.height) * shape.width
                    + nearest(self.across, shape.width);
                pixel.copy_from_slice(&source[from * channels..][..channels]);
            }
        }
    }
}

/// A change of colour. It acts on normalised values, so that nothing clips.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tint {
    /// What is added last, in standard deviations.
    pub brightness: f32,
    /// The factor on all values.
    pub contrast: f32,
    /// The factor on each channel's difference from grey, which comes first.
    pub saturation: f32,
}

impl Tint {
    fn apply(&self, image: &mut [f32], channels: usize) {
        for pixel in image.chunks_exact_mut(channels) {
            let grey = pixel.iter().sum::<f32>() / channels as f32;
            for value in pixel {
                let saturated = grey + (*value - grey) * self.saturation;
                *value = saturated * self.contrast + self.brightness;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Eight copies of one image.
    fn batch() -> Batch {
        Batch {
            pixels: (0..36)
                .map(|value| value as f32)
                .collect::<Vec<_>>()
                .repeat(8),
            labels: vec![0; 8],
            shape: Shape::new(3, 4, 3),
        }
    }

    #[test]
    fn a_warp_turns_about_the_centre_and_repeats_the_edge() {
        let warped = |down, across| {
            let mut image = [1., 2., 3., 4., 5., 6., 7., 8., 9.];
            Warp { down, across }.apply(&mut image, Shape::new(3, 3, 1));
            image
        };
        let turned = warped([0., 1.], [-1., 0.]);
        assert_eq!(turned, [3., 6., 9., 2., 5., 8., 1., 4., 7.]);
        let sheared = warped([1., 0.], [1., 1.]);
        assert_eq!(sheared, [1., 1., 2., 4., 5., 6., 8., 9., 9.]);
    }

    #[test]
    fn a_tint_matches_hand_arithmetic() {
        let tint = Tint {
            brightness: 1.0,
            contrast: 2.0,
            saturation: 0.5,
        };
        // The grey is 2, so half the saturation gives 1, 1.5 and 3.5.
        let mut pixel = [0., 1., 5.];
        tint.apply(&mut pixel, 3);
        assert_eq!(pixel, [3., 4., 8.]);
    }

    #[test]
    fn each_seed_step_pass_and_row_has_its_own_draws() {
        let pixels = |seed, step, pass| {
            let distortion = Distortion::new(1.0, seed).unwrap();
            distortion.apply(batch(), step, pass).pixels
        };
        let first = pixels(0, 0, 0);
        assert_eq!(first, pixels(0, 0, 0));
        assert!(![pixels(1, 0, 0), pixels(0, 1, 0), pixels(0, 0, 1)].contains(&first));
        assert_ne!(first[..36], first[36..72]);
    }

    #[test]
    fn strength_zero_changes_nothing_and_a_wild_one_is_refused() {
        assert_eq!(
            Distortion::new(0.0, 0).unwrap().apply(batch(), 0, 0),
            batch()
        );
        for strength in [-0.1, 3.1, f64::NAN] {
            let error = Distortion::new(strength, 0).unwrap_err().to_string();
            assert!(error.contains("from 0 to 3"), "{error}");
        }
    }
}
