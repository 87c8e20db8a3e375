//! The reference path: T plain passes of candle's own operations, differentiated by its autograd.

use candle_core::{Tensor, Var};

use crate::graph::{Graph, NORM_EPSILON, NORM_MOMENTUM, Norm, Op, Pool};
use crate::noise::Mask;
use crate::{Draw, Mode, Result, Weights};

/// The autograd graph of one forward run.
pub(crate) struct Tape {
    images: Var,
    parameters: Vec<Var>,
    output: Tensor,
}

/// Gives the output, the moved running statistics and the tape.
pub(crate) fn forward(
    graph: &Graph,
    weights: Weights<'_>,
    images: &Tensor,
    mode: Mode,
    draw: Draw,
) -> Result<(Tensor, Tensor, Tape)> {
    // One variable per tensor: the gradient of a slice of the flat vector would be padded to its
    // whole length.
    let variable = |tensor: Tensor| Ok(Var::from_tensor(&tensor.detach().contiguous()?)?);
    let parameters = graph
        .parameters()
        .iter()
        .map(|slot| variable(slot.read(weights.parameters)?));
    let running = graph
        .statistics()
        .iter()
        .map(|slot| slot.read(weights.statistics));
    let mut run = Run {
        parameters: parameters.collect::<Result<_>>()?,
        running: running.collect::<Result<_>>()?,
        observed: vec![Vec::new(); graph.statistics().len()],
        mode,
        draw,
    };
    let images = variable(images.clone())?;
    let passes = (0..draw.passes).map(|pass| run.pass(graph, &images, pass));
    let output = Tensor::stack(&passes.collect::<Result<Vec<_>>>()?, 0)?;
    let statistics = run
        .moved_statistics()?
        .unwrap_or_else(|| weights.statistics.clone());
    let tape = Tape {
        images,
        parameters: run.parameters,
        output,
    };
    Ok((tape.output.detach(), statistics, tape))
}

/// Gives the flat gradient of the parameters, if there are any, and that of the images.
pub(crate) fn backward(
    graph: &Graph,
    tape: &Tape,
    gradient: &Tensor,
) -> Result<(Option<Tensor>, Tensor)> {
    let gradients = (&tape.output * gradient.detach())?.sum_all()?.backward()?;
    let of = |variable: &Var| match gradients.get(variable) {
        Some(gradient) => Ok(gradient.detach()),
        None => variable.zeros_like(),
    };
    let slots = graph.parameters().iter().zip(&tape.parameters);
    let parts = slots.map(|(slot, variable)| slot.flatten(&of(variable)?));
    Ok((join(parts.collect::<Result<_>>()?)?, of(&tape.images)?))
}

fn join(parts: Vec<Tensor>) -> Result<Option<Tensor>> {
    Ok((!parts.is_empty())
        .then(|| Tensor::cat(&parts, 0))
        .transpose()?)
}

struct Run {
    parameters: Vec<Var>,
    running: Vec<Tensor>,
    /// For each running statistic, its value in each pass that ran the layer.
    observed: Vec<Vec<Tensor>>,
    mode: Mode,
    draw: Draw,
}

impl Run {
    fn pass(&mut self, graph: &Graph, images: &Tensor, pass: usize) -> Result<Tensor> {
        let live = graph.live(self.mode, self.draw, pass);
        // Layers that don't run keep the images as a placeholder, which nothing reads.
        let mut outputs = vec![images.clone(); graph.layers.len()];
        for (index, layer) in graph
            .layers
            .iter()
            .enumerate()
            .skip(1)
            .filter(|&(index, _)| live[index])
        {
            let x = &outputs[layer.inputs[0]];
            outputs[index] = match layer.op {
                Op::Input => x.clone(),
                Op::Conv {
                    weight,
                    size,
                    stride,
                } => conv(x, &self.parameters[weight], size, stride)?,
                Op::Bias { bias } => x.broadcast_add(&per_channel(&self.parameters[bias])?)?,
                Op::Norm(norm) => self.norm(x, norm)?,
                // candle's own ReLU has gradient 1 at 0.
                Op::Relu => x.le(0.0)?.where_cond(&x.zeros_like()?, x)?,
                Op::Dropout(_) if self.mode == Mode::Eval => x.clone(),
                Op::Dropout(site) => dropout(x, site.mask(self.draw, pass))?,
                Op::Pool(kind) => pool(x, kind)?,
                Op::Add { .. } => match layer.op.branch_gain(self.mode, self.draw, pass) {
                    0.0 => x.clone(),
                    gain => (x + (&outputs[layer.inputs[1]] * f64::from(gain))?)?,
                },
                Op::Concat => Tensor::cat(&[x, &outputs[layer.inputs[1]]], 1)?,
            };
        }
        Ok(outputs.swap_remove(graph.output()))
    }

    fn norm(&mut self, x: &Tensor, norm: Norm) -> Result<Tensor> {
        let (centred, variance) = if self.mode == Mode::Train {
            let mean = x.mean_keepdim((0, 2, 3))?;
            let centred = x.broadcast_sub(&mean)?;
            let variance = centred.sqr()?.mean_keepdim((0, 2, 3))?;
            let count = (x.elem_count() / x.dim(1)?) as f64;
            let unbiased = (variance.detach() * (count / (count - 1.0).max(1.0)))?;
            self.observed[norm.mean].push(mean.detach().flatten_all()?);
            self.observed[norm.variance].push(unbiased.flatten_all()?);
            (centred, variance)
        } else {
            let centred = x.broadcast_sub(&per_channel(&self.running[norm.mean])?)?;
            (centred, per_channel(&self.running[norm.variance])?)
        };
        let scale =
            (per_channel(&self.parameters[norm.scale])? / (variance + NORM_EPSILON)?.sqrt()?)?;
        let shift = per_channel(&self.parameters[norm.shift])?;
        Ok(centred.broadcast_mul(&scale)?.broadcast_add(&shift)?)
    }

    fn moved_statistics(&self) -> Result<Option<Tensor>> {
        let moved = self
            .running
            .iter()
            .zip(&self.observed)
            .map(|(running, observed)| {
                if observed.is_empty() {
                    return Ok(running.clone());
                }
                let mean = Tensor::stack(observed, 0)?.mean(0)?;
                Ok((running + ((mean - running)? * NORM_MOMENTUM)?)?)
            });
        join(moved.collect::<Result<_>>()?)
    }
}

fn per_channel(vector: &Tensor) -> candle_core::Result<Tensor> {
    vector.reshape((1, (), 1, 1))
}

pub(crate) fn conv(
    x: &Tensor,
    weight: &Tensor,
    size: usize,
    stride: usize,
) -> candle_core::Result<Tensor> {
    // On a GPU candle counts the values of all patches in 32 bits, and would leave the rest unwritten.
    let patches = x.elem_count() * size * size / (stride * stride);
    if !x.device().is_cpu() && patches > i32::MAX as usize {
        return Err(candle_core::Error::wrap(crate::Error::MapTooLarge(patches)));
    }
    // candle's gradient assumes that a stride leaves as many rows unread as columns, so leave none.
    let mut padded = x.clone();
    for axis in [2, 3] {
        let read = (x.dim(axis)?.div_ceil(stride) - 1) * stride + size;
        padded = padded
            .pad_with_zeros(axis, size / 2, size / 2)?
            .narrow(axis, 0, read)?;
    }
    let weight = weight.reshape((weight.dim(0)?, (), size, size))?;
    padded.contiguous()?.conv2d(&weight, 0, stride, 1, 1)
}

fn dropout(x: &Tensor, mask: Mask) -> candle_core::Result<Tensor> {
    let (batch, channels, height, width) = x.dims4()?;
    let span = mask.span(channels * height * width);
    let factors = (0..x.elem_count()).map(|element| mask.factor((element / span) as u32));
    let factors =
        Tensor::from_iter(factors, x.device())?.reshape((batch, height, width, channels))?;
    x * factors.permute((0, 3, 1, 2))?
}

/// Pools along the width, then the height. candle's own max pool has a wrong gradient.
pub(crate) fn pool(x: &Tensor, kind: Pool) -> candle_core::Result<Tensor> {
    if kind == Pool::GlobalMean {
        return x.mean_keepdim((2, 3));
    }
    let larger = |first: &Tensor, second: &Tensor| second.gt(first)?.where_cond(second, first);
    [3, 2].into_iter().try_fold(x.clone(), |x, axis| {
        let mut shape = x.dims().to_vec();
        let even = x.pad_with_same(axis, 0, shape[axis] % 2)?;
        shape[axis] = shape[axis].div_ceil(2);
        shape.insert(axis + 1, 2);
        let pairs = even.reshape(shape.as_slice())?;
        let first = pairs.get_on_dim(axis + 1, 0)?;
        let second = pairs.get_on_dim(axis + 1, 1)?;
        match kind {
            Pool::Max => larger(&first, &second),
            Pool::OverlappingMax => {
                let shifted = even.pad_with_same(axis, 1, 0)?;
                let shifted = shifted.narrow(axis, 0, even.dim(axis)?)?;
                let before = shifted.reshape(shape)?.get_on_dim(axis + 1, 0)?;
                larger(&larger(&before, &first)?, &second)
            }
            _ => (first + second)? * 0.5,
        }
    })
}
