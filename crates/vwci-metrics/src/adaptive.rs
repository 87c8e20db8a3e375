//! Adaptive ECE: the top label's ECE over bins of equal mass.
//!
//! Sorted by confidence, N rows are cut into M runs, the first N mod M of them one row longer. A
//! cut that would split equal confidences moves up past them, and empty bins are dropped. Weighted
//! rows are cut where their running weight reaches each M-th of the whole.

use crate::bins::{Tally, check_bins};
use crate::{Predictions, Reliability, Result};

impl Predictions {
    /// The top label's confidence in at most `bins` bins of equal mass.
    pub fn adaptive_reliability(&self, bins: usize) -> Result<Reliability> {
        check_bins(bins)?;
        let rows = self.sorted_confidences();
        let mut filled = Vec::new();
        let mut start = 0;
        let mut lower = 0.0;
        let mut mass = 0.0;
        let is_weighted = self.is_weighted();
        let running = rows.iter().filter(|_| is_weighted).map(|row| {
            mass += row.2;
            mass
        });
        let running: Vec<_> = running.collect();
        for bin in 1..=bins {
            let cut = if is_weighted && bin < bins {
                running.partition_point(|&sum| sum <= mass * bin as f64 / bins as f64)
            } else {
                bin * (rows.len() / bins) + bin.min(rows.len() % bins)
            };
            if cut <= start {
                continue;
            }
            let upper = rows[cut - 1].0;
            let end = rows.partition_point(|row| row.0 <= upper);
            let mut tally = Tally::default();
            rows[start..end]
                .iter()
                .for_each(|&(confidence, correct, weight)| tally.add(confidence, correct, weight));
            filled.push(tally.bin(lower, upper));
            start = end;
            lower = upper;
        }
        Ok(Reliability::new(filled))
    }

    /// The ECE of [`Self::adaptive_reliability`].
    pub fn adaptive_ece(&self, bins: usize) -> Result<f64> {
        Ok(self.adaptive_reliability(bins)?.ece())
    }
}
