use candle_core::Tensor;

use crate::error::non_negative;
use crate::{Evaluation, Objective, Result, fused, terms};

/// The confidence-integrated (CI) loss: `−ln p_y + β KL(U‖p)`, averaged over the passes.
///
/// Every row is pulled towards the uniform distribution with the same strength β.
#[derive(Clone, Copy, Debug)]
pub struct ConfidenceIntegrated {
    beta: f64,
}

impl ConfidenceIntegrated {
    /// The objective for a finite `beta` of 0 or more.
    pub fn new(beta: f64) -> Result<Self> {
        let beta = non_negative("beta", beta)?;
        Ok(Self { beta })
    }
}

impl Objective for ConfidenceIntegrated {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let log_p = terms::log_probabilities(logits)?;
        let pull = (terms::kl_from_uniform(&log_p)? * self.beta)?;
        Ok((terms::nll(&log_p, labels)? + pull)?.mean_all()?)
    }

    fn evaluate(&self, logits: &Tensor, labels: &Tensor) -> Result<Evaluation> {
        fused::evaluate(logits, labels, |row, weights| {
            row.mean_of(1.0, self.beta, weights)
        })
    }
}
