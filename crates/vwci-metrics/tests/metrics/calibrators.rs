//! Fitting, choosing, storing and applying calibrators.

use serde_json::{Value, json};
use vwci_metrics::{CalibrationPlan, Calibrator, Error, Method, Predictions, ScoreKind};

use crate::{assert_close, assert_refused, simulate, top_label};

/// Files of format version 1 must be read for ever: add to this fixture, never change it.
fn stored(name: &str) -> Value {
    let all: Value = serde_json::from_str(include_str!("../fixtures/calibrators-v1.json")).unwrap();
    all[name].clone()
}

fn nll(predictions: &Predictions) -> f64 {
    predictions.summary(15).unwrap().nll.unwrap()
}

#[test]
fn stored_calibrators_keep_their_meaning() {
    let row = Predictions::from_probabilities(vec![0.8, 0.2], 2, &[0]).unwrap();
    let softened = |confidence: f64| confidence * (1.0 - 1e-6) + 0.5e-6;
    for (name, confidence) in [
        ("temperature", 2.0 / 3.0),
        ("vector", 0.8 / (0.8 + 2.0 * 0.04)),
        ("matrix", 0.16 / (0.16 + 2.0 * 0.04)),
        ("isotonic", softened(0.6 / (0.6 + 0.2))),
        ("histogram", softened(0.3 / (0.3 + 0.2))),
        ("isotonic-top-label", softened(0.6)),
        ("histogram-top-label", softened(0.7)),
    ] {
        let calibrator = Calibrator::from_json(&format!("\u{feff}{}", stored(name))).unwrap();
        assert!(name.starts_with(calibrator.method().name()));
        assert_close(
            calibrator.apply(&row).unwrap().outcomes()[0].confidence(),
            confidence,
            1e-15,
        );
        assert_eq!(calibrator.to_json().parse::<Value>().unwrap(), stored(name));
    }
}

#[test]
fn damaged_files_are_refused() {
    for (name, key, value, word) in [
        ("temperature", "version", json!(2), "version 2"),
        ("temperature", "format", json!("other"), "\"other\""),
        ("temperature", "method", json!("platt"), "platt"),
        ("temperature", "temperature", json!(-1), "is -1"),
        (
            "temperature",
            "class_names",
            json!(["cat"]),
            "one name for each",
        ),
        ("vector", "method", json!("matrix"), "as many"),
        ("matrix", "classes", json!(u64::MAX), "as many"),
        ("isotonic", "classes", json!(3), "as many"),
        (
            "isotonic-top-label",
            "top_label",
            json!({"x": [], "y": []}),
            "as many",
        ),
        (
            "isotonic-top-label",
            "top_label",
            json!({"x": [1, 0], "y": [0, 1]}),
            "order",
        ),
        ("histogram", "per_class", json!([[2.0], [0.5]]), "range"),
    ] {
        let mut file = stored(name);
        file[key] = value;
        assert_refused(Calibrator::from_json(&file.to_string()), &[word]);
    }
    assert_refused(
        Calibrator::from_json("{\"format\": "),
        &["not a valid calibrator", "line 1"],
    );
}

#[test]
fn a_calibrator_refuses_other_classes() {
    let names = |names: [&str; 3]| names.map(String::from).to_vec();
    let rows = simulate(0, 100, 3, |_, z| z);
    let vector = Calibrator::fit(
        Method::Vector,
        &rows
            .clone()
            .with_class_names(names(["a", "b", "c"]))
            .unwrap(),
    )
    .unwrap();
    assert!(vector.apply(&rows).is_ok());
    assert_refused(
        vector.apply(&rows.with_class_names(names(["a", "c", "b"])).unwrap()),
        &["\"c\"", "index 1"],
    );
    assert_refused(
        vector.apply(&simulate(0, 9, 4, |_, z| z)),
        &["3 classes", "4"],
    );
    assert_refused(vector.apply(&top_label(&[(0.5, true)])), &["every class"]);
}

#[test]
fn a_given_temperature_must_be_positive() {
    for (temperature, word) in [
        (0.0, "is 0"),
        (-1.0, "is -1"),
        (f64::NAN, "is NaN"),
        (f64::INFINITY, "is inf"),
    ] {
        assert_refused(
            Calibrator::from_temperature(temperature),
            &["temperature", word],
        );
    }
    let halved = Calibrator::from_temperature(2.0).unwrap();
    assert_close(
        halved
            .probabilities(ScoreKind::Probabilities, vec![0.9, 0.1], 2)
            .unwrap()[1],
        0.25,
        1e-15,
    );
}

#[test]
fn masked_classes_do_not_move_the_temperature() {
    for mask in [f64::NEG_INFINITY, f64::from(f32::MIN), -1e9] {
        let held_out =
            Predictions::from_logits([9f64.ln(), 0.0, mask].repeat(4), 3, &[0, 0, 0, 1]).unwrap();
        assert_close(
            Calibrator::fit(Method::Temperature, &held_out)
                .unwrap()
                .temperature()
                .unwrap(),
            2.0,
            1e-9,
        );
    }
}

#[test]
fn a_fit_with_no_optimum_is_an_error() {
    let all_right = Predictions::from_logits(vec![1.0, 0.0, 0.0, 1.0], 2, &[0, 1]).unwrap();
    for method in [Method::Temperature, Method::Vector, Method::Matrix] {
        assert_eq!(
            Calibrator::fit(method, &all_right),
            Err(Error::TemperatureVanishes)
        );
    }
    let impossible = Predictions::from_probabilities(vec![1.0, 0.0, 0.4, 0.6], 2, &[1, 1]).unwrap();
    assert_refused(
        Calibrator::fit(Method::Temperature, &impossible),
        &["no finite optimum", "probability of 0"],
    );
    assert!(
        nll(&Calibrator::fit(Method::Vector, &impossible)
            .unwrap()
            .apply(&impossible)
            .unwrap())
            < 1.0
    );
}

#[test]
fn biases_recover_the_frequencies() {
    // With one row of scores, the best that any map can do is the labels' frequencies.
    let held_out =
        Predictions::from_logits([0.0, 2.0, 1.0].repeat(8), 3, &[0, 0, 0, 0, 0, 1, 1, 2]).unwrap();
    for &method in &Method::all()[2..] {
        let calibrator = CalibrationPlan::new(method)
            .penalty(1e-9)
            .fit(&held_out)
            .unwrap();
        let probabilities = calibrator
            .apply(&held_out)
            .unwrap()
            .probabilities(0)
            .unwrap();
        for (got, want) in probabilities.into_iter().zip([0.625, 0.25, 0.125]) {
            assert_close(got, want, 1e-5);
        }
    }
}

#[test]
fn isotonic_regression_pools_violators() {
    let held_out = top_label(&[
        (0.1, false),
        (0.2, true),
        (0.3, false),
        (0.4, false),
        (0.6, true),
        (0.6, false),
        (0.8, true),
    ]);
    let calibrator = Calibrator::fit(Method::Isotonic, &held_out).unwrap();
    for (given, want) in [
        (0.0, 0.0),
        (0.15, 1.0 / 6.0),
        (0.35, 1.0 / 3.0),
        (0.6, 0.5),
        (0.7, 0.75),
        (1.0, 1.0),
    ] {
        assert_close(
            calibrator
                .apply(&top_label(&[(given, true)]))
                .unwrap()
                .outcomes()[0]
                .confidence(),
            want,
            1e-6,
        );
    }
}

#[test]
fn auto_picks_the_method_that_undoes_the_distortion() {
    let truth = nll(&simulate(3, 4000, 4, |_, z| z));
    let plan = CalibrationPlan::new(Method::Auto);
    let sharpened = plan.run(&simulate(3, 4000, 4, |_, z| 2.5 * z)).unwrap();
    assert_close(sharpened.calibrator.temperature().unwrap(), 2.5, 0.12);
    let shifted = plan
        .run(&simulate(3, 4000, 4, |class, z| 2.5 * z + class as f64))
        .unwrap();
    assert!([Method::Vector, Method::Matrix].contains(&shifted.calibrator.method()));
    for calibration in [sharpened, shifted] {
        assert_eq!(calibration.candidates.len(), 5);
        assert!(calibration.before.nll.unwrap() > truth + 0.2);
        assert_close(calibration.after.unwrap().nll.unwrap(), truth, 0.005);
    }
    let rows: Vec<_> = (0..200)
        .map(|row| (0.9 + f64::from(row) / 2000.0, row % 2 == 0))
        .collect();
    let top = plan.run(&top_label(&rows)).unwrap();
    assert!(top.candidates.len() == 2 && top.after.unwrap().ece < 0.05);
}

#[test]
fn figures_after_come_from_rows_that_the_fit_did_not_see() {
    let held_out = simulate(4, 150, 5, |_, z| z);
    let calibration = CalibrationPlan::new(Method::Isotonic)
        .run(&held_out)
        .unwrap();
    assert_eq!(
        calibration.calibrator,
        Calibrator::fit(Method::Isotonic, &held_out).unwrap()
    );
    assert!(nll(&calibration.calibrator.apply(&held_out).unwrap()) < nll(&held_out));
    assert!(calibration.after.clone().unwrap().nll.unwrap() > nll(&held_out));
    let reversed = held_out.select((0..150).rev()).unwrap();
    assert_eq!(
        CalibrationPlan::new(Method::Isotonic)
            .run(&reversed)
            .unwrap()
            .after,
        calibration.after
    );
}

#[test]
fn a_fold_that_cannot_be_fitted_leaves_the_calibrator() {
    let one_mistake =
        Predictions::from_probabilities([0.9, 0.1].repeat(4), 2, &[0, 0, 0, 1]).unwrap();
    let calibration = CalibrationPlan::new(Method::Temperature)
        .run(&one_mistake)
        .unwrap();
    assert_close(calibration.calibrator.temperature().unwrap(), 2.0, 1e-9);
    assert_refused(calibration.after, &["fold 4 of 4", "no finite optimum"]);
}

#[test]
fn settings_and_names_are_checked() {
    let rows = simulate(0, 2, 300, |_, z| z);
    assert_refused(
        Calibrator::fit(Method::Matrix, &rows),
        &["300", "at most 256"],
    );
    assert_refused(
        CalibrationPlan::new(Method::Auto).folds(1).run(&rows),
        &["folds is 1"],
    );
    assert_refused(
        CalibrationPlan::new(Method::Vector).penalty(0.0).fit(&rows),
        &["penalty is 0"],
    );
    assert_eq!("Dirichlet".parse(), Ok(Method::Matrix));
    assert_refused(
        "platt".parse::<Method>(),
        &["\"platt\"", "temperature, vector"],
    );
}

#[test]
fn histogram_folds_that_would_fill_the_memory_are_left_out() {
    let logits = Vec::from_iter((0..4000).map(|place| f64::from(place % 7)));
    let held_out = Predictions::from_logits(logits, 40, &[0; 100]).unwrap();
    let plan = CalibrationPlan::new(Method::Histogram)
        .bins(10_000)
        .folds(100);
    let refusal = plan.run(&held_out).unwrap().after.unwrap_err().to_string();
    assert!(refusal.contains("use fewer folds or bins"), "{refusal}");
}
