//! Rows with weights and groups.

use vwci_metrics::{CalibrationPlan, Method, Predictions, Resampling};

use crate::{assert_close, assert_refused, simulate, top_label};

#[test]
fn whole_weights_are_repeated_rows() {
    for classes in [2, 5] {
        let rows = simulate(4, 300, classes, |_, z| 2.0 * z);
        let weighted = rows
            .clone()
            .with_weights(
                &(0..300)
                    .map(|row| f64::from(row % 4) * 1e-9)
                    .collect::<Vec<_>>(),
            )
            .unwrap();
        let repeated = rows
            .select((0..300).flat_map(|row| vec![row; row % 4]))
            .unwrap();
        let figures = |rows: &Predictions| {
            let summary = rows.summary(10).unwrap();
            let classwise = rows.classwise(10).unwrap();
            let class = rows.class_summaries()[1];
            let parts = classwise.brier_decomposition();
            [
                summary.accuracy,
                summary.ece,
                summary.mce,
                summary.mean_confidence,
                summary.nll.unwrap(),
                summary.brier.unwrap(),
                classwise.ece(),
                parts.resolution,
                parts.within_bins,
                class.recall.unwrap(),
                class.precision.unwrap(),
                rows.top_k_accuracy(2).unwrap(),
                rows.smooth_ece(),
                rows.risk_coverage().augrc(),
                rows.confidence_auroc().unwrap(),
                rows.confusions()[0].share,
                rows.mean_probabilities().unwrap()[0],
            ]
        };
        for (got, want) in figures(&weighted).into_iter().zip(figures(&repeated)) {
            assert_close(got, want, 1e-9);
        }
        // These two count rows as steps, so they agree only to about a row's share.
        assert_close(
            weighted.risk_coverage().aurc(),
            repeated.risk_coverage().aurc(),
            0.005,
        );
        assert_close(
            weighted.adaptive_ece(5).unwrap(),
            repeated.adaptive_ece(5).unwrap(),
            0.01,
        );
    }
}

#[test]
fn a_row_of_no_weight_is_absent_and_bad_weights_are_refused() {
    let rows = Predictions::from_probabilities(vec![0.5, 0.5, 1.0, 0.0], 2, &[0, 1]).unwrap();
    let weighted = rows.clone().with_weights(&[1.0, 0.0]).unwrap();
    assert_close(weighted.summary(10).unwrap().nll.unwrap(), 2f64.ln(), 1e-12);
    assert_close(
        Resampling::new()
            .intervals(&weighted)
            .unwrap()
            .accuracy
            .lower,
        // The exact bound from one right row.
        0.025,
        1e-12,
    );
    assert_refused(
        rows.clone().with_weights(&[1.0, -1.0]),
        &["row index 1", "-1"],
    );
    assert_refused(rows.clone().with_weights(&[1.0, f64::NAN]), &["NaN"]);
    assert_refused(
        rows.clone().with_weights(&[0.0, 0.0]),
        &["every weight is 0"],
    );
    assert_refused(rows.clone().with_weights(&[1.0]), &["1 weights", "2 rows"]);
    assert_refused(rows.with_groups(&["a"]), &["1 rows of groups", "2 rows"]);
}

/// 100 patients, each with 16 copies of one row. Their confidences differ, and half are right.
fn patients() -> (Predictions, Vec<String>) {
    let row = |row: usize| {
        (
            (row / 16) as f64 / 100.0 + 0.005,
            (row / 16).is_multiple_of(2),
        )
    };
    let groups = (0..1600).map(|row| (row / 16).to_string()).collect();
    (top_label(&(0..1600).map(row).collect::<Vec<_>>()), groups)
}

#[test]
fn the_bootstrap_draws_whole_groups() {
    let (rows, groups) = patients();
    let width = |rows: &Predictions| {
        let accuracy = Resampling::new().intervals(rows).unwrap().accuracy;
        accuracy.upper - accuracy.lower
    };
    // 2 × 1.96 × √(0.25 / n), for 1,600 rows and for 100 patients.
    assert_close(width(&rows), 0.049, 0.005);
    // Two sites that happen to agree are no surer than their rows.
    assert_close(
        width(&rows.clone().with_groups(&["a", "b"].repeat(800)).unwrap()),
        0.049,
        0.005,
    );
    assert_close(width(&rows.with_groups(&groups).unwrap()), 0.196, 0.02);
}

#[test]
fn folds_keep_a_group_together() {
    // With a bin for each patient, a histogram learns by heart any patient whom it has seen.
    let (rows, groups) = patients();
    let plan = CalibrationPlan::new(Method::Histogram).bins(100);
    let gap = |rows: &Predictions| plan.cross_validate(rows).unwrap().summary(100).unwrap().ece;
    assert!(gap(&rows) < 1e-5);
    assert!(gap(&rows.clone().with_groups(&groups).unwrap()) > 0.4);
    assert_refused(
        plan.cross_validate(&rows.with_groups(&["all"; 1600]).unwrap()),
        &["groups", "at least 2"],
    );
}
