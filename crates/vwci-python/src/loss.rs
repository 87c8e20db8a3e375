//! The loss of `vwci-loss`, which the tests hold `vwci.torch` against.

use candle_core::{Device, Tensor};
use pyo3::prelude::*;
use vwci_loss::{Objective, Vwci};

use crate::error::Result;

type Passes = Vec<Vec<Vec<f64>>>;

/// The loss, its gradient in the `logits`, and the gain after steering on their first pass.
#[pyfunction]
pub fn reference_loss(
    logits: Passes,
    labels: Vec<i64>,
    rule: &str,
    gain: f64,
    targets: Option<Vec<Vec<f64>>>,
) -> Result<(f64, Passes, f64)> {
    let logits = Tensor::new(logits, &Device::Cpu)?;
    let labels = Tensor::new(labels, &Device::Cpu)?;
    let mut objective = Vwci::new(rule.parse()?).with_gain(gain)?;
    let found = match targets {
        Some(targets) => objective
            .towards(Tensor::new(targets, &Device::Cpu)?)
            .evaluate_on_device(&logits, &labels)?,
        None => objective.evaluate_on_device(&logits, &labels)?,
    };
    objective.steer(&logits.get(0)?, &labels)?;
    Ok((
        found.loss.to_scalar()?,
        found.gradient.to_vec3()?,
        objective.gain(),
    ))
}
