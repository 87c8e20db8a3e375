//! A [`Model`] made of a plain candle function and its variables.

use std::collections::{BTreeMap, HashMap};

use candle_core::{DType, Device, Tensor, Var, bail};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use vwci_kernels::{Path, sgd_step};

use super::model::{Model, Predictor, Step};
use crate::{Error, Result};

/// The source of one pass's dropout. candle's own can't be seeded, so a run with it doesn't repeat.
pub struct Masks(Option<ChaCha8Rng>);

impl Masks {
    /// Whether this is a pass of training, as batch norm needs to know.
    pub fn are_on(&self) -> bool {
        self.0.is_some()
    }

    /// In training, zeroes a share `rate` of the values and scales up the rest. Otherwise does nothing.
    pub fn dropout(&mut self, values: &Tensor, rate: f32) -> candle_core::Result<Tensor> {
        if !(0.0..1.0).contains(&rate) {
            bail!("the rate of dropout is {rate}; expected at least 0 and below 1");
        }
        let Some(random) = &mut self.0 else {
            return Ok(values.clone());
        };
        let factor = |_| f32::from(random.random::<f32>() >= rate) / (1.0 - rate);
        let mask = Tensor::from_iter((0..values.elem_count()).map(factor), values.device())?;
        values * mask.reshape(values.shape())?.to_dtype(values.dtype())?
    }
}

/// A function from a batch to its rows × classes logits, trained through candle's autograd by SGD.
pub struct CandleModel<F> {
    /// Each variable with its velocity.
    variables: BTreeMap<String, [Var; 2]>,
    forward: F,
}

impl<F: Fn(&Tensor, &mut Masks) -> candle_core::Result<Tensor>> CandleModel<F> {
    /// Takes the named f32 variables that `forward` uses, such as a `VarMap`'s. One that gets no
    /// gradient, such as a running mean, is saved but not moved.
    pub fn new(variables: impl IntoIterator<Item = (String, Var)>, forward: F) -> Result<Self> {
        let with_velocity = |(name, variable): (String, Var)| match variable.dtype() {
            DType::F32 => {
                let velocity = Var::from_tensor(&variable.zeros_like()?)?;
                Ok((name, [variable, velocity]))
            }
            other => Err(Error::setting(
                "a variable's type",
                &other,
                format!("F32 for {name}"),
            )),
        };
        let variables = variables
            .into_iter()
            .map(with_velocity)
            .collect::<Result<_>>()?;
        Ok(Self { variables, forward })
    }

    /// The variables under their names in a checkpoint.
    fn named(&self) -> impl Iterator<Item = (String, &Var)> {
        self.variables
            .iter()
            .flat_map(|(name, [variable, velocity])| {
                [
                    (name.clone(), variable),
                    (format!("optimiser.velocity.{name}"), velocity),
                ]
            })
    }
}

impl<F: Fn(&Tensor, &mut Masks) -> candle_core::Result<Tensor>> Model for CandleModel<F> {
    fn train(&mut self, step: Step<'_>) -> Result<()> {
        const PURPOSE: u64 = u64::from_le_bytes(*b"vwcidrop");
        let mut passes = Vec::new();
        for (draw, inputs) in step.draw.separate().zip(step.inputs.iter().cycle()) {
            let mut random = ChaCha8Rng::seed_from_u64(draw.seed ^ PURPOSE);
            random.set_stream(draw.step);
            passes.push((self.forward)(inputs, &mut Masks(Some(random)))?);
        }
        let logits = Tensor::stack(&passes, 0)?;
        let sgd = step.sgd;
        let gradients = (&logits * step.gradient(&logits)?)?.sum_all()?.backward()?;
        for [variable, velocity] in self.variables.values() {
            if let Some(gradient) = gradients.get(variable) {
                sgd_step(Path::Portable, variable, velocity, gradient, &sgd)?;
            }
        }
        Ok(())
    }

    fn predictor(&self) -> Result<Predictor<'_>> {
        Ok(Box::new(|inputs| {
            Ok((self.forward)(inputs, &mut Masks(None))?.detach())
        }))
    }

    fn state(&self) -> Result<BTreeMap<String, Tensor>> {
        Ok((self
            .named()
            .map(|(name, variable)| (name, variable.as_detached_tensor())))
        .collect())
    }

    fn restore(&mut self, mut state: HashMap<String, Tensor>) -> Result<()> {
        for (name, variable) in self.named() {
            let stored = state
                .remove(&name)
                .ok_or(vwci_models::Error::MissingTensor(name))?;
            variable.set(&stored.to_device(variable.device())?)?;
        }
        match state.into_keys().min() {
            Some(name) => Err(vwci_models::Error::UnknownTensor(name).into()),
            None => Ok(()),
        }
    }

    fn parameter_count(&self) -> usize {
        self.variables
            .values()
            .map(|[variable, _]| variable.elem_count())
            .sum()
    }

    fn stays_on_device(&self) -> bool {
        (self.variables.values()).any(|[variable, _]| !matches!(variable.device(), Device::Cpu))
    }
}
