//! The five figures of the authors' tables, and how those of several runs combine.

use std::array;

use vwci_metrics::MeanSd;

pub use super::record::Figures;
use super::record::Record;

/// The figures' names, for people.
pub const HEADINGS: [&str; 5] = ["Accuracy %", "ECE", "MCE", "NLL", "Brier"];

/// The places of the figures.
pub const ACCURACY: usize = 0;
pub const ECE: usize = 1;
pub const NLL: usize = 3;

/// The test figures of each run.
pub fn of(records: &[&Record]) -> Vec<Figures> {
    records.iter().map(|record| record.test.figures()).collect()
}

/// The cells of the runs' mean ± sd.
pub fn spread(runs: &[Figures]) -> [String; 5] {
    cells(&mean(runs), &standard_deviation(runs))
}

/// One cell with the runs' mean accuracy, ECE and NLL.
pub fn triple(runs: &[Figures]) -> String {
    let mean = mean(runs);
    match mean[ACCURACY] {
        Some(accuracy) => format!(
            "{}, {}, {}",
            percent(accuracy),
            number(mean[ECE], 3),
            number(mean[NLL], 3)
        ),
        None => "not run".to_owned(),
    }
}

/// An accuracy in percent, with one decimal. Counts of images often give an exact half, which goes up whichever side of
/// it the nearest float lies on.
pub fn percent(value: f64) -> String {
    let tenths = (1e9 * value).round() / 1e8;
    format!("{:.1}%", tenths.round() / 10.0)
}

/// A table cell with so many decimals.
pub fn number(value: impl Into<Option<f64>>, digits: usize) -> String {
    value
        .into()
        .map_or("–".into(), |value| format!("{value:.digits$}"))
}

/// Each figure's mean. One run without the figure leaves it undefined: skipping that run would flatter the rest.
pub fn mean(runs: &[Figures]) -> Figures {
    array::from_fn(|column| Some(over(runs, column)?.mean))
}

/// Each figure's sample standard deviation, undefined where the mean is.
pub fn standard_deviation(runs: &[Figures]) -> Figures {
    array::from_fn(|column| over(runs, column)?.sd)
}

fn over(runs: &[Figures], column: usize) -> Option<MeanSd> {
    MeanSd::of(runs.iter().map(|run| run[column]))
}

/// The best value of each figure, from whichever run has it.
pub fn oracle(runs: &[Figures]) -> Figures {
    array::from_fn(|column| {
        let best = if column == ACCURACY {
            f64::max
        } else {
            f64::min
        };
        runs.iter().filter_map(|run| run[column]).reduce(best)
    })
}

/// The figures as table cells, to the authors' precision.
pub fn cells(figures: &Figures, deviations: &Figures) -> [String; 5] {
    array::from_fn(|column| {
        let digits = if column == ACCURACY { 2 } else { 3 };
        let sd = deviations[column];
        let spell = |mean| MeanSd { mean, sd }.spell(|value| number(value, digits));
        figures[column].map_or(number(None, digits), spell)
    })
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Each column is evenly spaced, so its mean is the middle value and its sd the spacing.
    pub const THREE_RUNS: [Figures; 3] = [
        [Some(70.0), Some(0.25), Some(0.5), Some(1.0), Some(0.375)],
        [Some(80.0), Some(0.125), Some(0.75), Some(2.0), Some(0.5)],
        [Some(60.0), Some(0.375), Some(0.25), Some(3.0), Some(0.625)],
    ];

    #[test]
    fn aggregates_match_hand_arithmetic() {
        assert_eq!(mean(&THREE_RUNS), [70.0, 0.25, 0.5, 2.0, 0.5].map(Some));
        assert_eq!(
            standard_deviation(&THREE_RUNS),
            [10.0, 0.125, 0.25, 1.0, 0.125].map(Some)
        );
        assert_eq!(
            oracle(&THREE_RUNS),
            [80.0, 0.125, 0.25, 1.0, 0.375].map(Some)
        );
    }

    #[test]
    fn an_infinite_nll_spoils_the_mean_but_not_the_oracle() {
        let mut runs = THREE_RUNS;
        runs[0][3] = None;
        assert_eq!(mean(&runs)[2..], [Some(0.5), None, Some(0.5)]);
        assert_eq!(standard_deviation(&runs)[3], None);
        assert_eq!(oracle(&runs)[3], Some(2.0));
        assert_eq!(oracle(&runs[..1])[3], None);
        assert_eq!(
            cells(&mean(&runs), &standard_deviation(&runs))[2..4],
            ["0.500 ± 0.250", "–"]
        );
    }

    #[test]
    fn exact_halves_all_round_up() {
        assert_eq!(
            [73.55, 74.45, 74.25, 73.549, 100.0 * 0.2865, 0.0].map(percent),
            ["73.6%", "74.5%", "74.3%", "73.5%", "28.7%", "0.0%"]
        );
    }

    #[test]
    fn one_run_has_no_deviation() {
        assert_eq!(mean(&THREE_RUNS[..1]), THREE_RUNS[0]);
        assert_eq!(standard_deviation(&THREE_RUNS[..1]), [None; 5]);
    }
}
