//! Passes that run one at a time, because each has weights or images of its own.

use std::ops::Range;

use candle_core::Tensor;
use rayon::prelude::*;

use super::{Graph, Op, Role};
use crate::noise::Mask;
use crate::{Draw, Mode, Result};

/// A builder counts its sites from 1.
const WEIGHTS_SITE: usize = 0;

impl Graph {
    /// DropConnect: a factor for each of the flat parameters. A weight of a convolution or a linear
    /// layer gets 0 with probability `rate`, and otherwise 1 / (1 − `rate`). All else gets 1.
    pub fn weight_mask(&self, draw: Draw, rate: f32) -> Vec<f32> {
        let (mask, ranges) = self.drop_connect(draw, rate);
        let mut factors = vec![1.0; self.parameter_count()];
        for range in ranges {
            (factors[range.clone()].par_iter_mut().zip(range))
                .with_min_len(1 << 16)
                .for_each(|(factor, index)| *factor = mask.factor(index as u32));
        }
        factors
    }

    /// That mask, and the ranges of parameters that it applies to, in order.
    pub(crate) fn drop_connect(
        &self,
        draw: Draw,
        rate: f32,
    ) -> (Mask, impl Iterator<Item = Range<usize>>) {
        let weights = self
            .parameters
            .iter()
            .filter(|slot| matches!(slot.role, Role::ConvWeight | Role::LinearWeight));
        (
            draw.mask(0, WEIGHTS_SITE, rate),
            weights.map(|slot| slot.range()),
        )
    }

    /// The running statistics after single passes in [`Mode::Train`] that all began at `before`.
    /// Each moves by its mean over the passes that ran its layer.
    pub fn merge_statistics(&self, before: &Tensor, passes: &[(Draw, &Tensor)]) -> Result<Tensor> {
        let mut counts = vec![0f32; self.statistic_count()];
        let mut moves = before.zeros_like()?;
        for &(draw, after) in passes {
            moves = (moves + (after - before)?)?;
            for (layer, live) in self.layers.iter().zip(self.live(Mode::Train, draw, 0)) {
                if live && let Op::Norm(norm) = layer.op {
                    let slots =
                        [norm.mean, norm.variance].map(|slot| self.statistics[slot].range());
                    slots.into_iter().flatten().for_each(|at| counts[at] += 1.0);
                }
            }
        }
        let counts = Tensor::new(counts, before.device())?.maximum(1.0)?;
        Ok((before + (moves / counts)?)?)
    }
}
