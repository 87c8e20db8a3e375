//! What `vwci.torch` takes from `vwci-loss`, and what the tests hold it against.

use candle_core::{Device, Tensor};
use pyo3::prelude::*;
use vwci_loss::{Guide, Objective, Vwci};

use crate::arrays::Rows;
use crate::error::Result;

type Passes = Vec<Vec<Vec<f64>>>;

#[pyfunction]
pub fn held_out_temperature(py: Python<'_>, rows: &Rows) -> Option<f64> {
    py.detach(|| vwci_loss::held_out_temperature(&rows.0.predictions))
}

/// One step of the default rule.
#[derive(FromPyObject)]
pub struct Step(Passes, Vec<i64>, Vec<Vec<f64>>);

/// For `steps` of logits, labels and the teacher's logits: each one's level, loss and gradient.
#[pyfunction]
pub fn reference_guide(
    steps: Vec<Step>,
    held_out: Vec<Vec<f64>>,
    held_out_labels: Vec<i64>,
) -> Result<Vec<(f64, f64, Passes)>> {
    let mut guide = Guide::new(held_out.len())?;
    let held_out = Tensor::new(held_out, &Device::Cpu)?;
    let held_out_labels = Tensor::new(held_out_labels, &Device::Cpu)?;
    let mut found = Vec::new();
    for Step(logits, labels, taught) in steps {
        if guide.is_due() {
            guide.steer(&held_out, &held_out_labels)?;
        }
        let logits = Tensor::new(logits, &Device::Cpu)?;
        let labels = Tensor::new(labels, &Device::Cpu)?;
        let taught = Tensor::new(taught, &Device::Cpu)?;
        let objective = guide.objective(&logits, &labels, Some(&taught))?;
        let step = objective.evaluate_on_device(&logits, &labels)?;
        found.push((
            guide.level(),
            step.loss.to_scalar()?,
            step.gradient.to_vec3()?,
        ));
    }
    Ok(found)
}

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
