//! From a graph to stages: which maps are stored, and which layers are applied as they are read.

use std::ops::Range;

use super::simd::NARROW_CHANNELS;
use crate::graph::{Dropout, Graph, Norm, Op, Pool};

/// A stored map. A chain of concatenations fills one map from left to right.
pub struct Value {
    pub channels: usize,
    /// A layer with its height and width.
    pub layer: usize,
    /// Whether each pass has its own copy.
    pub per_pass: bool,
    /// Whether a batch norm needs its mean and variance.
    pub normalized: bool,
    /// Whether the backward pass reads it.
    pub kept: bool,
    /// Whether the backward pass adds it up again instead: a residual sum of maps that are kept.
    pub recomputed: bool,
    /// Whether training in bf16 stores it so, and its gradient too.
    pub roundable: bool,
    pub first_stage: usize,
    pub last_stage: usize,
    concatenation: bool,
}

#[derive(Clone, Copy)]
pub enum Shift {
    Norm(Norm),
    Bias(usize),
}

/// A layer's output: dropout(relu(shift(the first channels of a value))), each step optional.
#[derive(Clone, Copy)]
pub struct View {
    pub value: usize,
    pub channels: usize,
    pub shift: Option<Shift>,
    pub relu: bool,
    pub dropout: Option<Dropout>,
}

impl View {
    /// Whether the way back through it depends on the value.
    pub fn depends_on_value(&self) -> bool {
        self.shift.is_some() || self.relu
    }

    fn is_plain(&self) -> bool {
        !self.depends_on_value() && self.dropout.is_none()
    }
}

#[derive(Clone, Copy)]
pub enum Work {
    Input,
    Conv {
        weight: usize,
        size: usize,
        stride: usize,
    },
    Pool(Pool),
    /// The first source, plus a residual branch if there is a second.
    Sum,
}

/// One sweep that writes some channels of a value.
pub struct Stage {
    pub work: Work,
    /// The stage runs in the passes in which this layer is live.
    pub layer: usize,
    pub sources: Vec<View>,
    pub target: usize,
    pub channels: Range<usize>,
}

/// The first value is the input and the last the output.
#[derive(Default)]
pub struct Plan {
    pub values: Vec<Value>,
    pub stages: Vec<Stage>,
    /// Each batch norm's layer, tensors and input value.
    pub norms: Vec<(usize, Norm, usize)>,
}

impl Plan {
    /// With `many_passes`, values after a mask get a copy for each pass.
    pub fn new(graph: &Graph, many_passes: bool) -> Self {
        let mut lowering = Lowering {
            graph,
            many_passes,
            plan: Self::default(),
            views: Vec::new(),
        };
        for layer in 0..graph.layers.len() {
            let view = lowering.lower(layer);
            lowering.views.push(view);
        }
        let output = graph.output();
        lowering.store(
            Work::Sum,
            output,
            vec![lowering.views[output]],
            output,
            true,
        );
        lowering.plan.mark_recomputed();
        lowering.plan.mark_exact();
        lowering.plan
    }

    /// If the stage after this convolution adds its output to another map, and is the last to read either:
    /// the views of the output and of the other map.
    pub fn sum_after(&self, index: usize) -> Option<[View; 2]> {
        let conv = &self.stages[index];
        let sum = self.stages.get(index + 1)?;
        let (Work::Conv { .. }, &[first, second]) = (conv.work, &sum.sources[..]) else {
            return None;
        };
        let [own, other] = if first.value == conv.target {
            [first, second]
        } else {
            [second, first]
        };
        let is_spent = |view: View| self.values[view.value].last_stage == index + 1;
        let is_whole = |value: usize| self.values[value].channels == own.channels;
        let is_apart = ![conv.target, conv.sources[0].value].contains(&other.value);
        let fits = own.value == conv.target
            && !own.relu
            && is_apart
            && is_whole(other.value)
            && is_whole(sum.target);
        (fits && is_spent(own) && is_spent(other)).then_some([own, other])
    }

    /// One cheap sweep saves a third of a ResNet's maps. Only those of several passes are worth it.
    fn mark_recomputed(&mut self) {
        for stage in self.stages.iter().filter(|stage| stage.sources.len() == 2) {
            let at_hand = |source: &View| self.values[source.value].kept;
            let at_hand = stage.sources.iter().all(at_hand);
            let value = &mut self.values[stage.target];
            value.recomputed = at_hand && value.kept && value.per_pass;
        }
    }

    /// The images and the logits stay in f32, and so does all that a stage without bf16 touches.
    fn mark_exact(&mut self) {
        let last = self.stages.len() - 1;
        for (index, stage) in self.stages.iter().enumerate() {
            if index == 0 || index == last || stage.channels.len() <= NARROW_CHANNELS {
                self.values[stage.target].roundable = false;
                for source in &stage.sources {
                    self.values[source.value].roundable = false;
                }
            }
        }
    }
}

struct Lowering<'a> {
    graph: &'a Graph,
    many_passes: bool,
    plan: Plan,
    views: Vec<View>,
}

impl Lowering<'_> {
    fn lower(&mut self, index: usize) -> View {
        let layer = &self.graph.layers[index];
        let per_pass = self.many_passes && layer.noisy;
        let inputs = || {
            layer
                .inputs
                .iter()
                .map(|&input| self.views[input])
                .collect::<Vec<_>>()
        };
        match layer.op {
            Op::Input => self.store(Work::Input, index, Vec::new(), index, false),
            Op::Conv {
                weight,
                size,
                stride,
            } => self.sweep(
                Work::Conv {
                    weight,
                    size,
                    stride,
                },
                index,
                per_pass,
            ),
            Op::Pool(kind) => self.sweep(Work::Pool(kind), index, per_pass),
            Op::Add { .. } => self.store(Work::Sum, index, inputs(), index, per_pass),
            Op::Concat => self.concat(index, inputs(), per_pass),
            Op::Bias { bias } => View {
                shift: Some(Shift::Bias(bias)),
                ..self.input(index, View::is_plain)
            },
            Op::Norm(norm) => {
                let view = self.input(index, View::is_plain);
                self.plan.values[view.value].normalized = true;
                self.plan.norms.push((index, norm, view.value));
                View {
                    shift: Some(Shift::Norm(norm)),
                    ..view
                }
            }
            // A mask is never negative, so ReLU may come before it.
            Op::Relu => View {
                relu: true,
                ..self.views[layer.inputs[0]]
            },
            Op::Dropout(dropout) => View {
                dropout: Some(dropout),
                ..self.input(index, |view| view.dropout.is_none())
            },
        }
    }

    /// The first input of a layer, stored anew unless it is `usable` as it is.
    fn input(&mut self, index: usize, usable: impl Fn(&View) -> bool) -> View {
        let input = self.graph.layers[index].inputs[0];
        let view = self.views[input];
        let per_pass = self.many_passes && self.graph.layers[input].noisy;
        if usable(&view) {
            view
        } else {
            self.store(Work::Sum, index, vec![view], input, per_pass)
        }
    }

    /// A stage that takes all its passes at once. Their gradients must not meet in one map, so a
    /// value that the passes share is copied for each of them first.
    fn sweep(&mut self, work: Work, index: usize, per_pass: bool) -> View {
        let value = self.views[self.graph.layers[index].inputs[0]].value;
        let alike = self.plan.values[value].per_pass == per_pass;
        let source = self.input(index, |_| alike);
        self.store(work, index, vec![source], index, per_pass)
    }

    fn concat(&mut self, index: usize, inputs: Vec<View>, per_pass: bool) -> View {
        let mut first = inputs[0];
        let second = inputs[1];
        let value = &self.plan.values[first.value];
        if !(first.is_plain()
            && value.concatenation
            && value.channels == first.channels
            && value.per_pass == per_pass)
        {
            first = self.store(
                Work::Sum,
                index,
                vec![first],
                self.graph.layers[index].inputs[0],
                per_pass,
            );
        }
        let value = &mut self.plan.values[first.value];
        value.concatenation = true;
        value.channels += second.channels;
        let channels = first.channels..value.channels;
        let view = View {
            channels: channels.end,
            ..first
        };
        self.push(Stage {
            work: Work::Sum,
            layer: index,
            sources: vec![second],
            target: first.value,
            channels,
        });
        view
    }

    /// Adds a stage that writes a new value, shaped like the output of the layer `like`.
    fn store(
        &mut self,
        work: Work,
        layer: usize,
        sources: Vec<View>,
        like: usize,
        per_pass: bool,
    ) -> View {
        let value = self.plan.values.len();
        let stage = self.plan.stages.len();
        let channels = self.graph.layers[like].channels;
        self.plan.values.push(Value {
            channels,
            layer: like,
            per_pass,
            normalized: false,
            kept: false,
            recomputed: false,
            roundable: true,
            first_stage: stage,
            last_stage: stage,
            concatenation: false,
        });
        self.push(Stage {
            work,
            layer,
            sources,
            target: value,
            channels: 0..channels,
        });
        View {
            value,
            channels,
            shift: None,
            relu: false,
            dropout: None,
        }
    }

    fn push(&mut self, stage: Stage) {
        for source in &stage.sources {
            let value = &mut self.plan.values[source.value];
            value.last_stage = self.plan.stages.len();
            value.kept |= match stage.work {
                Work::Conv { .. } => true,
                Work::Pool(kind) if kind.selects() => true,
                _ => source.depends_on_value(),
            };
        }
        self.plan.stages.push(stage);
    }
}
