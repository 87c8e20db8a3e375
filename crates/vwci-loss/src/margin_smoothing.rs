use candle_core::Tensor;

use crate::error::non_negative;
use crate::{Objective, Result, terms};

/// Margin-based label smoothing (Liu et al., 2022), with `z` the logits:
/// `−ln p_y + (β/C) Σ_c max(0, max(z) − z_c − m)`, averaged over the passes.
///
/// The penalty is a mean over the classes, so that one β suits any number of them.
#[derive(Clone, Copy, Debug)]
pub struct MarginSmoothing {
    margin: f64,
    beta: f64,
}

impl MarginSmoothing {
    /// The objective for a finite `margin` and `beta` of 0 or more.
    pub fn new(margin: f64, beta: f64) -> Result<Self> {
        Ok(Self {
            margin: non_negative("margin", margin)?,
            beta: non_negative("beta", beta)?,
        })
    }
}

impl Objective for MarginSmoothing {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let log_p = terms::log_probabilities(logits)?.contiguous()?;
        // candle's own maximum would give each of several tied classes the whole gradient.
        let top = log_p.gather(&log_p.argmax_keepdim(2)?, 2)?;
        let excess = (top.broadcast_sub(&log_p)? - self.margin)?.relu()?;
        Ok((terms::nll(&log_p, labels)? + (excess.mean(2)? * self.beta)?)?.mean_all()?)
    }
}
