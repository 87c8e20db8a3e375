//! A linear probe: from frozen features to logits, and to a distance from the training rows.

use std::collections::{BTreeMap, HashMap};

use candle_core::{Device, Tensor};
use vwci_kernels::Affine;

use crate::Result;
use crate::neighbours::{Neighbours, in_blocks, named};

/// A block of this many columns is scaled halfway to a fixed length. A narrow block's length says too
/// much to be thrown away.
const HALF_NORMALISED: f64 = 16.0;

/// A classifier on features. All its tensors are f32, and on the CPU.
#[derive(Clone, Debug)]
pub struct Probe {
    /// Prepares the features.
    pub scaler: Scaler,
    /// Maps the [normalised](Scaler::normalise) features to logits. It may take further columns after
    /// the scaler's, which reach it as they are.
    pub head: Affine,
    /// Finds strangers.
    pub neighbours: Neighbours,
}

/// Puts blocks of features, such as one layer's, on one scale.
#[derive(Clone, Debug)]
pub struct Scaler {
    /// What is subtracted from each column.
    pub centre: Tensor,
    /// What it is then multiplied by.
    pub factor: Tensor,
    /// The width of each block, in order.
    pub blocks: Vec<usize>,
}

impl Scaler {
    /// The centred and scaled columns of rows × features.
    pub fn scale(&self, features: &Tensor) -> Result<Tensor> {
        let own = features.narrow(1, 0, self.centre.dim(0)?)?;
        Ok(own
            .broadcast_sub(&self.centre)?
            .broadcast_mul(&self.factor)?)
    }

    /// Divides each block of each scaled row by about its root mean square.
    pub fn normalise(&self, scaled: &Tensor) -> Result<Tensor> {
        let mut start = 0;
        let mut blocks = Vec::new();
        for &width in &self.blocks {
            let block = scaled.narrow(1, start, width)?;
            let square = (block.sqr()?.mean_keepdim(1)? + Self::floor(width))?;
            blocks.push(block.broadcast_div(&square.sqrt()?)?);
            start += width;
        }
        Ok(Tensor::cat(&blocks, 1)?)
    }

    pub(crate) fn floor(width: usize) -> f64 {
        HALF_NORMALISED / width as f64
    }
}

impl Probe {
    /// The length of a row of features.
    pub fn features(&self) -> usize {
        self.head.weight.dims().first().copied().unwrap_or(0)
    }

    /// The number of classes.
    pub fn classes(&self) -> usize {
        self.head.bias.elem_count()
    }

    /// The logits of rows × features, and each row's [distance](Neighbours::distances).
    pub fn predict(&self, features: &Tensor) -> Result<(Tensor, Vec<f32>)> {
        let scaled = self.scaler.scale(features)?;
        let mut inputs = self.scaler.normalise(&scaled)?;
        let own = scaled.dim(1)?;
        if own < features.dim(1)? {
            inputs = Tensor::cat(
                &[inputs, features.narrow(1, own, features.dim(1)? - own)?],
                1,
            )?;
        }
        let logits = in_blocks(&inputs, |inputs| inputs.matmul(&self.head.weight))?
            .broadcast_add(&self.head.bias)?;
        Ok((logits, self.neighbours.distances(&scaled)?))
    }

    /// All of it, by name.
    pub fn tensors(&self) -> Result<BTreeMap<String, Tensor>> {
        let blocks = self.scaler.blocks.iter().map(|&width| width as f32);
        let tensors = [
            ("scaler.centre", self.scaler.centre.clone()),
            ("scaler.factor", self.scaler.factor.clone()),
            ("scaler.blocks", Tensor::from_iter(blocks, &Device::Cpu)?),
            ("head.weight", self.head.weight.clone()),
            ("head.bias", self.head.bias.clone()),
        ];
        let all = tensors.into_iter().chain(self.neighbours.tensors()?);
        Ok(all
            .map(|(name, tensor)| (name.to_owned(), tensor))
            .collect())
    }

    /// Takes what [`Probe::tensors`] gave.
    pub fn load(tensors: &HashMap<String, Tensor>) -> Result<Self> {
        let get = |name: &str| named(tensors, name);
        let blocks = get("scaler.blocks")?.to_vec1::<f32>()?.into_iter();
        Ok(Self {
            scaler: Scaler {
                centre: get("scaler.centre")?,
                factor: get("scaler.factor")?,
                blocks: blocks.map(|width| width as usize).collect(),
            },
            head: Affine {
                weight: get("head.weight")?,
                bias: get("head.bias")?,
            },
            neighbours: Neighbours::load(tensors)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_the_same_bits_in_any_company() -> Result<()> {
        let waves = |rows: usize, columns: usize| {
            let values = (0..rows * columns).map(|at| ((at * at + rows) as f32).sin());
            Tensor::from_iter(values, &Device::Cpu)?.reshape((rows, columns))
        };
        let probe = Probe {
            scaler: Scaler {
                centre: waves(1, 600)?.squeeze(0)?,
                factor: waves(1, 600)?.squeeze(0)?,
                blocks: vec![600],
            },
            head: Affine {
                weight: waves(600, 3)?,
                bias: waves(1, 3)?.squeeze(0)?,
            },
            neighbours: Neighbours::new(waves(18, 600)?, 1.0)?,
        };
        let features = waves(130, 600)?;
        let (logits, distances) = probe.predict(&features)?;
        let logits = logits.to_vec2::<f32>()?;
        for rows in [0..1, 63..65, 70..77, 129..130] {
            let few = probe.predict(&features.narrow(0, rows.start, rows.len())?)?;
            assert_eq!(few.0.to_vec2::<f32>()?, logits[rows.clone()]);
            assert_eq!(few.1, distances[rows]);
        }
        assert!(probe.neighbours.distances(&waves(0, 600)?)?.is_empty());
        Ok(())
    }

    #[test]
    fn a_prediction_is_as_worked_by_hand() -> Result<()> {
        let cpu = &Device::Cpu;
        let probe = Probe {
            scaler: Scaler {
                centre: Tensor::new(&[1f32, 0.0], cpu)?,
                factor: Tensor::new(&[1f32, 2.0], cpu)?,
                blocks: vec![1, 1],
            },
            head: Affine {
                weight: Tensor::new(&[[5f32, 0.0], [0.0, 2f32.sqrt()], [1.0, -1.0]], cpu)?,
                bias: Tensor::new(&[0f32, 0.5], cpu)?,
            },
            neighbours: Neighbours::new(
                Tensor::new(&[[-2f32, 0.0], [0.0, 0.0], [9.0, 0.0]], cpu)?,
                2.0,
            )?,
        };
        let probe = Probe::load(&probe.tensors()?.into_iter().collect())?;
        // Scaled: (3, 4). Normalised: 3 / √(9 + 16) and 4 / √(16 + 16). The nearest summary is the origin.
        let (logits, distances) = probe.predict(&Tensor::new(&[[4f32, 2.0, 10.0]], cpu)?)?;
        let got = [logits.flatten_all()?.to_vec1::<f32>()?, distances].concat();
        for (got, want) in got.iter().zip([3.0 + 10.0, 1.0 - 10.0 + 0.5, 5.0 / 2.0]) {
            assert!((got - want).abs() < 1e-5, "{got}, not {want}");
        }
        Ok(())
    }
}
