//! Scores in memory. The Python package's tests try many more kinds of input through the same calls.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use vwci_metrics::read::{LabelColumn, Matched, Reader};
use vwci_metrics::{Predictions, ScoreKind};

fn matched(headings: &[&str], values: &[i64]) -> Matched {
    let headings = headings.iter().map(|&name| name.into()).collect();
    let labels = Some(LabelColumn { values, names: &[] });
    let reader = Reader::new().ignore_label(-100);
    (reader.match_labels(
        "scores",
        ScoreKind::Probabilities,
        headings,
        values.len(),
        labels,
    ))
    .unwrap()
}

#[test]
fn batches_give_the_figures_of_the_whole() {
    // Of each five rows, one is ignored, and three of the others are right at 90%.
    let scores = vec![0.9; 50_000];
    let labels = [1, 1, -100, 1, 0].repeat(10_000);
    let batched = matched(&[""], &labels).summary(|rows| scores[rows].to_vec().into(), 15);
    let whole = matched(&[""], &labels).predictions(scores.into()).unwrap();
    let summary = batched.unwrap().value;
    assert_eq!(summary, whole.value.summary(15).unwrap());
    assert_eq!((summary.rows, summary.accuracy), (40_000, 0.75));
    assert!((summary.ece - 0.15).abs() < 1e-12);
    assert_eq!(whole.ignored[..2], [2, 7]);
}

#[test]
fn labels_that_share_a_slot_stay_apart() {
    let loaded = matched(&["1029", "5"], &[5, 1029, 5]).predictions([0.2, 0.8].repeat(3).into());
    let rows = loaded.unwrap().value;
    assert_eq!(
        rows.outcomes()
            .iter()
            .map(|row| row.label())
            .collect::<Vec<_>>(),
        [1, 0, 1]
    );
}

#[test]
fn watched_scores_report_being_read() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let rows = Predictions::from_probabilities([0.9, 0.1].repeat(640), 2, &[0; 640]).unwrap();
    let watched = rows.clone().watched(|| _ = CALLS.fetch_add(1, Relaxed));
    assert_eq!(watched.mean_probabilities(), rows.mean_probabilities());
    assert_eq!(CALLS.load(Relaxed), 10);
}
