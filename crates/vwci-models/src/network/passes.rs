//! Stochastic passes, forward and backward.

use candle_core::{DType, Device, Tensor, Var};
use vwci_kernels::{Draw, Mode, Weights};

use super::Network;
use crate::{Error, Result};

/// The result of [`Network::forward`].
pub struct Forward {
    logits: Tensor,
    groups: Vec<Group>,
    heads: Vec<u32>,
}

/// Passes that ran together, on the same images and weights.
struct Group {
    layers: vwci_kernels::Forward,
    draw: Draw,
    weight_mask: Option<Tensor>,
}

impl Forward {
    /// passes × batch × classes, outside candle's autograd. Each head counts as a pass.
    pub fn logits(&self) -> &Tensor {
        &self.logits
    }
}

impl Network {
    /// Makes `draw.passes` passes. [`Mode::Train`] also moves the running statistics, once.
    pub fn forward(&mut self, images: &Tensor, mode: Mode, draw: Draw) -> Result<Forward> {
        self.forward_views(std::slice::from_ref(images), mode, draw)
    }

    /// Like [`Network::forward`], with one batch for all passes or one for each, such as other crops
    /// of the same images.
    pub fn forward_views(&mut self, views: &[Tensor], mode: Mode, draw: Draw) -> Result<Forward> {
        let forward = self.run(views, mode, draw)?;
        let moved = forward.groups.iter();
        let moved: Vec<_> = moved
            .map(|group| (group.draw, group.layers.statistics()))
            .collect();
        let graph = self.trained.engine.graph();
        let before = &self.trained.statistics;
        self.trained.statistics = match moved[..] {
            [(_, after)] => after.clone(),
            _ => graph.merge_statistics(before, &moved)?,
        };
        Ok(forward)
    }

    /// Logits in [`Mode::Sample`], for Monte Carlo inference: (passes × heads) × batch × classes.
    pub fn sample(&self, images: &Tensor, draw: Draw) -> Result<Tensor> {
        Ok(self
            .run(std::slice::from_ref(images), Mode::Sample, draw)?
            .logits)
    }

    /// Given a loss's gradient by the logits, gives its gradient by [`Network::parameters`].
    /// A block that every pass dropped, or a head that gave no logits, has gradient 0.
    ///
    /// The result may share its memory with that of the next call: copy it to keep it.
    pub fn backward(&mut self, forward: Forward, by_logits: &Tensor) -> Result<Tensor> {
        if by_logits.dims() != forward.logits.dims() {
            return Err(Error::Kernels(vwci_kernels::Error::Argument {
                what: "the logits' gradient".to_owned(),
                found: format!("{:?}", by_logits.dims()),
                expected: format!("their shape, {:?}", forward.logits.dims()),
            }));
        }
        let into = match &mut self.gradient {
            Some(gradient) => gradient,
            absent => absent.insert(self.trained.zero_gradient()?),
        };
        let by_output = self.heads.by_output(by_logits, &forward.heads)?;
        let by_groups = by_output.chunk(forward.groups.len(), 0)?;
        let mut total = None;
        for (index, (group, by_output)) in forward.groups.into_iter().zip(&by_groups).enumerate() {
            (self.trained.engine).backward(group.layers, by_output, into)?;
            let gradient = into.as_detached_tensor();
            let gradient = match group.weight_mask {
                Some(mask) => (gradient * mask)?,
                None if index == 0 && by_groups.len() > 1 => gradient.copy()?,
                None => gradient,
            };
            total = Some(match total {
                Some(total) => Tensor::add(&total, &gradient)?,
                None => gradient,
            });
        }
        Ok(total.expect("there is at least one pass"))
    }

    /// The gradient by the images of their single-shot NLLs, through frozen stages too.
    pub fn nll_gradient(&self, images: &Tensor, labels: &[u32]) -> Result<Tensor> {
        let mut maps = images.to_device(self.device())?;
        let mut tapes = Vec::new();
        for part in self.parts() {
            let tape = (part.engine).forward(part.weights(), &maps, Mode::Eval, Draw::SINGLE)?;
            maps = tape.output().squeeze(0)?;
            tapes.push((part, tape));
        }
        // In f32, the true class of a confident row would get no gradient.
        let output = Var::from_tensor(&maps.to_device(&Device::Cpu)?.to_dtype(DType::F64)?)?;
        let logits = self.heads.single_shot(&output)?.contiguous()?;
        let labels = Tensor::new(labels, &Device::Cpu)?.unsqueeze(1)?;
        let nll = (logits.log_sum_exp(1)? - logits.gather(&labels, 1)?.squeeze(1)?)?;
        let gradient = nll.sum_all()?.backward()?.remove(&output);
        let gradient = gradient.expect("the NLL depends on the output").detach();
        let mut gradient = gradient.to_dtype(DType::F32)?.to_device(self.device())?;
        for (part, tape) in tapes.into_iter().rev() {
            let by_output = gradient.unsqueeze(0)?;
            let unused = part.zero_gradient()?;
            gradient = part.engine.backward_to_images(tape, &by_output, &unused)?;
        }
        Ok(gradient)
    }

    fn run(&self, views: &[Tensor], mode: Mode, draw: Draw) -> Result<Forward> {
        let count = views.len();
        let passes = draw.passes;
        if passes == 0 || (count != 1 && count != passes) {
            return Err(Error::Views {
                views: count,
                passes,
            });
        }
        draw.check()?;
        let draws = if count > 1 || self.noise.separates_passes() {
            draw.separate().collect()
        } else {
            vec![draw]
        };
        let groups = draws.into_iter().zip(views.iter().cycle());
        let groups = groups.map(|(draw, images)| self.run_group(images, mode, draw));
        let groups = groups.collect::<Result<Vec<_>>>()?;
        let outputs: Vec<_> = groups.iter().map(|group| group.layers.output()).collect();
        let heads = self.heads.choose(mode, draw);
        Ok(Forward {
            logits: self.heads.logits(&Tensor::cat(&outputs, 0)?, &heads)?,
            groups,
            heads,
        })
    }

    fn run_group(&self, images: &Tensor, mode: Mode, draw: Draw) -> Result<Group> {
        let part = &self.trained;
        let noise = self.noise;
        let mut maps = images.to_device(self.device())?;
        let mut parameters = part.parameters.as_tensor().clone();
        let mut weight_mask = None;
        if mode != Mode::Eval {
            maps = noise.disturb(&maps, draw)?;
            if noise.drop_connect > 0.0 {
                let mask =
                    (part.engine).weight_mask(draw, noise.drop_connect as f32, self.device())?;
                parameters = (parameters.detach() * &mask)?;
                weight_mask = Some(mask);
            }
        }
        if let Some(fixed) = &self.fixed {
            maps = fixed.freeze().apply(&maps)?;
        }
        let weights = Weights::new(&parameters, &part.statistics);
        Ok(Group {
            layers: part.engine.forward(weights, &maps, mode, draw)?,
            draw,
            weight_mask,
        })
    }
}
