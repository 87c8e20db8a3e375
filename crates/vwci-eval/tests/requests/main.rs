//! The requests of `vwci-eval`, and their results.

mod json;
mod monitor;

use vwci_eval::Input;
use vwci_metrics::Predictions;

/// Right in three rows of four, always with this confidence.
fn sure(confidence: f64) -> Input {
    let probabilities = [confidence, 1.0 - confidence].repeat(200);
    let rows = Predictions::from_probabilities(probabilities, 2, &[0, 0, 0, 1].repeat(50));
    Input::new(confidence.to_string(), rows.unwrap())
}
