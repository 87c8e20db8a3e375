//! Resampled figures against the binomial distribution.

use vwci_metrics::{Calibrator, Resampling};

use crate::{assert_close, assert_refused, simulate, top_label};

#[test]
fn the_interval_of_an_accuracy_is_the_binomial_one() {
    let rows: Vec<_> = (0..2500).map(|row| (0.9, row % 5 != 0)).collect();
    let intervals = Resampling::new().intervals(&top_label(&rows)).unwrap();
    // √(0.8 × 0.2 / 2500) = 0.008, and 1,000 resamples place each end within about 0.0007.
    for (interval, centre) in [
        (intervals.accuracy, 0.8),
        (intervals.ece, 0.1),
        (intervals.mce, 0.1),
        (intervals.overconfidence, 0.1),
    ] {
        assert_close(interval.estimate, centre, 1e-12);
        assert_close(interval.lower, centre - 1.96 * 0.008, 0.002);
        assert_close(interval.upper, centre + 1.96 * 0.008, 0.002);
    }
    assert_eq!((intervals.nll, intervals.brier), (None, None));
}

#[test]
fn the_seed_alone_decides_the_draws() {
    let predictions = simulate(0, 300, 4, |_, z| z);
    let run = |seed, threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| {
            Resampling::new()
                .resamples(100)
                .seed(seed)
                .intervals(&predictions)
                .unwrap()
        })
    };
    assert_eq!(run(1, 1), run(1, 3));
    assert_ne!(run(1, 1), run(2, 1));
}

#[test]
fn pairing_finds_a_gap_that_separate_intervals_hide() {
    let sharp = simulate(1, 1500, 4, |_, z| 1.6 * z);
    let softer = Calibrator::from_temperature(1.05)
        .unwrap()
        .apply(&sharp)
        .unwrap();
    let resampling = Resampling::new().resamples(300);
    let [first, second] =
        [&sharp, &softer].map(|model| resampling.intervals(model).unwrap().nll.unwrap());
    assert!(first.lower < second.estimate && second.estimate < first.estimate);

    let difference = resampling.compare(&sharp, &softer).unwrap();
    assert!(difference.nll.unwrap().lower > 0.0);
    assert_close(
        difference.nll.unwrap().estimate,
        first.estimate - second.estimate,
        1e-15,
    );
    assert_eq!(
        (difference.accuracy.lower, difference.accuracy.upper),
        (0.0, 0.0)
    );
    assert_refused(
        resampling.compare(&sharp, &simulate(2, 1500, 4, |_, z| z)),
        &["same rows"],
    );
    assert_refused(
        resampling.compare(&sharp, &simulate(1, 10, 4, |_, z| z)),
        &["1500", "10"],
    );
}

#[test]
fn perfect_calibration_has_the_binomial_floor() {
    // Four fair coins are 0, ¼ or ½ from even with chances 6, 8 and 2 in 16.
    let floor = Resampling::new()
        .resamples(20_000)
        .perfect_calibration(&top_label(&[(0.5, true); 4]))
        .unwrap();
    assert_close(floor.mean_ece, 3.0 / 16.0, 0.004);
    assert_close(floor.p_value, 2.0 / 16.0, 0.008);
    assert_eq!(floor.upper_ece, 0.5);
}

#[test]
fn a_calibrated_model_is_seldom_accused() {
    let p_value = |seed, sharpness: f64| {
        let predictions = simulate(seed, 300, 3, |_, z| sharpness * z);
        Resampling::new()
            .resamples(199)
            .seed(seed + 1000)
            .perfect_calibration(&predictions)
            .unwrap()
            .p_value
    };
    let accused = (0..200).filter(|&seed| p_value(seed, 1.0) <= 0.05).count();
    assert!((2..=20).contains(&accused), "{accused} of 200");
    assert_eq!(p_value(0, 3.0), 0.005);
}

#[test]
fn rows_that_are_all_right_or_all_wrong_leave_the_accuracy_in_doubt() {
    let accuracy = |label: u32| {
        let rows =
            vwci_metrics::Predictions::from_probabilities([0.9, 0.1].repeat(40), 2, &[label; 40])
                .unwrap();
        vwci_metrics::Resampling::new()
            .intervals(&rows)
            .unwrap()
            .accuracy
    };
    // Clopper and Pearson's interval for 40 of 40 begins at 0.025^(1/40).
    assert!((accuracy(0).lower - 0.911_903).abs() < 1e-6 && accuracy(0).upper == 1.0);
    assert!((accuracy(1).upper - 0.088_097).abs() < 1e-6 && accuracy(1).lower == 0.0);
}
