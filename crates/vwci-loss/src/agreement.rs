use candle_core::Tensor;

use crate::error::non_negative;
use crate::{DeviceEvaluation, Evaluation, Objective, Result, terms};

/// Another objective, plus a pull of each pass towards their mean `p̄`: `weight × (1/T) Σ_j KL(p̄‖p_j)`.
///
/// No gradient flows through `p̄`. Around [`Vwci`](crate::Vwci), and with a crop of its own for each
/// pass, it is the loss that `vwci train` calls `vwci-plus`.
#[derive(Clone, Copy, Debug)]
pub struct Agreement<O> {
    inner: O,
    weight: f64,
}

impl<O: Objective> Agreement<O> {
    /// The objective for a finite `weight` of 0 or more.
    pub fn new(inner: O, weight: f64) -> Result<Self> {
        let weight = non_negative("agreement", weight)?;
        Ok(Self { inner, weight })
    }

    fn pull(&self, logits: &Tensor) -> Result<Tensor> {
        let log_p = terms::log_probabilities(logits)?;
        let log_mean = (log_p.detach().log_sum_exp(0)? - (log_p.dim(0)? as f64).ln())?;
        let divergence = (log_mean.exp()? * (&log_mean - log_p.mean(0)?)?)?.sum(1)?;
        Ok((divergence.mean_all()? * self.weight)?)
    }
}

impl<O: Objective> Objective for Agreement<O> {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        Ok((self.inner.loss(logits, labels)? + self.pull(logits)?)?)
    }

    fn evaluate(&self, logits: &Tensor, labels: &Tensor) -> Result<Evaluation> {
        let inner = self.inner.evaluate(logits, labels)?;
        let pull = DeviceEvaluation::of(logits, |logits| self.pull(logits))?.read()?;
        Ok(Evaluation {
            loss: inner.loss + pull.loss,
            gradient: (inner.gradient + pull.gradient)?,
            ..inner
        })
    }

    fn evaluate_on_device(&self, logits: &Tensor, labels: &Tensor) -> Result<DeviceEvaluation> {
        let inner = self.inner.evaluate_on_device(logits, labels)?;
        let pull = DeviceEvaluation::of(logits, |logits| self.pull(logits))?;
        Ok(DeviceEvaluation {
            loss: (inner.loss + pull.loss)?,
            gradient: (inner.gradient + pull.gradient)?,
            ..inner
        })
    }
}
