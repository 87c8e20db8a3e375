//! What the results have in common.

use vwci_eval::Context;
use vwci_metrics::Result;

use crate::report::Report;
use crate::text::{printable, wrap};

/// A result that can be shown in a terminal.
pub trait Render {
    /// The tables and sentences that the `vwci` command prints.
    fn to_text(&self) -> String;
}

/// A result that also has plots.
pub trait RenderPage: Render {
    /// The page and the plots. They need the predictions, which a deserialised result lacks.
    fn to_report(&self) -> Result<Report>;
}

/// The parts that aren't empty, with a blank line between them.
pub(super) fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
}

pub(super) fn notes(context: &Context) -> String {
    context
        .notes
        .iter()
        .map(|note| printable(note))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Each sentence on lines of its own.
pub(super) fn sentences<'a>(all: impl IntoIterator<Item = &'a String>) -> String {
    all.into_iter()
        .map(|sentence| wrap(sentence))
        .collect::<Vec<_>>()
        .join("\n")
}

/// A report of the context's notes and predictions, and of `findings`.
pub(super) fn report(title: String, context: &Context, bins: usize, findings: &[String]) -> Report {
    let mut report = context.notes.iter().fold(
        Report::new(title).bins(bins).noun(context.noun()),
        Report::note,
    );
    for (name, predictions) in &context.plotted {
        report = report.model(name, predictions);
    }
    findings.iter().fold(report, Report::finding)
}
