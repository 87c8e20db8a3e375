use candle_core::Tensor;

use crate::error::share;
use crate::{Objective, Result, terms};

/// Label smoothing (Szegedy et al., 2016): `−(1 − ε) ln p_y − (ε/C) Σ_c ln p_c`, averaged over the
/// passes.
#[derive(Clone, Copy, Debug)]
pub struct LabelSmoothing {
    smoothing: f64,
}

impl LabelSmoothing {
    /// The objective for an ε from 0 to 1.
    pub fn new(smoothing: f64) -> Result<Self> {
        let smoothing = share("smoothing", smoothing)?;
        Ok(Self { smoothing })
    }
}

impl Objective for LabelSmoothing {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let log_p = terms::log_probabilities(logits)?;
        let fit = (terms::nll(&log_p, labels)? * (1.0 - self.smoothing))?;
        Ok((fit - (log_p.mean(2)? * self.smoothing)?)?.mean_all()?)
    }
}
