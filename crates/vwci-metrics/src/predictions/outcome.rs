//! One pass over a row checks it and yields all that the top-label figures need.

use super::source::{ScoreKind, Table};
use crate::math::{exponentiate, first_index_of, max, normaliser, sum_by};
use crate::{Error, Result};

/// Covers a softmax computed in bfloat16, the coarsest format in use (relative error 2⁻⁸).
const FLOAT_ROUNDING: f64 = 0.005;
/// No amount of decimal rounding excuses a row that is further than this from a sum of 1.
const MOST_ROUNDING: f64 = 0.05;

/// What the classifier said about one row, and how that turned out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    pub(crate) label: u32,
    pub(crate) predicted: u32,
    pub(crate) confidence: f64,
    /// This and `brier` are 0, and not to be shown, where only the top label is known.
    pub(crate) nll: f64,
    pub(crate) brier: f64,
    pub(crate) weight: f64,
}

impl Default for Outcome {
    fn default() -> Self {
        Self {
            label: 0,
            predicted: 0,
            confidence: 0.0,
            nll: 0.0,
            brier: 0.0,
            weight: 1.0,
        }
    }
}

impl Outcome {
    /// The true class.
    pub fn label(&self) -> usize {
        self.label as usize
    }

    /// The most probable class; of several that tie, the lowest.
    pub fn predicted(&self) -> usize {
        self.predicted as usize
    }

    /// The probability of the predicted class.
    pub fn confidence(&self) -> f64 {
        self.confidence
    }

    /// The probability of the true class, where every class has a score.
    pub fn label_probability(&self) -> f64 {
        (-self.nll).exp()
    }

    /// Whether the predicted class is the true one.
    pub fn is_correct(&self) -> bool {
        self.label == self.predicted
    }

    /// How much the row counts: 1, unless [`Predictions::with_weights`](crate::Predictions::with_weights) gave weights.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// The row's part of a sum of NLLs. A row of no weight adds nothing, even if its NLL is infinite.
    pub(crate) fn weighted_nll(&self) -> f64 {
        if self.weight > 0.0 {
            self.weight * self.nll
        } else {
            0.0
        }
    }

    /// Orders rows by confidence, then by all else. Non-negative floats order as their bits do.
    pub(crate) fn sort_key(&self) -> impl Ord + use<> {
        (
            [self.confidence, self.nll, self.brier, self.weight].map(f64::to_bits),
            self.label,
            self.predicted,
        )
    }

    /// Checks and scores one row of `table`. `values` is scratch space for one row.
    #[inline(always)]
    pub(crate) fn measure(self, table: &Table, row: usize, values: &mut [f64]) -> Result<Self> {
        let label = self.label;
        table.source.fill(row, values);
        let top = max(values);
        let predicted = first_index_of(values, top);
        let score = values[label as usize];
        let (peak, sum, nll) = match table.kind {
            ScoreKind::Logits => {
                let sum = exponentiate(values, top);
                if sum.is_nan() {
                    table.source.fill(row, values);
                    return Err(not_finite(row, values).unwrap_or(Error::NoFiniteLogit { row }));
                }
                (1.0, sum, (top - score) + sum.ln())
            }
            ScoreKind::Probabilities => {
                let sum = checked_sum(row, values)?;
                (top, sum, (sum.ln() - score.ln()).max(0.0))
            }
        };
        let miss = 1.0 - std::mem::take(&mut values[label as usize]) / sum;
        Ok(Self {
            predicted: predicted as u32,
            confidence: (peak / sum).min(1.0),
            nll,
            brier: miss * miss + sum_by(values, |x| x * x) / (sum * sum),
            ..self
        })
    }
}

fn not_finite(row: usize, values: &[f64]) -> Option<Error> {
    let class = values
        .iter()
        .position(|&value| value.is_nan() || value == f64::INFINITY)?;
    Some(Error::BadScore {
        row,
        class,
        value: values[class],
    })
}

/// Refuses a value that is no probability, allowing for rounding just above 1.
pub(super) fn check_probability(row: usize, value: f64) -> Result<()> {
    if (0.0..=1.0 + FLOAT_ROUNDING).contains(&value) {
        return Ok(());
    }
    Err(Error::BadProbability { row, value })
}

fn checked_sum(row: usize, values: &[f64]) -> Result<f64> {
    let sum = normaliser(values);
    let miss = (sum - 1.0).abs();
    if miss <= FLOAT_ROUNDING && sum_by(values, |x| f64::from(x < 0.0)) == 0.0 {
        return Ok(sum);
    }
    if let Some(error) = not_finite(row, values) {
        return Err(error);
    }
    values
        .iter()
        .try_for_each(|&value| check_probability(row, value))?;
    if miss <= decimal_rounding(values).min(MOST_ROUNDING) + 1e-6 {
        return Ok(sum);
    }
    Err(Error::BadRowSum { row, sum })
}

/// How far the sum may have moved if the values were written with two to six decimals.
fn decimal_rounding(values: &[f64]) -> f64 {
    let is_multiple = |value: f64, scale: f64| {
        let scaled = value * scale;
        (scaled - scaled.round()).abs() <= scaled * f64::from(f32::EPSILON)
    };
    [1e2, 1e3, 1e4, 1e5, 1e6]
        .into_iter()
        .find(|&scale| values.iter().all(|&value| is_multiple(value, scale)))
        .map_or(0.0, |scale| values.len() as f64 * 0.5 / scale)
}
