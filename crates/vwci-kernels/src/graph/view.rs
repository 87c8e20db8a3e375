//! A graph's layers for reading, as an exporter needs them.

use super::{Graph, NORM_EPSILON, Op, Pool, Slot};

/// One layer of a [`Graph`].
#[derive(Clone, Copy, Debug)]
pub struct LayerView<'a> {
    /// What it computes.
    pub kind: LayerKind<'a>,
    /// The earlier layers that it reads, by their place in [`Graph::layers`].
    pub inputs: &'a [usize],
    /// The channels of its output.
    pub channels: usize,
}

/// What a layer computes. See the [`Builder`](super::Builder) method of the same name.
#[derive(Clone, Copy, Debug)]
pub enum LayerKind<'a> {
    /// The images.
    Input,
    /// A convolution padded by half its size. A linear layer has size 1, and a 2-D weight.
    Conv {
        /// Its weights.
        weight: &'a Slot,
        /// The kernel's side.
        size: usize,
        /// The stride.
        stride: usize,
    },
    /// Adds a value to each channel.
    Bias(&'a Slot),
    /// Batch norm.
    Norm {
        /// The factor on each channel.
        scale: &'a Slot,
        /// The term added to each channel.
        shift: &'a Slot,
        /// The running mean.
        mean: &'a Slot,
        /// The running variance.
        variance: &'a Slot,
        /// What is added to the variance.
        epsilon: f64,
    },
    /// max(0, x).
    Relu,
    /// Dropout, which does nothing in a single-shot prediction.
    Dropout,
    /// The largest of each 2×2 window; an odd edge gives a smaller window.
    MaxPool,
    /// The largest of each 3×3 window, at stride 2 and padded by 1.
    OverlappingMaxPool,
    /// The mean of each 2×2 window; an odd edge gives a smaller window.
    MeanPool,
    /// The mean over the image.
    GlobalMean,
    /// The sum of its two inputs, with or without stochastic depth.
    Add,
    /// The channels of its first input, then those of its second.
    Concat,
}

impl Graph {
    /// The layers in running order: the input first, the output last.
    pub fn layers(&self) -> impl ExactSizeIterator<Item = LayerView<'_>> {
        self.layers.iter().map(|layer| LayerView {
            kind: self.kind(layer.op),
            inputs: &layer.inputs,
            channels: layer.channels,
        })
    }

    fn kind(&self, op: Op) -> LayerKind<'_> {
        match op {
            Op::Input => LayerKind::Input,
            Op::Conv {
                weight,
                size,
                stride,
            } => LayerKind::Conv {
                weight: &self.parameters[weight],
                size,
                stride,
            },
            Op::Bias { bias } => LayerKind::Bias(&self.parameters[bias]),
            Op::Norm(norm) => LayerKind::Norm {
                scale: &self.parameters[norm.scale],
                shift: &self.parameters[norm.shift],
                mean: &self.statistics[norm.mean],
                variance: &self.statistics[norm.variance],
                epsilon: NORM_EPSILON,
            },
            Op::Relu => LayerKind::Relu,
            Op::Dropout(_) => LayerKind::Dropout,
            Op::Pool(Pool::Max) => LayerKind::MaxPool,
            Op::Pool(Pool::OverlappingMax) => LayerKind::OverlappingMaxPool,
            Op::Pool(Pool::Mean) => LayerKind::MeanPool,
            Op::Pool(Pool::GlobalMean) => LayerKind::GlobalMean,
            Op::Add { .. } => LayerKind::Add,
            Op::Concat => LayerKind::Concat,
        }
    }
}
