//! The graph and its layers.

use super::slot::Slot;
use crate::noise::Mask;
use crate::{Draw, Error, Mode, Result};

/// Added to a batch norm's variance, as in PyTorch.
pub(crate) const NORM_EPSILON: f64 = 1e-5;
/// How far running statistics move toward the batch's in one step, as in PyTorch.
pub(crate) const NORM_MOMENTUM: f64 = 0.1;

/// The layers of a network, in an order in which they can run. Made by a [`Builder`](super::Builder).
#[derive(Clone, Debug)]
pub struct Graph {
    /// The first is the input and the last the output.
    pub(crate) layers: Vec<Layer>,
    pub(super) parameters: Vec<Slot>,
    pub(super) statistics: Vec<Slot>,
    pub(super) cut: Option<Cut>,
}

/// How much of a graph lies before a cut.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    /// The last layer of the first part, which is the second's input.
    pub layer: usize,
    pub parameters: usize,
    pub statistics: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub op: Op,
    pub inputs: Vec<usize>,
    pub channels: usize,
    /// Whether a mask lies at or before this layer, so that passes differ here.
    pub noisy: bool,
}

/// `weight`, `bias`, `scale` and `shift` index the parameters; `mean` and `variance` the statistics.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    Input,
    Conv {
        weight: usize,
        size: usize,
        stride: usize,
    },
    Bias {
        bias: usize,
    },
    Norm(Norm),
    Relu,
    Dropout(Dropout),
    Pool(Pool),
    /// Shortcut + branch. Each pass drops the whole branch with probability `rate`.
    Add {
        site: usize,
        rate: f32,
    },
    Concat,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dropout {
    pub site: usize,
    pub rate: f32,
    /// Whether one draw keeps or drops all of an image's elements.
    pub whole_images: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Norm {
    pub scale: usize,
    pub shift: usize,
    pub mean: usize,
    pub variance: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pool {
    Max,
    /// 3×3 windows at stride 2, padded by 1.
    OverlappingMax,
    Mean,
    GlobalMean,
}

impl Graph {
    /// The trained tensors, in the order of the flat parameter vector.
    pub fn parameters(&self) -> &[Slot] {
        &self.parameters
    }

    /// The batch norms' running statistics, in the order of their flat vector.
    pub fn statistics(&self) -> &[Slot] {
        &self.statistics
    }

    /// The length of the flat parameter vector.
    pub fn parameter_count(&self) -> usize {
        self.parameters.last().map_or(0, |slot| slot.range.end)
    }

    /// The length of the flat vector of running statistics.
    pub fn statistic_count(&self) -> usize {
        self.statistics.last().map_or(0, |slot| slot.range.end)
    }

    /// How many channels the input has.
    pub fn input_channels(&self) -> usize {
        self.layers[0].channels
    }

    /// Whether masks make one pass differ from the next.
    pub fn is_stochastic(&self) -> bool {
        self.layers[self.output()].noisy
    }

    /// The multiply-adds of one image's forward pass by direct convolution, with no block dropped.
    pub fn multiply_adds(&self, height: usize, width: usize) -> Result<u64> {
        let sizes = self.sizes(height, width)?;
        let per_layer = self
            .layers
            .iter()
            .zip(sizes)
            .map(|(layer, (height, width))| match layer.op {
                Op::Conv { weight, .. } => {
                    self.parameters[weight].range.len() as u64 * (height * width) as u64
                }
                _ => 0,
            });
        Ok(per_layer.sum())
    }

    pub(crate) fn output(&self) -> usize {
        self.layers.len() - 1
    }

    /// The height and width of each layer's output.
    pub(crate) fn sizes(&self, height: usize, width: usize) -> Result<Vec<(usize, usize)>> {
        let mut sizes: Vec<(usize, usize)> = Vec::with_capacity(self.layers.len());
        for layer in &self.layers {
            let size = layer
                .inputs
                .first()
                .map_or((height, width), |&input| sizes[input]);
            if let Some(&other) = layer.inputs.iter().find(|&&input| sizes[input] != size) {
                let other = sizes[other];
                return Err(Error::Graph(format!(
                    "maps of {size:?} and {other:?} pixels are joined"
                )));
            }
            let shrunk = |factor| (size.0.div_ceil(factor), size.1.div_ceil(factor));
            sizes.push(match layer.op {
                Op::Conv { stride, .. } => shrunk(stride),
                Op::Pool(Pool::GlobalMean) => (1, 1),
                Op::Pool(_) => shrunk(2),
                _ => size,
            });
        }
        Ok(sizes)
    }

    /// Which layers a pass has to run: all but those of its dropped branches.
    pub(crate) fn live(&self, mode: Mode, draw: Draw, pass: usize) -> Vec<bool> {
        let mut live = vec![false; self.layers.len()];
        live[self.output()] = true;
        for (index, layer) in self.layers.iter().enumerate().rev() {
            if live[index] {
                let dropped = layer.op.branch_gain(mode, draw, pass) == 0.0;
                let needed = layer.inputs.len() - usize::from(dropped);
                layer.inputs[..needed]
                    .iter()
                    .for_each(|&input| live[input] = true);
            }
        }
        live
    }
}

impl Dropout {
    pub fn mask(self, draw: Draw, pass: usize) -> Mask {
        let mut mask = draw.mask(pass, self.site, self.rate);
        mask.whole_images = self.whole_images;
        mask
    }
}

impl Pool {
    /// Whether its gradient depends on its input.
    pub fn selects(self) -> bool {
        matches!(self, Self::Max | Self::OverlappingMax)
    }
}

impl Op {
    /// The factor on a residual branch in this pass, and 1 for other layers.
    pub fn branch_gain(self, mode: Mode, draw: Draw, pass: usize) -> f32 {
        match self {
            Self::Add { site, rate } if mode != Mode::Eval => draw.mask(pass, site, rate).factor(0),
            _ => 1.0,
        }
    }
}
