//! Tests of the public interface.

mod calibrators;
mod cases;
mod conformal;
mod decisions;
mod figures;
mod inputs;
mod properties;
#[cfg(feature = "read")]
mod read;
mod resampling;
mod rules;
mod weights;

use std::fmt::Debug;

use fastrand::Rng;
use vwci_metrics::{Predictions, Result};

#[track_caller]
fn assert_close(got: f64, want: f64, tolerance: f64) {
    assert!(
        (got - want).abs() <= tolerance,
        "got {got}, wanted {want} ± {tolerance}"
    );
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(!message.contains('\n'), "{message}");
    for word in words {
        assert!(
            message.contains(word),
            "{word:?} is missing from: {message}"
        );
    }
}

/// Top-label predictions from (confidence, whether it was right).
fn top_label(rows: &[(f64, bool)]) -> Predictions {
    let confidences: Vec<f64> = rows.iter().map(|row| row.0).collect();
    let labels: Vec<u8> = rows.iter().map(|row| u8::from(!row.1)).collect();
    Predictions::from_confidences(&confidences, &vec![0; rows.len()], &labels).unwrap()
}

/// Labels drawn from softmax(z), and a model that reports `distort(class, z)` for each logit z.
fn simulate(
    seed: u64,
    rows: usize,
    classes: usize,
    distort: impl Fn(usize, f64) -> f64,
) -> Predictions {
    let mut rng = Rng::with_seed(seed);
    let mut scores = Vec::new();
    let mut labels = Vec::new();
    for _ in 0..rows {
        let logits: Vec<f64> = (0..classes)
            .map(|_| 4.0 * (rng.f64() - rng.f64()))
            .collect();
        let mut left = rng.f64() * logits.iter().map(|logit| logit.exp()).sum::<f64>();
        let label = logits.iter().position(|logit| {
            left -= logit.exp();
            left < 0.0
        });
        labels.push(label.unwrap_or(0));
        scores.extend(
            logits
                .iter()
                .enumerate()
                .map(|(class, &logit)| distort(class, logit)),
        );
    }
    Predictions::from_logits(scores, classes, &labels).unwrap()
}
