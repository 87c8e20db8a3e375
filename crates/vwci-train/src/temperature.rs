//! Folding a temperature into the last layer, so that the stored network needs no calibrator.

use std::collections::HashMap;

use vwci_metrics::{Calibrator, Method, Predictions};
use vwci_models::Network;

use crate::Result;

/// A temperature from fewer rows is mostly noise.
pub const FEWEST_ROWS_FOR_FOLDING: usize = 100;

/// Fits a temperature on `held_out`, and divides the logits of a network with one head by it.
/// `None`, and no change, if the rows are too few or no temperature is best on them.
pub(crate) fn fold(network: &mut Network, held_out: &Predictions) -> Result<Option<f64>> {
    let fitted = Calibrator::fit(Method::Temperature, held_out).ok();
    let fitted = fitted.filter(|_| held_out.rows() >= FEWEST_ROWS_FOR_FOLDING);
    let Some(temperature) = fitted.and_then(|fitted| fitted.temperature()) else {
        return Ok(None);
    };
    let mut tensors = HashMap::from_iter(network.tensors()?);
    for (name, tensor) in &mut tensors {
        if name.starts_with("classifier.") {
            *tensor = (&*tensor / temperature)?;
        }
    }
    network.load(&tensors)?;
    Ok(Some(temperature))
}
