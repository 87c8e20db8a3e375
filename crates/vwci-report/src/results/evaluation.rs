//! An evaluation as tables and sentences.

use vwci_eval::number::{counted, decimal, percent, significant, spell_share, spell_threshold};
use vwci_eval::{BeyondTemperature, Evaluation, Selective, TemperatureTrial};
use vwci_metrics::{Interval, Intervals, Summary};

use super::render::{Render, notes, paragraphs, sentences};
use super::{classes, network, promise};
use crate::summary::change;
use crate::table::Table;

/// How many classes, confusions and groups the terminal lists.
const WORST: usize = 5;

impl Render for Evaluation {
    fn to_text(&self) -> String {
        let verdict = sentences(
            [&self.verdict]
                .into_iter()
                .chain(&promise::of_rule(self))
                .chain(&findings(self)),
        );
        let worst = [
            classes::classes(self, self.by_class.by_recall().into_iter().take(WORST)),
            classes::confusions(self, if self.classes > 2 { WORST } else { 0 }),
            classes::groups(self, WORST),
        ];
        let cut = [
            (self.by_class.per_class.len() > WORST)
                .then(|| format!("The {WORST} worst classes:\n")),
            Some("The commonest confusions:\n".into()),
            (self.groups.len() > WORST).then(|| format!("The {WORST} worst groups:\n")),
        ];
        let worst = cut
            .into_iter()
            .zip(worst)
            .filter(|(_, table)| !table.is_empty());
        let mut parts = vec![verdict, notes(&self.context)];
        parts.extend(figure_tables(self).map(|(_, table)| table.to_string()));
        parts.extend(worst.map(|(title, table)| format!("{}{table}", title.unwrap_or_default())));
        paragraphs(parts)
    }
}

/// The tables that have rows, each with its heading.
pub(super) fn figure_tables(evaluation: &Evaluation) -> impl Iterator<Item = (String, Table)> {
    let suffix = evaluation.uncalibrated.as_ref().map(|_| ", calibrated");
    let calibrated =
        |heading: &str, table| (heading.to_owned() + suffix.unwrap_or_default(), table);
    let ood = evaluation.ood.as_deref();
    let more = &evaluation.network;
    let mut tables = vec![
        calibrated("All figures", all_figures(evaluation)),
        calibrated(
            "Out-of-distribution detection",
            network::detection(ood.unwrap_or_default()),
        ),
    ];
    let by_variance = more.monte_carlo.as_ref().map(network::by_variance);
    tables.extend(by_variance.map(|table| ("Rows by normalised variance".into(), table)));
    tables.extend([
        calibrated("Damaged images", network::damaged(more)),
        calibrated("Unfamiliar images", network::unfamiliar(&more.unfamiliar)),
    ]);
    tables.into_iter().filter(|(_, table)| !table.is_empty())
}

fn all_figures(evaluation: &Evaluation) -> Table {
    let summary = &evaluation.summary;
    let bins = summary.bins;
    let intervals = evaluation.intervals.as_ref().map(|found| &found.figures);
    let level = intervals.map(|found| format!("{} interval", spell_share(found.level)));
    let header = [
        Some("Figure"),
        Some("Value"),
        level.as_deref(),
        Some("Convention"),
    ];
    let mut table = Table::new(header.into_iter().flatten()).with_remarks();
    let mut add = |name: &str, value: Option<f64>, convention: &str| {
        let is_share = name == "Confidence" || name.to_lowercase().ends_with("accuracy");
        let spell = |value| {
            if is_share {
                percent(value)
            } else {
                decimal(value)
            }
        };
        let span = |found: Interval| format!("{} to {}", spell(found.lower), spell(found.upper));
        let mut cells = vec![name.into(), value.map_or(decimal(None), spell)];
        cells.extend(intervals.map(|all| interval(all, name).map(span).unwrap_or_default()));
        cells.push(convention.into());
        table.row(cells);
    };
    let ties = "top label; a tie goes to the lowest class";
    add("Accuracy", Some(summary.accuracy), ties);
    for (k, &value) in &evaluation.top_k_accuracy {
        let convention = format!("label among the {k} likeliest classes");
        add(&format!("Top-{k} accuracy"), Some(value), &convention);
    }
    let mean = "mean probability of the top label";
    add("Confidence", Some(summary.mean_confidence), mean);
    let equal_width = format!("top label, {bins} equal-width bins (lower, upper]");
    add("ECE", Some(summary.ece), &equal_width);
    add("MCE", Some(summary.mce), "the widest gap in those bins");
    add("NLL", summary.nll, "nats, nothing clipped");
    add("Brier", summary.brier, "summed over classes, 0 to 2");
    if let Some(parts) = evaluation.brier_decomposition {
        let frequencies = "Brier of predicting the class frequencies";
        let mut part = |name, value, meaning| add(&format!("  {name}"), Some(value), meaning);
        part("uncertainty", parts.uncertainty, frequencies);
        part(
            "resolution",
            parts.resolution,
            "subtracted; higher is better",
        );
        part("reliability", parts.reliability, "added; lower is better");
        part(
            "within bins",
            parts.within_bins,
            "added; what binning hides",
        );
    }
    if let ece @ Some(_) = evaluation.positive_class_ece {
        let convention = "probability of class 1 against its frequency";
        add("Positive-class ECE", ece, convention);
    }
    for (name, value, convention) in evaluation.metrics.lines(bins) {
        add(name, value, &convention);
    }
    table
}

fn interval(all: &Intervals, figure: &str) -> Option<Interval> {
    match figure {
        "Accuracy" => Some(all.accuracy),
        "ECE" => Some(all.ece),
        "MCE" => Some(all.mce),
        "NLL" => all.nll,
        "Brier" => all.brier,
        _ => None,
    }
}

/// What there is to say beyond the verdict.
pub(super) fn findings(evaluation: &Evaluation) -> Vec<String> {
    let summary = &evaluation.summary;
    let effect = |before| format!("The calibrator takes {}.", change(before, summary));
    let lacking = "Figures marked n/a need a score for every class.";
    let findings = [
        (evaluation.temperature_scaling.as_ref()).map(|trial| temperature(summary, trial)),
        evaluation
            .beyond_temperature
            .as_ref()
            .map(beyond_temperature),
        (evaluation.network.monte_carlo.as_ref()).map(network::finding),
        evaluation.uncalibrated.as_ref().map(effect),
        (evaluation.selective.as_ref())
            .map(|selective| threshold(summary, selective, evaluation.context.noun())),
        summary.brier.is_none().then(|| lacking.into()),
    ];
    findings
        .into_iter()
        .flatten()
        .chain(classes::findings(evaluation))
        .collect()
}

fn beyond_temperature(trial: &BeyondTemperature) -> String {
    format!(
        "More than a temperature would help. Using the {} calibrator in its place takes {}. To save the \
         best, run vwci calibrate.",
        trial.method,
        change(&trial.temperature, &trial.after),
    )
}

fn temperature(before: &Summary, trial: &TemperatureTrial) -> String {
    let temperature = trial.temperature;
    let folds = trial.folds;
    let after = &trial.after;
    // Such a temperature moves ECE only by the luck of the folds.
    let is_nearly_one = (temperature - 1.0).abs() < 0.005;
    let temperature = significant(temperature);
    let ece = decimal(after.ece);
    let nll = decimal(after.nll);
    if after.ece < before.ece && !is_nearly_one {
        format!(
            "A temperature of {temperature} would cut ECE to {ece}, with NLL {nll} and the same accuracy \
             ({folds}-fold cross-validation). To save one, run vwci calibrate."
        )
    } else {
        format!(
            "A temperature would not help: the best, {temperature}, gives ECE {ece} and NLL {nll} \
             ({folds}-fold cross-validation). To try the other calibrators, run vwci calibrate."
        )
    }
}

fn threshold(summary: &Summary, selective: &Selective, noun: &str) -> String {
    let wanted = spell_share(selective.max_error);
    let Some(point) = selective.best else {
        return format!(
            "No confidence threshold brings the error rate down to {wanted} on these {noun}s."
        );
    };
    format!(
        "For at most {wanted} errors, answer when the confidence is at least {}. That answers {} of these \
         {}, with {} errors. New {noun}s often do worse; vwci threshold fits a rule that holds for them.",
        spell_threshold(selective.round_threshold.unwrap_or(point.threshold)),
        percent(point.coverage),
        counted(summary.rows, noun),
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
        let advice = |found: f64| {
            let trial =
                serde_json::json!({"temperature": found, "folds": 5, "after": summary(0.81)});
            let trial = serde_json::from_value(trial).unwrap();
            temperature(&summary(0.8), &trial)
        };
        assert!(advice(1.001).starts_with("A temperature would not help: the best, 1.00,"));
        assert!(advice(0.9).starts_with("A temperature of 0.900 would cut ECE to 0.1900"));
    }
}
