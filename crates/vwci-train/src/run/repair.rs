//! Keeping the network that a run started from, if training did it no good.

use std::collections::HashMap;

use candle_core::Tensor;
use vwci_metrics::{Calibrator, DEFAULT_BINS, Predictions};
use vwci_models::Network;

use crate::Result;

/// The first weights, with how they do on the held-out rows.
pub(super) struct Start {
    weights: HashMap<String, Tensor>,
    nll: f64,
}

impl Start {
    pub fn new(network: &Network, held_out: &Predictions) -> Result<Self> {
        Ok(Self {
            weights: network.tensors()?.into_iter().collect(),
            nll: tempered_nll(held_out)?,
        })
    }

    /// Gives `network` the first weights back if they do better, and says whether it did.
    pub fn restore_if_better(&self, network: &mut Network, held_out: &Predictions) -> Result<bool> {
        let is_better = self.nll < tempered_nll(held_out)?;
        if is_better {
            network.load(&self.weights)?;
        }
        Ok(is_better)
    }
}

fn tempered_nll(held_out: &Predictions) -> Result<f64> {
    let temperature = vwci_loss::held_out_temperature(held_out).unwrap_or(1.0);
    let tempered = Calibrator::from_temperature(temperature)?.apply(held_out)?;
    Ok(tempered.summary(DEFAULT_BINS)?.nll.unwrap_or(f64::INFINITY))
}
