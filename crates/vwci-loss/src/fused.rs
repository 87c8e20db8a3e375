//! Losses and gradients in closed form, one row at a time.
//!
//! The gradient of `a·(−ln p_y) + b·KL(U‖p)` in logit `c` is `(a + b) p_c − a [c = y] − b / C`.
//! An objective that has this form for some `a` and `b` per pass need only give them.

use candle_core::{DType, Tensor};

use crate::terms::{checked_labels, checked_shape};
use crate::{Evaluation, Result};

/// What one row's passes predict.
pub(crate) struct Row {
    pub classes: usize,
    /// passes × classes
    pub probabilities: Vec<f32>,
    /// `−ln p_y` of each pass.
    pub nll: Vec<f64>,
    /// `KL(U‖p)` of each pass.
    pub kl: Vec<f64>,
    /// The classes of each pass whose logit is not −∞.
    unmasked: Vec<usize>,
}

/// The `a` and `b` of one pass.
#[derive(Clone, Copy, Default)]
pub(crate) struct Weights {
    pub nll: f64,
    pub kl: f64,
}

impl Row {
    pub fn passes(&self) -> usize {
        self.nll.len()
    }

    /// Averages `nll·(−ln p_y) + kl·KL(U‖p)` over the passes.
    pub fn mean_of(&self, nll: f64, kl: f64, weights: &mut [Weights]) -> f64 {
        let share = 1.0 / self.passes() as f64;
        weights.fill(Weights {
            nll: nll * share,
            kl: kl * share,
        });
        let kl_sum: f64 = self.kl.iter().sum();
        (nll * self.nll.iter().sum::<f64>() + kl * kl_sum) * share
    }

    fn set_pass(&mut self, pass: usize, logits: &[f32], label: usize) {
        let probabilities = &mut self.probabilities[pass * self.classes..][..self.classes];
        let top = fold(logits, f32::NEG_INFINITY, |a, b| if b > a { b } else { a });
        for (shifted, logit) in probabilities.iter_mut().zip(logits) {
            *shifted = logit - top;
        }
        let mut classes = self.classes;
        let mut sum_shifted = sum(probabilities);
        if sum_shifted == f32::NEG_INFINITY {
            let unmasked = probabilities.iter().filter(|shifted| shifted.is_finite());
            classes = unmasked.clone().count();
            sum_shifted = unmasked.sum();
        }
        self.unmasked[pass] = classes;
        let classes = classes as f64;
        let mean_shifted = f64::from(sum_shifted) / classes;
        let true_shifted = f64::from(probabilities[label]);
        probabilities.iter_mut().for_each(|p| *p = p.exp());
        let total = sum(probabilities);
        for p in probabilities {
            // Subnormal gradients would slow every layer that they pass through.
            *p = if *p < NEGLIGIBLE { 0.0 } else { *p } / total;
        }
        let log_total = f64::from(total).ln();
        self.nll[pass] = log_total - true_shifted;
        self.kl[pass] = log_total - mean_shifted - classes.ln();
    }
}

/// A probability this far below the top one is taken as 0.
const NEGLIGIBLE: f32 = 1e-15;

/// Calls `row_loss` on each row, which fills in the passes' weights and returns the row's loss.
pub(crate) fn evaluate(
    logits: &Tensor,
    labels: &Tensor,
    mut row_loss: impl FnMut(&Row, &mut [Weights]) -> f64,
) -> Result<Evaluation> {
    let [passes, rows, classes] = checked_shape(logits)?;
    let labels = checked_labels(labels, rows, classes)?;
    // Holds the logits, and each row's gradient once that row is done.
    let mut values: Vec<f32> = logits
        .detach()
        .to_dtype(DType::F32)?
        .flatten_all()?
        .to_vec1()?;
    let mut row = Row {
        classes,
        probabilities: vec![0.0; passes * classes],
        nll: vec![0.0; passes],
        kl: vec![0.0; passes],
        unmasked: vec![classes; passes],
    };
    let mut weights = vec![Weights::default(); passes];
    let mut total = 0.0;
    for (index, label) in labels.into_iter().enumerate() {
        let label = label as usize;
        let start = |pass| (pass * rows + index) * classes;
        for pass in 0..passes {
            row.set_pass(pass, &values[start(pass)..][..classes], label);
        }
        total += row_loss(&row, &mut weights);
        for (pass, probabilities) in row.probabilities.chunks_exact(classes).enumerate() {
            let nll = (weights[pass].nll / rows as f64) as f32;
            let kl = (weights[pass].kl / rows as f64) as f32;
            let uniform = kl / row.unmasked[pass] as f32;
            let gradient = &mut values[start(pass)..][..classes];
            for (gradient, p) in gradient.iter_mut().zip(probabilities) {
                let is_masked = *gradient == f32::NEG_INFINITY;
                *gradient = if is_masked {
                    0.0
                } else {
                    (nll + kl) * p - uniform
                };
            }
            gradient[label] -= nll;
        }
    }
    let gradient = Tensor::from_vec(values, logits.shape(), logits.device())?;
    Ok(Evaluation::new(
        total / rows as f64,
        gradient.to_dtype(logits.dtype())?,
    ))
}

pub(crate) fn sum(values: &[f32]) -> f32 {
    fold(values, 0.0, |a, b| a + b)
}

/// Folds in independent lanes, which the compiler turns into vector instructions.
fn fold(values: &[f32], start: f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let (chunks, rest) = values.as_chunks::<8>();
    let mut lanes = [start; 8];
    for chunk in chunks {
        for (lane, &value) in lanes.iter_mut().zip(chunk) {
            *lane = join(*lane, value);
        }
    }
    lanes.iter().chain(rest).fold(start, |a, &b| join(a, b))
}
