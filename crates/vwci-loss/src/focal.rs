use candle_core::Tensor;

use crate::error::non_negative;
use crate::{Objective, Result, terms};

/// Keeps the logarithm of `1 − p_y`, and its gradient, finite.
const LEAST_MISS: f64 = 1e-12;

/// The focal loss (Lin et al., 2017): `−(1 − p_y)^γ ln p_y`, averaged over the passes.
#[derive(Clone, Copy, Debug)]
pub struct Focal {
    gamma: Option<f64>,
}

impl Focal {
    /// The objective for a finite γ of 0 or more.
    pub fn new(gamma: f64) -> Result<Self> {
        let gamma = Some(non_negative("focal-gamma", gamma)?);
        Ok(Self { gamma })
    }

    /// FLSD-53 of Mukhoti et al. (2020): γ is 5 where `p_y` is below 0.2, and 3 elsewhere.
    pub fn sample_dependent() -> Self {
        Self { gamma: None }
    }
}

impl Objective for Focal {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let nll = terms::nll(&terms::log_probabilities(logits)?, labels)?;
        let p = nll.neg()?.exp()?;
        let log_miss = p.affine(-1.0, 1.0)?.maximum(LEAST_MISS)?.log()?;
        let log_weight = match self.gamma {
            Some(gamma) => log_miss * gamma,
            None => log_miss * p.detach().lt(0.2)?.to_dtype(p.dtype())?.affine(2.0, 3.0)?,
        };
        Ok((log_weight?.exp()? * nll)?.mean_all()?)
    }
}
