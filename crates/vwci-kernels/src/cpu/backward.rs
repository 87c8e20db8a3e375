//! The backward pass: the stages in reverse.
//!
//! A batch norm's input gradient is scale × g, less terms in Σg and Σg·x that are known only after
//! the whole batch. Those terms are affine in x, channel by channel. So a stage writes scale × g at
//! once and leaves the rest as a *correction*, which the next stage applies as it reads.

use std::time::Instant;

use super::buffer::Buffer;
use super::conv;
use super::elementwise::clear;
use super::filter::Backward;
use super::plan::{Shift, Stage, View, Work};
use super::rows::RowsMut;
use super::stored::Stored;
use super::stream::{Affine, Reader, Sink, Source, Stream, Sums, Tally, Writer};
use super::{Context, Output, Tape, pool, sum};
use crate::Mode;
use crate::graph::Norm;

/// The value that holds the images.
const INPUT: usize = 0;

/// The gradient of one copy of a value x: `buffer` + `correction`(x).
#[derive(Default)]
struct Gradient {
    buffer: Option<Buffer>,
    correction: Option<Affine>,
}

/// Writes the parameters' gradient `into`, and returns that of the images if `to_images`.
pub fn run(
    context: Context<'_>,
    tape: Tape,
    parameters: &[f32],
    output_gradient: &[f32],
    into: &mut [f32],
    to_images: bool,
) -> Option<Output> {
    let start = Instant::now();
    clear(context, into);
    context.spent("clearing gradients", start);

    let mut gradients: Vec<Vec<_>> = tape
        .maps
        .iter()
        .map(|copies| copies.iter().map(|_| Gradient::default()).collect())
        .collect();
    let outputs = gradients.last_mut().expect("there is an output");
    for (gradient, values) in outputs
        .iter_mut()
        .zip(output_gradient.chunks(output_gradient.len() / tape.draw.passes))
    {
        gradient
            .buffer
            .insert(context.memory.take(values.len()))
            .copy_from_slice(values);
    }

    let plan = tape.plan.clone();
    let mut state = State {
        context,
        tape,
        parameters,
        gradients,
        to_images,
    };
    for (index, stage) in plan.stages.iter().enumerate().skip(1).rev() {
        let start = Instant::now();
        state.context = context.of_stage(stage);
        state.tape.recompute_sources(context, stage, parameters);
        context.spent("add and copy, backward", start);
        for passes in state.tape.rounds(stage) {
            let start = Instant::now();
            context.spent(state.run(stage, &passes, into), start);
        }
        if plan.values[stage.target].first_stage == index {
            state.gradients[stage.target].clear();
            state.tape.maps[stage.target].clear();
        }
    }
    to_images.then(|| state.images_gradient())
}

struct State<'a> {
    context: Context<'a>,
    tape: Tape,
    parameters: &'a [f32],
    /// By value, then by pass.
    gradients: Vec<Vec<Gradient>>,
    to_images: bool,
}

impl State<'_> {
    /// Takes the gradient back through one round of a stage, and names the kind of work.
    fn run(&mut self, stage: &Stage, passes: &[usize], into: &mut [f32]) -> &'static str {
        let gain = self.tape.branch_gain(stage, passes[0]);
        let views = &stage.sources[..1 + usize::from(gain.is_some())];
        let skipped = matches!(stage.work, Work::Conv { .. })
            && views[0].value == INPUT
            && views[0].shift.is_none()
            && !self.to_images;
        let views = if skipped { &[] } else { views };
        let adds: Vec<Vec<bool>> = views
            .iter()
            .map(|view| {
                passes
                    .iter()
                    .map(|&pass| self.make_room(view, pass))
                    .collect()
            })
            .collect();

        let context = self.context;
        let tape = &self.tape;
        let sinks: Vec<Sink<'_>> = views
            .iter()
            .zip(&adds)
            .map(|(view, adds)| self.sink(view, passes, adds))
            .collect();
        let gradient = self.source(stage, passes);
        let input = || tape.source(context.isa, &stage.sources[0], passes, self.parameters);
        let (kind, sums) = match stage.work {
            Work::Conv { weight, .. } => {
                let filter = tape.filter(stage, self.parameters);
                let input = input();
                let maps = Backward {
                    input: &input,
                    output_gradient: &gradient,
                    input_gradient: sinks.first(),
                };
                let sums = conv::backward(
                    context,
                    filter,
                    maps,
                    &mut into[tape.graph.parameters()[weight].range()],
                );
                (filter.backward_kind(&input), vec![sums])
            }
            Work::Pool(kind) => {
                let input = kind.selects().then(input);
                (
                    "pooling, backward",
                    vec![pool::backward(
                        context,
                        kind,
                        &gradient,
                        input.as_ref(),
                        &sinks[0],
                    )],
                )
            }
            Work::Sum | Work::Input => (
                "add and copy, backward",
                sum::backward(context, &gradient, &sinks[0], sinks.get(1).zip(gain)).into(),
            ),
        };
        for (view, sums) in views.iter().zip(&sums) {
            for (index, &pass) in passes.iter().enumerate() {
                self.settle(view, pass, sums, index, into);
            }
        }
        kind
    }

    /// Makes sure that a view's gradient has a buffer, and says whether to add to it.
    fn make_room(&mut self, view: &View, pass: usize) -> bool {
        let channels = self.tape.plan.values[view.value].channels;
        let buffer = &mut self.gradients[view.value][self.tape.copy(view.value, pass)].buffer;
        if buffer.is_some() {
            return true;
        }
        let buffer = buffer.insert(self.context.memory.take(self.tape.room(view.value)));
        if view.channels < channels {
            clear(self.context, buffer);
        }
        false
    }

    /// The gradient of the channels that a stage wrote.
    fn source(&self, stage: &Stage, passes: &[usize]) -> Source<'_> {
        let value = stage.target;
        let channels = stage.channels.clone();
        let reader = |&pass: &usize| {
            let gradient = &self.gradients[value][pass];
            let rows = self
                .tape
                .window(value, gradient.buffer.as_ref())
                .at(0, channels.start)
                .read_only();
            let Some(correction) = &gradient.correction else {
                return Reader::plain(rows);
            };
            let scale = correction.scale[channels.clone()].to_vec();
            let shift = correction.shift[channels.clone()].to_vec();
            Reader {
                affine: Some(Affine {
                    scale,
                    shift,
                    mean: Vec::new(),
                }),
                plus: Some(rows),
                ..Reader::plain(
                    self.tape
                        .rows(value, pass)
                        .at(0, channels.start)
                        .read_only(),
                )
            }
        };
        Stream {
            isa: self.context.isa,
            shape: self.tape.shape(value, channels.len()),
            passes: passes.iter().map(reader).collect(),
        }
    }

    /// Takes gradients of a view back to its value.
    fn sink(&self, view: &View, passes: &[usize], adds: &[bool]) -> Sink<'_> {
        let tape = &self.tape;
        let writer = |(&pass, &add): (&usize, &bool)| Writer {
            map: tape.window(
                view.value,
                self.gradients[view.value][tape.copy(view.value, pass)]
                    .buffer
                    .as_ref(),
            ),
            add,
            mask: tape.mask(view, pass),
            tally: if view.depends_on_value() {
                Tally::Gradient {
                    input: tape.rows(view.value, pass).read_only(),
                    affine: tape
                        .affine(view, pass, self.parameters)
                        .unwrap_or_else(|| Affine::uniform(view.channels, 1.0)),
                    relu: view.relu,
                }
            } else {
                Tally::Nothing
            },
        };
        Stream {
            isa: self.context.isa,
            shape: tape.shape(view.value, view.channels),
            passes: passes.iter().zip(adds).map(writer).collect(),
        }
    }

    /// Turns a sink's sums for its `index`th pass into parameter gradients and a correction.
    fn settle(&mut self, view: &View, pass: usize, sums: &Sums, index: usize, into: &mut [f32]) {
        let Some(shift) = view.shift else { return };
        let [sums, moments] = sums.of_pass(index);
        let tape = &self.tape;
        let slots = self.tape.graph.parameters();
        let (Shift::Bias(added) | Shift::Norm(Norm { shift: added, .. })) = shift;
        into[slots[added].range()]
            .iter_mut()
            .zip(sums)
            .for_each(|(gradient, &sum)| *gradient += sum as f32);

        let Shift::Norm(norm) = shift else { return };
        let (mean, inverse_sd) = tape.standardization(view, norm, pass);
        for (gradient, (&moment, inverse_sd)) in into[slots[norm.scale].range()]
            .iter_mut()
            .zip(moments.iter().zip(&inverse_sd))
        {
            *gradient += moment as f32 * inverse_sd;
        }
        if tape.mode != Mode::Train {
            return;
        }
        let scale = &self.parameters[slots[norm.scale].range()];
        let count = tape.shape(view.value, 1).pixels() as f64;
        let correction = &mut self.gradients[view.value][tape.copy(view.value, pass)].correction;
        let correction = correction
            .get_or_insert_with(|| Affine::uniform(tape.plan.values[view.value].channels, 0.0));
        for channel in 0..view.channels {
            let inverse_sd = f64::from(inverse_sd[channel]);
            let factor = -f64::from(scale[channel]) * inverse_sd / count;
            let slope = factor * moments[channel] * inverse_sd * inverse_sd;
            correction.scale[channel] += slope as f32;
            correction.shift[channel] +=
                (factor * sums[channel] - slope * f64::from(mean[channel])) as f32;
        }
    }

    fn images_gradient(&self) -> Output {
        let gradient = self.source(&self.tape.plan.stages[0], &[0]);
        let shape = gradient.shape;
        let mut values = vec![0.0; shape.len()];
        let map = Stored::Exact(RowsMut::writable(&mut values, shape.channels));
        let writer = Writer {
            map,
            add: false,
            mask: None,
            tally: Tally::Nothing,
        };
        sum::forward(
            self.context,
            &gradient,
            None,
            &Stream {
                isa: self.context.isa,
                shape,
                passes: vec![writer],
            },
        );
        Output { values, shape }
    }
}
