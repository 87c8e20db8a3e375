//! The rules for α against the baseline, and what late masks cost, in small settings with several seeds.

use anyhow::{Context, Result};
use vwci_report::Table;

use super::runs::{RULE, Runs};
use super::tables::{once, scaled};
use crate::reproduce::document::Document;
use crate::reproduce::figures::{self, Figures, triple};
use crate::reproduce::ledger::Ledger;
use crate::reproduce::preset::Preset;
use crate::reproduce::run::Run;

const SEEDS: usize = 3;

/// Each seed's figures, or none until all are trained.
fn seeded(run: &Run, ledger: &Ledger, read: fn(&Run, &Ledger) -> Vec<Figures>) -> Vec<Figures> {
    let all = Vec::from_iter((0..SEEDS).flat_map(|seed| read(&run.reseeded(seed), ledger)));
    if all.len() == SEEDS { all } else { Vec::new() }
}

pub fn study(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let scale =
        (preset.small.as_ref()).context("this preset has no [small]; the preset cpu does")?;
    let [mut rules, mut others, mut masks] = [
        ["Baseline", "Baseline with a temperature", "VWCI"],
        [
            "Cross-entropy over five passes",
            "VWCI, `hellinger`",
            "VWCI, `steered`",
        ],
        ["`start`", "`last-stage`", "`classifier`"],
    ]
    .map(|headings| Table::of_figures(&["Setting"], &headings));
    let mut deviations = Vec::new();
    for runs in Runs::of(preset, scale) {
        let row = |columns: &[Vec<Figures>; 3]| {
            let cells = columns.each_ref().map(|figures| triple(figures));
            [runs.setting.name()].into_iter().chain(cells)
        };
        let steered = runs.with_rule("steered");
        let columns = [
            seeded(&Run::new(runs.setting, "ce"), ledger, once),
            seeded(&runs.held_out(), ledger, scaled),
            seeded(&steered, ledger, once),
        ];
        rules.row(row(&columns));
        let trained = columns.iter().filter(|seeds| !seeds.is_empty());
        deviations.extend(trained.map(|seeds| figures::standard_deviation(seeds)));
        let first_seeds = [runs.control(), runs.with_rule(RULE), steered.clone()];
        others.row(row(&first_seeds.map(|run| once(&run, ledger))));
        // VGG-16 has masks in its classifier alone.
        if runs.setting.model != "vgg16" {
            let late = |place| steered.clone().with("masks-from", place);
            let places = [steered.clone(), late("last-stage"), late("classifier")];
            masks.row(row(&places.map(|run| once(&run, ledger))));
        }
    }
    let mut document = Document::default();
    document.heading("Small settings");
    document.text(format!(
        "Each cell has the accuracy, ECE and NLL, as means over {SEEDS} seeds. Their standard deviations over the seeds \
         average {}. VWCI has the default rule, `steered`, and no temperature. It holds out a tenth of the training \
         images, as does the baseline with a temperature.",
        triple(&deviations)
    ));
    document.table(rules);
    document.text("The next table has the first seed alone. Five passes change training even without α, so cross-entropy over five passes shows what α adds.");
    document.table(others);
    if !masks.is_empty() {
        document
            .text("The last table has the first seed of VWCI with each value of `--masks-from`.");
        document.table(masks);
    }
    document.text(scale.describe());
    Ok(document)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reproduce::preset::tests::EXAMPLE;
    use crate::reproduce::record::{Measured, Record, Scaled};

    #[test]
    fn every_seed_of_the_scaled_baseline_has_its_own_temperature() {
        let small =
            "[small]\ndatasets = ['sample']\nmodels = ['resnet18']\nrecipe = { epochs = 3 }";
        let preset = Preset::parse(&format!("{EXAMPLE}\n{small}")).unwrap();
        // Accuracy is 50, 60 and 70% over the seeds, and a temperature takes ECE from 0.25 to 0.125.
        let record = |run: &Run| {
            let test = |ece| Measured {
                accuracy: 0.5 + run.integer("seed").unwrap_or(0) as f64 / 10.0,
                ece,
                nll: Some(2.0),
                ..Measured::default()
            };
            let scaled = run.measures.temperature.map(|_| Scaled {
                temperature: 2.0,
                fitted: None,
                test: test(0.125),
            });
            Record {
                test: test(0.25),
                scaled,
                ..Record::default()
            }
        };
        let ledger = Ledger::invented(|ledger| study(&preset, ledger), record);
        let page = study(&preset, &ledger).unwrap().markdown("");
        let page = Vec::from_iter(page.split_whitespace()).join(" ");
        let row = "| 60.0%, 0.250, 2.000 | 60.0%, 0.125, 2.000 | 60.0%, 0.250, 2.000 |";
        assert!(
            page.contains(row) && page.contains("average 10.0%, 0.000, 0.000"),
            "{page}"
        );
    }
}
