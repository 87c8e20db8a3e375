//! The forward pass, stage by stage, with all passes together.

use std::sync::Arc;
use std::time::Instant;

use candle_core::{Device, Tensor};

use super::backend::{self, Backend, PACK, Product};
use super::kernels::{self, Activation, Normalized, Table};
use super::memory::{Lanes, Map, floats};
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
        x: Map,
        filters: Map,
    },
    Norm(Normalized),
    /// The input of a pool that selects, or the output of a ReLU.
    Choices(Map),
}

struct Run<'a> {
    tape: &'a Tape,
    parameters: Tensor,
    statistics: Tensor,
    /// Each layer's map, until its last reader has run.
    maps: Vec<Option<Map>>,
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
            parameters: weights.parameters.detach().contiguous()?,
            statistics: if training && statistics.elem_count() > 0 {
                statistics.force_contiguous()?
            } else {
                statistics.contiguous()?
            },
            maps: vec![None; self.lanes.len()],
        };
        let pixels = images.detach().permute((0, 2, 3, 1))?.contiguous()?;
        run.maps[0] = Some(kernels::pack(self.backend, &pixels, self.lanes[0].dims)?);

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
        let output = self
            .unpacked(run.map(last))?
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

    /// Whether a concatenation shares its memory with its first input.
    pub(super) fn is_in_place(&self, stage: &Stage) -> bool {
        matches!(stage.kind, Kind::Concat { extends: true, .. })
            && self.lanes[stage.inputs[0]].passes == self.lanes[stage.output].passes
    }

    /// A map's values, as f32 images × height × width × channels.
    pub(super) fn unpacked(&self, map: &Map) -> Result<Tensor> {
        let values = floats(self.backend, map.rows() * map.channels)?;
        kernels::unpack(self.backend, map, &values)?;
        Ok(values.reshape(&map.dims())?)
    }

    /// `map`, or a copy if cuDNN can't take it.
    pub(super) fn tight(&self, map: Map) -> Result<Map> {
        if map.is_tight() {
            return Ok(map);
        }
        let copy = map.like(self.backend)?;
        kernels::append(self.backend, &map, &copy)?;
        Ok(copy)
    }

    /// A slot's part of the parameters, or of their gradient.
    pub(super) fn parameter(&self, flat: &Tensor, slot: usize) -> Result<Tensor> {
        let range = self.graph.parameters()[slot].range();
        Ok(flat.narrow(0, range.start, range.len())?)
    }
}

impl Run<'_> {
    fn map(&self, layer: usize) -> &Map {
        self.maps[layer]
            .as_ref()
            .expect("computed, and not yet freed")
    }

    fn lane(&self, layer: usize, pass: usize) -> Result<Map> {
        self.tape.lanes[layer].lane(self.map(layer), pass)
    }

    /// The stage's first input, with a lane for each of the stage's passes.
    fn gathered(&self, stage: &Stage) -> Result<Map> {
        let input = stage.inputs[0];
        let lanes = &self.tape.lanes[input];
        let passes = &self.tape.lanes[stage.output].passes;
        if lanes.passes == *passes {
            return Ok(self.map(input).clone());
        }
        let backend = self.tape.backend;
        let gathered = lanes.allocate(backend, passes.len())?;
        let images = lanes.dims[0];
        for (index, &pass) in passes.iter().enumerate() {
            let into = gathered.images(index * images, images)?;
            kernels::append(backend, &self.lane(input, pass)?, &into)?;
        }
        Ok(gathered)
    }

    fn parameter(&self, slot: usize) -> Result<Tensor> {
        self.tape.parameter(&self.parameters, slot)
    }

    fn statistic(&self, slot: usize) -> Result<Tensor> {
        let range = self.tape.graph.statistics()[slot].range();
        Ok(self.statistics.narrow(0, range.start, range.len())?)
    }

    fn stage(&mut self, stage: &Stage) -> Result<Saved> {
        let backend = self.tape.backend;
        let lanes = &self.tape.lanes[stage.output];
        if lanes.passes.is_empty() {
            return Ok(Saved::Nothing);
        }
        let dims = lanes.dims_of(lanes.passes.len());
        let y = match stage.kind {
            Kind::Concat { .. } if self.tape.is_in_place(stage) => {
                self.map(stage.inputs[0]).with_channels(dims[3])
            }
            Kind::Concat { room, .. } => Map::allocate(backend, dims, room)?,
            _ => Map::allocate(backend, dims, dims[3])?,
        };
        let saved = match stage.kind {
            Kind::Conv {
                weight,
                size,
                stride,
            } => {
                let x = self.tape.tight(self.gathered(stage)?)?;
                let dims = [y.channels.next_multiple_of(PACK), size, size, x.channels];
                let filters = kernels::pack(backend, &self.parameter(weight)?, dims)?;
                let conv = backend::Conv {
                    input: &x.buffer,
                    weights: &filters.buffer,
                    output: &y.buffer,
                    stride,
                };
                backend.conv(Product::Output, conv, false)?;
                Saved::Conv { x, filters }
            }
            Kind::Pool(pool) => {
                let x = self.gathered(stage)?;
                kernels::pool(backend, pool, &x, &y)?;
                if pool.selects() {
                    Saved::Choices(x)
                } else {
                    Saved::Nothing
                }
            }
            Kind::Norm { norm, relu } => self.norm(stage, norm, relu, &y)?,
            Kind::Concat { .. } => self.concat(stage, &y)?,
            Kind::Chain(chain) => self.chain(stage, chain, &y)?,
        };
        self.maps[stage.output] = Some(y);
        Ok(saved)
    }

    fn norm(&self, stage: &Stage, norm: Norm, relu: bool, y: &Map) -> Result<Saved> {
        let backend = self.tape.backend;
        let lanes = self.tape.lanes[stage.output].passes.len();
        if y.rows() == lanes {
            let expected = "at least 2 values of each channel";
            return Err(Error::argument("a batch norm's input", 1, expected));
        }
        let x = self.gathered(stage)?;
        let vectors = [
            self.parameter(norm.scale)?,
            self.parameter(norm.shift)?,
            self.statistic(norm.mean)?,
            self.statistic(norm.variance)?,
        ];
        let table = Table::of_batch(backend, &x, lanes, vectors.each_ref())?;
        let parts = Activation {
            affine: Some(&table),
            relu,
            ..Activation::default()
        };
        kernels::activate(backend, &x, y, parts)?;
        Ok(Saved::Norm(Normalized { x, table, relu }))
    }

    fn concat(&self, stage: &Stage, y: &Map) -> Result<Saved> {
        let lanes = &self.tape.lanes[stage.output];
        let mut channels = 0;
        for (index, &input) in stage.inputs.iter().enumerate() {
            channels += self.map(input).channels;
            if index == 0 && self.tape.is_in_place(stage) {
                continue;
            }
            for &pass in &lanes.passes {
                let into = lanes.lane(y, pass)?.with_channels(channels);
                kernels::append(self.tape.backend, &self.lane(input, pass)?, &into)?;
            }
        }
        Ok(Saved::Nothing)
    }

    fn chain(&self, stage: &Stage, chain: Chain, y: &Map) -> Result<Saved> {
        let backend = self.tape.backend;
        let affine = match chain.affine {
            Some(Op::Bias { bias }) => Some(Table::fixed(backend, &[self.parameter(bias)?])?),
            Some(Op::Norm(norm)) => {
                let vectors = [
                    self.parameter(norm.shift)?,
                    self.parameter(norm.scale)?,
                    self.statistic(norm.mean)?,
                    self.statistic(norm.variance)?,
                ];
                Some(Table::fixed(backend, &vectors)?)
            }
            _ => None,
        };
        let lanes = &self.tape.lanes[stage.output];
        for &pass in &lanes.passes {
            let branch = match self.tape.branch_gain(chain, pass) {
                Some(gain) => Some((self.lane(stage.inputs[1], pass)?, gain)),
                None => None,
            };
            let parts = Activation {
                affine: affine.as_ref(),
                branch,
                relu: chain.relu,
                mask: self.tape.mask(chain, pass),
            };
            let x = self.lane(stage.inputs[0], pass)?;
            kernels::activate(backend, &x, &lanes.lane(y, pass)?, parts)?;
        }
        Ok(if chain.relu {
            Saved::Choices(y.clone())
        } else {
            Saved::Nothing
        })
    }
}
