//! The table of basic figures, and the conventions behind them.

use vwci_eval::number::{count, decimal, percent};
use vwci_metrics::Summary;

use crate::Table;
use crate::text::plural_heading;

/// One row of basic figures for each named model. Print [`conventions`] under it.
pub fn summary_table<'a>(
    models: impl IntoIterator<Item = (impl Into<String>, &'a Summary)>,
) -> Table {
    summary_of("row", models)
}

/// [`summary_table`] where a row is called `noun`.
pub fn summary_of<'a>(
    noun: &str,
    models: impl IntoIterator<Item = (impl Into<String>, &'a Summary)>,
) -> Table {
    let header = [
        "Model",
        &plural_heading(noun),
        "Accuracy",
        "Confidence",
        "ECE",
        "MCE",
        "NLL",
        "Brier",
    ];
    let mut table = Table::new(header);
    for (name, summary) in models {
        table.row([
            name.into(),
            count(summary.rows),
            percent(summary.accuracy),
            percent(summary.mean_confidence),
            decimal(summary.ece),
            decimal(summary.mce),
            decimal(summary.nll),
            decimal(summary.brier),
        ]);
    }
    table
}

/// How the figures of [`summary_table`] are defined, on two lines.
pub fn conventions(bins: usize) -> String {
    format!(
        "Confidence, ECE and MCE are of the top label; ECE and MCE use {bins} equal-width bins (lower, upper].\n\
         NLL is in nats. Brier is summed over classes (0 to 2). For all four errors, lower is better."
    )
}

/// How the figures moved, as a phrase: "ECE from 0.1968 to 0.0310 and NLL from …, with accuracy
/// still 73.87%".
pub fn change(before: &Summary, after: &Summary) -> String {
    let mut phrase = format!("ECE from {} to {}", decimal(before.ece), decimal(after.ece));
    if let (Some(before), Some(after)) = (before.nll, after.nll) {
        phrase += &format!(" and NLL from {} to {}", decimal(before), decimal(after));
    }
    let was = percent(before.accuracy);
    let is = percent(after.accuracy);
    if was == is {
        format!("{phrase}, with accuracy still {is}")
    } else {
        format!("{phrase}, with accuracy going from {was} to {is}")
    }
}
