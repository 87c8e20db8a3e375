//! The kinds of noise that make one pass differ from the next.

use candle_core::Tensor;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use vwci_kernels::{Builder, Draw, Node};

use crate::{MasksFrom, Result};

/// How much of each kind of noise a network has. All of it is off in a single-shot prediction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Noise {
    pub dropout: f64,
    pub stochastic_depth: f64,
    pub depth_per_example: bool,
    pub drop_connect: f64,
    pub input: f64,
    pub masks_from: MasksFrom,
}

impl Noise {
    /// The rate of dropout in `stage` of `stages`.
    pub fn dropout_in(self, stage: usize, stages: usize) -> f32 {
        if stage >= self.masks_from.first_stage(stages) {
            self.dropout as f32
        } else {
            0.0
        }
    }

    /// The mean over the pixels, with the mask of [`MasksFrom::Classifier`].
    pub fn pooled(self, net: &mut Builder, maps: Node) -> Node {
        let features = net.global_mean(maps);
        let rate = match self.masks_from {
            MasksFrom::Classifier if self.dropout > 0.0 => self.dropout,
            MasksFrom::Classifier => self.stochastic_depth,
            _ => 0.0,
        };
        net.dropout(features, rate as f32)
    }

    /// Adds the branch of the `depth`th of `blocks` residual blocks to its shortcut.
    pub fn join(
        self,
        net: &mut Builder,
        [shortcut, branch]: [Node; 2],
        depth: usize,
        blocks: usize,
    ) -> Node {
        let rate = self.stochastic_depth as f32 * depth as f32 / blocks.max(1) as f32;
        if !self.depth_per_example {
            return net.stochastic_add(shortcut, branch, rate);
        }
        let branch = net.drop_images(branch, rate);
        net.add(shortcut, branch)
    }

    /// Whether passes differ in their weights or images, and so can share no work.
    pub fn separates_passes(self) -> bool {
        self.drop_connect > 0.0 || self.input > 0.0
    }

    pub fn disturb(self, images: &Tensor, draw: Draw) -> Result<Tensor> {
        if self.input == 0.0 {
            return Ok(images.clone());
        }
        let (batch, channels, height, width) = images.dims4()?;
        let values = generator(draw, *b"vwciinpt").sample_iter(StandardNormal);
        let values = values.map(|value: f32| value * self.input as f32);
        let noise = Tensor::from_iter(values.take(images.elem_count()), images.device())?;
        let noise = noise.reshape((batch, height, width, channels))?;
        Ok((images.permute((0, 2, 3, 1))? + noise)?.permute((0, 3, 1, 2))?)
    }
}

/// Draws that depend on the seed, the step and the purpose alone.
pub(crate) fn generator(draw: Draw, purpose: [u8; 8]) -> ChaCha8Rng {
    let mut key = [0; 32];
    key[..24]
        .copy_from_slice(&[draw.seed.to_le_bytes(), draw.step.to_le_bytes(), purpose].concat());
    ChaCha8Rng::from_seed(key)
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device};

    use super::*;

    #[test]
    fn input_noise_is_normal_with_the_stated_deviation() {
        let noise = Noise {
            input: 0.5,
            ..Noise::default()
        };
        let images = Tensor::ones((40, 3, 25, 20), DType::F32, &Device::Cpu).unwrap();
        let added = |step| {
            (noise
                .disturb(
                    &images,
                    Draw {
                        step,
                        ..Draw::SINGLE
                    },
                )
                .unwrap()
                - 1.0)
                .unwrap()
        };
        let mean = |values: candle_core::Result<Tensor>| {
            values
                .unwrap()
                .mean_all()
                .unwrap()
                .to_scalar::<f32>()
                .unwrap()
        };
        // The moments of N(0, 0.25), within about five standard errors of 60,000 draws.
        assert!(mean(Ok(added(0))).abs() < 0.01);
        assert!((mean(added(0).sqr()) - 0.25).abs() < 0.008);
        assert!((mean(added(0).sqr().unwrap().sqr()) - 0.1875).abs() < 0.013);
        assert!(mean(added(0) * added(1)).abs() < 0.005);
    }
}
