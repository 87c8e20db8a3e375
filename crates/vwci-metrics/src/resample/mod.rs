//! Is a gap real? Bootstrap intervals, a paired comparison, and the ECE of perfect calibration.
//!
//! Rows are sorted before they are drawn and each resample has its own seed, so the results depend
//! on neither the order of the rows nor the number of threads. Rows that have groups are drawn a
//! whole group at a time, since rows of one group tend to be right or wrong together.

mod draw;

use fastrand::Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::draw::{Figures, Rows, Units};
use crate::bins::check_bins;
use crate::calibrate::weights::effective_rows;
use crate::error::{check_lengths, check_setting};
use crate::{DEFAULT_BINS, Error, Outcome, Predictions, Result, Summary};

/// A figure with its percentile bootstrap interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The figure on the rows as given.
    pub estimate: f64,
    /// The lower end.
    pub lower: f64,
    /// The upper end.
    pub upper: f64,
}

impl Interval {
    /// Whether 0 lies outside the interval: for a difference, whether it is more than noise.
    pub fn excludes_zero(&self) -> bool {
        self.lower > 0.0 || self.upper < 0.0
    }
}

/// Intervals for the figures of a [`Summary`], or for their differences between two models.
///
/// Noise only ever adds to ECE and MCE, so their intervals sit too high when the true error is
/// small. To ask whether a model is miscalibrated at all, use [`Resampling::perfect_calibration`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intervals {
    /// The share of resamples that each interval holds.
    pub level: f64,
    /// Accuracy.
    pub accuracy: Interval,
    /// Expected calibration error.
    pub ece: Interval,
    /// Maximum calibration error.
    pub mce: Interval,
    /// Mean confidence − accuracy.
    pub overconfidence: Interval,
    /// NLL, unless it is unavailable or infinite.
    pub nll: Option<Interval>,
    /// The Brier score, unless it is unavailable.
    pub brier: Option<Interval>,
}

impl Intervals {
    /// The least intervals that hold both.
    fn spanning(self, other: Self) -> Self {
        let span = |a: Interval, b: Interval| Interval {
            lower: a.lower.min(b.lower),
            upper: a.upper.max(b.upper),
            ..a
        };
        Self {
            level: self.level,
            accuracy: span(self.accuracy, other.accuracy),
            ece: span(self.ece, other.ece),
            mce: span(self.mce, other.mce),
            overconfidence: span(self.overconfidence, other.overconfidence),
            nll: self.nll.zip(other.nll).map(|(a, b)| span(a, b)),
            brier: self.brier.zip(other.brier).map(|(a, b)| span(a, b)),
        }
    }
}

/// The ECE that these confidences would show if each were exactly the chance of being right.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PerfectCalibration {
    /// Its mean: the floor that this many rows allow.
    pub mean_ece: f64,
    /// The value that it stays at or under with the chosen level's probability.
    pub upper_ece: f64,
    /// The chance that it reaches the observed ECE; never below 1 / (resamples + 1).
    pub p_value: f64,
}

/// Settings for the figures that come from resampling. Their cost is rows × resamples.
///
/// ```
/// use vwci_metrics::{Predictions, Resampling};
///
/// // 99% sure and 75% right.
/// let predictions = Predictions::from_probabilities([0.99, 0.01].repeat(100), 2, &[0, 0, 0, 1].repeat(25))?;
/// let resampling = Resampling::new().seed(7);
/// assert!(resampling.intervals(&predictions)?.overconfidence.excludes_zero());
/// assert!(resampling.perfect_calibration(&predictions)?.p_value < 0.01);
/// # Ok::<(), vwci_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Resampling {
    resamples: usize,
    level: f64,
    bins: usize,
    seed: u64,
}

impl Default for Resampling {
    fn default() -> Self {
        Self {
            resamples: 1000,
            level: 0.95,
            bins: DEFAULT_BINS,
            seed: 0,
        }
    }
}

impl Resampling {
    /// The defaults: 1,000 resamples, level 0.95, 15 bins and seed 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of resamples, from 2 to 1,000,000.
    pub fn resamples(self, resamples: usize) -> Self {
        Self { resamples, ..self }
    }

    /// The confidence level, between 0 and 1.
    pub fn level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    /// The number of bins behind ECE and MCE.
    pub fn bins(self, bins: usize) -> Self {
        Self { bins, ..self }
    }

    /// The seed of the draws.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Bootstrap intervals for one model.
    pub fn intervals(&self, predictions: &Predictions) -> Result<Intervals> {
        self.check()?;
        let order = predictions.sorted_rows();
        let rows = Rows::new(predictions, &order, self.bins);
        let units = Units::new(predictions, &order);
        let draws = self.repeat(|rng| rows.figures(&units.draw(rng)));
        let mut found = self.summarise(figures_of(&predictions.summary(self.bins)?), &draws);
        // Where all rows are right or all wrong, so is every resample. The exact interval says what is known.
        let edge = ((1.0 - self.level) / 2.0).powf(1.0 / effective_rows(predictions));
        if found.accuracy.estimate == 1.0 {
            found.accuracy.lower = edge;
        } else if found.accuracy.estimate == 0.0 {
            found.accuracy.upper = 1.0 - edge;
        }
        if units.are_few() {
            Ok(found.spanning(self.intervals(&predictions.clone().without_groups())?))
        } else {
            Ok(found)
        }
    }

    /// Bootstrap intervals for `first`'s figures minus `second`'s. Both must hold the same rows in
    /// the same order; drawing them together cancels the noise that they share.
    pub fn compare(&self, first: &Predictions, second: &Predictions) -> Result<Intervals> {
        self.check()?;
        check_lengths(
            first.rows(),
            "rows for one model",
            second.rows(),
            "for the other",
        )?;
        let left = first.outcomes();
        let right = second.outcomes();
        if let Some(row) = left.iter().zip(right).position(|(a, b)| a.label != b.label) {
            return Err(Error::Unpaired {
                row,
                first: left[row].label(),
                second: right[row].label(),
            });
        }
        let mut order: Vec<usize> = (0..first.rows()).collect();
        order.sort_unstable_by_key(|&row| (left[row].sort_key(), right[row].sort_key()));
        let rows = [first, second].map(|model| Rows::new(model, &order, self.bins));
        let subtract = |a: Figures, b: Figures| std::array::from_fn(|index| a[index] - b[index]);
        let units = Units::new(first, &order);
        let draws = self.repeat(|rng| {
            let counts = units.draw(rng);
            subtract(rows[0].figures(&counts), rows[1].figures(&counts))
        });
        let estimates = subtract(
            figures_of(&first.summary(self.bins)?),
            figures_of(&second.summary(self.bins)?),
        );
        let found = self.summarise(estimates, &draws);
        if units.are_few() {
            Ok(found.spanning(self.compare(&first.clone().without_groups(), second)?))
        } else {
            Ok(found)
        }
    }

    /// Redraws whether each row is right, with its confidence as the chance.
    pub fn perfect_calibration(&self, predictions: &Predictions) -> Result<PerfectCalibration> {
        self.check()?;
        let rows = Rows::new(predictions, &predictions.sorted_rows(), self.bins);
        let mass = predictions.total_weight();
        let mut draws = self.repeat(|rng| {
            let gap = |bin: &[Outcome]| {
                let excess = bin.iter().map(|row| {
                    row.weight * (row.confidence - f64::from(rng.f64() < row.confidence))
                });
                excess.sum::<f64>().abs()
            };
            rows.bins().map(gap).sum::<f64>() / mass
        });
        draws.sort_unstable_by(f64::total_cmp);
        // A draw that equals the observed value but for rounding has reached it.
        let observed = predictions.reliability(self.bins)?.ece() - 1e-12;
        let reached = draws.iter().filter(|&&ece| ece >= observed).count();
        Ok(PerfectCalibration {
            mean_ece: draws.iter().sum::<f64>() / self.resamples as f64,
            upper_ece: quantile(&draws, self.level),
            p_value: (reached + 1) as f64 / (self.resamples + 1) as f64,
        })
    }

    fn repeat<T: Send>(&self, draw: impl Fn(&mut Rng) -> T + Sync) -> Vec<T> {
        let mut parent = Rng::with_seed(self.seed);
        let streams: Vec<Rng> = (0..self.resamples).map(|_| parent.fork()).collect();
        streams
            .into_par_iter()
            .map(|mut rng| draw(&mut rng))
            .collect()
    }

    fn summarise(&self, estimates: Figures, draws: &[Figures]) -> Intervals {
        let tail = (1.0 - self.level) / 2.0;
        let [accuracy, ece, mce, overconfidence, nll, brier] = std::array::from_fn(|figure| {
            let mut values: Vec<f64> = draws.iter().map(|draw| draw[figure]).collect();
            // A resample that drew no weight has no figures.
            values.retain(|value| !value.is_nan());
            values.sort_unstable_by(f64::total_cmp);
            Interval {
                estimate: estimates[figure],
                lower: quantile(&values, tail),
                upper: quantile(&values, 1.0 - tail),
            }
        });
        let available = |interval: Interval| interval.estimate.is_finite().then_some(interval);
        Intervals {
            level: self.level,
            accuracy,
            ece,
            mce,
            overconfidence,
            nll: available(nll),
            brier: available(brier),
        }
    }

    fn check(&self) -> Result<()> {
        check_bins(self.bins)?;
        let valid = (2..=1_000_000).contains(&self.resamples);
        check_setting(
            valid,
            "the number of resamples",
            self.resamples as f64,
            "from 2 to 1000000",
        )?;
        let valid = self.level > 0.0 && self.level < 1.0;
        check_setting(
            valid,
            "the confidence level",
            self.level,
            "between 0 and 1, such as 0.95",
        )
    }
}

fn figures_of(summary: &Summary) -> Figures {
    let [nll, brier] = [summary.nll, summary.brier].map(|figure| figure.unwrap_or(f64::NAN));
    [
        summary.accuracy,
        summary.ece,
        summary.mce,
        summary.overconfidence(),
        nll,
        brier,
    ]
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    if sorted.is_empty() {
        return f64::NAN;
    }
    let place = share * (sorted.len() - 1) as f64;
    let below = sorted[place.floor() as usize];
    let above = sorted[place.ceil() as usize];
    below + place.fract() * (above - below)
}
