//! The settings of the layers before the classifier.

use crate::Stem;
use crate::noise::Noise;

/// All that an architecture reads as it adds its layers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trunk {
    pub width: f64,
    pub noise: Noise,
    pub stem: Stem,
    pub freeze: usize,
    /// A ResNet then gives the mean of every stage's channels, in place of logits.
    pub stage_means: bool,
}

impl Default for Trunk {
    fn default() -> Self {
        Self {
            width: 1.0,
            noise: Noise::default(),
            stem: Stem::Small,
            freeze: 0,
            stage_means: false,
        }
    }
}

impl Trunk {
    /// A layer's channels at this width. Halves go to the even side, as in Python.
    pub fn scaled(&self, channels: usize) -> usize {
        ((channels as f64 * self.width).round_ties_even() as usize).max(1)
    }
}
