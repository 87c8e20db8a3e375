//! The quantile of the held-out scores.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::{check_no_nan, check_setting};

/// The score up to which a class belongs in the set.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConformalThreshold {
    /// The number of held-out rows.
    pub rows: usize,
    /// The place of `value` among their scores, from 1.
    pub rank: usize,
    /// The threshold; infinite if [`Self::is_trivial`], which JSON writes as `null`.
    #[serde(deserialize_with = "infinite_if_null")]
    pub value: f64,
}

fn infinite_if_null<'de, D: serde::Deserializer<'de>>(value: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(value)?.unwrap_or(f64::INFINITY))
}

impl ConformalThreshold {
    /// The threshold for any held-out scores that are higher for worse guesses.
    pub fn from_scores(scores: Vec<f64>, miscoverage: f64) -> Result<Self> {
        let pieces = scores.len();
        Self::from_evidence(scores, pieces, miscoverage)
    }

    /// The same for scores that are worth only so many independent `pieces`, of which a new row brings one more.
    pub(super) fn from_evidence(
        mut scores: Vec<f64>,
        pieces: usize,
        miscoverage: f64,
    ) -> Result<Self> {
        let valid = miscoverage > 0.0 && miscoverage < 1.0;
        check_setting(
            valid,
            "the miscoverage",
            miscoverage,
            "between 0 and 1, such as 0.1 for 90% coverage",
        )?;
        check_no_nan(&scores)?;
        let rows = scores.len();
        // 25 × (1 − 0.44) rounds to just above 14, and must not become 15.
        let coverage = 1.0 - miscoverage - 4.0 * f64::EPSILON;
        let new_rows = rows.max(1) as f64 / pieces.max(1) as f64;
        let rank = (((rows as f64 + new_rows) * coverage).ceil() as usize).max(1);
        let value = if rank > rows {
            f64::INFINITY
        } else {
            *scores.select_nth_unstable_by(rank - 1, f64::total_cmp).1
        };
        Ok(Self { rows, rank, value })
    }

    /// Whether there were too few rows for the coverage, so that every set holds every class.
    /// Tell the user when this is so.
    pub fn is_trivial(&self) -> bool {
        self.rank > self.rows
    }
}
