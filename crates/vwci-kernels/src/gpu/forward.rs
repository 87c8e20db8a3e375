//! The forward pass, stage by stage, with all passes together.

use std::sync::Arc;
use std::time::Instant;

use candle_core::{DType, Device, Tensor};

use super::backend::{self, Backend, Product, Target};
use super::kernels::{self, Activation};
use super::memory::{Lanes, Part, suited};
use super::plan::{Chain, Kind, Stage};
use crate::graph::{Norm, Op};
use crate::noise::Mask;
use crate::profile::Profile;
use crate::{Draw, Error, Graph, Mode, Result, Weights};

/// One forward run, with what its backward pass needs.
pub struct Tape {
    pub(super) backend: &'static dyn Backend,
    pub(super) graph: Arc<Graph>,
    pub(super) stages: Arc<[Stage]>,
    pub(super) mode: Mode,
    pub(super) draw: Draw,
    /// For each layer.
    pub(super) lanes: Vec<Lanes>,
    /// For each stage, in [`Mode::Train`].
    pub(super) saved: Vec<Saved>,
    pub(super) profile: Option<Arc<Profile>>,
}

pub enum Saved {
    Nothing,
    Conv {
        x: Tensor,
        weights: Tensor,
    },
    Norm {
        x: Tensor,
        scale: Tensor,
        moments: Tensor,
    },
    Pool {
        x: Tensor,
        y: Tensor,
    },
    Relu {
        y: Tensor,
    },
}

struct Run<'a> {
    tape: &'a Tape,
    parameters: Tensor,
    statistics: Tensor,
    /// Each layer's map, until its last reader has run.
    maps: Vec<Option<Tensor>>,
}

impl Tape {
    pub(super) fn new(
        backend: &'static dyn Backend,
        graph: Arc<Graph>,
        stages: Arc<[Stage]>,
        images: &Tensor,
        mode: Mode,
        draw: Draw,
    ) -> Result<Self> {
        let (batch, _, height, width) = images.dims4()?;
        let live: Vec<_> = (0..draw.passes)
            .map(|pass| graph.live(mode, draw, pass))
            .collect();
        let layers = graph.layers.iter().zip(graph.sizes(height, width)?);
        let lanes = layers.enumerate().map(|(index, (layer, (height, width)))| {
            let shared = !layer.noisy || mode == Mode::Eval;
            let mut passes: Vec<_> = (0..draw.passes).filter(|&pass| live[pass][index]).collect();
            if shared && !passes.is_empty() {
                passes = vec![0];
            }
            Lanes {
                passes,
                shared,
                dims: [batch, height, width, layer.channels],
            }
        });
        Ok(Self {
            lanes: lanes.collect(),
            backend,
            graph,
            stages,
            mode,
            draw,
            saved: Vec::new(),
            profile: None,
        })
    }

    /// Gives the output as passes × batch × channels × height × width, and the moved statistics.
    pub(super) fn record(&mut self, weights: Weights<'_>, images: &Tensor) -> Result<[Tensor; 2]> {
        let training = self.mode == Mode::Train;
        let statistics = weights.statistics.detach();
        let mut run = Run {
            tape: self,
            parameters: weights.parameters.detach(),
            statistics: if training && statistics.elem_count() > 0 {
                statistics.force_contiguous()?
            } else {
                statistics
            },
            maps: vec![None; self.lanes.len()],
        };
        let images = (images.detach().permute((0, 2, 3, 1))?).reshape(&self.lanes[0].dims)?;
        run.maps[0] = Some(suited(self.backend, &images, self.backend.dtype())?);

        let mut last_reader = vec![0; self.lanes.len()];
        for stage in self.stages.iter() {
            (stage.inputs.iter()).for_each(|&input| last_reader[input] = stage.output);
        }
        let mut saved = Vec::new();
        for stage in self.stages.iter() {
            let kept = self.timed(stage.kind.names()[0], images.device(), || run.stage(stage))?;
            saved.extend(training.then_some(kept));
            for &input in &stage.inputs {
                if last_reader[input] == stage.output {
                    run.maps[input] = None;
                }
            }
        }

        let last = self.graph.output();
        let [batch, height, width, channels] = self.lanes[last].dims;
        let output = (run.map(last).to_dtype(DType::F32)?)
            .reshape(((), batch, height, width, channels))?
            .broadcast_as((self.draw.passes, batch, height, width, channels))?
            .permute((0, 1, 4, 2, 3))?;
        let statistics = run.statistics;
        self.saved = saved;
        Ok([output, statistics])
    }

    /// Files the device's time for `work` under `kind`, if profiling.
    pub(super) fn timed<R>(
        &self,
        kind: &'static str,
        device: &Device,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let Some(profile) = &self.profile else {
            return work();
        };
        device.synchronize()?;
        let start = Instant::now();
        let result = work()?;
        device.synchronize()?;
        profile.add(kind, start.elapsed());
        Ok(result)
    }

    /// The factor on the chain's residual branch, if it has one that `pass` keeps.
    pub(super) fn branch_gain(&self, chain: Chain, pass: usize) -> Option<f32> {
        let gain = chain.sum?.branch_gain(self.mode, self.draw, pass);
        (gain != 0.0).then_some(gain)
    }

    pub(super) fn mask(&self, chain: Chain, pass: usize) -> Option<Mask> {
        let dropout = chain.dropout.filter(|_| self.mode != Mode::Eval)?;
        Some(dropout.mask(self.draw, pass))
    }

    /// A convolution's part of a flat vector, as outputs × size × size × inputs.
    pub(super) fn filters(&self, stage: &Stage, size: usize, flat: &Tensor) -> Result<Tensor> {
        let outputs = self.graph.layers[stage.output].channels;
        Ok(flat.reshape((outputs, size, size, ()))?)
    }
}

impl Run<'_> {
    fn map(&self, layer: usize) -> &Tensor {
        self.maps[layer]
            .as_ref()
            .expect("computed, and not yet freed")
    }

    fn lane(&self, layer: usize, pass: usize) -> Result<Tensor> {
        self.tape.lanes[layer].lane(self.map(layer), pass)
    }

    fn parameter(&self, slot: usize, dtype: DType) -> Result<Tensor> {
        let range = self.tape.graph.parameters()[slot].range();
        Ok(Part::open(self.tape.backend, &self.parameters, range, dtype)?.tensor)
    }

    fn statistic(&self, slot: usize) -> Result<Part<'_>> {
        let range = self.tape.graph.statistics()[slot].range();
        Part::open(self.tape.backend, &self.statistics, range, DType::F32)
    }

    fn stage(&mut self, stage: &Stage) -> Result<Saved> {
        let backend = self.tape.backend;
        let lanes = &self.tape.lanes[stage.output];
        if lanes.passes.is_empty() {
            return Ok(Saved::Nothing);
        }
        let y = lanes.allocate(backend, lanes.passes.len())?;
        let input = stage.inputs[0];
        let gathered = || self.tape.lanes[input].gather(self.map(input), &lanes.passes);
        let saved = match stage.kind {
            Kind::Conv {
                weight,
                size,
                stride,
            } => {
                let x = gathered()?;
                let weights = self.parameter(weight, backend.dtype())?;
                let weights = self.tape.filters(stage, size, &weights)?;
                let conv = backend::Conv {
                    input: &x,
                    weights: &weights,
                    output: &y,
                    stride,
                };
                backend.conv(Product::Output, conv, false)?;
                Saved::Conv { x, weights }
            }
            Kind::Pool(pool) => {
                let x = gathered()?;
                kernels::pool(backend, pool, &x, &y)?;
                Saved::Pool { x, y: y.clone() }
            }
            Kind::Norm(norm) => self.norm(stage, norm, gathered()?, &y)?,
            Kind::Concat => self.concat(stage, &y)?,
            Kind::Chain(chain) => self.chain(stage, chain, &y)?,
        };
        self.maps[stage.output] = Some(y);
        Ok(saved)
    }

    fn norm(&self, stage: &Stage, norm: Norm, x: Tensor, y: &Tensor) -> Result<Saved> {
        let backend = self.tape.backend;
        let lanes = &self.tape.lanes[stage.output];
        let [images, height, width, _] = lanes.dims;
        if images * height * width == 1 {
            let expected = "at least 2 values of each channel";
            return Err(Error::argument("a batch norm's input", 1, expected));
        }
        let scale = self.parameter(norm.scale, DType::F32)?;
        let shift = self.parameter(norm.shift, DType::F32)?;
        let mean = self.statistic(norm.mean)?;
        let variance = self.statistic(norm.variance)?;
        let input = kernels::Norm {
            x: &x,
            lanes: lanes.passes.len(),
            scale: &scale,
        };
        let moments = input.forward(backend, &shift, y, [&mean.tensor, &variance.tensor])?;
        mean.commit()?;
        variance.commit()?;
        Ok(Saved::Norm { x, scale, moments })
    }

    fn concat(&self, stage: &Stage, y: &Tensor) -> Result<Saved> {
        let lanes = &self.tape.lanes[stage.output];
        for &pass in &lanes.passes {
            let mut start = 0;
            for &input in &stage.inputs {
                let x = self.lane(input, pass)?;
                let into = &lanes.lane(y, pass)?.narrow(3, start, x.dim(3)?)?;
                kernels::copy(self.tape.backend, &x, Target { into, add: false })?;
                start += x.dim(3)?;
            }
        }
        Ok(Saved::Nothing)
    }

    fn chain(&self, stage: &Stage, chain: Chain, y: &Tensor) -> Result<Saved> {
        let parameter = |slot| self.parameter(slot, DType::F32);
        let mut parts = Activation {
            affine: match chain.affine {
                Some(Op::Bias { bias }) => vec![parameter(bias)?],
                Some(Op::Norm(norm)) => vec![
                    parameter(norm.shift)?,
                    parameter(norm.scale)?,
                    self.statistic(norm.mean)?.tensor,
                    self.statistic(norm.variance)?.tensor,
                ],
                _ => Vec::new(),
            },
            relu: chain.relu,
            ..Activation::default()
        };
        let lanes = &self.tape.lanes[stage.output];
        for &pass in &lanes.passes {
            parts.mask = self.tape.mask(chain, pass);
            parts.branch = match self.tape.branch_gain(chain, pass) {
                Some(gain) => Some((self.lane(stage.inputs[1], pass)?, gain)),
                None => None,
            };
            let x = self.lane(stage.inputs[0], pass)?;
            kernels::activate(self.tape.backend, &x, &lanes.lane(y, pass)?, &parts)?;
        }
        Ok(if chain.relu {
            Saved::Relu { y: y.clone() }
        } else {
            Saved::Nothing
        })
    }
}
