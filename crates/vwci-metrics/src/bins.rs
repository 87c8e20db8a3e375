//! Reliability bins, and the calibration errors that are read off them.
//!
//! With bins B and N rows, ECE = Σ (|B| / N) |accuracy(B) − confidence(B)| and MCE is the largest
//! such gap in a bin that is not empty. Equal-width bins are (lower, upper], with 0 in the first
//! and edges at the f64 nearest k / M.

use serde::{Deserialize, Serialize};

use crate::error::check_setting;
use crate::sum::Sum;
use crate::{Predictions, Result};

/// The usual number of bins.
pub const DEFAULT_BINS: usize = 15;
/// The most bins that may be asked for.
pub const MAX_BINS: usize = 10_000;

/// The standard normal's 97.5th percentile.
pub(crate) const Z_95: f64 = 1.959_963_984_540_054;

/// The rows whose confidence lies in (`lower`, `upper`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bin {
    /// The lower edge, which belongs to the bin only if it is the first.
    pub lower: f64,
    /// The upper edge, which belongs to the bin.
    pub upper: f64,
    /// How many rows fell in the bin.
    pub rows: usize,
    /// How many of them were right.
    pub correct: usize,
    /// Their mean confidence; `None` in an empty bin.
    pub confidence: Option<f64>,
    /// The share of them that were right; `None` in an empty bin.
    pub accuracy: Option<f64>,
    /// For weighted rows, the sum of their weights.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
    /// For weighted rows, how many equal rows would be as noisy (Kish's effective sample size).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effective_rows: Option<f64>,
}

impl Bin {
    /// Confidence − accuracy: positive where the model is overconfident.
    pub fn gap(&self) -> Option<f64> {
        Some(self.confidence? - self.accuracy?)
    }

    /// How much the bin counts: its weight, or else its rows.
    pub fn mass(&self) -> f64 {
        self.weight.unwrap_or(self.rows as f64)
    }

    fn sample_size(&self) -> f64 {
        self.effective_rows.unwrap_or(self.rows as f64)
    }

    /// The lower and upper end of Wilson's 95% interval for the accuracy.
    pub fn accuracy_interval(&self) -> Option<(f64, f64)> {
        let accuracy = self.accuracy?;
        let rows = self.sample_size();
        let weight = Z_95 * Z_95 / rows;
        let centre = (accuracy + weight / 2.0) / (1.0 + weight);
        let reach = (weight * (accuracy * (1.0 - accuracy) + weight / 4.0)).sqrt() / (1.0 + weight);
        Some((
            (centre - reach).clamp(0.0, accuracy),
            (centre + reach).clamp(accuracy, 1.0),
        ))
    }
}

/// The data of a reliability diagram.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reliability {
    bins: Vec<Bin>,
}

impl Reliability {
    pub(crate) fn new(bins: Vec<Bin>) -> Self {
        Self { bins }
    }

    /// Every bin, empty ones too, from the least confident to the most.
    pub fn bins(&self) -> &[Bin] {
        &self.bins
    }

    /// The number of rows in all bins.
    pub fn rows(&self) -> usize {
        self.bins.iter().map(|bin| bin.rows).sum()
    }

    /// Expected calibration error: the mean gap, weighted by rows.
    pub fn ece(&self) -> f64 {
        self.weighted_mean(|bin| Some(bin.gap()?.abs()))
    }

    /// Maximum calibration error: the largest gap.
    pub fn mce(&self) -> f64 {
        self.bins
            .iter()
            .filter_map(Bin::gap)
            .map(f64::abs)
            .fold(0.0, f64::max)
    }

    /// The mean squared gap, weighted by rows.
    pub fn squared_error(&self) -> f64 {
        self.weighted_mean(|bin| Some(bin.gap()?.powi(2)))
    }

    /// [`Self::squared_error`] less what sampling noise adds to it: accuracy (1 − accuracy) /
    /// (rows − 1) in each bin (Kumar, Liang and Ma, 2019). It can be negative. A bin of one row
    /// says nothing about its noise, and adds 0.
    pub fn debiased_squared_error(&self) -> f64 {
        self.weighted_mean(|bin| {
            let accuracy = bin.accuracy.filter(|_| bin.sample_size() > 1.0)?;
            Some(bin.gap()?.powi(2) - accuracy * (1.0 - accuracy) / (bin.sample_size() - 1.0))
        })
    }

    /// The square root of [`Self::debiased_squared_error`], or 0 where that is negative.
    pub fn debiased_ece(&self) -> f64 {
        self.debiased_squared_error().max(0.0).sqrt()
    }

    pub(crate) fn weighted_mean(&self, term: impl Fn(&Bin) -> Option<f64>) -> f64 {
        let terms = self
            .bins
            .iter()
            .filter_map(|bin| Some(bin.mass() * term(bin)?));
        terms.fold(0.0, |sum, term| sum + term) / self.bins.iter().map(Bin::mass).sum::<f64>()
    }
}

impl Predictions {
    /// The top label's confidence in `bins` bins of equal width.
    pub fn reliability(&self, bins: usize) -> Result<Reliability> {
        let mut histogram = Histogram::new(bins)?;
        for outcome in self.outcomes() {
            histogram.add(outcome.confidence, outcome.is_correct(), outcome.weight);
        }
        Ok(histogram.reliability())
    }
}

pub(crate) fn check_bins(bins: usize) -> Result<()> {
    let expected = format_args!("from 1 to {MAX_BINS}");
    check_setting(
        (1..=MAX_BINS).contains(&bins),
        "the number of bins",
        bins as f64,
        expected,
    )
}

fn edge(index: usize, bins: usize) -> f64 {
    index as f64 / bins as f64
}

/// The equal-width bin of a value from 0 to 1.
#[inline]
pub(crate) fn bin_index(value: f64, bins: usize) -> usize {
    // Where there are many classes, nearly every probability takes this way out.
    let product = value * bins as f64;
    if product < 0.5 {
        return 0;
    }
    let guess = (product as u32).min(bins as u32 - 1);
    if (product - f64::from(guess) - 0.5).abs() < 0.499_999 {
        return guess as usize;
    }
    // Near an edge the product can round across it, so the edges themselves decide.
    let guess = guess as usize;
    if guess > 0 && value <= edge(guess, bins) {
        guess - 1
    } else if guess + 1 < bins && value > edge(guess + 1, bins) {
        guess + 1
    } else {
        guess
    }
}

/// The running totals of one bin.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub rows: usize,
    pub correct: usize,
    /// This and the three below are sums over the rows, each times its weight.
    pub confidence: Sum,
    pub mass: f64,
    pub hits: f64,
    squares: f64,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, confidence: f64, correct: bool, weight: f64) {
        self.rows += 1;
        self.correct += usize::from(correct);
        self.confidence.add(weight * confidence);
        self.mass += weight;
        self.hits += weight * f64::from(u8::from(correct));
        self.squares += weight * weight;
    }

    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.correct += other.correct;
        self.confidence.merge(&other.confidence);
        self.mass += other.mass;
        self.hits += other.hits;
        self.squares += other.squares;
    }

    pub fn bin(&self, lower: f64, upper: f64) -> Bin {
        let mean = |sum: f64| (self.mass > 0.0).then(|| (sum / self.mass).min(1.0));
        let is_weighted = [self.mass, self.squares] != [self.rows as f64; 2];
        Bin {
            lower,
            upper,
            rows: self.rows,
            correct: self.correct,
            confidence: mean(self.confidence.value()),
            accuracy: mean(self.hits),
            weight: is_weighted.then_some(self.mass),
            effective_rows: is_weighted.then(|| (self.mass * self.mass / self.squares).max(1.0)),
        }
    }
}

/// The running totals of equal-width bins.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Histogram {
    pub tallies: Vec<Tally>,
}

impl Histogram {
    pub fn new(bins: usize) -> Result<Self> {
        check_bins(bins)?;
        Ok(Self {
            tallies: vec![Tally::default(); bins],
        })
    }

    #[inline]
    pub fn add(&mut self, confidence: f64, correct: bool, weight: f64) {
        let index = bin_index(confidence, self.tallies.len());
        self.tallies[index].add(confidence, correct, weight);
    }

    pub fn merge(&mut self, other: &Self) {
        for (tally, other) in self.tallies.iter_mut().zip(&other.tallies) {
            tally.merge(other);
        }
    }

    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.tallies.iter().for_each(|tally| total.merge(tally));
        total
    }

    pub fn reliability(&self) -> Reliability {
        let bins = self.tallies.len();
        let bin =
            |(index, tally): (usize, &Tally)| tally.bin(edge(index, bins), edge(index + 1, bins));
        Reliability::new(self.tallies.iter().enumerate().map(bin).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::{bin_index, edge};

    #[test]
    fn every_edge_closes_the_bin_below_it() {
        for bins in 1..200 {
            assert_eq!(bin_index(0.0, bins), 0);
            for index in 1..=bins {
                let upper = edge(index, bins);
                assert_eq!(bin_index(upper.next_down(), bins), index - 1);
                assert_eq!(bin_index(upper, bins), index - 1);
                assert_eq!(bin_index(upper.next_up(), bins), index.min(bins - 1));
            }
        }
    }
}
