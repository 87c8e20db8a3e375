//! Running a graph on a path.

use std::sync::Arc;
use std::time::Duration;

use candle_core::{DType, Device, Tensor, Var};

use crate::cpu::{self, Isa};
use crate::{Draw, Error, Graph, Mode, Path, Precision, Result, Weights, gpu, portable, storage};

/// Runs one [`Graph`] forward and backward, and keeps its buffers from step to step.
///
/// Images are f32, batch × channels × height × width, on the weights' device and with any strides.
/// The tuned paths copy least when that is a permuted view of a channels-last buffer.
pub struct Engine {
    graph: Arc<Graph>,
    runner: Runner,
}

enum Runner {
    Portable,
    Cpu(cpu::Executor),
    Gpu(gpu::Executor),
}

/// The result of [`Engine::forward`], with what [`Engine::backward`] needs.
pub struct Forward {
    graph: Arc<Graph>,
    output: Tensor,
    statistics: Tensor,
    parameters: Tensor,
    tape: Tape,
}

enum Tape {
    Portable(portable::Tape),
    Cpu(cpu::Tape),
    Gpu(gpu::Tape),
    /// cuDNN has no gradient of a batch norm by running statistics, so outside training the portable
    /// path repeats the pass if one is asked for.
    Repeat(Tensor, Mode, Draw),
}

impl Forward {
    /// passes × batch × channels × height × width, outside candle's autograd.
    pub fn output(&self) -> &Tensor {
        &self.output
    }

    /// The running statistics after this step. In [`Mode::Train`] each has moved once, toward its
    /// mean over the passes that ran the layer.
    pub fn statistics(&self) -> &Tensor {
        &self.statistics
    }
}

impl Engine {
    /// Prepares `graph` for `path`, which this machine must support, at a precision that `path` has.
    /// It takes and gives f32 all the same.
    pub fn new(graph: Graph, path: Path, precision: Precision) -> Result<Self> {
        if path != Path::Cudnn {
            return Ok(Self::with_isa(graph, Isa::with_precision(path, precision)?));
        }
        let graph = Arc::new(graph);
        let runner = Runner::Gpu(gpu::Executor::new(Arc::clone(&graph), precision));
        Ok(Self { graph, runner })
    }

    pub(crate) fn with_isa(graph: Graph, isa: Option<Isa>) -> Self {
        let graph = Arc::new(graph);
        let tuned = |isa| Runner::Cpu(cpu::Executor::new(Arc::clone(&graph), isa));
        let runner = isa.map_or(Runner::Portable, tuned);
        Self { graph, runner }
    }

    /// The layers that it runs.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Makes `draw.passes` passes over `images`. The tuned paths run the layers before the first
    /// mask once for all of them.
    pub fn forward(
        &self,
        weights: Weights<'_>,
        images: &Tensor,
        mode: Mode,
        draw: Draw,
    ) -> Result<Forward> {
        self.check(weights, images)?;
        draw.check()?;
        let (output, statistics, tape) = match &self.runner {
            Runner::Cpu(tuned) => {
                let (output, tape) =
                    self.with_inputs(weights, images, |inputs| tuned.forward(inputs, mode, draw))?;
                let statistics = Tensor::new(tape.moved_statistics(), &Device::Cpu)?;
                (channels_first(output)?, statistics, Tape::Cpu(tape))
            }
            Runner::Gpu(tuned) => {
                let (output, statistics, tape) = tuned.forward(weights, images, mode, draw)?;
                let repeat = || Tape::Repeat(images.clone(), mode, draw);
                (output, statistics, tape.map_or_else(repeat, Tape::Gpu))
            }
            Runner::Portable => {
                let (output, statistics, tape) =
                    portable::forward(&self.graph, weights, images, mode, draw)?;
                (output, statistics, Tape::Portable(tape))
            }
        };
        let graph = Arc::clone(&self.graph);
        let parameters = weights.parameters.clone();
        Ok(Forward {
            graph,
            output,
            statistics,
            parameters,
            tape,
        })
    }

    /// Given a loss's `gradient` by [`Forward::output`], writes its flat gradient by the parameters
    /// `into` a variable of their length. The parameters must be as they were in the forward pass.
    pub fn backward(&self, forward: Forward, gradient: &Tensor, into: &Var) -> Result<()> {
        self.differentiate(forward, gradient, into, false)
            .map(|_| ())
    }

    /// Like [`Engine::backward`], and also returns the gradient by the images.
    pub fn backward_to_images(
        &self,
        forward: Forward,
        gradient: &Tensor,
        into: &Var,
    ) -> Result<Tensor> {
        Ok(self
            .differentiate(forward, gradient, into, true)?
            .expect("it was asked for"))
    }

    /// Fixes the weights for inference in [`Mode::Eval`]. They must not change while it lives.
    pub fn freeze<'a>(&'a self, weights: Weights<'a>) -> Frozen<'a> {
        Frozen {
            engine: self,
            weights,
            packed: cpu::PackedWeights::default(),
        }
    }

    /// [`Graph::weight_mask`] as a tensor on `device`. The cuDNN path makes it there.
    pub fn weight_mask(&self, draw: Draw, rate: f32, device: &Device) -> Result<Tensor> {
        match &self.runner {
            Runner::Gpu(tuned) => tuned.weight_mask(draw, rate, device),
            _ => Ok(Tensor::from_vec(
                self.graph.weight_mask(draw, rate),
                self.graph.parameter_count(),
                device,
            )?),
        }
    }

    /// Starts timing each kind of layer from zero, or stops. The portable path is not timed. A GPU is
    /// waited for after each layer, which slows it.
    pub fn set_profiling(&mut self, on: bool) {
        match &mut self.runner {
            Runner::Cpu(cpu::Executor { profile, .. })
            | Runner::Gpu(gpu::Executor { profile, .. }) => *profile = on.then(Arc::default),
            Runner::Portable => {}
        }
    }

    /// The time spent in each kind of layer since [`Engine::set_profiling`], longest first.
    pub fn profile(&self) -> Vec<(&'static str, Duration)> {
        match &self.runner {
            Runner::Cpu(cpu::Executor { profile, .. })
            | Runner::Gpu(gpu::Executor { profile, .. }) => {
                profile.iter().flat_map(|profile| profile.rows()).collect()
            }
            Runner::Portable => Vec::new(),
        }
    }

    fn differentiate(
        &self,
        forward: Forward,
        gradient: &Tensor,
        into: &Var,
        to_images: bool,
    ) -> Result<Option<Tensor>> {
        if !Arc::ptr_eq(&forward.graph, &self.graph) {
            return Err(Error::argument(
                "the forward pass",
                format_args!("another engine's"),
                "this one's",
            ));
        }
        check_f32("the output's gradient", gradient, forward.output.dims())?;
        check_f32(
            "the parameters' gradient",
            into,
            &[self.graph.parameter_count()],
        )?;
        storage::check_distinct(
            "the parameters and their gradient",
            &[&forward.parameters, into],
        )?;
        let by_autograd = |tape: portable::Tape| {
            let (parameters, images) = portable::backward(&self.graph, &tape, gradient)?;
            parameters
                .map(|parameters| into.set(&parameters))
                .transpose()?;
            Ok(Some(images))
        };
        match forward.tape {
            Tape::Portable(tape) => by_autograd(tape),
            Tape::Repeat(images, mode, draw) => {
                let weights = Weights::new(&forward.parameters, &forward.statistics);
                by_autograd(portable::forward(&self.graph, weights, &images, mode, draw)?.2)
            }
            Tape::Gpu(tape) => tape.backward(gradient, into, to_images),
            Tape::Cpu(tape) => {
                let Runner::Cpu(tuned) = &self.runner else {
                    unreachable!("this engine made the tape");
                };
                let gradient = gradient
                    .permute((0, 1, 3, 4, 2))?
                    .flatten_all()?
                    .to_vec1()?;
                let images = storage::read(&forward.parameters, |parameters| {
                    storage::write(into, |into| {
                        tuned.backward(tape, parameters, &gradient, into, to_images)
                    })
                })?;
                images
                    .map(|images| Ok(channels_first(images)?.squeeze(0)?))
                    .transpose()
            }
        }
    }

    fn check(&self, weights: Weights<'_>, images: &Tensor) -> Result<()> {
        check_f32(
            "parameters",
            weights.parameters,
            &[self.graph.parameter_count()],
        )?;
        check_f32(
            "statistics",
            weights.statistics,
            &[self.graph.statistic_count()],
        )?;
        let channels = self.graph.input_channels();
        match *images.dims() {
            [batch, _, height, width] if images.elem_count() > 0 => {
                check_f32("images", images, &[batch, channels, height, width])?;
                self.graph.sizes(height, width).map(|_| ())
            }
            _ => Err(Error::argument(
                "images",
                images.dims(),
                "batch × channels × height × width, none of them 0",
            )),
        }
    }

    fn with_inputs<R>(
        &self,
        weights: Weights<'_>,
        images: &Tensor,
        run: impl FnOnce(cpu::Inputs<'_>) -> Result<R>,
    ) -> Result<R> {
        let (batch, _, height, width) = images.dims4()?;
        let sizes = &self.graph.sizes(height, width)?;
        storage::read(&images.permute((0, 2, 3, 1))?.contiguous()?, |images| {
            storage::read(weights.parameters, |parameters| {
                storage::read(weights.statistics, |statistics| {
                    run(cpu::Inputs {
                        parameters,
                        statistics,
                        images,
                        batch,
                        sizes,
                    })
                })
            })
        })
    }
}

/// A network with fixed weights: each is packed once, and nothing is kept for a backward pass.
pub struct Frozen<'a> {
    engine: &'a Engine,
    weights: Weights<'a>,
    packed: cpu::PackedWeights,
}

impl Frozen<'_> {
    /// The output in [`Mode::Eval`]: batch × channels × height × width.
    pub fn apply(&self, images: &Tensor) -> Result<Tensor> {
        let Self {
            engine,
            weights,
            packed,
        } = self;
        engine.check(*weights, images)?;
        let output = match &engine.runner {
            Runner::Cpu(tuned) => {
                channels_first(
                    engine.with_inputs(*weights, images, |inputs| tuned.infer(inputs, packed))?,
                )?
            }
            _ => {
                engine
                    .forward(*weights, images, Mode::Eval, Draw::SINGLE)?
                    .output
            }
        };
        Ok(output.squeeze(0)?)
    }
}

fn check_f32(what: &str, tensor: &Tensor, shape: &[usize]) -> Result<()> {
    let found = (tensor.dtype(), tensor.dims());
    let expected = (DType::F32, shape);
    if found == expected {
        Ok(())
    } else {
        Err(Error::argument(what, found, format!("{expected:?}")))
    }
}

fn channels_first(maps: cpu::Output) -> Result<Tensor> {
    let cpu::Shape {
        batch,
        height,
        width,
        channels,
    } = maps.shape;
    let passes = maps.values.len() / maps.shape.len();
    let shape = (passes, batch, height, width, channels);
    Ok(Tensor::from_vec(maps.values, shape, &Device::Cpu)?.permute((0, 1, 4, 2, 3))?)
}
