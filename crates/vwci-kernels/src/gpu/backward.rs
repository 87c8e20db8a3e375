//! The backward pass: the stages in reverse, each freeing what it saved.

use std::mem;

use candle_core::{DType, Tensor};

use super::backend::{self, Product, Target};
use super::forward::{Saved, Tape};
use super::kernels;
use super::memory::{Part, suited};
use super::plan::{Chain, Kind, Stage};
use crate::Result;
use crate::graph::Op;

/// The gradient by one layer's map.
struct Gradient {
    map: Tensor,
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
        let by_output = by_output.permute((0, 1, 3, 4, 2))?.flatten_to(1)?;
        run.gradients[last] = Some(Gradient {
            map: suited(self.backend, &by_output, self.backend.dtype())?,
            begun: Vec::new(),
        });
        for (stage, saved) in self.stages.iter().zip(saved).rev() {
            if let Some(Gradient { map, .. }) = run.gradients[stage.output].take() {
                self.timed(stage.kind.names()[1], map.device(), || {
                    run.stage(stage, saved, &map)
                })?;
            }
        }
        let by_images = run.gradients[0].take().filter(|_| to_images);
        let channels_first =
            |gradient: Gradient| gradient.map.to_dtype(DType::F32)?.permute((0, 3, 1, 2));
        Ok(by_images.map(channels_first).transpose()?)
    }
}

impl<'a> Run<'a> {
    fn stage(&mut self, stage: &Stage, saved: Saved, dy: &Tensor) -> Result<()> {
        let tape = self.tape;
        let input = stage.inputs[0];
        let backend = tape.backend;
        let lanes = &tape.lanes[stage.output];
        match (stage.kind, saved) {
            (
                Kind::Conv {
                    weight,
                    size,
                    stride,
                },
                Saved::Conv { x, weights },
            ) => {
                let conv = |input, weights| backend::Conv {
                    input,
                    weights,
                    output: dy,
                    stride,
                };
                let part = self.part(weight, backend.dtype())?;
                let by_weights = tape.filters(stage, size, &part.tensor)?;
                backend.conv(Product::Weights, conv(&x, &by_weights), false)?;
                if input != 0 || self.to_images {
                    self.give(input, &lanes.passes, |dx| {
                        let conv = backend::Conv {
                            input: dx.into,
                            ..conv(&x, &weights)
                        };
                        backend.conv(Product::Input, conv, dx.add)
                    })?;
                }
                part.commit()
            }
            (Kind::Pool(pool), Saved::Pool { x, y }) => self.give(input, &lanes.passes, |dx| {
                kernels::pool_backward(backend, pool, [&x, &y], dy, dx)
            }),
            (Kind::Norm(norm), Saved::Norm { x, scale, moments }) => {
                let by_scale = self.part(norm.scale, DType::F32)?;
                let by_shift = self.part(norm.shift, DType::F32)?;
                let norm = kernels::Norm {
                    x: &x,
                    lanes: lanes.passes.len(),
                    scale: &scale,
                };
                self.give(input, &lanes.passes, |dx| {
                    norm.backward(
                        backend,
                        &moments,
                        dy,
                        dx,
                        [&by_scale.tensor, &by_shift.tensor],
                    )
                })?;
                by_scale.commit()?;
                by_shift.commit()
            }
            (Kind::Concat, _) => lanes.passes.iter().try_for_each(|&pass| {
                let mut start = 0;
                for &input in &stage.inputs {
                    let channels = tape.lanes[input].dims[3];
                    let part = lanes.lane(dy, pass)?.narrow(3, start, channels)?;
                    kernels::copy(backend, &part, borrowed(&self.target(input, pass)?))?;
                    start += channels;
                }
                Ok(())
            }),
            (Kind::Chain(chain), Saved::Relu { y }) => self.chain(stage, chain, Some(&y), dy),
            (Kind::Chain(chain), _) => self.chain(stage, chain, None, dy),
            _ => unreachable!("each stage saves its own kind"),
        }
    }

    fn chain(
        &mut self,
        stage: &Stage,
        chain: Chain,
        y: Option<&Tensor>,
        dy: &Tensor,
    ) -> Result<()> {
        let tape = self.tape;
        let backend = tape.backend;
        let lanes = &tape.lanes[stage.output];
        if let Some(Op::Bias { bias }) = chain.affine {
            let part = self.part(bias, DType::F32)?;
            kernels::sum_rows(backend, dy, &part.tensor)?;
            part.commit()?;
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

    fn part(&self, slot: usize, dtype: DType) -> Result<Part<'a>> {
        let range = self.tape.graph.parameters()[slot].range();
        Part::open(self.tape.backend, self.flat, range, dtype)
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
    fn target(&mut self, layer: usize, pass: usize) -> Result<Target<Tensor>> {
        let lanes = &self.tape.lanes[layer];
        let Gradient { map, begun } = self.gradient(layer)?;
        Ok(Target {
            into: lanes.lane(map, pass)?,
            add: mem::replace(&mut begun[lanes.index(pass)], true),
        })
    }

    /// Has `write` give a reader's share for all of `passes` at once.
    fn give(
        &mut self,
        layer: usize,
        passes: &[usize],
        write: impl FnOnce(Target<&Tensor>) -> Result<()>,
    ) -> Result<()> {
        let backend = self.tape.backend;
        let lanes = &self.tape.lanes[layer];
        let Gradient { map, begun } = self.gradient(layer)?;
        let add = begun[0];
        if lanes.passes == passes && begun.iter().all(|&begun| begun == add) {
            begun.fill(true);
            return write(Target { into: map, add });
        }
        let into = &lanes.allocate(backend, passes.len())?;
        let images = lanes.dims[0];
        write(Target { into, add: false })?;
        passes.iter().enumerate().try_for_each(|(index, &pass)| {
            let share = into.narrow(0, index * images, images)?;
            kernels::copy(backend, &share, borrowed(&self.target(layer, pass)?))
        })
    }
}

fn borrowed(target: &Target<Tensor>) -> Target<&Tensor> {
    Target {
        into: &target.into,
        add: target.add,
    }
}
