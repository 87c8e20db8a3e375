//! Calibration against the number of training passes, under the rules for α that are variances.

use anyhow::Result;
use vwci_report::Table;

use super::runs::Runs;
use super::tables::panels;
use crate::reproduce::document::Document;
use crate::reproduce::figures::{self, HEADINGS, number};
use crate::reproduce::ledger::Ledger;
use crate::reproduce::preset::Preset;

const RULES: [&str; 2] = ["normalized", "raw"];

pub fn study(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let mut document = Document::default();
    document.heading("The number of training passes");
    let mut table = Table::of_figures(
        &["Network", "Rule for α"],
        &[&["T", "Last epoch's α"], &HEADINGS[..]].concat(),
    );
    for runs in Runs::in_focus(preset, &preset.focus.passes_models) {
        let model = runs.setting.model;
        let mut curves = Vec::new();
        for rule in RULES {
            let mut points = Vec::new();
            for &passes in &preset.focus.passes {
                if let Some(record) = ledger.get(&runs.with_passes(passes, rule)) {
                    let labels = [
                        model.to_owned(),
                        rule.to_owned(),
                        passes.to_string(),
                        number(record.mean_alpha, 3),
                    ];
                    table.row(
                        labels
                            .into_iter()
                            .chain(figures::spread(&[record.test.figures()])),
                    );
                    points.push((passes as f64, record));
                }
            }
            if points.len() > 1 {
                curves.push((format!("{rule} α"), points));
            }
        }
        document.plot(
            &format!("passes-{model}"),
            panels(model, "Training passes, T", curves),
        );
    }
    document.table(table);
    Ok(document)
}
