//! Random masks as pure functions of (seed, step, pass, site, element).
//!
//! No generator has state, so a mask can be made again in the backward pass instead of stored, by
//! any thread and in any order, and a resumed run draws what it would have drawn.

use crate::{Error, Result};

/// How a network treats its masks and batch norms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Masks on, batch statistics.
    Train,
    /// Masks on, running statistics: Monte Carlo inference.
    Sample,
    /// No masks, running statistics: the single-shot prediction.
    Eval,
}

/// Which masks to draw. Equal draws give equal masks on every [`Path`](crate::Path).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Draw {
    /// The run's seed.
    pub seed: u64,
    /// The training step, or any number that tells one batch from the next.
    pub step: u64,
    /// How many passes to make, each with masks of its own.
    pub passes: usize,
}

impl Draw {
    /// One pass, for when masks are off.
    pub const SINGLE: Self = Self {
        seed: 0,
        step: 0,
        passes: 1,
    };

    /// The most passes of one draw. Each keeps a record of its own, whatever the images' size.
    pub const MAX_PASSES: usize = 1 << 16;

    /// Refuses a draw of no passes, or of more than [`Draw::MAX_PASSES`].
    pub fn check(self) -> Result<()> {
        match self.passes {
            1..=Self::MAX_PASSES => Ok(()),
            passes => Err(Error::argument(
                "passes",
                passes,
                format_args!("1 to {}", Self::MAX_PASSES),
            )),
        }
    }

    /// One draw of one pass for each of these passes. Their masks are not those of this draw.
    pub fn separate(self) -> impl Iterator<Item = Self> {
        (0..self.passes as u64).map(move |pass| Self {
            step: mix(mix(self.step) ^ pass),
            passes: 1,
            ..self
        })
    }

    /// The mask that drops a share `rate` of the elements at `site`.
    pub(crate) fn mask(self, pass: usize, site: usize, rate: f32) -> Mask {
        const PURPOSE: u64 = u64::from_le_bytes(*b"vwcimask");
        let words = [self.seed, self.step, pass as u64, site as u64];
        let key = words.into_iter().fold(PURPOSE, |key, word| mix(key ^ word));
        Mask {
            key: [key as u32, (key >> 32) as u32],
            threshold: (f64::from(rate) * f64::from(u32::MAX)) as u32,
            gain: 1.0 / (1.0 - rate),
            whole_images: false,
        }
    }
}

/// One round of SplitMix64.
fn mix(word: u64) -> u64 {
    let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

/// A factor for each element, counted in channels-last order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mask {
    key: [u32; 2],
    threshold: u32,
    gain: f32,
    /// Whether it counts images instead.
    pub whole_images: bool,
}

impl Mask {
    /// How many elements share a factor, in a map with `image` elements for each image.
    pub fn span(self, image: usize) -> usize {
        if self.whole_images { image } else { 1 }
    }

    /// A mask of elements that does to `image` what this one does.
    pub fn within(self, image: usize) -> Self {
        if self.whole_images {
            Self {
                threshold: 0,
                gain: self.factor(image as u32),
                whole_images: false,
                ..self
            }
        } else {
            self
        }
    }

    /// The key, the threshold and the gain, for the GPU's copy of [`Mask::factor`].
    pub fn parts(self) -> (u64, u32, f32) {
        let key = u64::from(self.key[0]) | u64::from(self.key[1]) << 32;
        (key, self.threshold, self.gain)
    }

    /// 0 if the element is dropped, else one over the keep probability.
    /// The hash stays within 32 bits so that it vectorises.
    #[inline(always)]
    pub fn factor(self, element: u32) -> f32 {
        let hash = element.wrapping_add(self.key[0]);
        let hash = (hash ^ (hash >> 16)).wrapping_mul(0x7feb_352d) ^ self.key[1];
        let hash = (hash ^ (hash >> 15)).wrapping_mul(0x846c_a68b);
        if hash >= self.threshold {
            self.gain
        } else {
            0.0
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_keep_their_share_and_are_independent() {
        const ELEMENTS: u32 = 200_000;
        let draw = |seed, step| Draw {
            seed,
            step,
            passes: 2,
        };
        let first = draw(1, 1).mask(0, 0, 0.3);
        let mean = |factor: &dyn Fn(u32) -> f32| {
            (0..ELEMENTS).map(|i| f64::from(factor(i))).sum::<f64>() / f64::from(ELEMENTS)
        };
        // A factor has mean 1 and variance 3/7, and a product of two independent ones has mean 1
        // and variance 51/49. Both bounds are about four standard errors.
        assert!((mean(&|i| first.factor(i)) - 1.0).abs() < 0.006);
        for shift in [1, 2, 16, 512] {
            assert!((mean(&|i| first.factor(i) * first.factor(i + shift)) - 1.0).abs() < 0.012);
        }
        for other in [
            draw(2, 1).mask(0, 0, 0.3),
            draw(1, 2).mask(0, 0, 0.3),
            draw(1, 1).mask(1, 0, 0.3),
            draw(1, 1).mask(0, 1, 0.3),
        ] {
            assert!((mean(&|i| first.factor(i) * other.factor(i)) - 1.0).abs() < 0.01);
        }
    }
}
