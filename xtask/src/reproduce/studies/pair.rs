//! The baseline and VWCI, once each, in a row for each setting.

use anyhow::Result;
use vwci_report::Table;

use super::comparison::Published;
use super::methods::{BASELINE, TEMPERATURE, VWCI};
use super::runs::Runs;
use super::tables::main_rows;
use crate::reproduce::document::Document;
use crate::reproduce::figures::triple;
use crate::reproduce::ledger::Ledger;
use crate::reproduce::preset::Preset;

pub fn study(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let mut document = Document::default();
    document.heading("The baseline and VWCI");
    document.append(table(preset, ledger)?);
    Ok(document)
}

/// The table with its caption.
pub fn table(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let published = Published::read("table1")?;
    let headings = [
        BASELINE.label,
        TEMPERATURE.label,
        VWCI.label,
        "The authors' VWCI",
    ];
    let mut table = Table::of_figures(&["Setting"], &headings);
    for runs in Runs::of(preset, preset.pair_scale()) {
        let baseline = ledger.some(&[runs.baseline()]);
        let vwci = ledger.some(&[runs.vwci()]);
        let mut row = vec![runs.setting.name()];
        row.extend(main_rows(&baseline, &vwci).map(|(_, figures)| triple(&figures)));
        let theirs = published.figures(preset, runs.setting, VWCI);
        row.push(theirs.map_or(String::new(), |figures| triple(&[figures])));
        table.row(row);
    }
    let mut document = Document::default();
    document.table(table);
    document.text(format!(
        "Each cell has the accuracy, ECE and NLL of one run. {} {} {}",
        BASELINE.note, TEMPERATURE.note, VWCI.note
    ));
    if let Some(dataset) = &preset.compare_with {
        document.text(format!(
            "The authors' figures are for full-size networks on {dataset}."
        ));
    }
    Ok(document)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reproduce::preset::tests::EXAMPLE;

    #[test]
    fn the_authors_figures_are_shown_before_ours_exist() {
        let preset = Preset::parse(EXAMPLE).unwrap();
        let ledger = Ledger::default();
        let page = study(&preset, &ledger).unwrap().markdown();
        assert!(page.contains("not run | 73.9%, 0.098, 1.277 |"), "{page}");
        assert_eq!(ledger.missing().len(), 2);
    }
}
