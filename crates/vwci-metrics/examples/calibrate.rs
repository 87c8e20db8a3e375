//! Fits one calibrator and applies it to new rows, for `tests/metrics/calibrators.py`.
//!
//! Reads an [`Input`] as JSON from stdin, and prints the method that was fitted and the new rows'
//! probabilities.

use serde::Deserialize;
use serde_json::json;
use vwci_metrics::{CalibrationPlan, Method, Predictions, Result, ScoreKind};

#[derive(Deserialize)]
struct Input {
    method: Method,
    penalty: Option<f64>,
    logits: Vec<Vec<f64>>,
    labels: Vec<i64>,
    weights: Option<Vec<f64>>,
    new: Vec<Vec<f64>>,
    /// Whether each row holds the log-probabilities that the top label is wrong and right.
    is_top_label: bool,
}

fn top_label(logits: &[Vec<f64>], labels: &[i64]) -> Result<Predictions> {
    let confidences: Vec<_> = logits.iter().map(|row| row[1].exp()).collect();
    Predictions::from_confidences(&confidences, &vec![1; labels.len()], labels)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let input: Input = serde_json::from_reader(std::io::stdin().lock())?;
    let classes = input.logits.first().map_or(0, Vec::len);
    let mut held_out = if input.is_top_label {
        top_label(&input.logits, &input.labels)?
    } else {
        Predictions::from_logits(input.logits.concat(), classes, &input.labels)?
    };
    if let Some(weights) = &input.weights {
        held_out = held_out.with_weights(weights)?;
    }
    let plan = CalibrationPlan::new(input.method).penalty(input.penalty.unwrap_or(1.0));
    let calibrator = plan.fit(&held_out)?;
    let probabilities = if input.is_top_label {
        let new = calibrator.apply(&top_label(&input.new, &vec![1; input.new.len()])?)?;
        let confidences = new.outcomes().iter().map(|row| row.confidence());
        confidences.flat_map(|right| [1.0 - right, right]).collect()
    } else {
        calibrator.probabilities(ScoreKind::Logits, input.new.concat(), classes)?
    };
    let method = calibrator.method();
    println!(
        "{}",
        json!({"method": method, "probabilities": probabilities})
    );
    Ok(())
}
