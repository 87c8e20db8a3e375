//! Selective prediction: answer only when the confidence reaches a threshold.
//!
//! *Coverage* is the share of rows answered, and *risk* the error rate among them. Rows of equal
//! confidence share their errors evenly, so their order does not matter.

use serde::{Deserialize, Serialize};

use crate::error::check_setting;
use crate::rule::roundest;
use crate::sum::total;
use crate::{Predictions, Result};

/// What one threshold gives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RiskPoint {
    /// Rows with at least this confidence are answered.
    pub threshold: f64,
    /// The share of all rows that are answered.
    pub coverage: f64,
    /// The share of the answered rows that are wrong.
    pub risk: f64,
}

/// The risk–coverage curve.
#[derive(Clone, Debug, PartialEq)]
pub struct RiskCoverage {
    points: Vec<RiskPoint>,
    aurc: f64,
    augrc: f64,
}

impl RiskCoverage {
    /// One point for each distinct confidence, by rising coverage.
    pub fn points(&self) -> &[RiskPoint] {
        &self.points
    }

    /// The mean over k = 1…N of the error rate among the k most confident rows.
    pub fn aurc(&self) -> f64 {
        self.aurc
    }

    /// The area under risk × coverage, the share of all rows that are answered and wrong, from
    /// coverage 0 to 1 (Traub et al., 2024). It is at most ½.
    pub fn augrc(&self) -> f64 {
        self.augrc
    }

    /// The threshold that answers the most rows with at most this error rate, if any does. It
    /// describes these rows, and is no guarantee for new ones.
    pub fn threshold_for_risk(&self, risk: f64) -> Result<Option<RiskPoint>> {
        check_setting(
            (0.0..=1.0).contains(&risk),
            "the wanted error rate",
            risk,
            "from 0 to 1",
        )?;
        Ok(self
            .points
            .iter()
            .rfind(|point| point.risk <= risk)
            .copied())
    }

    /// The threshold with the fewest decimals that answers the same rows as `point`.
    pub fn round_threshold(&self, point: RiskPoint) -> f64 {
        let next = self
            .points
            .iter()
            .find(|next| next.threshold < point.threshold);
        next.map_or(0.0, |next| roundest(next.threshold, point.threshold))
    }
}

impl Predictions {
    /// The risk–coverage curve of the top label's confidence.
    pub fn risk_coverage(&self) -> RiskCoverage {
        let rows = self.total_weight();
        let mut curve = RiskCoverage {
            points: Vec::new(),
            aurc: 0.0,
            augrc: 0.0,
        };
        let mut answered = 0.0;
        let mut errors = 0.0;
        for tied in self.sorted_confidences().chunk_by(|a, b| a.0 == b.0).rev() {
            let size = total(tied.iter().map(|row| row.2));
            let wrong = total(tied.iter().filter(|row| !row.1).map(|row| row.2));
            let step = size / tied.len() as f64;
            for taken in (1..=tied.len())
                .map(|taken| taken as f64 * step)
                .filter(|_| size > 0.0)
            {
                curve.aurc += step * (errors + wrong * taken / size) / (answered + taken);
            }
            curve.augrc += size * (errors + wrong / 2.0);
            answered += size;
            errors += wrong;
            curve.points.push(RiskPoint {
                threshold: tied[0].0,
                coverage: (answered / rows).min(1.0),
                risk: errors / answered,
            });
        }
        curve.aurc /= rows;
        curve.augrc /= rows * rows;
        curve
    }
}
