//! Models side by side, and what their differences mean.

use vwci_eval::Comparison;
use vwci_eval::number::{UNAVAILABLE, decimal, spell_share};
use vwci_metrics::{DEFAULT_BINS, Interval, Intervals, Result};

use super::render::{Render, RenderPage, paragraphs, report, sentences};
use crate::report::Report;
use crate::summary::{conventions, summary_table};
use crate::table::Table;
use crate::text::printable;

impl Render for Comparison {
    fn to_text(&self) -> String {
        let summaries = self
            .models
            .iter()
            .map(|model| (&model.name, &model.summary));
        let mut parts = vec![
            summary_table(summaries).to_string(),
            conventions(bins(self)),
        ];
        parts.extend(
            differences(self).map(|(heading, table)| format!("{}:\n{table}", printable(&heading))),
        );
        parts.push(sentences(&findings(self)));
        paragraphs(parts)
    }
}

impl RenderPage for Comparison {
    fn to_report(&self) -> Result<Report> {
        let report = report(
            "Calibration compared".into(),
            &self.context,
            bins(self),
            &findings(self),
        );
        let tables = differences(self).into_iter();
        Ok(tables.fold(report, |report, (heading, table)| {
            report.table(heading, table)
        }))
    }
}

fn bins(comparison: &Comparison) -> usize {
    (comparison.models.first()).map_or(DEFAULT_BINS, |model| model.summary.bins)
}

fn paired(comparison: &Comparison) -> impl Iterator<Item = (&str, &Intervals)> {
    let models = comparison.models.iter();
    models.filter_map(|model| Some((model.name.as_str(), model.difference.as_ref()?)))
}

/// Each figure's name and difference, and what that means.
fn readings(difference: &Intervals) -> [(&'static str, Option<(Interval, &'static str)>); 4] {
    let read = |interval: Option<Interval>, higher_is_better| {
        let interval = interval?;
        let reading = if !interval.excludes_zero() {
            "within noise"
        } else if (interval.lower > 0.0) == higher_is_better {
            "better"
        } else {
            "worse"
        };
        Some((interval, reading))
    };
    [
        ("accuracy", read(Some(difference.accuracy), true)),
        ("ECE", read(Some(difference.ece), false)),
        ("NLL", read(difference.nll, false)),
        ("Brier", read(difference.brier, false)),
    ]
}

/// The heading and the table, if any model is paired.
fn differences(comparison: &Comparison) -> Option<(String, Table)> {
    let interval = format!(
        "{} interval",
        spell_share(paired(comparison).next()?.1.level)
    );
    let signed =
        |value: f64| if value < 0.0 { "-" } else { "+" }.to_owned() + &decimal(value.abs());
    let mut table =
        Table::new(["Model", "Figure", "Difference", &interval, "Reading"]).with_remarks();
    for (mut name, difference) in paired(comparison) {
        for (figure, reading) in readings(difference) {
            let name = std::mem::take(&mut name);
            let Some((found, reading)) = reading else {
                table.row([name, figure, UNAVAILABLE]);
                continue;
            };
            let span = format!("{} to {}", signed(found.lower), signed(found.upper));
            table.row([name, figure, &signed(found.estimate), &span, reading]);
        }
    }
    let first = &comparison.models[0].name;
    Some((
        format!("Differences from {first}, by paired bootstrap"),
        table,
    ))
}

fn findings(comparison: &Comparison) -> Vec<String> {
    let finding = |(name, difference)| {
        let clause = |wanted: &str| {
            let all = readings(difference).into_iter();
            let matching = all.filter_map(|(figure, found)| (found?.1 == wanted).then_some(figure));
            match &matching.collect::<Vec<_>>()[..] {
                [] => None,
                [only] => Some(format!("{wanted} in {only}")),
                [others @ .., last] => {
                    Some(format!("{wanted} in {} and {last}", others.join(", ")))
                }
            }
        };
        let clauses = ["better", "worse", "within noise"]
            .into_iter()
            .filter_map(clause);
        let first = &comparison.models[0].name;
        let clauses = clauses.collect::<Vec<_>>().join("; ");
        format!("Against {first}, {name} is {clauses}.")
    };
    paired(comparison).map(finding).collect()
}
