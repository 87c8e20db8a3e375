//! The other kinds of noise and the related methods, and overconfidence on strange input.

use anyhow::Result;
use vwci_report::Table;

use super::runs::{RULE, Runs};
use crate::reproduce::document::Document;
use crate::reproduce::figures::{self, HEADINGS, number};
use crate::reproduce::ledger::Ledger;
use crate::reproduce::preset::Preset;
use crate::reproduce::record::{Damaged, Strange};
use crate::reproduce::run::Run;
use crate::statistics;

pub fn study(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let mut document = related(preset, ledger);
    document.append(strange(preset, ledger));
    Ok(document)
}

fn related(preset: &Preset, ledger: &Ledger) -> Document {
    let mut table = Table::of_figures(&["Network", "Flags"], &HEADINGS);
    for runs in Runs::in_focus(preset, &preset.focus.methods_models) {
        let (new, model) = (|loss| Run::new(runs.setting, loss), runs.setting.model);
        let mut rows = vec![
            ("--loss ce", runs.baseline()),
            (
                "--loss ce --drop-connect 0.1",
                new("ce").with("drop-connect", 0.1),
            ),
            (
                "--loss ce --input-noise 0.1",
                new("ce").with("input-noise", 0.1),
            ),
        ];
        if model.starts_with("resnet") {
            rows.push((
                "--loss ce --depth-draws example",
                new("ce").with("depth-draws", "example"),
            ));
        }
        rows.extend([
            ("--loss ce --heads 10", new("ce").with("heads", 10)),
            (
                "--loss vwci --alpha hellinger --heads 10 --passes 1",
                runs.with_rule(RULE).with("heads", 10).with("passes", 1),
            ),
            ("--loss iw", new("iw")),
        ]);
        for (flags, run) in rows {
            if let Some(record) = ledger.get(&run) {
                let labels = [model, flags].map(String::from).into_iter();
                table.row(labels.chain(figures::spread(&[record.test.figures()])));
            }
        }
    }
    let mut document = Document::default();
    document.heading("Other noise and related methods");
    document.text(
        "One seed, and nothing was tuned. Each kind of noise comes on top of the network's own.",
    );
    document.table(table);
    document
}

/// The mean accuracy in percent, ECE and NLL.
pub fn mean_of(sets: &[Damaged]) -> [String; 3] {
    let mean = |figure: fn(&Damaged) -> Option<f64>| {
        statistics::mean(&sets.iter().map(figure).collect::<Option<Vec<_>>>()?)
    };
    [
        number(mean(|set| Some(100.0 * set.accuracy)), 2),
        number(mean(|set| Some(set.ece)), 3),
        number(mean(|set| set.nll), 3),
    ]
}

fn strange(preset: &Preset, ledger: &Ledger) -> Document {
    let labels = ["Network", "Images"];
    let mut damaged = Table::of_figures(
        &labels,
        &[
            "Baseline: accuracy %",
            "ECE",
            "NLL",
            "VWCI: accuracy %",
            "ECE",
            "NLL",
        ],
    );
    let mut unfamiliar = Table::of_figures(
        &labels,
        &[
            "Baseline: confidence %",
            "AUROC",
            "VWCI: confidence %",
            "AUROC",
        ],
    );
    for runs in Runs::in_focus(preset, &preset.focus.models) {
        let found = [runs.baseline(), runs.vwci()].map(|run| ledger.get(&run)?.strange.as_ref());
        let [Some(baseline), Some(vwci)] = found else {
            continue;
        };
        let labels = |name: String| [runs.setting.model.to_owned(), name].into_iter();
        for ((name, ours), (_, theirs)) in groups(baseline).into_iter().zip(groups(vwci)) {
            damaged.row(labels(name).chain(mean_of(ours)).chain(mean_of(theirs)));
        }
        for sets in baseline.unfamiliar.iter().zip(&vwci.unfamiliar) {
            let cells = [sets.0, sets.1].map(|set| {
                [
                    number(100.0 * set.mean_confidence, 2),
                    number(set.auroc(), 3),
                ]
            });
            unfamiliar.row(labels(sets.0.images.clone()).chain(cells.concat()));
        }
    }
    let mut document = Document::default();
    document.heading("Strange input");
    document.text("The first seed. A corruption is the mean over its five strengths, and AUROC is by the top probability.");
    let has_rows = !unfamiliar.is_empty();
    document.table(damaged);
    if has_rows {
        document.table(unfamiliar);
    }
    document
}

fn groups(strange: &Strange) -> Vec<(String, &[Damaged])> {
    let kinds = strange
        .corruptions
        .chunk_by(|a, b| a.corruption == b.corruption);
    let attacks = strange
        .fgsm
        .chunks(1)
        .map(|set| (format!("FGSM, {}/255", set[0].strength), set));
    kinds
        .map(|sets| (sets[0].corruption.clone(), sets))
        .chain(attacks)
        .collect()
}
