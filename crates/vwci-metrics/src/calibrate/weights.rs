//! What the fits need to know about the weights of rows.

use crate::sum::total;
use crate::{Error, Predictions, Result};

/// The rows whose weight is above 0. The fits are given no others.
pub(super) fn rows_that_count(held_out: &Predictions) -> Result<Predictions> {
    if !held_out.is_weighted() {
        return Ok(held_out.clone());
    }
    let outcomes = held_out.outcomes();
    let rows = (0..outcomes.len()).filter(|&row| outcomes[row].weight > 0.0);
    let kept = held_out.select(rows).map_err(|_| Error::NoWeight)?;
    // A subset's weights may all be too small for sums in fixed point, so they are scaled again.
    let weights: Vec<_> = kept.outcomes().iter().map(|row| row.weight).collect();
    kept.with_weights(&weights)
}

/// How many equal rows would be as noisy (Kish's effective sample size).
pub(crate) fn effective_rows(held_out: &Predictions) -> f64 {
    let sum = held_out.total_weight();
    sum * (sum / total(held_out.outcomes().iter().map(|row| row.weight.powi(2))))
}
