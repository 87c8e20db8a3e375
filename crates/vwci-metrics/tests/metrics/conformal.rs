//! Conformal thresholds and sets worked by hand. Coverage is a property test.

use vwci_metrics::{
    Conformal, ConformalMethod, ConformalPlan, ConformalThreshold, Predictions, ScoreKind,
};

use crate::{assert_close, assert_refused, simulate};

fn threshold(rows: u32, miscoverage: f64) -> ConformalThreshold {
    let scores = (1..=rows)
        .rev()
        .map(|score| f64::from(score) / 10.0)
        .collect();
    ConformalThreshold::from_scores(scores, miscoverage).unwrap()
}

#[test]
fn the_rank_is_that_of_exact_arithmetic() {
    assert_eq!((threshold(9, 0.2).rank, threshold(9, 0.2).value), (8, 0.8));
    assert_eq!(threshold(24, 0.44).rank, 14);
    for rows in 1..200 {
        for percent in 1..100 {
            let exact = u32::div_ceil((rows + 1) * (100 - percent), 100);
            assert_eq!(
                threshold(rows, f64::from(percent) / 100.0).rank,
                exact as usize
            );
        }
    }
    assert_refused(
        ConformalThreshold::from_scores(vec![0.1], 1.0),
        &["miscoverage is 1"],
    );
}

#[test]
fn too_few_rows_give_full_sets_and_say_so() {
    for &method in ConformalMethod::all() {
        let conformal = ConformalPlan::new(method, 0.1)
            .fit(&simulate(0, 8, 5, |_, z| z))
            .unwrap();
        assert_eq!(conformal.threshold().rank, 9);
        let (summary, _) = conformal.evaluate(&simulate(1, 50, 5, |_, z| z)).unwrap();
        assert_eq!(
            (summary.trivial, summary.coverage, summary.mean_size),
            (true, 1.0, 5.0)
        );
    }
}

#[test]
fn sets_are_as_worked_by_hand() {
    // The label ranks second, so its score is 0.75 for APS and 0.875 with RAPS's penalty.
    let held_out =
        Predictions::from_probabilities([0.5, 0.25, 0.25].repeat(9), 3, &[1; 9]).unwrap();
    let plan = |method| {
        ConformalPlan::new(method, 0.2)
            .randomised(false)
            .rank_penalty(0.125, 1)
    };
    let rows = [[1.0, 0.0, 0.0, 0.0], [0.25; 4], [0.125, 0.25, 0.375, 0.25]];
    let wide =
        Predictions::from_probabilities([0.5, 0.25, 0.25, 0.0].repeat(9), 4, &[1; 9]).unwrap();
    let sets = |plan: ConformalPlan| {
        plan.fit(&wide)
            .unwrap()
            .sets(ScoreKind::Probabilities, rows.concat(), 4)
            .unwrap()
    };
    assert_eq!(
        sets(plan(ConformalMethod::Threshold)),
        [vec![0], vec![0, 1, 2, 3], vec![2, 1, 3]]
    );
    assert_eq!(
        sets(plan(ConformalMethod::Aps)),
        [vec![0], vec![0, 1, 2], vec![2, 1]]
    );
    assert_eq!(
        sets(plan(ConformalMethod::Raps)),
        [vec![0], vec![0, 1], vec![2, 1]]
    );
    assert!(sets(plan(ConformalMethod::Aps).allow_empty(true))[0].is_empty());

    for randomised in [false, true] {
        let aps = plan(ConformalMethod::Aps)
            .randomised(randomised)
            .fit(&held_out)
            .unwrap();
        assert!(aps.threshold().value < 1.0);
        assert_eq!(
            aps.sets(ScoreKind::Probabilities, vec![1.0, 0.0, 0.0], 3)
                .unwrap(),
            [[0]]
        );
        assert_refused(aps.evaluate(&wide), &["3 classes", "4"]);
    }
}

#[test]
fn cross_validation_measures_every_row_once() {
    let plan = ConformalPlan::new(ConformalMethod::Aps, 0.1).allow_empty(true);
    let summary = plan
        .cross_validate(&simulate(2, 5001, 8, |_, z| 2.0 * z))
        .unwrap()
        .0;
    assert_eq!(summary.rows, 5001);
    assert_close(summary.coverage, 0.9, 0.01);
}

#[test]
fn a_threshold_of_one_admits_every_last_class() {
    // Far more than a tenth of the labels rank last, where the whole probability is counted.
    let plan = ConformalPlan::new(ConformalMethod::Aps, 0.1).randomised(false);
    let conformal = plan.fit(&simulate(0, 200, 3, |_, z| -z)).unwrap();
    assert_eq!(conformal.threshold().value, 1.0);
    assert_eq!(
        conformal
            .evaluate(&simulate(1, 200, 3, |_, z| z))
            .unwrap()
            .0
            .mean_size,
        3.0
    );
}

const VERSION_1: &str = include_str!("../fixtures/conformal-v1.json");

#[test]
fn a_stored_predictor_of_version_1_gives_its_sets() {
    let conformal = Conformal::from_json(VERSION_1).unwrap();
    assert_eq!(conformal.class_names().unwrap(), ["cat", "dog", "fox"]);
    // From the likeliest class down, the scores are 0.5, 0.875, 1.25; 0.625, 1, 1.25; and 1, …
    let rows = [[0.25, 0.25, 0.5], [0.25, 0.625, 0.125], [1.0, 0.0, 0.0]];
    let sets = conformal.sets(ScoreKind::Probabilities, rows.concat(), 3);
    assert_eq!(sets.unwrap(), [vec![2, 0], vec![1], vec![]]);

    for (old, new, complaint) in [
        ("\"version\": 1", "\"version\": 3", "upgrade vwci"),
        ("vwci-conformal", "vwci-calibrator", "vwci-calibrator"),
        ("0.875", "null", "does not agree"),
        ("0.125", "-1", "rank penalty is -1"),
        (", \"fox\"", "", "one name for each class"),
    ] {
        let altered = Conformal::from_json(&VERSION_1.replace(old, new));
        assert_refused(altered, &[complaint]);
    }
}

#[test]
fn a_saved_predictor_is_restored_exactly() {
    let new = simulate(1, 300, 5, |_, z| z);
    for &method in ConformalMethod::all() {
        // Eight rows are too few, so their threshold is infinite.
        for rows in [8, 200] {
            let plan = ConformalPlan::new(method, 0.1).seed(u64::MAX);
            let fitted = plan.fit(&simulate(0, rows, 5, |_, z| z)).unwrap();
            let restored = Conformal::from_json(&fitted.to_json()).unwrap();
            assert_eq!(restored.threshold(), fitted.threshold());
            assert_eq!(restored.evaluate(&new), fitted.evaluate(&new));
        }
    }
}
