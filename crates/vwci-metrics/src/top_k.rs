//! Top-k accuracy. Of classes with equal scores the lowest ranks first, as for the top label.

use crate::error::check_setting;
use crate::math::sum_by;
use crate::{Predictions, Result};

impl Predictions {
    /// The share of rows whose label is among the `k` likeliest classes.
    pub fn top_k_accuracy(&self, k: usize) -> Result<f64> {
        check_setting(k > 0, "k", 0.0, "at least 1")?;
        let table = self.table("top-k accuracy")?;
        let hits = table.fold_rows(
            self.rows(),
            || 0.0,
            |hits, row, scores| {
                table.source.fill(row, scores);
                let (lower, rest) = scores.split_at(self.outcomes()[row].label());
                let ahead = sum_by(lower, |score| f64::from(score >= rest[0]))
                    + sum_by(rest, |score| f64::from(score > rest[0]));
                *hits += f64::from(ahead < k as f64) * self.outcomes()[row].weight;
            },
            |hits, more| *hits += more,
        );
        Ok(hits / self.total_weight())
    }
}
