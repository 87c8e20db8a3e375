//! What `monitor` warns of.

use vwci_eval::{CalibrateRequest, Input, MonitorRequest};
use vwci_metrics::Predictions;

/// Right in three rows of four, always with this confidence.
fn sure(confidence: f64, model: &str) -> Input {
    let probabilities = [confidence, 1.0 - confidence].repeat(200);
    let rows = Predictions::from_probabilities(probabilities, 2, &[0, 0, 0, 1].repeat(50));
    Input {
        model: Some(model.to_owned()),
        ..Input::new(confidence.to_string(), rows.unwrap())
    }
}

#[test]
fn a_calibrator_is_doubted_for_another_model_and_not_for_an_unlike_reference() {
    let fitted_on = sure(0.99, "one");
    let request = MonitorRequest {
        calibrator: Some(CalibrateRequest::default().fit(&fitted_on).unwrap()),
        ..MonitorRequest::default()
    };
    let warnings = |model| {
        let found = request.run(&sure(0.7, model), &sure(0.99, model));
        found.unwrap().context.warnings
    };
    assert_eq!(warnings("one"), [""; 0]);
    assert!(warnings("another")[0].contains("fit it again"));
}
