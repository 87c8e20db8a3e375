//! Cutting a graph in two, so that its first part can stay fixed while the rest trains.

use super::layers::Cut;
use super::{Graph, Layer, Norm, Op, Slot};

impl Graph {
    /// The layers up to [`Builder::cut`](super::Builder::cut), and those after it, each with flat
    /// vectors of its own. Tensors keep their names, and masks their draws.
    pub fn split(&self) -> Option<(Self, Self)> {
        let cut = self.cut?;
        let first = Self {
            layers: self.layers[..=cut.layer].to_vec(),
            parameters: self.parameters[..cut.parameters].to_vec(),
            statistics: self.statistics[..cut.statistics].to_vec(),
            cut: None,
        };
        let input = Layer {
            op: Op::Input,
            inputs: Vec::new(),
            ..self.layers[cut.layer]
        };
        let later = self.layers[cut.layer + 1..].iter().map(|layer| Layer {
            op: renumbered(layer.op, cut),
            inputs: layer.inputs.iter().map(|input| input - cut.layer).collect(),
            ..*layer
        });
        let second = Self {
            layers: [input].into_iter().chain(later).collect(),
            parameters: from_zero(&self.parameters[cut.parameters..]),
            statistics: from_zero(&self.statistics[cut.statistics..]),
            cut: None,
        };
        Some((first, second))
    }

    /// The layer whose output the trained part takes: the input, if there is no cut.
    pub(crate) fn cut_layer(&self) -> usize {
        self.cut.map_or(0, |cut| cut.layer)
    }
}

fn renumbered(mut op: Op, cut: Cut) -> Op {
    match &mut op {
        Op::Conv { weight: slot, .. } | Op::Bias { bias: slot } => *slot -= cut.parameters,
        Op::Norm(Norm {
            scale,
            shift,
            mean,
            variance,
        }) => {
            *scale -= cut.parameters;
            *shift -= cut.parameters;
            *mean -= cut.statistics;
            *variance -= cut.statistics;
        }
        Op::Input | Op::Relu | Op::Dropout(_) | Op::Pool(_) | Op::Add { .. } | Op::Concat => {}
    }
    op
}

fn from_zero(slots: &[Slot]) -> Vec<Slot> {
    let start = slots.first().map_or(0, |slot| slot.range.start);
    let moved = |slot: &Slot| Slot {
        range: slot.range.start - start..slot.range.end - start,
        ..slot.clone()
    };
    slots.iter().map(moved).collect()
}
