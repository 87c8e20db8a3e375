//! Our runs beside their repeats in PyTorch.

use vwci_report::Table;

use super::variance;
use crate::reproduce::document::Document;
use crate::reproduce::figures::{self, HEADINGS, number};
use crate::reproduce::ledger::Ledger;
use crate::reproduce::record::Record;

const LABELS: [&str; 2] = ["Run", "Trained by"];

pub fn in_pytorch(ledger: &Ledger) -> Document {
    let mut tested = Table::of_figures(&LABELS, &HEADINGS);
    let mut by_variance = Table::of_figures(
        &LABELS,
        &["Accuracy % of the half with less variance", "With more"],
    );
    for (name, records) in ledger.repeated() {
        compare(&mut tested, name, records, |record| {
            Some(Vec::from_iter(figures::spread(&[record.test.figures()])))
        });
        compare(&mut tested, "… with its temperature", records, |record| {
            Some(Vec::from_iter(figures::spread(&[record
                .scaled
                .as_ref()?
                .test
                .figures()])))
        });
        compare(&mut by_variance, name, records, |record| {
            let halves = variance::halves(record.sampled.as_ref()?);
            Some(halves.map(|half| number(100.0 * half.accuracy, 1)).into())
        });
    }
    let mut document = Document::default();
    if !tested.is_empty() {
        document.text("To rule out a fault of ours, `xtask/peer/repeat.py` repeated these runs with its own training subset, code and random draws. No others were repeated.");
        document.table(tested);
    }
    if !by_variance.is_empty() {
        document.table(by_variance);
    }
    document
}

/// Adds our row and PyTorch's, if both records have the figures.
fn compare(
    table: &mut Table,
    name: &str,
    [ours, theirs]: [&Record; 2],
    cells: fn(&Record) -> Option<Vec<String>>,
) {
    if let (Some(our_cells), Some(their_cells)) = (cells(ours), cells(theirs)) {
        for (labels, cells) in [
            ([name, "vwci"], our_cells),
            (["", &theirs.machine], their_cells),
        ] {
            table.row(labels.map(String::from).into_iter().chain(cells));
        }
    }
}
