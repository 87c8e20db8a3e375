//! The backward pass: the stages in reverse, each freeing what it saved.

use std::mem;

use candle_core::Tensor;

use super::backend::{self, Product, Target};
use super::forward::{Saved, Tape};
use super::kernels;
use super::memory::Map;
use super::plan::{Chain, Kind, Stage};
use crate::Result;
use crate::graph::Op;

/// The gradient by one layer's map.
struct Gradient {
    map: Map,
    /// For each lane, whether a reader has given its share. The first writes and the others add, so
    /// that nothing is zeroed.
    begun: Vec<bool>,
}

struct Run<'a> {
    tape: &'a Tape,
    gradients: Vec<Option<Gradient>>,
    /// The flat gradient by the parameters.
    flat: &'a Tensor,
    to_images: bool,
}

impl Tape {
    /// Writes the parameters' gradient `into` a flat vector, given the output's. Returns that of the
    /// images if `to_images`.
    pub fn backward(
        mut self,
        by_output: &Tensor,
        into: &Tensor,
        to_images: bool,
    ) -> Result<Option<Tensor>> {
        let saved = mem::take(&mut self.saved);
        let mut run = Run {
            tape: &self,
            gradients: self.lanes.iter().map(|_| None).collect(),
            flat: &into.detach(),
            to_images,
        };
        // For the blocks that every pass dropped.
        if into.elem_count() > 0 {
            run.flat.zero_set()?;
        }
        let last = self.graph.output();
        let mut by_output = by_output.detach();
        if self.lanes[last].shared {
            by_output = by_output.sum_keepdim(0)?;
        }
        let by_output = by_output.permute((0, 1, 3, 4, 2))?.contiguous()?;
        let dims = self.lanes[last].dims_of(by_output.dim(0)?);
        run.gradients[last] = Some(Gradient {
            map: kernels::pack(self.backend, &by_output, dims)?,
            begun: Vec::new(),
        });
        for (stage, saved) in self.stages.iter().zip(saved).rev() {
            if let Some(Gradient { map, .. }) = run.gradients[stage.output].take() {
                self.timed(stage.kind.names()[1], into.device(), || {
                    run.stage(stage, saved, &map)
                })?;
            }
        }
        match run.gradients[0].take().filter(|_| to_images) {
            Some(Gradient { map, .. }) => Ok(Some(self.unpacked(&map)?.permute((0, 3, 1, 2))?)),
            None => Ok(None),
        }
    }
}

impl Run<'_> {
    fn stage(&mut self, stage: &Stage, saved: Saved, dy: &Map) -> Result<()> {
        let tape = self.tape;
        let backend = tape.backend;
        let choices = match &saved {
            Saved::Choices(map) => Some(map),
            _ => None,
        };
        match (stage.kind, &saved) {
            (Kind::Conv { weight, stride, .. }, Saved::Conv { x, filters }) => {
                let dy = tape.tight(dy.clone())?;
                let by_filters = filters.like(backend)?;
                let conv = backend::Conv {
                    input: &x.buffer,
                    weights: &by_filters.buffer,
                    output: &dy.buffer,
                    stride,
                };
                backend.conv(Product::Weights, conv, false)?;
                let by_weights = tape.parameter(self.flat, weight)?;
                kernels::unpack(backend, &by_filters.images(0, dy.channels)?, &by_weights)?;
                if stage.inputs[0] == 0 && !self.to_images {
                    return Ok(());
                }
                self.give(stage, |dx| {
                    let conv = backend::Conv {
                        input: &dx.into.buffer,
                        weights: &filters.buffer,
                        ..conv
                    };
                    backend.conv(Product::Input, conv, dx.add)
                })
            }
            (Kind::Pool(pool), _) => self.give(stage, |dx| {
                kernels::pool_backward(backend, pool, choices, dy, dx)
            }),
            (Kind::Norm { norm, .. }, Saved::Norm(normalized)) => {
                let by_scale = tape.parameter(self.flat, norm.scale)?;
                let by_shift = tape.parameter(self.flat, norm.shift)?;
                self.give(stage, |dx| {
                    normalized.backward(backend, dy, dx, [&by_scale, &by_shift])
                })
            }
            (Kind::Concat { .. }, _) => self.concat(stage, dy),
            (Kind::Chain(chain), _) => self.chain(stage, chain, choices, dy),
            _ => unreachable!("each stage saves its own kind"),
        }
    }

    /// The first input comes last, since it may take over the memory of `dy`.
    fn concat(&mut self, stage: &Stage, dy: &Map) -> Result<()> {
        let tape = self.tape;
        let lanes = &tape.lanes[stage.output];
        let mut start = dy.channels;
        for &input in stage.inputs.iter().rev() {
            let channels = tape.lanes[input].dims[3];
            start -= channels;
            if start == 0 && tape.is_in_place(stage) && self.gradients[input].is_none() {
                self.gradients[input] = Some(Gradient {
                    map: dy.with_channels(channels),
                    begun: vec![true; lanes.passes.len()],
                });
                continue;
            }
            for &pass in &lanes.passes {
                let dx = self.target(input, pass)?;
                kernels::copy(tape.backend, &lanes.lane(dy, pass)?, start, borrowed(&dx))?;
            }
        }
        Ok(())
    }

    fn chain(&mut self, stage: &Stage, chain: Chain, y: Option<&Map>, dy: &Map) -> Result<()> {
        let tape = self.tape;
        let backend = tape.backend;
        let lanes = &tape.lanes[stage.output];
        if let Some(Op::Bias { bias }) = chain.affine {
            kernels::bias_backward(backend, dy, &tape.parameter(self.flat, bias)?)?;
        }
        for &pass in &lanes.passes {
            let dx = self.target(stage.inputs[0], pass)?;
            let branch = match tape.branch_gain(chain, pass) {
                Some(gain) => Some((self.target(stage.inputs[1], pass)?, gain)),
                None => None,
            };
            kernels::activate_backward(
                backend,
                &lanes.lane(dy, pass)?,
                y.map(|y| lanes.lane(y, pass)).transpose()?.as_ref(),
                tape.mask(chain, pass),
                borrowed(&dx),
                branch
                    .as_ref()
                    .map(|(target, gain)| (borrowed(target), *gain)),
            )?;
        }
        Ok(())
    }

    fn gradient(&mut self, layer: usize) -> Result<&mut Gradient> {
        let lanes = &self.tape.lanes[layer];
        Ok(match &mut self.gradients[layer] {
            Some(gradient) => gradient,
            absent => absent.insert(Gradient {
                map: lanes.allocate(self.tape.backend, lanes.passes.len())?,
                begun: vec![false; lanes.passes.len()],
            }),
        })
    }

    /// Where a reader's share of the gradient by `layer` in `pass` goes. The caller must give it.
    fn target(&mut self, layer: usize, pass: usize) -> Result<Target<Map>> {
        let lanes = &self.tape.lanes[layer];
        let Gradient { map, begun } = self.gradient(layer)?;
        Ok(Target {
            into: lanes.lane(map, pass)?,
            add: mem::replace(&mut begun[lanes.index(pass)], true),
        })
    }

    /// Has `write` give the stage's share of its first input's gradient, for all its passes at once.
    fn give(
        &mut self,
        stage: &Stage,
        write: impl FnOnce(Target<&Map>) -> Result<()>,
    ) -> Result<()> {
        let backend = self.tape.backend;
        let layer = stage.inputs[0];
        let lanes = &self.tape.lanes[layer];
        let passes = &self.tape.lanes[stage.output].passes;
        let Gradient { map, begun } = self.gradient(layer)?;
        let add = begun[0];
        let is_writable = map.is_tight() || !matches!(stage.kind, Kind::Conv { .. });
        if is_writable && lanes.passes == *passes && begun.iter().all(|&begun| begun == add) {
            begun.fill(true);
            return write(Target { into: map, add });
        }
        let into = &lanes.allocate(backend, passes.len())?;
        let images = lanes.dims[0];
        write(Target { into, add: false })?;
        for (index, &pass) in passes.iter().enumerate() {
            let share = into.images(index * images, images)?;
            kernels::copy(backend, &share, 0, borrowed(&self.target(layer, pass)?))?;
        }
        Ok(())
    }
}

fn borrowed(target: &Target<Map>) -> Target<&Map> {
    Target {
        into: &target.into,
        add: target.add,
    }
}
