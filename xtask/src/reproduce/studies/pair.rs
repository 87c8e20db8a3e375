//! The baseline and VWCI, once each, beside the authors' figures.

use anyhow::Result;
use vwci_report::Table;

use super::comparison::Published;
use super::runs::{QUARTER, RULE, Runs};
use super::tables::{once, scaled};
use crate::reproduce::document::Document;
use crate::reproduce::figures::triple;
use crate::reproduce::ledger::Ledger;
use crate::reproduce::preset::Preset;

pub fn study(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let published = [Published::read("table1")?, Published::read("table2")?];
    let mut table = Table::of_figures(&["Network", "Method"], &["Ours", "The authors'"]);
    for runs in Runs::of(preset, preset.pair_scale()) {
        let mut rows = vec![
            ("Baseline", "baseline", once(&runs.baseline(), ledger)),
            ("VWCI", "vwci", once(&runs.vwci(), ledger)),
            (
                "Baseline with a temperature",
                "",
                scaled(&runs.held_out(), ledger),
            ),
        ];
        if preset.is_focused(runs.setting) {
            let tuned = once(&runs.fine_tuned(QUARTER), ledger);
            rows.push(("Baseline, then VWCI", "baseline-then-vwci", tuned));
        }
        let dataset = preset
            .compare_with
            .as_deref()
            .unwrap_or(runs.setting.dataset);
        for (label, method, ours) in rows {
            let key = [dataset, runs.setting.model, method];
            let theirs = published.iter().find_map(|table| table.figures(key));
            let theirs = theirs.map_or(String::new(), |[mean, _]| triple(&[mean]));
            table.row([runs.setting.name(), label.to_owned(), triple(&ours), theirs]);
        }
    }
    let mut document = Document::default();
    document.heading("The baseline and VWCI, beside the authors' figures");
    document.text(format!(
        "Each cell has the accuracy, ECE and NLL of one run. VWCI has the rule `{RULE}`, since the authors hold no \
         images out. The temperature is fitted on a held-out tenth of the training images. The authors' networks \
         have their full width."
    ));
    document.table(table);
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
        let page = page.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            page.contains("| VWCI | not run | 73.9%, 0.098, 1.277 |"),
            "{page}"
        );
        assert!(
            page.contains("then VWCI | not run | 74.2%, 0.074, 1.227 |"),
            "{page}"
        );
        assert_eq!(ledger.missing().len(), 4);
    }
}
