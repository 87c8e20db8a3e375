//! The five basic figures, for all rows at once or batch by batch.
//!
//! NLL is the mean of −ln p(label), with nothing clipped. Brier is the mean over rows of
//! Σ (p(class) − [class = label])², from 0 to 2.

use serde::{Deserialize, Serialize};

use crate::bins::Histogram;
use crate::error::check_lengths;
use crate::sum::Sum;
use crate::{Error, Predictions, Reliability, Result};

/// The basic figures of a set of predictions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The number of rows measured.
    pub rows: usize,
    /// The share of rows whose top label is right, from 0 to 1.
    pub accuracy: f64,
    /// Expected calibration error of the top label.
    pub ece: f64,
    /// Maximum calibration error of the top label.
    pub mce: f64,
    /// Mean negative log-likelihood in nats; `None` for top-label predictions. It is infinite,
    /// which JSON writes as `null`, when `zero_probability_rows` is not 0.
    pub nll: Option<f64>,
    /// The Brier score; `None` for top-label predictions.
    pub brier: Option<f64>,
    /// The number of equal-width bins behind `ece` and `mce`.
    pub bins: usize,
    /// The mean probability of the top label.
    pub mean_confidence: f64,
    /// The number of rows that give their true class a probability of 0.
    #[serde(default)]
    pub zero_probability_rows: usize,
}

impl Summary {
    /// Mean confidence − accuracy: negative for an underconfident model.
    pub fn overconfidence(&self) -> f64 {
        self.mean_confidence - self.accuracy
    }
}

impl Predictions {
    /// Accuracy, ECE, MCE, NLL and Brier, with `bins` bins of equal width.
    pub fn summary(&self, bins: usize) -> Result<Summary> {
        let mut accumulator = Accumulator::new(bins)?;
        accumulator.add(self);
        accumulator.summary()
    }
}

/// Builds a [`Summary`] from batches, in constant memory. However the rows are ordered, batched
/// and merged, the figures of unweighted rows are the same to the last bit.
///
/// ```
/// use vwci_metrics::{Accumulator, Predictions};
///
/// let mut accumulator = Accumulator::new(15)?;
/// for label in [0, 0, 0, 1] {
///     accumulator.add(&Predictions::from_logits(vec![2.0f32, 0.0], 2, &[label])?);
/// }
/// assert_eq!(accumulator.summary()?.accuracy, 0.75);
/// # Ok::<(), vwci_metrics::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Accumulator {
    histogram: Histogram,
    nll: Sum,
    brier: Sum,
    zero_probability_rows: usize,
    lacks_scores: bool,
}

impl Accumulator {
    /// An empty accumulator with `bins` bins of equal width.
    pub fn new(bins: usize) -> Result<Self> {
        Ok(Self {
            histogram: Histogram::new(bins)?,
            nll: Sum::default(),
            brier: Sum::default(),
            zero_probability_rows: 0,
            lacks_scores: false,
        })
    }

    /// Counts a batch.
    pub fn add(&mut self, batch: &Predictions) {
        self.lacks_scores |= !batch.has_all_scores();
        for outcome in batch.outcomes() {
            self.histogram
                .add(outcome.confidence, outcome.is_correct(), outcome.weight);
            self.nll.add(outcome.weighted_nll());
            self.brier.add(outcome.weight * outcome.brier);
            self.zero_probability_rows += usize::from(outcome.weighted_nll().is_infinite());
        }
    }

    /// Counts all that `other` has counted. Both must have the same number of bins.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        check_lengths(
            self.histogram.tallies.len(),
            "bins in one accumulator",
            other.histogram.tallies.len(),
            "in the other",
        )?;
        self.histogram.merge(&other.histogram);
        self.nll.merge(&other.nll);
        self.brier.merge(&other.brier);
        self.zero_probability_rows += other.zero_probability_rows;
        self.lacks_scores |= other.lacks_scores;
        Ok(())
    }

    /// The reliability bins of the rows so far; an error if there are none.
    pub fn reliability(&self) -> Result<Reliability> {
        let reliability = self.histogram.reliability();
        if reliability.rows() == 0 {
            return Err(Error::NoRows);
        }
        Ok(reliability)
    }

    /// The figures of the rows so far; an error if there are none.
    pub fn summary(&self) -> Result<Summary> {
        let reliability = self.reliability()?;
        let total = self.histogram.total();
        if total.mass == 0.0 {
            return Err(Error::NoWeight);
        }
        let rows = total.mass;
        let mean = |sum: &Sum| (!self.lacks_scores).then(|| sum.value() / rows);
        Ok(Summary {
            rows: total.rows,
            accuracy: total.hits / rows,
            ece: reliability.ece(),
            mce: reliability.mce(),
            nll: mean(&self.nll),
            brier: mean(&self.brier),
            bins: reliability.bins().len(),
            mean_confidence: total.confidence.value() / rows,
            zero_probability_rows: self.zero_probability_rows,
        })
    }
}
