//! The tuned GPU path.
//!
//! [`plan`] turns a graph into stages, and [`forward`] and [`backward`] run them on a
//! [`Backend`](backend::Backend). Only `cudnn/` knows the device. Tests run all the rest, with our
//! own kernels, on the CPU: see `emulator.rs`.

// Without a backend, nothing reads what the stages ask of one.
#![cfg_attr(not(feature = "cudnn"), allow(dead_code))]

mod backend;
mod backward;
#[cfg(feature = "cudnn")]
mod cudnn;
#[cfg(all(test, unix))]
mod emulator;
mod forward;
mod kernels;
mod launch;
mod memory;
mod plan;

use std::sync::Arc;

use candle_core::{DType, Device, Tensor};

use self::backend::{Backend, PACK};
pub(crate) use self::forward::Tape;
use self::memory::Map;
use self::plan::Stage;
use crate::profile::Profile;
use crate::{Draw, Error, Graph, Mode, Precision, Result, SgdStep, Weights};

pub(crate) struct Executor {
    graph: Arc<Graph>,
    precision: Precision,
    training: Arc<[Stage]>,
    inference: Arc<[Stage]>,
    pub profile: Option<Arc<Profile>>,
}

impl Executor {
    pub fn new(graph: Arc<Graph>, precision: Precision) -> Self {
        Self {
            training: plan::stages(&graph, true).into(),
            inference: plan::stages(&graph, false).into(),
            graph,
            precision,
            profile: None,
        }
    }

    /// Gives the output, the moved running statistics and, in [`Mode::Train`], the tape.
    pub fn forward(
        &self,
        weights: Weights<'_>,
        images: &Tensor,
        mode: Mode,
        draw: Draw,
    ) -> Result<(Tensor, Tensor, Option<Tape>)> {
        let backend = backend_of(weights.parameters.device(), self.precision)?;
        let training = mode == Mode::Train;
        let stages = if training {
            &self.training
        } else {
            &self.inference
        };
        let graph = Arc::clone(&self.graph);
        let mut tape = Tape::new(backend, graph, Arc::clone(stages), images, mode, draw)?;
        tape.profile.clone_from(&self.profile);
        let [output, statistics] = tape.record(weights, images)?;
        Ok((output, statistics, training.then_some(tape)))
    }

    /// [`Graph::weight_mask`], made on the device.
    pub fn weight_mask(&self, draw: Draw, rate: f32, device: &Device) -> Result<Tensor> {
        let backend = backend_of(device, Precision::F32)?;
        let count = self.graph.parameter_count();
        let (mask, ranges) = self.graph.drop_connect(draw, rate);
        let dims = (1, 1, count.div_ceil(PACK), PACK);
        let ones = Map {
            buffer: Tensor::ones(dims, DType::F32, device)?.contiguous()?,
            channels: PACK,
        };
        let drawn = ones.like(backend)?;
        let parts = kernels::Activation {
            mask: Some(mask),
            ..Default::default()
        };
        kernels::activate(backend, &ones, &drawn, parts)?;
        let factors = ones.buffer.flatten_all()?.narrow(0, 0, count)?;
        let drawn = drawn.buffer.flatten_all()?;
        for range in ranges {
            factors.slice_set(&drawn.narrow(0, range.start, range.len())?, 0, range.start)?;
        }
        Ok(factors)
    }
}

/// Takes the parameters, their velocity and their gradient.
pub(crate) fn sgd_step(vectors: [&Tensor; 3], step: &SgdStep) -> Result<()> {
    let backend = backend_of(vectors[0].device(), Precision::F32)?;
    kernels::sgd(backend, vectors, step)
}

fn backend_of(device: &Device, precision: Precision) -> Result<&'static dyn Backend> {
    match device {
        #[cfg(feature = "cudnn")]
        Device::Cuda(_) => Ok(cudnn::Cudnn::of(device, precision)?),
        #[cfg(all(test, unix))]
        Device::Cpu => Ok(emulator::Emulator::of(precision)),
        _ => Err(Error::argument(
            format_args!("the device of the cudnn kernels in {precision}"),
            device.location(),
            "a GPU, in a build with the feature cudnn",
        )),
    }
}
