//! Our runs beside their repeats in PyTorch.

use crate::reproduce::document::Document;
use crate::reproduce::figures::{self, HEADINGS};
use crate::reproduce::ledger::Ledger;
use crate::reproduce::record::Measured;
use crate::table::Table;

pub fn in_pytorch(ledger: &Ledger) -> Document {
    let (mut document, mut table) = (
        Document::default(),
        Table::new(&["Run", "Trained by"], &HEADINGS),
    );
    for (name, [ours, theirs]) in ledger.repeated() {
        let mut compare = |name: &str, measured: [&Measured; 2]| {
            let labels = [[name, "vwci"], ["", &theirs.machine]];
            for (labels, measured) in labels.into_iter().zip(measured) {
                let cells = figures::spread(&[measured.figures()]);
                table.push(labels.map(String::from).into_iter().chain(cells));
            }
        };
        compare(name, [&ours.test, &theirs.test]);
        if let (Some(ours), Some(theirs)) = (&ours.scaled, &theirs.scaled) {
            compare("… with its temperature", [&ours.test, &theirs.test]);
        }
    }
    if !table.is_empty() {
        document.text("To rule out a fault of ours, `scripts/peer/repeat.py` repeated these runs with its own training subset, code and random draws. No others were repeated.");
        document.table(table);
    }
    document
}
