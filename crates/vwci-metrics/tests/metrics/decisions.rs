//! Priors, costs, confusions and shifts.

use vwci_metrics::{Predictions, Shift};

use crate::{assert_close, assert_refused, simulate};

#[test]
fn confusions_and_auroc_match_hand_arithmetic() {
    let positive = [0.1, 0.4, 0.4, 0.8, 0.7];
    let scores: Vec<_> = positive.iter().flat_map(|p| [1.0 - p, *p]).collect();
    let rows = Predictions::from_probabilities(scores, 2, &[0, 0, 1, 1, 0]).unwrap();
    // Of six pairs, the positive wins four and ties one.
    assert_eq!(
        rows.positive_class().unwrap().confidence_auroc(),
        Some(0.75)
    );
    let found: Vec<_> = rows
        .confusions()
        .iter()
        .map(|c| (c.label, c.predicted, c.rows, c.share))
        .collect();
    assert_eq!(found, [(0, 1, 1, 1.0 / 3.0), (1, 0, 1, 0.5)]);
    assert_eq!(
        rows.select([0, 1])
            .unwrap()
            .positive_class()
            .unwrap()
            .confidence_auroc(),
        None
    );
}

#[test]
fn an_estimated_prior_finds_the_shares_and_raises_accuracy() {
    let all = simulate(3, 40_000, 3, |_, z| z);
    let kept = (0..all.rows()).filter(|&row| all.outcomes()[row].label() == 0 || row % 8 == 0);
    let rare = all.select(kept).unwrap();
    let old = [1.0 / 3.0; 3];
    let prior = rare.estimate_prior(&old).unwrap();
    for (got, want) in prior.iter().zip([0.8, 0.1, 0.1]) {
        assert_close(*got, want, 0.01);
    }
    let accuracy = |rows: &Predictions| rows.summary(1).unwrap().accuracy;
    assert!(accuracy(&rare.with_prior(&old, &prior).unwrap()) > accuracy(&rare) + 0.08);
    assert_refused(rare.with_prior(&old, &[0.5, 0.4, 0.3]), &["sum", "1.2"]);
    assert_refused(rare.with_prior(&old, &[1.5, -0.5, 0.0]), &["from 0 to 1"]);
    assert_refused(
        rare.with_prior(&old, &[0.5, 0.5]),
        &["2 share(s)", "3 classes"],
    );
}

#[test]
fn the_cheapest_decision_may_be_no_class() {
    let rows = Predictions::from_probabilities(vec![0.99, 0.01, 0.7, 0.3, 0.25, 0.75], 2, &[0; 3])
        .unwrap();
    // Discharge, treat or refer; a missed case costs 10.
    let found = rows
        .decide(&[vec![0.0, 1.0, 0.5], vec![10.0, 0.0, 0.5]])
        .unwrap();
    for ((decision, cost), want) in found.into_iter().zip([(0, 0.1), (2, 0.5), (1, 0.25)]) {
        assert_eq!(decision, want.0);
        assert_close(cost, want.1, 1e-12);
    }
    assert_refused(
        rows.decide(&[vec![0.0, 1.0]]),
        &["1 rows of costs", "2 classes"],
    );
    assert_refused(rows.decide(&[vec![0.0], vec![f64::NAN]]), &["finite"]);
}

#[test]
fn like_rows_are_seldom_accused_and_their_accuracy_is_estimated() {
    let mut alarms = 0;
    let mut missed = 0;
    for seed in 0..300 {
        let [reference, new] = [(seed, 200), (seed + 1000, 400)]
            .map(|(seed, rows)| simulate(seed, rows, 8, |_, z| 2.0 * z));
        alarms += usize::from(Shift::between(&reference, &new, seed).is_significant());
        let (_, (lower, upper)) = reference.estimate_accuracy(&new).unwrap();
        missed += usize::from(!(lower..=upper).contains(&new.summary(1).unwrap().accuracy));
    }
    // 5% of 300 is 15, with a standard deviation of 3.8.
    assert!(
        alarms <= 15 && missed <= 24,
        "{alarms} alarms, {missed} missed"
    );
}

#[test]
fn each_kind_of_shift_trips_its_own_test() {
    let reference = simulate(1, 1000, 4, |_, z| z);
    let softer = Shift::between(&reference, &simulate(2, 1000, 4, |_, z| 0.7 * z), 0);
    assert!(softer.confidence_shift.is_significant() && !softer.class_shift.is_significant());
    let new = simulate(2, 2000, 4, |_, z| z);
    let kept = (0..new.rows()).filter(|&row| new.outcomes()[row].predicted() != 0 || row % 2 == 0);
    let rarer = Shift::between(&reference, &new.select(kept).unwrap(), 0);
    assert!(rarer.class_shift.is_significant() && !rarer.confidence_shift.is_significant());
    assert_close(rarer.class_shift.distance, 0.25 - 1.0 / 7.0, 0.04);
}

#[test]
fn only_the_distance_beyond_a_margin_is_a_shift() {
    let reference = simulate(1, 1000, 4, |_, z| z);
    let new = simulate(2, 2000, 4, |_, z| 0.7 * z);
    let kept = (0..new.rows()).filter(|&row| new.outcomes()[row].predicted() != 0 || row % 2 == 0);
    let new = new.select(kept).unwrap();
    let near = Shift::beyond(0.02, &reference, &new, 0);
    assert!(near.confidence_shift.is_significant() && near.class_shift.is_significant());
    let far = Shift::beyond(0.3, &reference, &new, 0);
    assert_eq!(far.confidence_shift.p_value, 1.0);
    assert_eq!(far.class_shift.p_value, 1.0);
    assert_eq!(far.class_shift.distance, near.class_shift.distance);
}
