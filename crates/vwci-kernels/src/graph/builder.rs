//! Putting layers together.

use super::layers::Cut;
use super::{Dropout, Graph, Layer, Norm, Op, Pool, Role, Slot};
use crate::{Error, Result};

/// Parameters are counted in 32 bits, far above what a CPU can train.
const MOST_PARAMETERS: usize = u32::MAX as usize;

/// The output of a layer, to be given to later layers of the same [`Builder`].
#[derive(Clone, Copy, Debug)]
pub struct Node {
    index: usize,
    channels: usize,
}

impl Node {
    /// How many channels it has.
    pub fn channels(self) -> usize {
        self.channels
    }
}

/// A square convolution without bias, padded with zeros by half its size.
#[derive(Clone, Copy, Debug)]
pub struct Conv {
    outputs: usize,
    size: usize,
    stride: usize,
}

impl Conv {
    /// A 3×3 convolution with stride 1.
    pub fn to(outputs: usize) -> Self {
        Self {
            outputs,
            size: 3,
            stride: 1,
        }
    }

    /// Sets the kernel's height and width, which must be odd.
    pub fn size(self, size: usize) -> Self {
        Self { size, ..self }
    }

    /// Sets the stride.
    pub fn stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }
}

/// Builds a [`Graph`]. The first fault is kept until [`Builder::finish`], so that a model reads
/// like its diagram.
///
/// ```
/// use vwci_kernels::{Builder, Conv};
///
/// let (mut net, images) = Builder::new(3);
/// let x = net.conv("conv", images, Conv::to(8));
/// let x = net.norm_relu("norm", x);
/// let x = net.global_mean(x);
/// let logits = net.linear("classifier", x, 10);
/// assert_eq!(net.finish(logits)?.parameter_count(), 8 * 27 + 16 + 90);
/// # Ok::<(), vwci_kernels::Error>(())
/// ```
#[derive(Debug)]
pub struct Builder {
    graph: Graph,
    sites: usize,
    fault: Option<String>,
}

impl Builder {
    /// Starts a network whose input has `channels` channels.
    pub fn new(channels: usize) -> (Self, Node) {
        let graph = Graph {
            layers: Vec::new(),
            parameters: Vec::new(),
            statistics: Vec::new(),
            cut: None,
        };
        let mut builder = Self {
            graph,
            sites: 0,
            fault: None,
        };
        let input = builder.push(Op::Input, &[], channels);
        (builder, input)
    }

    /// A convolution with the parameter `NAME.weight`.
    pub fn conv(&mut self, name: &str, input: Node, conv: Conv) -> Node {
        let Conv {
            outputs,
            size,
            stride,
        } = conv;
        self.require(size % 2 == 1 && stride > 0, || {
            format!("{name} has size {size} and stride {stride}; the size must be odd and the stride positive")
        });
        let shape = [outputs, input.channels, size, size];
        let weight = self.slot(name, "weight", Role::ConvWeight, &shape);
        self.push(
            Op::Conv {
                weight,
                size,
                stride,
            },
            &[input],
            outputs,
        )
    }

    /// A linear layer on the channels of each pixel, with `NAME.weight` and `NAME.bias`.
    pub fn linear(&mut self, name: &str, input: Node, outputs: usize) -> Node {
        let weight = self.slot(
            name,
            "weight",
            Role::LinearWeight,
            &[outputs, input.channels],
        );
        let bias = self.slot(name, "bias", Role::Bias, &[outputs]);
        let product = self.push(
            Op::Conv {
                weight,
                size: 1,
                stride: 1,
            },
            &[input],
            outputs,
        );
        self.push(Op::Bias { bias }, &[product], outputs)
    }

    /// Batch norm, with `NAME.weight`, `NAME.bias`, `NAME.running_mean` and `NAME.running_var`.
    pub fn norm(&mut self, name: &str, input: Node) -> Node {
        let shape = [input.channels];
        let norm = Norm {
            scale: self.slot(name, "weight", Role::Scale, &shape),
            shift: self.slot(name, "bias", Role::Shift, &shape),
            mean: self.slot(name, "running_mean", Role::RunningMean, &shape),
            variance: self.slot(name, "running_var", Role::RunningVariance, &shape),
        };
        self.push(Op::Norm(norm), &[input], input.channels)
    }

    /// max(0, x), whose gradient at 0 is 0.
    pub fn relu(&mut self, input: Node) -> Node {
        self.push(Op::Relu, &[input], input.channels)
    }

    /// [`Builder::norm`], then [`Builder::relu`].
    pub fn norm_relu(&mut self, name: &str, input: Node) -> Node {
        let normalized = self.norm(name, input);
        self.relu(normalized)
    }

    /// Drops each element with probability `rate`, and divides the rest by 1 − `rate`.
    pub fn dropout(&mut self, input: Node, rate: f32) -> Node {
        self.mask(input, rate, false)
    }

    /// Like [`Builder::dropout`], with one draw for all of an image's elements. On a residual branch,
    /// that is stochastic depth for each example.
    pub fn drop_images(&mut self, input: Node, rate: f32) -> Node {
        self.mask(input, rate, true)
    }

    /// The largest of each 2×2 window, the first on a tie. An odd edge gives a smaller window.
    pub fn max_pool(&mut self, input: Node) -> Node {
        self.push(Op::Pool(Pool::Max), &[input], input.channels)
    }

    /// The largest of each 3×3 window at stride 2, padded by 1; the first on a tie.
    pub fn overlapping_max_pool(&mut self, input: Node) -> Node {
        self.push(Op::Pool(Pool::OverlappingMax), &[input], input.channels)
    }

    /// The mean of each 2×2 window. An odd edge gives a smaller window.
    pub fn mean_pool(&mut self, input: Node) -> Node {
        self.push(Op::Pool(Pool::Mean), &[input], input.channels)
    }

    /// The mean of each channel over the whole image.
    pub fn global_mean(&mut self, input: Node) -> Node {
        self.push(Op::Pool(Pool::GlobalMean), &[input], input.channels)
    }

    /// The sum of two maps.
    pub fn add(&mut self, shortcut: Node, branch: Node) -> Node {
        self.stochastic_add(shortcut, branch, 0.0)
    }

    /// Stochastic depth: each pass drops `branch` for the whole batch with probability `rate`,
    /// and never computes it; otherwise it adds `branch` / (1 − `rate`).
    pub fn stochastic_add(&mut self, shortcut: Node, branch: Node, rate: f32) -> Node {
        self.require(shortcut.channels == branch.channels, || {
            format!(
                "{} channels are added to {}",
                branch.channels, shortcut.channels
            )
        });
        let site = self.site(rate);
        self.push(
            Op::Add { site, rate },
            &[shortcut, branch],
            shortcut.channels,
        )
    }

    /// The channels of `first`, then those of `second`.
    pub fn concat(&mut self, first: Node, second: Node) -> Node {
        self.push(
            Op::Concat,
            &[first, second],
            first.channels.saturating_add(second.channels),
        )
    }

    /// Marks where [`Graph::split`] cuts: after the last layer so far. No mask may come before the
    /// cut, and no later layer may reach back over it.
    pub fn cut(&mut self) {
        self.require(!self.graph.is_stochastic(), || {
            "a mask comes before the cut".to_owned()
        });
        self.graph.cut = Some(Cut {
            layer: self.graph.output(),
            parameters: self.graph.parameters.len(),
            statistics: self.graph.statistics.len(),
        });
    }

    /// Checks the network. `output` must be the layer that was added last.
    pub fn finish(mut self, output: Node) -> Result<Graph> {
        self.require(output.index == self.graph.output(), || {
            "the output is not the last layer".to_owned()
        });
        match self.fault {
            Some(fault) => Err(Error::Graph(fault)),
            None => Ok(self.graph),
        }
    }

    fn mask(&mut self, input: Node, rate: f32, whole_images: bool) -> Node {
        let dropout = Dropout {
            site: self.site(rate),
            rate,
            whole_images,
        };
        if rate > 0.0 {
            self.push(Op::Dropout(dropout), &[input], input.channels)
        } else {
            input
        }
    }

    fn push(&mut self, op: Op, inputs: &[Node], channels: usize) -> Node {
        let layer_of = |node: &Node| {
            self.graph
                .layers
                .get(node.index)
                .filter(|layer| layer.channels == node.channels)
        };
        let known = inputs.iter().all(|node| layer_of(node).is_some());
        let masked =
            matches!(op, Op::Dropout(Dropout { rate, .. }) | Op::Add { rate, .. } if rate > 0.0);
        let noisy = masked || inputs.iter().filter_map(layer_of).any(|layer| layer.noisy);
        self.require(known, || {
            "a layer's input is from another builder".to_owned()
        });
        let first = self.graph.cut_layer();
        self.require(inputs.iter().all(|node| node.index >= first), || {
            "a layer reaches back over the cut".to_owned()
        });
        self.require(channels > 0, || "a layer has no channels".to_owned());
        let inputs = inputs.iter().map(|node| node.index).collect();
        self.graph.layers.push(Layer {
            op,
            inputs,
            channels,
            noisy,
        });
        Node {
            index: self.graph.output(),
            channels,
        }
    }

    fn slot(&mut self, layer: &str, part: &str, role: Role, shape: &[usize]) -> usize {
        let name = format!("{layer}.{part}");
        let slots = match role {
            Role::RunningMean | Role::RunningVariance => &mut self.graph.statistics,
            _ => &mut self.graph.parameters,
        };
        let fresh = slots.iter().all(|slot| slot.name != name);
        let start = slots.last().map_or(0, |slot| slot.range.end);
        let end = start.saturating_add(
            shape
                .iter()
                .fold(1, |count, &side| side.saturating_mul(count)),
        );
        let index = slots.len();
        slots.push(Slot {
            name,
            role,
            shape: shape.to_vec(),
            range: start..end,
        });
        self.require(fresh, || format!("two layers are named {layer}"));
        self.require(end < MOST_PARAMETERS, || {
            format!("it has more than {MOST_PARAMETERS} parameters")
        });
        index
    }

    fn site(&mut self, rate: f32) -> usize {
        self.require((0.0..1.0).contains(&rate), || {
            format!("a drop rate is {rate}; it must be at least 0 and below 1")
        });
        self.sites += 1;
        self.sites
    }

    fn require(&mut self, holds: bool, fault: impl FnOnce() -> String) {
        if !holds {
            self.fault.get_or_insert_with(fault);
        }
    }
}
