//! What `monitor` warns of.

use vwci_eval::{CalibrateRequest, Input, MonitorRequest};

use crate::sure;

fn of_model(confidence: f64, model: &str) -> Input {
    Input {
        model: Some(model.to_owned()),
        ..sure(confidence)
    }
}

#[test]
fn a_calibrator_is_doubted_for_another_model_and_not_for_an_unlike_reference() {
    let fitted_on = of_model(0.99, "one");
    let request = MonitorRequest {
        calibrator: Some(CalibrateRequest::default().fit(&fitted_on).unwrap()),
        ..MonitorRequest::default()
    };
    let warnings = |model| {
        let found = request.run(&of_model(0.7, model), &of_model(0.99, model));
        found.unwrap().context.warnings
    };
    assert_eq!(warnings("one"), [""; 0]);
    assert!(warnings("another")[0].contains("fit it again"));
}
