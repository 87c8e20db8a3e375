//! Fitting, choosing, storing and applying calibrators.

use serde_json::{Value, json};
use vwci_metrics::{CalibrationPlan, Calibrator, Error, Method, Predictions, ScoreKind};

use crate::{assert_close, assert_refused, simulate, top_label};

/// Files of format version 2, which added Platt, beta and structured scaling.
const VERSION_2: &str = r#"{
  "platt": {
    "format": "vwci-calibrator", "version": 2, "classes": 2,
    "method": "platt", "weights": [2.0, 2.0], "biases": [0.0, 0.6931471805599453]
  },
  "beta-top-label": {
    "format": "vwci-calibrator", "version": 2,
    "method": "beta", "weights": [1.0, 2.0], "biases": [0.0, 0.0], "top_label": true
  },
  "structured": {
    "format": "vwci-calibrator", "version": 2, "classes": 2,
    "method": "structured", "weights": [1.0, 1.0, 0.0, 2.0], "biases": [0.0, 0.0],
    "floor": -0.6931471805599453
  }
}"#;

/// Files of every format version must be read for ever: add to these fixtures, never change them.
fn stored(name: &str) -> Value {
    let versions = [include_str!("../fixtures/calibrators-v1.json"), VERSION_2];
    let find = |text: &str| text.parse::<Value>().unwrap().get(name).cloned();
    versions.into_iter().find_map(find).unwrap()
}

fn auto(held_out: &Predictions) -> Calibrator {
    Calibrator::fit(Method::Auto, held_out).unwrap()
}

/// Two classes in turn, whose log-odds are `score` of a bell curve about ±`distance` / 2, with a
/// variance of 1.
fn two_bells(seed: u64, rows: usize, distance: f64, score: impl Fn(f64) -> f64) -> Predictions {
    let mut rng = fastrand::Rng::with_seed(seed);
    let labels: Vec<_> = (0..rows).map(|row| (row % 2) as u8).collect();
    let logits: Vec<_> = labels
        .iter()
        .flat_map(|&label| {
            let noise: f64 = (0..12).map(|_| rng.f64() - 0.5).sum();
            [0.0, score(noise + distance * (f64::from(label) - 0.5))]
        })
        .collect();
    Predictions::from_logits(logits, 2, &labels).unwrap()
}

fn top_label_of(predictions: &Predictions) -> Predictions {
    let rows = predictions.outcomes().iter();
    top_label(
        &rows
            .map(|row| (row.confidence(), row.is_correct()))
            .collect::<Vec<_>>(),
    )
}

/// The largest difference between the confidences that two calibrators give to `rows`.
fn largest_gap(first: &Calibrator, second: &Calibrator, rows: &Predictions) -> f64 {
    let [first, second] = [first, second].map(|calibrator| calibrator.apply(rows).unwrap());
    let pairs = first.outcomes().iter().zip(second.outcomes());
    let gaps = pairs.map(|(a, b)| (a.confidence() - b.confidence()).abs());
    gaps.max_by(f64::total_cmp).unwrap()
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
        ("platt", 0.64 / (0.64 + 2.0 * 0.04)),
        ("beta-top-label", 0.64 / (0.64 + 0.2)),
        ("structured", 0.4 / (0.4 + 0.25)),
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
        ("temperature", "version", json!(3), "version 3"),
        ("platt", "version", json!(1), "newer than"),
        ("platt", "weights", json!([1, 2, 3]), "as many"),
        ("platt", "top_label", json!(true), "as many"),
        ("structured", "floor", json!(1), "range"),
        ("vector", "floor", json!(-5), "range"),
        ("temperature", "format", json!("other"), "\"other\""),
        ("temperature", "method", json!("spline"), "spline"),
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
            // These three stop within 1e-7 of the least NLL.
            let stops_early = [Method::Platt, Method::Beta, Method::Structured].contains(&method);
            assert_close(got, want, if stops_early { 5e-4 } else { 1e-5 });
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
    assert!(shifted.calibrator.affine().is_some());
    for calibration in [sharpened, shifted] {
        assert_eq!(calibration.candidates.len(), 4);
        assert!(calibration.before.nll.unwrap() > truth + 0.2);
        assert_close(calibration.after.unwrap().nll.unwrap(), truth, 0.005);
    }
    let rows: Vec<_> = (0..200)
        .map(|row| (0.9 + f64::from(row) / 2000.0, row % 2 == 0))
        .collect();
    let top = plan.run(&top_label(&rows)).unwrap();
    assert!(top.candidates.len() == 3 && top.after.unwrap().ece < 0.05);
}

#[test]
fn auto_takes_a_curve_where_no_scaling_fits() {
    let rows = (0..4000).map(|row| {
        let step = row % 40;
        let draw = row / 40;
        let percent = [5, 45, 50, 95][step / 10];
        (0.5 + step as f64 / 81.0, draw < percent)
    });
    let calibrator = auto(&top_label(&rows.collect::<Vec<_>>()));
    assert!([Method::Isotonic, Method::Histogram].contains(&calibrator.method()));
}

#[test]
fn a_class_with_no_rows_is_not_pushed_down() {
    let all = simulate(5, 6000, 12, |class, z| 2.0 * z + (class % 2) as f64);
    let rows_of = |rows: std::ops::Range<usize>, absent: bool| {
        let kept = rows.filter(|&row| (all.outcomes()[row].label() < 4) == absent);
        all.select(kept).unwrap()
    };
    let held_out = rows_of(0..3000, false);
    let unseen = rows_of(3000..6000, true);
    let weights = all.outcomes().iter().map(|row| f64::from(row.label() >= 4));
    let weightless = all
        .clone()
        .with_weights(&weights.collect::<Vec<_>>())
        .unwrap();
    let recall = |rows: &Predictions| rows.summary(15).unwrap().accuracy;
    for held_out in [held_out, weightless] {
        let after = |method| {
            recall(
                &Calibrator::fit(method, &held_out)
                    .unwrap()
                    .apply(&unseen)
                    .unwrap(),
            )
        };
        assert!(after(Method::Vector) < 0.1);
        for method in [
            Method::Auto,
            Method::Platt,
            Method::Beta,
            Method::Structured,
        ] {
            assert!(after(method) > recall(&unseen) - 0.03, "{method}");
        }
    }
}

#[test]
fn auto_copes_with_few_mistakes_or_none() {
    // The true log-odds are the distance times the score. The second model's threshold is off.
    for (distance, scale, offset, mistakes) in [(7.0, 1.0, 0.0, false), (5.0, 0.5, 1.0, true)] {
        let rows = |seed, rows| two_bells(seed, rows, distance, |x| scale * x + offset);
        let held_out = rows(0, 250);
        assert_eq!(held_out.summary(15).unwrap().accuracy < 1.0, mistakes);
        let calibrator = auto(&held_out);
        assert!(calibrator.affine().is_some());
        let truth = nll(&two_bells(1, 20_000, distance, |x| distance * x));
        assert_close(
            nll(&calibrator.apply(&rows(1, 20_000)).unwrap()),
            truth,
            0.01,
        );
    }
    let all_right = top_label(&[(0.7, true); 100]);
    let confidence = auto(&all_right).apply(&all_right).unwrap().outcomes()[0].confidence();
    assert!((0.9..0.9999).contains(&confidence), "{confidence}");
}

#[test]
fn auto_undoes_confused_classes() {
    // Each odd class's logit takes in the one before it.
    let last = std::cell::Cell::new(0.0);
    let confuse = |class, z| z + last.replace(z) * (class % 2) as f64;
    let held_out = simulate(6, 1000, 9, confuse);
    let new = simulate(7, 5000, 9, confuse);
    let after = |method| {
        nll(&Calibrator::fit(method, &held_out)
            .unwrap()
            .apply(&new)
            .unwrap())
    };
    assert!(after(Method::Auto) < after(Method::Vector) - 0.1);
    assert!(after(Method::Auto) < after(Method::Matrix));
}

#[test]
fn a_floor_keeps_sure_mistakes_from_flattening_the_rest() {
    // Calibrated at 60% and at 90%, but no better where it is certain.
    let rows = [(0.6, 60), (0.9, 90), (1.0, 95)].map(|(confidence, right)| {
        (0..1000)
            .map(|row| (confidence, row % 100 < right))
            .collect::<Vec<_>>()
    });
    let held_out = top_label(&rows.concat());
    let ece = |method| {
        let calibrator = Calibrator::fit(method, &held_out).unwrap();
        assert!(calibrator.is_top_label_only() && calibrator.affine().is_none());
        calibrator
            .apply(&held_out)
            .unwrap()
            .summary(100)
            .unwrap()
            .ece
    };
    assert!(ece(Method::Structured) < 0.01);
    assert!(ece(Method::Platt) > 0.05);
}

#[test]
fn a_large_penalty_leaves_a_temperature() {
    let held_out = simulate(2, 500, 3, |class, z| 2.0 * z + class as f64);
    let temperature = Calibrator::fit(Method::Temperature, &held_out).unwrap();
    for method in [Method::Vector, Method::Platt, Method::Beta] {
        let held = CalibrationPlan::new(method).penalty(1e9).fit(&held_out);
        assert_close(
            largest_gap(&held.unwrap(), &temperature, &held_out),
            0.0,
            1e-3,
        );
    }
}

#[test]
fn many_classes_get_no_full_matrix() {
    for (rows, classes, weights) in [(50, 5, 25), (49, 5, 5), (1290, 129, 129)] {
        let calibrator = Calibrator::fit(Method::Structured, &simulate(0, rows, classes, |_, z| z));
        assert_eq!(calibrator.unwrap().affine().unwrap().weights.len(), weights);
    }
}

#[test]
fn whole_weights_fit_as_repeated_rows_do() {
    let scored = simulate(8, 600, 3, |class, z| 2.0 * z + class as f64);
    for rows in [top_label_of(&scored), scored] {
        let times = |row: usize| {
            row % 3
                * if rows.outcomes()[row].is_correct() {
                    1
                } else {
                    3
                }
        };
        let weights: Vec<_> = (0..600).map(|row| times(row) as f64).collect();
        let weighted = rows.clone().with_weights(&weights).unwrap();
        let repeated = rows
            .select((0..600).flat_map(|row| vec![row; times(row)]))
            .unwrap();
        for &method in &Method::all()[1..] {
            // Repeated rows count as more evidence against a penalty.
            let fit = |rows| CalibrationPlan::new(method).penalty(1e-9).fit(rows);
            let Ok(plain) = fit(&rows) else { continue };
            let by_weight = fit(&weighted).unwrap();
            let by_repeat = fit(&repeated).unwrap();
            let tolerance = match method {
                // The floors that are tried depend on the number of rows.
                Method::Structured => 0.06,
                Method::Platt | Method::Beta => 2e-3,
                Method::Vector | Method::Matrix => 1e-5,
                _ => 1e-9,
            };
            assert_close(largest_gap(&by_weight, &by_repeat, &rows), 0.0, tolerance);
            assert!(largest_gap(&by_weight, &plain, &rows) > 0.2, "{method}");
        }
    }
}

#[test]
fn a_row_of_no_weight_changes_no_fit() {
    // The last row is certain and wrong, which would leave a temperature no optimum.
    let scores = [[0.9, 0.1].repeat(4), [0.2, 0.8].repeat(2), vec![1.0, 0.0]].concat();
    let all = Predictions::from_probabilities(scores, 2, &[0, 0, 0, 1, 1, 1, 1]).unwrap();
    let rest = all.select(0..6).unwrap();
    let weighted = all
        .with_weights(&[2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 0.0])
        .unwrap();
    for &method in &Method::all()[1..] {
        assert_eq!(
            Calibrator::fit(method, &weighted).unwrap(),
            Calibrator::fit(method, &rest).unwrap()
        );
    }
}

#[test]
fn candidates_are_ranked_by_weighted_loss() {
    // Three rows in four are right, but half of the weight.
    let rows = [(0.9, true), (0.9, true), (0.9, true), (0.9, false)].repeat(50);
    let held_out = top_label(&rows)
        .with_weights(&[1.0, 1.0, 1.0, 3.0].repeat(50))
        .unwrap();
    let calibration = CalibrationPlan::new(Method::Auto).run(&held_out).unwrap();
    for candidate in calibration.candidates {
        assert_close(candidate.loss, 2f64.ln(), 1e-3);
    }
}

#[test]
fn there_are_no_more_folds_than_groups() {
    let held_out = simulate(9, 90, 3, |_, z| z)
        .with_groups(&["a", "b", "c"].repeat(30))
        .unwrap();
    assert_eq!(
        CalibrationPlan::new(Method::Auto)
            .run(&held_out)
            .unwrap()
            .folds,
        3
    );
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
        "spline".parse::<Method>(),
        &["\"spline\"", "temperature, vector"],
    );
}

#[test]
fn histogram_folds_that_would_fill_the_memory_are_left_out() {
    let logits: Vec<_> = (0..4000).map(|place| f64::from(place % 7)).collect();
    let held_out = Predictions::from_logits(logits, 40, &[0; 100]).unwrap();
    let plan = CalibrationPlan::new(Method::Histogram)
        .bins(10_000)
        .folds(100);
    let refusal = plan.run(&held_out).unwrap().after.unwrap_err().to_string();
    assert!(refusal.contains("use fewer folds or bins"), "{refusal}");
}
