//! Rules with a promised error rate, and conformal sets for each class.

use fastrand::Rng;
use vwci_metrics::{
    Calibrator, Conformal, ConformalMethod, ConformalPlan, Predictions, Rule, RulePlan, ScoreKind,
};

use crate::{assert_close, assert_refused, simulate, top_label};

/// From the most confident down, wrong at these places.
fn ranked(rows: usize, wrong: &[usize]) -> Predictions {
    let row = |place| (1.0 - place as f64 / 1000.0, !wrong.contains(&place));
    top_label(&(1..=rows).map(row).collect::<Vec<_>>())
}

#[test]
fn a_promise_needs_114_right_rows_for_two_percent() {
    // 0.98¹¹³ = 0.102 and 0.98¹¹⁴ = 0.09995.
    let plan = RulePlan::new(0.02);
    assert_eq!(plan.least_rows(), 114);
    let few = plan.fit(&ranked(113, &[])).unwrap();
    let enough = plan.fit(&ranked(114, &[])).unwrap();
    assert_eq!(
        (
            few.promise().threshold,
            few.promise().risk,
            few.answers(1.0)
        ),
        (None, None, false)
    );
    assert_eq!(plan.rows_needed(&ranked(113, &[])), Ok(Some(114)));
    assert_eq!(plan.rows_needed(&ranked(20, &[1])), Ok(None));
    assert_eq!(
        (enough.promise().threshold, enough.promise().coverage),
        (Some(0.0), 1.0)
    );
    assert_close(
        enough.promise().risk_bound.unwrap(),
        1.0 - 0.1f64.powf(1.0 / 114.0),
        1e-10,
    );
}

#[test]
fn a_sequence_ends_at_its_first_failure() {
    // One error passes only from 194 rows on: 0.98¹⁹⁴ + 194 × 0.02 × 0.98¹⁹³ = 0.098.
    let answered = |wrong| {
        let promise = RulePlan::new(0.02)
            .fit(&ranked(250, &[wrong]))
            .unwrap()
            .promise();
        (promise.coverage * 250.0).round()
    };
    assert_eq!(
        [100, 150, 193, 194].map(answered),
        [0.0, 149.0, 192.0, 250.0]
    );
}

#[test]
fn a_later_start_survives_an_early_mistake() {
    let wrong: Vec<_> = [1, 2].into_iter().chain(701..=900).collect();
    let promise = RulePlan::new(0.05)
        .fit(&ranked(900, &wrong))
        .unwrap()
        .promise();
    assert!(
        (700.0..740.0).contains(&(promise.coverage * 900.0)),
        "{promise:?}"
    );
}

#[test]
fn tied_rows_are_answered_together_at_a_round_threshold() {
    let rows = [
        vec![(0.987_654, true); 200],
        vec![(0.912, true); 90],
        vec![(0.912, false); 60],
    ];
    let rule = RulePlan::new(0.02).fit(&top_label(&rows.concat())).unwrap();
    assert_eq!(rule.promise().threshold, Some(0.98));
}

#[test]
fn the_promise_is_true_as_often_as_its_level() {
    // A row of confidence c, uniform from 0.5 to 1, is right with that chance. So the true risk above
    // a threshold t is (1 − t) / 2.
    let mut rng = Rng::with_seed(1);
    for (rows, limit) in [(150, 0.1), (1000, 0.1), (1000, 0.05)] {
        let mut broken = 0;
        let mut coverage = 0.0;
        for _ in 0..1000 {
            let draw = |_| {
                let confidence = 0.5 + rng.f64() / 2.0;
                (confidence, rng.f64() < confidence)
            };
            let promise = RulePlan::new(limit)
                .fit(&top_label(&(0..rows).map(draw).collect::<Vec<_>>()))
                .unwrap()
                .promise();
            broken += usize::from(
                promise
                    .threshold
                    .is_some_and(|least| (1.0 - least) / 2.0 > limit),
            );
            coverage += promise.coverage / 1000.0;
        }
        // The best threshold answers 4 × limit of the rows, and a rule that never answers is no use.
        assert!(
            broken <= 100 && coverage > limit / 4.0,
            "{rows} rows: {broken} broken, {coverage} answered"
        );
    }
}

#[test]
fn a_stored_rule_holds_its_calibrator_and_classes() {
    let text = include_str!("../fixtures/rule-v1.json");
    let rule = Rule::from_json(text).unwrap();
    assert_eq!(Rule::from_json(&rule.to_json()).unwrap(), rule);
    // A temperature of 2 turns 0.9 into 0.75, and 0.8 into 2/3.
    let rows =
        Predictions::from_probabilities(vec![0.9, 0.1, 0.8, 0.2, 0.1, 0.9], 2, &[0, 0, 0]).unwrap();
    let effect = rule.effect(&rule.calibrate(&rows).unwrap());
    assert_eq!(
        (effect.answered, effect.errors, effect.risk, effect.broken),
        (2, 1, Some(0.5), true)
    );

    let swapped = rows
        .clone()
        .with_class_names(vec!["dog".into(), "cat".into()])
        .unwrap();
    assert_refused(rule.calibrate(&swapped), &["same order"]);
    assert_refused(
        rule.calibrate(&simulate(0, 5, 3, |_, z| z)),
        &["2 classes in the rule"],
    );
    assert_refused(
        Rule::from_json(&text.replacen("\"version\": 1", "\"version\": 3", 1)),
        &["version 3", "upgrade"],
    );
    assert_refused(Rule::from_json(&text.replace("0.7,", "7,")), &["threshold"]);
    assert_refused(RulePlan::new(0.0).fit(&rows), &["above 0"]);
    assert_refused(RulePlan::new(0.1).level(0.1).fit(&rows), &["level"]);
    assert_refused(
        RulePlan::new(0.1).fit(&rows.with_weights(&[1.0, 2.0, 3.0]).unwrap()),
        &["weights"],
    );
}

#[test]
fn version_2_of_a_rule_has_a_threshold_for_each_class() {
    let rule = Rule::from_json(include_str!("../fixtures/rule-v2.json")).unwrap();
    assert_eq!(Rule::from_json(&rule.to_json()).unwrap(), rule);
    let answers = |confidence| [0, 1, 2].map(|class| rule.answers_class(class, confidence));
    assert_eq!(answers(0.7), [true, false, false]);
    assert_eq!(answers(1.0), [true, true, false]);
}

#[test]
fn a_rule_for_each_class_holds_for_an_overconfident_one() {
    let biased = |seed| simulate(seed, 20_000, 4, |class, z| z + 1.0 * f64::from(class == 3));
    let new = biased(2);
    let risk_of_class_3 = |per_class| {
        let plan = RulePlan::new(0.3).per_class(per_class);
        let rule = plan.fit(&biased(1)).unwrap();
        let named = (0..new.rows()).filter(|&row| new.outcomes()[row].predicted() == 3);
        rule.effect(&new.select(named).unwrap()).risk.unwrap()
    };
    assert!(risk_of_class_3(false) > 0.33);
    assert!((0.2..0.31).contains(&risk_of_class_3(true)));
}

#[test]
fn thresholds_for_each_class_cover_a_neglected_one() {
    let biased = |seed| simulate(seed, 6000, 4, |class, z| z - 2.5 * f64::from(class == 3));
    let lowest = |per_class| {
        let plan = ConformalPlan::new(ConformalMethod::Threshold, 0.1).per_class(per_class);
        let (_, classes) = plan.fit(&biased(1)).unwrap().evaluate(&biased(2)).unwrap();
        classes
            .iter()
            .map(|class| class.summary.coverage)
            .fold(1.0, f64::min)
    };
    assert!(lowest(false) < 0.8);
    assert_close(lowest(true), 0.9, 0.03);
}

#[test]
fn version_2_of_a_conformal_predictor_opens() {
    let conformal = Conformal::from_json(include_str!("../fixtures/conformal-v2.json")).unwrap();
    assert_eq!(
        conformal.calibrator(),
        Some(&Calibrator::from_temperature(2.0).unwrap())
    );
    // Class 0 needs a calibrated 0.7, and class 1 is in every set.
    for conformal in [
        Conformal::from_json(&conformal.to_json()).unwrap(),
        conformal,
    ] {
        let sets = conformal.sets(ScoreKind::Probabilities, vec![0.9, 0.1, 0.8, 0.2], 2);
        assert_eq!(sets.unwrap(), [vec![0, 1], vec![1]]);
    }
}
