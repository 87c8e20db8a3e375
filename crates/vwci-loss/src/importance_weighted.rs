use candle_core::Tensor;

use crate::fused::{self, Weights};
use crate::{Evaluation, Objective, Result, terms};

/// The importance-weighted loss: `−ln (1/T) Σ_j p_jy`.
///
/// Each pass's gradient is weighted by its share of the likelihood. With one pass it is the
/// cross-entropy.
#[derive(Clone, Copy, Debug, Default)]
pub struct ImportanceWeighted;

impl ImportanceWeighted {
    /// The objective.
    pub fn new() -> Self {
        Self
    }
}

impl Objective for ImportanceWeighted {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let nll = terms::nll(&terms::log_probabilities(logits)?, labels)?;
        // Measured from the best pass, the likelihoods cannot all underflow.
        let best = nll.detach().min(0)?;
        let likelihood = best.broadcast_sub(&nll)?.exp()?.mean(0)?;
        Ok((best - likelihood.log()?)?.mean_all()?)
    }

    fn evaluate(&self, logits: &Tensor, labels: &Tensor) -> Result<Evaluation> {
        fused::evaluate(logits, labels, |row, weights| {
            let best = row.nll.iter().copied().fold(f64::INFINITY, f64::min);
            let total: f64 = row.nll.iter().map(|nll| (best - nll).exp()).sum();
            for (weight, nll) in weights.iter_mut().zip(&row.nll) {
                let share = (best - nll).exp() / total;
                *weight = Weights {
                    nll: share,
                    kl: 0.0,
                };
            }
            best - (total / row.passes() as f64).ln()
        })
    }
}
