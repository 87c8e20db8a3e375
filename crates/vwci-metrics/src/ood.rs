//! Telling out-of-distribution rows from familiar ones by a score. Unfamiliar rows are the
//! positive class, and no figure splits rows of equal score.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::find_by_name;
use crate::math::{exponentiate, max, softmax, tilted_moments};
use crate::{Error, Predictions, Result, ScoreKind, Scores};

/// A score that is higher for less familiar rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OodScore {
    /// Minus the top probability.
    MaxProbability,
    /// The entropy of the probabilities, in nats.
    Entropy,
    /// Minus the log-sum-exp of the logits. Probabilities have lost it.
    Energy,
}

impl OodScore {
    /// Every score.
    pub fn all() -> &'static [Self] {
        &[Self::MaxProbability, Self::Entropy, Self::Energy]
    }

    /// The name on the command line and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::MaxProbability => "max-probability",
            Self::Entropy => "entropy",
            Self::Energy => "energy",
        }
    }

    /// The score of each row. The labels play no part.
    pub fn of(self, predictions: &Predictions) -> Result<Vec<f64>> {
        let score: fn(&mut [f64]) -> f64 = match self {
            Self::MaxProbability => {
                return Ok(predictions
                    .outcomes()
                    .iter()
                    .map(|outcome| -outcome.confidence)
                    .collect());
            }
            Self::Entropy => entropy,
            Self::Energy if predictions.score_kind() == Some(ScoreKind::Logits) => {
                |logits| -softmax(logits)
            }
            Self::Energy => return Err(Error::EnergyNeedsLogits),
        };
        let table = predictions.table("the entropy")?;
        Ok(table.fold_rows(
            predictions.rows(),
            Vec::new,
            |scores, row, logits| {
                table.logits(row, logits);
                scores.push(score(logits));
            },
            Vec::extend,
        ))
    }

    /// The score of each of rows × `classes` scores that have no labels.
    pub fn of_unlabelled(
        self,
        kind: ScoreKind,
        scores: impl Into<Scores>,
        classes: usize,
    ) -> Result<Vec<f64>> {
        self.of(&Predictions::unlabelled(kind, scores.into(), classes)?)
    }
}

fn entropy(logits: &mut [f64]) -> f64 {
    let top = max(logits);
    let log_sum = exponentiate(&mut logits.to_vec(), top).ln();
    log_sum - tilted_moments(logits, top, 1.0).0
}

impl fmt::Display for OodScore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for OodScore {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        find_by_name("out-of-distribution score", text, Self::all(), Self::name)
    }
}

/// How well a score separates unfamiliar rows from familiar ones.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OodDetection {
    /// The chance that an unfamiliar row outscores a familiar one, with ties counting ½.
    pub auroc: f64,
    /// Average precision in finding the unfamiliar rows.
    pub aupr: f64,
    /// The share of familiar rows flagged by the strictest threshold that flags 95% of the others.
    pub fpr95: f64,
}

impl OodDetection {
    /// Compares any scores that are meant to be higher for the unfamiliar rows.
    pub fn from_scores(familiar: &[f64], unfamiliar: &[f64]) -> Result<Self> {
        let mut rows = Vec::with_capacity(familiar.len() + unfamiliar.len());
        for (scores, positive) in [(familiar, false), (unfamiliar, true)] {
            if scores.is_empty() {
                return Err(Error::NoRows);
            }
            crate::error::check_no_nan(scores)?;
            rows.extend(scores.iter().map(|&score| (score, positive)));
        }
        rows.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let negatives = familiar.len() as f64;
        let positives = unfamiliar.len() as f64;
        let mut found = 0.0;
        let mut false_alarms = 0.0;
        let mut wins = 0.0;
        let mut precisions = 0.0;
        let mut fpr95 = None;
        for tied in rows.chunk_by(|a, b| a.0 == b.0) {
            let hits = tied.iter().filter(|row| row.1).count() as f64;
            let misses = tied.len() as f64 - hits;
            wins += misses * (found + hits / 2.0);
            found += hits;
            false_alarms += misses;
            precisions += hits * found / (found + false_alarms);
            if 20.0 * found >= 19.0 * positives {
                fpr95.get_or_insert(false_alarms / negatives);
            }
        }
        Ok(Self {
            auroc: wins / (positives * negatives),
            aupr: precisions / positives,
            fpr95: fpr95.unwrap_or(1.0),
        })
    }
}
