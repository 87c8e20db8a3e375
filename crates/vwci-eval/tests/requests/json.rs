//! Results are their JSON, and requests can be given as JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use vwci_eval::{CalibrateRequest, CompareRequest, ConformalRequest, EvaluateRequest};

use crate::sure;

fn request<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

/// The JSON of a result, which must read back as the same result.
fn round_trip<T: Serialize + DeserializeOwned>(result: T) -> Value {
    let text = serde_json::to_string(&result).unwrap();
    let again: T = serde_json::from_str(&text).unwrap();
    assert_eq!(serde_json::to_string(&again).unwrap(), text);
    text.parse().unwrap()
}

#[test]
fn every_result_reads_back_even_with_infinite_figures() {
    // Certainty makes the NLL infinite.
    for confidence in [0.9, 1.0] {
        let input = sure(confidence);
        let is_gap = |ece: &Value| (ece.as_f64().unwrap() - (confidence - 0.75)).abs() < 1e-12;

        let mut evaluate: EvaluateRequest =
            request(json!({"bins": 4, "top_k": [2], "max_error": 0.3}));
        evaluate.ood = Some(sure(0.6));
        let found = round_trip(evaluate.run(&input).unwrap());
        assert!(is_gap(&found["ece"]) && found["bins"] == 4 && found["ood"][0]["auroc"] == 1.0);

        let calibrate: CalibrateRequest = request(json!({"method": "auto"}));
        let found = round_trip(calibrate.run(&input, Some(&input)).unwrap().1);
        assert!(is_gap(&found["test"]["before"]["ece"]));

        let conformal: ConformalRequest = request(json!({"coverage": 0.999}));
        let (_, found) = conformal.run(&input, None).unwrap();
        assert!(found.context.warnings[0].contains("too few"));
        assert_eq!(round_trip(found)["threshold"]["value"], Value::Null);

        let compare: CompareRequest = request(json!({"resamples": 20}));
        let found = round_trip(compare.run(&[sure(0.75), input]).unwrap());
        assert!(is_gap(&found["models"][1]["difference"]["ece"]["estimate"]));
    }
}

#[test]
fn impossible_requests_are_errors() {
    assert!(CompareRequest::default().run(&[]).is_err());
    for json in [
        json!({"bins": 0}),
        json!({"level": 2}),
        json!({"top_k": [0]}),
        json!({"max_error": 2}),
    ] {
        assert!(request::<EvaluateRequest>(json).run(&sure(0.9)).is_err());
    }
}
