//! What the algorithms for convolution are given.

use super::stream::{Sink, Source};

/// Weights as outputs × size × size × inputs.
#[derive(Clone, Copy)]
pub struct Filter<'a> {
    pub weights: &'a [f32],
    pub inputs: usize,
    pub outputs: usize,
    pub size: usize,
    pub stride: usize,
}

impl Filter<'_> {
    /// The weights of one output channel.
    pub fn depth(&self) -> usize {
        self.size * self.size * self.inputs
    }

    /// Whether each output pixel sees just the input pixel in its place.
    pub fn is_pointwise(&self) -> bool {
        (self.size, self.stride) == (1, 1)
    }
}

/// The maps of a convolution's backward pass.
#[derive(Clone, Copy)]
pub struct Backward<'a> {
    pub input: &'a Source<'a>,
    pub output_gradient: &'a Source<'a>,
    /// Absent for a first layer.
    pub input_gradient: Option<&'a Sink<'a>>,
}
