//! An evaluation as tables and sentences, for the terminal and the page alike.

use vwci_metrics::{Interval, Intervals, Summary};
use vwci_report::number::{count, decimal, percent, significant};
use vwci_report::{Table, change};

use super::figures::{Detection, Evaluation, Selective, TemperatureTrial};
use super::monte_carlo::Passes;
use crate::input::flags::spell_share;

pub fn tables(evaluation: &Evaluation) -> Vec<(&'static str, Table)> {
    let mut tables = vec![("All figures", figures(evaluation))];
    tables.extend(
        evaluation
            .ood
            .as_deref()
            .map(|ood| ("Out-of-distribution detection", detection(ood))),
    );
    tables.extend(evaluation.probed.tables());
    tables
}

/// One line of the table of figures: name, value, interval and convention.
type Line = [String; 4];

fn line(name: &str, value: impl Into<Option<f64>>, convention: &str) -> Line {
    [
        name.into(),
        decimal(value),
        String::new(),
        convention.into(),
    ]
}

fn figures(evaluation: &Evaluation) -> Table {
    let bootstrap = evaluation.intervals.as_ref();
    let level = bootstrap.map(|found| format!("{} interval", spell_share(found.figures.level)));
    let header = ["Figure", "Value", &level.unwrap_or_default(), "Convention"].map(String::from);
    let shown = |[name, value, interval, convention]: Line| {
        [
            Some(name),
            Some(value),
            bootstrap.map(|_| interval),
            Some(convention),
        ]
        .into_iter()
        .flatten()
    };
    let mut table = Table::new(shown(header)).with_remarks();
    for line in basic_lines(evaluation)
        .into_iter()
        .chain(further_lines(evaluation))
    {
        table.row(shown(line));
    }
    table
}

fn basic_lines(evaluation: &Evaluation) -> Vec<Line> {
    let summary = &evaluation.summary;
    let span = |pick: fn(&Intervals) -> Option<Interval>, spell: fn(f64) -> String| {
        let interval = evaluation
            .intervals
            .as_ref()
            .and_then(|found| pick(&found.figures));
        interval
            .map(|found| format!("{} to {}", spell(found.lower), spell(found.upper)))
            .unwrap_or_default()
    };
    let error = |name: &str, value: Option<f64>, pick, convention: &str| {
        [
            name.into(),
            decimal(value),
            span(pick, decimal),
            convention.into(),
        ]
    };
    let share = |name: &str, value, interval, convention: &str| {
        [name.into(), percent(value), interval, convention.into()]
    };

    let accuracy = span(|all| Some(all.accuracy), percent);
    let mut lines = vec![share(
        "Accuracy",
        summary.accuracy,
        accuracy,
        "top label; a tie goes to the lowest class",
    )];
    for (k, &value) in &evaluation.top_k_accuracy {
        let convention = format!("label among the {k} likeliest classes");
        lines.push(share(
            &format!("Top-{k} accuracy"),
            value,
            String::new(),
            &convention,
        ));
    }
    let bins = format!(
        "top label, {} equal-width bins (lower, upper]",
        summary.bins
    );
    lines.extend([
        share(
            "Confidence",
            summary.mean_confidence,
            String::new(),
            "mean probability of the top label",
        ),
        error("ECE", Some(summary.ece), |all| Some(all.ece), &bins),
        error(
            "MCE",
            Some(summary.mce),
            |all| Some(all.mce),
            "the widest gap in those bins",
        ),
        error("NLL", summary.nll, |all| all.nll, "nats, nothing clipped"),
        error(
            "Brier",
            summary.brier,
            |all| all.brier,
            "summed over classes, 0 to 2",
        ),
    ]);
    lines
}

fn further_lines(evaluation: &Evaluation) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Some(parts) = evaluation.brier_decomposition {
        lines.extend([
            line(
                "  uncertainty",
                parts.uncertainty,
                "Brier of predicting the class frequencies",
            ),
            line(
                "  resolution",
                parts.resolution,
                "subtracted; higher is better",
            ),
            line("  reliability", parts.reliability, "added; lower is better"),
            line(
                "  within bins",
                parts.within_bins,
                "added; what binning hides",
            ),
        ]);
    }
    if let Some(ece) = evaluation.positive_class_ece {
        lines.push(line(
            "Positive-class ECE",
            ece,
            "probability of class 1 against its frequency",
        ));
    }
    let equal_mass = format!("top label, {} equal-mass bins", evaluation.summary.bins);
    lines.extend([
        line("Adaptive ECE", evaluation.adaptive_ece, &equal_mass),
        line(
            "Class-wise ECE",
            evaluation.classwise_ece,
            "mean over classes, each against the rest",
        ),
        line(
            "Debiased ECE",
            evaluation.debiased_ece,
            "root mean square gap, less sampling noise",
        ),
        line(
            "Smooth ECE",
            evaluation.smooth_ece,
            "a kernel in place of bins",
        ),
        line(
            "AURC",
            evaluation.aurc,
            "area under the risk-coverage curve",
        ),
        line("AUGRC", evaluation.augrc, "area under risk x coverage"),
    ]);
    lines
}

fn detection(scores: &[Detection]) -> Table {
    let mut table = Table::new(["Unfamiliar rows found by", "AUROC", "AUPR", "FPR95"]);
    for Detection { score, figures } in scores {
        table.row([
            score.to_string(),
            decimal(figures.auroc),
            decimal(figures.aupr),
            decimal(figures.fpr95),
        ]);
    }
    table
}

/// What there is to say beyond the verdict.
pub fn findings(evaluation: &Evaluation) -> Vec<String> {
    let summary = &evaluation.summary;
    let findings = [
        evaluation
            .temperature_scaling
            .as_ref()
            .map(|trial| temperature(summary, trial)),
        (evaluation.probed.monte_carlo.as_ref()).map(Passes::finding),
        evaluation
            .uncalibrated
            .as_ref()
            .map(|before| format!("The calibrator takes {}.", change(before, summary))),
        evaluation
            .selective
            .as_ref()
            .map(|selective| threshold(summary, selective)),
        summary
            .nll
            .is_none()
            .then(|| "Figures marked n/a need a score for every class.".into()),
    ];
    findings.into_iter().flatten().collect()
}

fn temperature(before: &Summary, trial: &TemperatureTrial) -> String {
    let TemperatureTrial {
        temperature,
        folds,
        after,
    } = trial;
    // Such a temperature moves ECE only by the luck of the folds.
    let is_nearly_one = (temperature - 1.0).abs() < 0.005;
    let temperature = significant(*temperature);
    let (ece, nll) = (decimal(after.ece), decimal(after.nll));
    if after.ece < before.ece && !is_nearly_one {
        format!(
            "A temperature of {temperature} would cut ECE to {ece}, with NLL {nll} and the same accuracy \
             ({folds}-fold cross-validation). To save one, run vwci calibrate."
        )
    } else {
        format!(
            "A temperature would not help: the best, {temperature}, gives ECE {ece} and NLL {nll} \
             ({folds}-fold cross-validation). To try the other calibrators, run vwci calibrate --method auto."
        )
    }
}

fn threshold(summary: &Summary, selective: &Selective) -> String {
    let wanted = spell_share(selective.max_error);
    let Some(point) = selective.best else {
        return format!(
            "No confidence threshold brings the error rate down to {wanted} on these rows."
        );
    };
    // The threshold is given in full: near 1, its last digits decide many rows.
    format!(
        "For at most {wanted} errors, answer when the confidence is at least {}. That answers {} of these \
         {} rows, with {} errors; new rows may do a little worse.",
        point.threshold,
        percent(point.coverage),
        count(summary.rows),
        percent(point.risk),
    )
}

#[cfg(test)]
mod tests {
    use vwci_metrics::Predictions;

    use super::*;

    #[test]
    fn a_temperature_of_one_is_not_recommended() {
        let summary = |sure: f64| {
            let rows = Predictions::from_probabilities(vec![sure, 1.0 - sure], 2, &[0]).unwrap();
            rows.summary(10).unwrap()
        };
        let advice = |found| {
            let trial = TemperatureTrial {
                temperature: found,
                folds: 5,
                after: summary(0.81),
            };
            temperature(&summary(0.8), &trial)
        };
        assert!(advice(1.001).starts_with("A temperature would not help: the best, 1.00,"));
        assert!(advice(0.9).starts_with("A temperature of 0.900 would cut ECE to 0.1900"));
    }
}
