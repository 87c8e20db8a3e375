//! What must hold for any input.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use vwci_metrics::{
    Accumulator, CalibrationPlan, Calibrator, ClasswiseAccumulator, ConformalMethod, ConformalPlan,
    Method, Predictions, Resampling,
};

use crate::simulate;

type Rows = Vec<(Vec<f64>, usize)>;

/// Rows of these logits and any label. A few whole numbers make ties common.
fn rows(logit: impl Strategy<Value = f64> + Clone) -> impl Strategy<Value = Rows> {
    (2..6usize).prop_flat_map(move |classes| vec((vec(logit.clone(), classes), 0..classes), 2..60))
}

fn ordinary() -> impl Strategy<Value = f64> + Clone {
    prop_oneof![(0..3).prop_map(f64::from), -6.0..6.0]
}

fn shuffled_pair() -> impl Strategy<Value = (Rows, Rows)> {
    rows(ordinary()).prop_flat_map(|rows| (Just(rows.clone()), Just(rows).prop_shuffle()))
}

fn try_predictions(rows: &[(Vec<f64>, usize)]) -> vwci_metrics::Result<Predictions> {
    let (scores, labels): (Vec<_>, Vec<_>) = rows.iter().cloned().unzip();
    Predictions::from_logits(scores.concat(), scores[0].len(), &labels)
}

fn predictions(rows: &[(Vec<f64>, usize)]) -> Predictions {
    try_predictions(rows).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn row_order_changes_no_figure((first, second) in shuffled_pair(), bins in 1..20usize) {
        let figures = |rows: &Rows| {
            let predictions = predictions(rows);
            let resampling = Resampling::new().resamples(20).bins(bins);
            let conformal = ConformalPlan::new(ConformalMethod::Raps, 0.3).fit(&predictions).unwrap();
            (
                predictions.summary(bins),
                predictions.adaptive_reliability(bins),
                predictions.classwise(bins),
                predictions.class_summaries(),
                predictions.smooth_ece_at(0.1),
                predictions.top_k_accuracy(2),
                predictions.risk_coverage(),
                resampling.intervals(&predictions),
                resampling.perfect_calibration(&predictions),
                conformal.threshold(),
                conformal.evaluate(&predictions),
            )
        };
        prop_assert_eq!(figures(&first), figures(&second));
    }

    #[test]
    fn row_order_changes_no_calibrator((first, second) in shuffled_pair()) {
        let first = predictions(&first);
        let second = predictions(&second);
        for method in [Method::Temperature, Method::Isotonic, Method::Histogram] {
            prop_assert_eq!(Calibrator::fit(method, &first), Calibrator::fit(method, &second));
        }
        // These are found by iteration on floating-point sums, so they agree only closely.
        for method in [Method::Vector, Method::Matrix, Method::Platt, Method::Beta, Method::Structured] {
            let nll = |held_out| Calibrator::fit(method, held_out)?.apply(&first)?.summary(15);
            match (nll(&first), nll(&second)) {
                (Ok(a), Ok(b)) => prop_assert!((a.nll.unwrap() - b.nll.unwrap()).abs() <= 1e-6),
                (a, b) => prop_assert_eq!(a, b),
            }
        }
    }

    #[test]
    fn batch_size_changes_nothing(rows in rows(ordinary()), size in 1..30usize, bins in 1..20usize) {
        let whole = predictions(&rows);
        let empty = (Accumulator::new(bins)?, ClasswiseAccumulator::new(whole.classes(), bins)?);
        let mut workers = [empty.clone(), empty];
        for (index, batch) in rows.chunks(size).map(predictions).enumerate() {
            workers[index % 2].0.add(&batch);
            workers[index % 2].1.add(&batch)?;
        }
        let [(mut basic, mut classwise), other] = workers;
        basic.merge(&other.0)?;
        classwise.merge(&other.1)?;
        prop_assert_eq!(basic.summary(), whole.summary(bins));
        prop_assert_eq!(classwise.classwise(), whole.classwise(bins));
    }

    #[test]
    fn no_temperature_beats_the_fitted_one(rows in rows(ordinary()), scale in -8..8i32) {
        let scaled = |(logits, label): &(Vec<f64>, usize)| {
            (logits.iter().map(|logit| logit * 10f64.powi(scale)).collect(), *label)
        };
        let held_out = predictions(&rows.iter().map(scaled).collect::<Rows>());
        match Calibrator::fit(Method::Temperature, &held_out) {
            Ok(fitted) => {
                let nll = |factor: f64| {
                    let calibrator = Calibrator::from_temperature(factor * fitted.temperature().unwrap());
                    calibrator.unwrap().apply(&held_out).unwrap().summary(15).unwrap().nll.unwrap()
                };
                prop_assert!(nll(1.0) <= nll(0.999).min(nll(1.001)) + 1e-14);
            }
            Err(error) => prop_assert!(error.to_string().contains("no finite optimum")),
        }
    }

    #[test]
    fn extreme_logits_give_figures_or_errors(
        rows in rows(prop_oneof![
            6 => ordinary(),
            1 => prop::sample::select(vec![f64::NEG_INFINITY, f64::MIN, f64::MAX, -3e38, 1e-300, -0.0, 750.0]),
        ]),
    ) {
        // Only a row with no finite logit may be refused.
        let (usable, ruled_out): (Rows, Rows) =
            rows.iter().cloned().partition(|(logits, _)| logits.iter().any(|logit| logit.is_finite()));
        prop_assert_eq!(try_predictions(&rows).is_ok(), ruled_out.is_empty());
        prop_assume!(usable.len() >= 2);
        let held_out = predictions(&usable);
        // Such a logit may stall a search for the optimum.
        let is_huge = usable.iter().flat_map(|row| &row.0).any(|logit| (1e38..=f64::MAX).contains(&logit.abs()));
        let is_excused = |error: String| {
            error.contains("no finite optimum") || is_huge && error.contains("did not converge")
        };
        for &method in Method::all() {
            // Counting and a prior on the slope always work, so the others must give figures.
            let is_scaling = matches!(method, Method::Temperature | Method::Vector | Method::Matrix);
            let calibration = match CalibrationPlan::new(method).run(&held_out) {
                Err(error) if is_scaling && is_excused(error.to_string()) => continue,
                fitted => fitted?,
            };
            prop_assert!(is_scaling || calibration.after.is_ok(), "{:?}", calibration.after);
            prop_assert_eq!(&Calibrator::from_json(&calibration.calibrator.to_json())?, &calibration.calibrator);
            for summary in [Ok(calibration.before), calibration.after].into_iter().flatten() {
                prop_assert!((0.0..=1.0).contains(&summary.ece) && summary.nll.unwrap() >= 0.0);
                prop_assert!((0.0..=2.0 + 1e-12).contains(&summary.brier.unwrap()));
            }
        }
    }

    /// The mean coverage over 100 trials of 49 held-out and 50 new rows has a standard error of at
    /// most 0.01, and is exactly 1 − miscoverage in expectation where sets may be empty.
    #[test]
    fn conformal_sets_reach_their_coverage(
        method in prop::sample::select(ConformalMethod::all()),
        miscoverage in prop::sample::select(vec![0.02, 0.1, 0.2, 0.4]),
        sharpness in 0.2..2.0,
        classes in 2..12usize,
        (randomised, allow_empty, seed) in any::<(bool, bool, u32)>(),
    ) {
        let plan = ConformalPlan::new(method, miscoverage).randomised(randomised).allow_empty(allow_empty);
        let all = simulate(seed.into(), 9900, classes, |_, z| sharpness * z);
        let mut coverage = 0.0;
        for start in (0..9900).step_by(99) {
            let conformal = plan.fit(&all.select(start..start + 49)?)?;
            let (summary, _) = conformal.evaluate(&all.select(start + 49..start + 99)?)?;
            coverage += summary.coverage / 100.0;
        }
        let slack = 4.0 * (miscoverage * (1.0 - miscoverage) / 2500.0f64).sqrt();
        prop_assert!(coverage >= 1.0 - miscoverage - slack, "{coverage}");
        // Unrandomised scores tie at 1 for the last class, which can only add coverage.
        if allow_empty && randomised {
            prop_assert!(coverage <= 1.0 - miscoverage + slack, "{coverage}");
        }
    }
}
