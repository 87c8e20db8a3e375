//! The tuned paths' entry points.

use std::sync::Arc;

use super::buffer::{self, Pool};
use super::forward::{Inputs, Output, Tape};
use super::plan::Plan;
use super::{Context, Isa, PackedWeights, Shape, backward, pieces};
use crate::profile::Profile;
use crate::{Draw, Graph, Mode, Result};

/// In inference, a thread takes this many images at a time through the whole network, if each can
/// have at least the smaller number. Maps then stay in cache and threads never wait for each other.
const INFERENCE_IMAGES: std::ops::RangeInclusive<usize> = 8..=64;
/// Of large images it takes only as many as hold this many values, but enough to make use of each weight.
const INFERENCE_VALUES: usize = 1 << 18;
const FEWEST_LARGE_IMAGES: usize = 4;

pub struct Executor {
    graph: Arc<Graph>,
    isa: Isa,
    one_pass: Arc<Plan>,
    many_passes: Arc<Plan>,
    memory: Pool,
    pub profile: Option<Arc<Profile>>,
}

impl Executor {
    pub fn new(graph: Arc<Graph>, isa: Isa) -> Self {
        let [one_pass, many_passes] = [false, true].map(|many| Arc::new(Plan::new(&graph, many)));
        Self {
            graph,
            isa,
            one_pass,
            many_passes,
            memory: Pool::default(),
            profile: None,
        }
    }

    pub fn forward(&self, inputs: Inputs<'_>, mode: Mode, draw: Draw) -> Result<(Output, Tape)> {
        let mut tape = self.tape(inputs, mode, draw);
        Ok((
            self.on_worker(|context| tape.record(context, inputs, None))?,
            tape,
        ))
    }

    /// Returns the images' gradient if `to_images`.
    pub fn backward(
        &self,
        tape: Tape,
        parameters: &[f32],
        gradient: &[f32],
        into: &mut [f32],
        to_images: bool,
    ) -> Result<Option<Output>> {
        self.on_worker(|context| {
            backward::run(context, tape, parameters, gradient, into, to_images)
        })
    }

    pub fn infer(&self, inputs: Inputs<'_>, packed: &PackedWeights) -> Result<Output> {
        let run = |context: Context<'_>, inputs| {
            self.tape(inputs, Mode::Eval, Draw::SINGLE)
                .record(context, inputs, Some(packed))
        };
        self.on_worker(|context| {
            if inputs.batch < context.threads * INFERENCE_IMAGES.start() {
                return run(context, inputs);
            }
            let image = inputs.images.len() / inputs.batch;
            let at_once =
                (INFERENCE_VALUES / image).clamp(FEWEST_LARGE_IMAGES, *INFERENCE_IMAGES.end());
            let parts = context.split(inputs.batch, usize::MAX, |images| {
                let part = |part: std::ops::Range<usize>| {
                    let images = &inputs.images[part.start * image..part.end * image];
                    run(
                        Context {
                            threads: 1,
                            ..context
                        },
                        Inputs {
                            images,
                            batch: part.len(),
                            ..inputs
                        },
                    )
                };
                pieces(images, at_once).map(part).collect::<Vec<_>>()
            });
            let shape = Shape {
                batch: inputs.batch,
                ..parts[0][0].shape
            };
            Output {
                values: parts
                    .into_iter()
                    .flatten()
                    .flat_map(|part| part.values)
                    .collect(),
                shape,
            }
        })
    }

    fn tape(&self, inputs: Inputs<'_>, mode: Mode, draw: Draw) -> Tape {
        let plan = if draw.passes > 1 {
            &self.many_passes
        } else {
            &self.one_pass
        };
        Tape::new(
            Arc::clone(&self.graph),
            Arc::clone(plan),
            inputs,
            mode,
            draw,
        )
    }

    /// Moves into rayon's pool once, so that no stage has to hand its work over to it.
    fn on_worker<R: Send>(&self, work: impl FnOnce(Context<'_>) -> R + Send) -> Result<R> {
        buffer::unless_out_of_memory(|| {
            rayon::scope(|_| {
                work(Context {
                    isa: self.isa,
                    memory: &self.memory,
                    threads: rayon::current_num_threads(),
                    profile: self.profile.as_deref(),
                })
            })
        })
    }
}
