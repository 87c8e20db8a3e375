//! The VWCI loss as tensor operations, for any weights α and any target of their pull.

use candle_core::Tensor;

use crate::{AlphaRule, DeviceEvaluation, Objective, Result, terms};

/// How each row gets its α, which is then capped at 1.
#[derive(Clone, Copy)]
pub(crate) enum Weighing {
    /// By a rule, times a gain.
    Scaled(AlphaRule, f64),
    /// In proportion to its passes' Hellinger distance, with this mean over the batch.
    Relative(f64),
    /// The same for all.
    Flat(f64),
}

pub(crate) struct Pulled {
    pub weighing: Weighing,
    /// `rows × classes` probabilities, or none for the uniform distribution.
    pub targets: Option<Tensor>,
}

impl Pulled {
    fn alpha(&self, logits: &Tensor) -> Result<Tensor> {
        let alpha = match self.weighing {
            Weighing::Scaled(rule, gain) => (rule.alpha(logits)? * gain)?,
            Weighing::Relative(level) => {
                // Passes that agree in every row leave all rows alike.
                let distances = (AlphaRule::Hellinger.alpha(logits)? + 1e-12)?;
                (distances.broadcast_div(&distances.mean_all()?)? * level)?
            }
            Weighing::Flat(level) => (AlphaRule::Hellinger.alpha(logits)?.ones_like()? * level)?,
        };
        Ok(alpha.minimum(1.0)?)
    }

    fn weighted_by(&self, alpha: &Tensor, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let log_p = terms::log_probabilities(logits)?;
        let fit = terms::nll(&log_p, labels)?.broadcast_mul(&alpha.affine(-1.0, 1.0)?)?;
        let pull = match &self.targets {
            Some(targets) => terms::kl_from(targets, &log_p)?,
            None => terms::kl_from_uniform(&log_p)?,
        };
        Ok((fit + pull.broadcast_mul(alpha)?)?.mean_all()?)
    }
}

impl Objective for Pulled {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        self.weighted_by(&self.alpha(logits)?, logits, labels)
    }

    fn evaluate_on_device(&self, logits: &Tensor, labels: &Tensor) -> Result<DeviceEvaluation> {
        let alpha = self.alpha(logits)?;
        Ok(DeviceEvaluation {
            mean_alpha: Some(alpha.mean_all()?),
            ..DeviceEvaluation::of(logits, |logits| self.weighted_by(&alpha, logits, labels))?
        })
    }
}
