//! The map that every scaling but a temperature ends in: softmax(W s + b) on the log-probabilities
//! s, with W diagonal or full. Logits and probabilities therefore calibrate alike.

use serde::{Deserialize, Serialize};

use crate::math::{dot, exponentiate, max, softmax, vectorised};
use crate::predictions::Table;

/// A probability of 0 has no logarithm to weigh, so none counts as less than e⁻¹⁰⁰. Stored
/// calibrators depend on this number.
pub(super) const LOWEST_FLOOR: f64 = -100.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Affine {
    /// The diagonal, or the whole matrix row after row.
    pub weights: Vec<f64>,
    pub biases: Vec<f64>,
    /// The least that a log-probability counts as, where that is not [`LOWEST_FLOOR`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub floor: Option<f64>,
    /// Whether the two classes are the top label's being wrong and being right.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub top_label: bool,
}

/// The numbers of an affine calibrator, for applying it elsewhere: the calibrated logits are
/// `weights` × max(log-probabilities, `floor`) + `biases`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AffineMap<'a> {
    /// One for each class, or a classes × classes matrix, row after row.
    pub weights: &'a [f64],
    /// One for each class.
    pub biases: &'a [f64],
    /// The least that a log-probability counts as.
    pub floor: f64,
}

impl Affine {
    pub fn map(&self) -> AffineMap<'_> {
        AffineMap {
            weights: &self.weights,
            biases: &self.biases,
            floor: self.floor.unwrap_or(LOWEST_FLOOR),
        }
    }

    pub fn fill(&self, table: &Table, row: usize, out: &mut [f64]) {
        let mut input = vec![0.0; out.len()];
        LogSoftmax::of(table, row, out).fill(table, row, &mut input);
        self.logits(&mut input, out);
    }

    pub fn confidence(&self, confidence: f64) -> f64 {
        let mut out = [0.0; 2];
        self.logits(&mut [1.0 - confidence, confidence].map(f64::ln), &mut out);
        softmax(&mut out);
        out[1]
    }

    fn logits(&self, log_probabilities: &mut [f64], out: &mut [f64]) {
        raise(log_probabilities, self.map().floor);
        out.copy_from_slice(&self.biases);
        add_product(out, &self.weights, log_probabilities);
    }

    /// Whether numbers read from a file are such as a fit would give.
    pub fn is_valid(&self, classes: Option<usize>) -> bool {
        let size = self.biases.len();
        let has_classes = if self.top_label {
            classes.is_none() && size == 2
        } else {
            classes == Some(size)
        };
        has_classes
            && [size, size.saturating_mul(size)].contains(&self.weights.len())
            && (LOWEST_FLOOR..0.0).contains(&self.map().floor)
    }
}

#[inline(always)]
pub(super) fn raise(values: &mut [f64], floor: f64) {
    for value in values {
        *value = at_least(*value, floor);
    }
}

/// One instruction, which `f64::max` is not.
#[inline(always)]
fn at_least(value: f64, floor: f64) -> f64 {
    if value > floor { value } else { floor }
}

/// What turns one row's logits into log-probabilities. Keeping it saves a fit a softmax in each pass.
#[derive(Clone, Copy)]
pub(super) struct LogSoftmax {
    top: f64,
    log_sum: f64,
}

impl LogSoftmax {
    /// `scratch` has room for one row.
    pub fn of(table: &Table, row: usize, scratch: &mut [f64]) -> Self {
        table.logits(row, scratch);
        let top = max(scratch);
        let log_sum = exponentiate(scratch, top).ln();
        Self { top, log_sum }
    }

    pub fn fill(self, table: &Table, row: usize, out: &mut [f64]) {
        table.logits(row, out);
        vectorised(
            #[inline(always)]
            move || {
                for value in out {
                    let logarithm = (*value - self.top) - self.log_sum;
                    *value = at_least(logarithm, LOWEST_FLOOR);
                }
            },
        );
    }
}

/// `out` += W `input`, for a diagonal, full or empty W.
#[inline(always)]
pub(super) fn add_product(out: &mut [f64], weights: &[f64], input: &[f64]) {
    if weights.len() == input.len() {
        for ((out, weight), input) in out.iter_mut().zip(weights).zip(input) {
            *out += weight * input;
        }
    } else {
        vectorised(
            #[inline(always)]
            || {
                for (out, row) in out.iter_mut().zip(weights.chunks_exact(input.len())) {
                    *out += dot(row, input);
                }
            },
        );
    }
}
