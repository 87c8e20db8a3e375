//! A graph as stages, each of which writes one map.

use std::collections::HashSet;

use crate::graph::{Dropout, Graph, Norm, Op, Pool};

pub struct Stage {
    pub kind: Kind,
    /// The layers that it reads.
    pub inputs: Vec<usize>,
    /// The last of the layers that it computes.
    pub output: usize,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Conv {
        weight: usize,
        size: usize,
        stride: usize,
    },
    /// Batch norm by the batch's statistics, and any ReLU after it.
    Norm {
        norm: Norm,
        relu: bool,
    },
    Pool(Pool),
    /// Its map has `room` for the channels of the concatenations that go on from it, which then
    /// copy only their new ones. It `extends` its first input if that left room for it.
    Concat {
        room: usize,
        extends: bool,
    },
    Chain(Chain),
}

impl Kind {
    /// The longer stage, if it can take on `op`. In `training`, a bias stands alone: its gradient is
    /// the sum of its own output's.
    fn then(self, op: Op, training: bool) -> Option<Self> {
        match (self, op) {
            (Self::Norm { norm, .. }, Op::Relu) => Some(Self::Norm { norm, relu: true }),
            (Self::Chain(chain), _) if !training || chain.affine.is_none() => {
                chain.then(op).map(Self::Chain)
            }
            _ => None,
        }
    }

    /// What a profile calls it, forward and backward.
    pub fn names(self) -> [&'static str; 2] {
        match self {
            Self::Conv { .. } => [
                "convolution and linear, forward",
                "convolution and linear, backward",
            ],
            Self::Norm { .. } => ["batch norm, forward", "batch norm, backward"],
            Self::Pool(_) => ["pooling, forward", "pooling, backward"],
            Self::Concat { .. } => ["concatenation, forward", "concatenation, backward"],
            Self::Chain(_) => [
                "add, ReLU and dropout, forward",
                "add, ReLU and dropout, backward",
            ],
        }
    }
}

/// Element-wise layers that one kernel applies, in the order of these fields.
#[derive(Clone, Copy, Default)]
pub struct Chain {
    /// A bias, or a batch norm by running statistics.
    pub affine: Option<Op>,
    /// A residual sum, whose branch is the stage's second input.
    pub sum: Option<Op>,
    pub relu: bool,
    pub dropout: Option<Dropout>,
}

impl Chain {
    /// The longer chain, if `op` may follow all that is in this one.
    fn then(mut self, op: Op) -> Option<Self> {
        let after_sum = self.relu || self.dropout.is_some();
        match op {
            Op::Add { .. } if self.sum.is_none() && !after_sum => self.sum = Some(op),
            Op::Relu if !after_sum => self.relu = true,
            Op::Dropout(dropout) if self.dropout.is_none() => {
                self.dropout = Some(dropout);
            }
            _ => return None,
        }
        Some(self)
    }
}

pub fn stages(graph: &Graph, training: bool) -> Vec<Stage> {
    let mut readers = vec![0; graph.layers.len()];
    for &input in graph.layers.iter().flat_map(|layer| &layer.inputs) {
        readers[input] += 1;
    }
    let mut stages: Vec<Stage> = Vec::new();
    for (index, layer) in graph.layers.iter().enumerate().skip(1) {
        if let Some(last) = stages.last_mut()
            && last.output == layer.inputs[0]
            && readers[last.output] == 1
            && let Some(longer) = last.kind.then(layer.op, training)
        {
            last.kind = longer;
            last.inputs.extend(&layer.inputs[1..]);
            last.output = index;
            continue;
        }
        let kind = match layer.op {
            Op::Conv {
                weight,
                size,
                stride,
            } => Kind::Conv {
                weight,
                size,
                stride,
            },
            Op::Norm(norm) if training => Kind::Norm { norm, relu: false },
            Op::Pool(pool) => Kind::Pool(pool),
            Op::Concat => Kind::Concat {
                room: layer.channels,
                extends: false,
            },
            op => Kind::Chain(Chain::default().then(op).unwrap_or(Chain {
                affine: Some(op),
                ..Chain::default()
            })),
        };
        stages.push(Stage {
            kind,
            inputs: layer.inputs.clone(),
            output: index,
        });
    }
    share_concatenations(&mut stages);
    stages
}

/// Lets the last concatenation that starts with another's map extend it.
fn share_concatenations(stages: &mut [Stage]) {
    let mut extended = HashSet::new();
    for later in (0..stages.len()).rev() {
        let first_input = stages[later].inputs[0];
        let (before, after) = stages.split_at_mut(later);
        if let Kind::Concat { room, extends } = &mut after[0].kind
            && let Some(earlier) = before.iter_mut().find(|stage| stage.output == first_input)
            && let Kind::Concat { room: left, .. } = &mut earlier.kind
            && extended.insert(first_input)
        {
            *left = *room;
            *extends = true;
        }
    }
}
