//! The weights, and the settings of a step that moves them, as every path takes them.

use candle_core::Tensor;

/// The flat f32 vectors that a [`Graph`](crate::Graph) runs with.
#[derive(Clone, Copy, Debug)]
pub struct Weights<'a> {
    pub(crate) parameters: &'a Tensor,
    pub(crate) statistics: &'a Tensor,
}

impl<'a> Weights<'a> {
    /// The vectors that [`Graph::parameters`](crate::Graph::parameters) and [`Graph::statistics`](crate::Graph::statistics) lay out.
    pub fn new(parameters: &'a Tensor, statistics: &'a Tensor) -> Self {
        Self {
            parameters,
            statistics,
        }
    }
}

/// The settings of one step. With g = gradient + `weight_decay` × parameter, the velocity becomes
/// v = `momentum` × v + g, and the parameter falls by `rate` × v, as in PyTorch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SgdStep {
    /// The learning rate.
    pub rate: f32,
    /// The share of the velocity that is kept.
    pub momentum: f32,
    /// The weight of the L2 penalty.
    pub weight_decay: f32,
    /// Move along g + `momentum` × v instead of v.
    pub nesterov: bool,
}
