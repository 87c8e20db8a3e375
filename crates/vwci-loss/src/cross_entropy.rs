use candle_core::Tensor;

use crate::{Evaluation, Objective, Result, fused, terms};

/// The baseline: `−ln p_y`, averaged over the passes.
#[derive(Clone, Copy, Debug, Default)]
pub struct CrossEntropy;

impl CrossEntropy {
    /// The objective.
    pub fn new() -> Self {
        Self
    }
}

impl Objective for CrossEntropy {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let log_p = terms::log_probabilities(logits)?;
        Ok(terms::nll(&log_p, labels)?.mean_all()?)
    }

    fn evaluate(&self, logits: &Tensor, labels: &Tensor) -> Result<Evaluation> {
        fused::evaluate(logits, labels, |row, weights| {
            row.mean_of(1.0, 0.0, weights)
        })
    }
}
