use candle_core::Tensor;

use crate::error::non_negative;
use crate::{Objective, Result, terms};

/// The confidence penalty (Pereyra et al., 2017): `−ln p_y + β Σ_c p_c ln p_c`, averaged over the
/// passes. It rewards entropy, and so can be negative.
#[derive(Clone, Copy, Debug)]
pub struct ConfidencePenalty {
    beta: f64,
}

impl ConfidencePenalty {
    /// The objective for a finite `beta` of 0 or more.
    pub fn new(beta: f64) -> Result<Self> {
        let beta = non_negative("beta", beta)?;
        Ok(Self { beta })
    }
}

impl Objective for ConfidencePenalty {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let log_p = terms::log_probabilities(logits)?;
        let penalty = ((log_p.exp()? * &log_p)?.sum(2)? * self.beta)?;
        Ok((terms::nll(&log_p, labels)? + penalty)?.mean_all()?)
    }
}
