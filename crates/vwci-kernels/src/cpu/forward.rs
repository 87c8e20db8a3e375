//! The forward pass, and the record that it leaves for the backward pass.

use std::sync::Arc;
use std::time::Instant;

use super::buffer::Buffer;
use super::conv;
use super::filter::Filter;
use super::plan::{Plan, Shift, Stage, View, Work};
use super::rows::Rows;
use super::stored::{Stored, StoredMut};
use super::stream::{Affine, Reader, Sink, Source, Stream, Sums, Tally, Writer};
use super::{Context, Isa, PackedWeights, Shape, pool, sum};
use crate::graph::{NORM_EPSILON, NORM_MOMENTUM, Norm};
use crate::noise::Mask;
use crate::{Draw, Graph, Mode};

/// What a forward pass reads. Images are channels last.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub parameters: &'a [f32],
    pub statistics: &'a [f32],
    pub images: &'a [f32],
    pub batch: usize,
    /// Each layer's height and width.
    pub sizes: &'a [(usize, usize)],
}

/// Channels-last maps of `shape`, one for each pass.
pub struct Output {
    pub values: Vec<f32>,
    pub shape: Shape,
}

/// One pass's copy of a value.
#[derive(Default)]
pub(super) struct Map {
    pub buffer: Option<Buffer>,
    /// Each channel's mean and variance in this batch.
    moments: Vec<[f64; 2]>,
}

pub struct Tape {
    pub(super) graph: Arc<Graph>,
    pub(super) plan: Arc<Plan>,
    pub(super) mode: Mode,
    pub(super) draw: Draw,
    /// Whether maps are stored in bf16, where the plan allows it.
    rounds_maps: bool,
    /// By value, then by pass.
    pub(super) maps: Vec<Vec<Map>>,
    shapes: Vec<Shape>,
    /// By pass, then by layer.
    live: Vec<Vec<bool>>,
    statistics: Vec<f32>,
}

impl Tape {
    pub(super) fn new(
        graph: Arc<Graph>,
        plan: Arc<Plan>,
        inputs: Inputs<'_>,
        mode: Mode,
        draw: Draw,
    ) -> Self {
        let shapes = plan.values.iter().map(|value| {
            let (height, width) = inputs.sizes[value.layer];
            Shape {
                batch: inputs.batch,
                height,
                width,
                channels: value.channels,
            }
        });
        let copies = plan
            .values
            .iter()
            .map(|value| if value.per_pass { draw.passes } else { 1 });
        Self {
            shapes: shapes.collect(),
            maps: copies
                .map(|copies| (0..copies).map(|_| Map::default()).collect())
                .collect(),
            live: (0..draw.passes)
                .map(|pass| graph.live(mode, draw, pass))
                .collect(),
            statistics: inputs.statistics.to_vec(),
            graph,
            plan,
            mode,
            draw,
            rounds_maps: false,
        }
    }

    /// Runs every stage. With `frozen` weights, nothing is kept for a backward pass.
    pub(super) fn record(
        &mut self,
        context: Context<'_>,
        inputs: Inputs<'_>,
        frozen: Option<&PackedWeights>,
    ) -> Output {
        // Inference takes so few images at a time that its maps stay in cache.
        self.rounds_maps = context.isa.has_bf16() && frozen.is_none();
        let plan = Arc::clone(&self.plan);
        let mut stages = plan.stages.iter().enumerate();
        while let Some((index, stage)) = stages.next() {
            let context = context.of_stage(stage);
            let channels = stage.channels.len();
            // Inference has no masks or gains, and needs neither term of a sum again.
            let in_place = plan
                .sum_after(index)
                .filter(|_| frozen.is_some() && context.isa.padded(channels) == channels);
            for passes in self.rounds(stage) {
                let start = Instant::now();
                let sink = match in_place {
                    Some(terms) => self.residual_sink(context.isa, terms, inputs.parameters),
                    None => {
                        self.make_room(context, stage.target, &passes);
                        self.sink(context.isa, stage, &passes)
                    }
                };
                let (kind, sums) = self.run(context, stage, &passes, inputs, frozen, sink);
                self.note_moments(stage, &passes, &sums);
                context.spent(kind, start);
            }
            for source in &stage.sources {
                let value = &plan.values[source.value];
                if value.last_stage == index
                    && (frozen.is_some() || !value.kept || value.recomputed)
                {
                    self.maps[source.value]
                        .iter_mut()
                        .for_each(|map| map.buffer = None);
                }
            }
            if let Some([_, other]) = in_place {
                let (_, sum) = stages.next().expect("the sum is the next stage");
                self.maps[sum.target][0].buffer = self.maps[other.value][0].buffer.take();
            }
        }
        let output = plan.values.len() - 1;
        let mut values = Vec::new();
        for map in &mut self.maps[output] {
            values.extend_from_slice(&map.buffer.take().expect("every pass has an output"));
        }
        Output {
            values,
            shape: self.shapes[output],
        }
    }

    fn run(
        &self,
        context: Context<'_>,
        stage: &Stage,
        passes: &[usize],
        inputs: Inputs<'_>,
        frozen: Option<&PackedWeights>,
        sink: Sink<'_>,
    ) -> (&'static str, Sums) {
        let source = |index: usize| {
            self.source(
                context.isa,
                &stage.sources[index],
                passes,
                inputs.parameters,
            )
        };
        match stage.work {
            Work::Input => {
                let images =
                    Reader::plain(Stored::Exact(Rows::new(inputs.images, sink.shape.channels)));
                let images = Stream {
                    isa: context.isa,
                    shape: sink.shape,
                    passes: vec![images],
                };
                (
                    "add and copy, forward",
                    sum::forward(context, &images, None, &sink),
                )
            }
            Work::Conv { weight, .. } => {
                let filter = self.filter(stage, inputs.parameters);
                let source = source(0);
                let sums = conv::forward(
                    context,
                    filter,
                    frozen.map(|packed| (packed, weight)),
                    &source,
                    &sink,
                );
                (filter.forward_kind(&source, frozen.is_some()), sums)
            }
            Work::Pool(kind) => (
                "pooling, forward",
                pool::forward(context, kind, &source(0), &sink),
            ),
            Work::Sum => (
                "add and copy, forward",
                self.add(context, stage, passes[0], inputs.parameters, &sink),
            ),
        }
    }

    fn add(
        &self,
        context: Context<'_>,
        stage: &Stage,
        pass: usize,
        parameters: &[f32],
        sink: &Sink<'_>,
    ) -> Sums {
        let source =
            |index: usize| self.source(context.isa, &stage.sources[index], &[pass], parameters);
        let branch = self.branch_gain(stage, pass).map(|gain| (source(1), gain));
        let branch = branch.as_ref().map(|(source, gain)| (source, *gain));
        sum::forward(context, &source(0), branch, sink)
    }

    fn make_room(&mut self, context: Context<'_>, value: usize, passes: &[usize]) {
        let len = self.room(value);
        for &pass in passes {
            let buffer = &mut self.maps[value][pass].buffer;
            buffer.get_or_insert_with(|| context.memory.take(len));
        }
    }

    /// Adds up again the sums that `stage` reads and that the forward pass let go of.
    pub(super) fn recompute_sources(
        &mut self,
        context: Context<'_>,
        stage: &Stage,
        parameters: &[f32],
    ) {
        let plan = Arc::clone(&self.plan);
        for &View { value, .. } in &stage.sources {
            let is_gone = self.maps[value].iter().all(|map| map.buffer.is_none());
            if plan.values[value].recomputed && is_gone {
                let sum = &plan.stages[plan.values[value].first_stage];
                self.recompute_sources(context, sum, parameters);
                let context = context.of_stage(sum);
                for passes in self.rounds(sum) {
                    self.make_room(context, value, &passes);
                    let sink = self.sink(context.isa, sum, &passes);
                    self.add(context, sum, passes[0], parameters, &sink);
                }
            }
        }
    }

    /// The groups of passes in which a stage runs: none if it is in a branch that all of them drop,
    /// and just pass 0 if they share it. Sums take one pass at a time, as they may read a shared map.
    pub(super) fn rounds(&self, stage: &Stage) -> Vec<Vec<usize>> {
        let live: Vec<usize> = self.passes_of(stage.layer).collect();
        match stage.work {
            _ if live.is_empty() => Vec::new(),
            _ if !self.plan.values[stage.target].per_pass => vec![vec![0]],
            Work::Sum => live.into_iter().map(|pass| vec![pass]).collect(),
            _ => vec![live],
        }
    }

    fn passes_of(&self, layer: usize) -> impl Iterator<Item = usize> {
        (0..self.draw.passes).filter(move |&pass| self.live[pass][layer])
    }

    /// Which copy of a value a pass uses.
    pub(super) fn copy(&self, value: usize, pass: usize) -> usize {
        if self.plan.values[value].per_pass {
            pass
        } else {
            0
        }
    }

    pub(super) fn shape(&self, value: usize, channels: usize) -> Shape {
        Shape {
            channels,
            ..self.shapes[value]
        }
    }

    fn is_rounded(&self, value: usize) -> bool {
        self.rounds_maps && self.plan.values[value].roundable
    }

    /// The floats of a buffer for a copy of `value` or its gradient.
    pub(super) fn room(&self, value: usize) -> usize {
        StoredMut::room(self.shapes[value].len(), self.is_rounded(value))
    }

    /// A window on such a `buffer`.
    pub(super) fn window<'a>(&self, value: usize, buffer: Option<&'a Buffer>) -> StoredMut<'a> {
        let buffer = buffer.expect("the plan keeps what it reads");
        // SAFETY: maps are used as slices only before and after the stages. While those run, one
        // thread has the tape and the gradients to itself, so no other makes a window.
        unsafe { StoredMut::shared(buffer, self.shapes[value].channels, self.is_rounded(value)) }
    }

    pub(super) fn rows(&self, value: usize, pass: usize) -> StoredMut<'_> {
        self.window(
            value,
            self.maps[value][self.copy(value, pass)].buffer.as_ref(),
        )
    }

    /// The factor on a sum's second source, unless it has none or drops it.
    pub(super) fn branch_gain(&self, stage: &Stage, pass: usize) -> Option<f32> {
        let gain = self.graph.layers[stage.layer]
            .op
            .branch_gain(self.mode, self.draw, pass);
        (stage.sources.len() > 1 && gain != 0.0).then_some(gain)
    }

    pub(super) fn filter<'a>(&self, stage: &Stage, parameters: &'a [f32]) -> Filter<'a> {
        let Work::Conv {
            weight,
            size,
            stride,
        } = stage.work
        else {
            unreachable!("only a convolution has a filter")
        };
        let weights = &parameters[self.graph.parameters()[weight].range()];
        Filter {
            weights,
            inputs: stage.sources[0].channels,
            outputs: stage.channels.len(),
            size,
            stride,
        }
    }

    pub(super) fn source(
        &self,
        isa: Isa,
        view: &View,
        passes: &[usize],
        parameters: &[f32],
    ) -> Source<'_> {
        let reader = |&pass: &usize| Reader {
            affine: self.affine(view, pass, parameters),
            relu: view.relu,
            mask: self.mask(view, pass),
            ..Reader::plain(self.rows(view.value, pass).read_only())
        };
        Stream {
            isa,
            shape: self.shape(view.value, view.channels),
            passes: passes.iter().map(reader).collect(),
        }
    }

    fn sink(&self, isa: Isa, stage: &Stage, passes: &[usize]) -> Sink<'_> {
        let writer = |&pass: &usize| Writer {
            map: self.rows(stage.target, pass).at(0, stage.channels.start),
            add: false,
            mask: None,
            tally: if self.needs_moments(stage) {
                Tally::Moments
            } else {
                Tally::Nothing
            },
        };
        Stream {
            isa,
            shape: self.shape(stage.target, stage.channels.len()),
            passes: passes.iter().map(writer).collect(),
        }
    }

    /// For a convolution that adds its `own` output to the `other` term of the next stage's sum.
    fn residual_sink(&self, isa: Isa, [own, other]: [View; 2], parameters: &[f32]) -> Sink<'_> {
        let writer = Writer {
            map: self.rows(other.value, 0),
            add: false,
            mask: None,
            tally: Tally::Residual {
                own: self.affine(&own, 0, parameters),
                other: self.affine(&other, 0, parameters),
                relu: other.relu,
            },
        };
        Stream {
            isa,
            shape: self.shapes[other.value],
            passes: vec![writer],
        }
    }

    pub(super) fn mask(&self, view: &View, pass: usize) -> Option<Mask> {
        view.dropout
            .filter(|_| self.mode != Mode::Eval)
            .map(|dropout| dropout.mask(self.draw, pass))
    }

    pub(super) fn affine(&self, view: &View, pass: usize, parameters: &[f32]) -> Option<Affine> {
        let parameter = |slot: usize| &parameters[self.graph.parameters()[slot].range()];
        Some(match view.shift? {
            Shift::Bias(bias) => Affine {
                shift: parameter(bias).to_vec(),
                ..Affine::uniform(view.channels, 1.0)
            },
            Shift::Norm(norm) => {
                let (mean, inverse_sd) = self.standardization(view, norm, pass);
                let scale: Vec<f32> = inverse_sd
                    .iter()
                    .zip(parameter(norm.scale))
                    .map(|(inverse_sd, scale)| inverse_sd * scale)
                    .collect();
                let shifts = parameter(norm.shift).iter().zip(&mean).zip(&scale);
                Affine {
                    shift: shifts
                        .map(|((shift, mean), scale)| shift - mean * scale)
                        .collect(),
                    scale,
                    mean,
                }
            }
        })
    }

    /// Each channel's mean, and one over its standard deviation, as a batch norm uses them.
    pub(super) fn standardization(
        &self,
        view: &View,
        norm: Norm,
        pass: usize,
    ) -> (Vec<f32>, Vec<f32>) {
        let (mean, mut spread): (Vec<f32>, Vec<f32>) = if self.mode == Mode::Train {
            let moments =
                &self.maps[view.value][self.copy(view.value, pass)].moments[..view.channels];
            moments
                .iter()
                .map(|&[mean, variance]| (mean as f32, variance as f32))
                .unzip()
        } else {
            let running =
                |slot: usize| self.statistics[self.graph.statistics()[slot].range()].to_vec();
            (running(norm.mean), running(norm.variance))
        };
        spread
            .iter_mut()
            .for_each(|variance| *variance = 1.0 / (*variance + NORM_EPSILON as f32).sqrt());
        (mean, spread)
    }

    fn needs_moments(&self, stage: &Stage) -> bool {
        self.mode == Mode::Train && self.plan.values[stage.target].normalized
    }

    fn note_moments(&mut self, stage: &Stage, passes: &[usize], sums: &Sums) {
        if !self.needs_moments(stage) {
            return;
        }
        let count = self.shapes[stage.target].pixels() as f64;
        for (index, &pass) in passes.iter().enumerate() {
            let [sums, squares] = sums.of_pass(index);
            // A concatenation's stages come in the order of its channels.
            self.maps[stage.target][pass]
                .moments
                .extend(sums.iter().zip(squares).map(|(sum, square)| {
                    let mean = sum / count;
                    [
                        mean,
                        (square / count - mean * mean).clamp(0.0, f64::INFINITY),
                    ]
                }));
        }
    }

    /// The running statistics, each moved once toward its mean over the passes that ran its layer.
    pub fn moved_statistics(&self) -> Vec<f32> {
        let mut statistics = self.statistics.clone();
        for &(layer, norm, value) in self.plan.norms.iter().filter(|_| self.mode == Mode::Train) {
            let passes: Vec<_> = self
                .passes_of(layer)
                .map(|pass| &self.maps[value][self.copy(value, pass)].moments)
                .collect();
            let count = self.shapes[value].pixels() as f64;
            let targets = [
                (norm.mean, 1.0),
                (norm.variance, count / (count - 1.0).max(1.0)),
            ];
            for (moment, (slot, unbiased)) in targets
                .into_iter()
                .enumerate()
                .filter(|_| !passes.is_empty())
            {
                for (channel, running) in statistics[self.graph.statistics()[slot].range()]
                    .iter_mut()
                    .enumerate()
                {
                    let mean = passes
                        .iter()
                        .map(|moments| moments[channel][moment])
                        .sum::<f64>()
                        / passes.len() as f64;
                    *running += (NORM_MOMENTUM * (mean * unbiased - f64::from(*running))) as f32;
                }
            }
        }
        statistics
    }
}
