//! Rows that count for more or less than others.

use std::sync::Arc;

use super::Predictions;
use crate::error::check_lengths;
use crate::sum::total;
use crate::{Error, Result};

impl Predictions {
    /// Makes each row count in proportion to its weight, in every figure and in the fit of a
    /// calibrator. Counts of rows stay counts. The weights are scaled to a mean of 1.
    ///
    /// ```
    /// let rows = vwci_metrics::Predictions::from_probabilities([0.9, 0.1].repeat(2), 2, &[0, 1])?;
    /// assert_eq!(rows.with_weights(&[3.0, 1.0])?.summary(15)?.accuracy, 0.75);
    /// # Ok::<(), vwci_metrics::Error>(())
    /// ```
    pub fn with_weights(mut self, weights: &[f64]) -> Result<Self> {
        check_lengths(weights.len(), "weights", self.rows(), "rows")?;
        let is_bad = |weight: &f64| !(weight.is_finite() && *weight >= 0.0);
        if let Some(row) = weights.iter().position(is_bad) {
            let weight = weights[row];
            return Err(Error::BadWeight { row, weight });
        }
        let largest = weights.iter().copied().fold(0.0, f64::max);
        if largest == 0.0 {
            return Err(Error::NoWeight);
        }
        let mean = total(weights.iter().map(|weight| weight / largest)) / weights.len() as f64;
        for (outcome, weight) in Arc::make_mut(&mut self.outcomes).iter_mut().zip(weights) {
            outcome.weight = weight.abs() / largest / mean;
        }
        Ok(self)
    }

    /// Whether some rows count for more than others.
    pub fn is_weighted(&self) -> bool {
        self.outcomes.iter().any(|row| row.weight != 1.0)
    }

    /// The sum of the weights, which is the number of rows unless they are weighted.
    pub(crate) fn total_weight(&self) -> f64 {
        total(self.outcomes.iter().map(|row| row.weight))
    }

    /// Refuses weights for `what`, whose guarantee holds only for rows that count alike.
    pub(crate) fn check_unweighted(&self, what: &'static str) -> Result<()> {
        if self.is_weighted() {
            Err(Error::Weighted { what })
        } else {
            Ok(())
        }
    }
}
