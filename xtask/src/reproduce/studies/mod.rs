//! Each table and figure: the runs that it needs, and how it shows them.

mod comparison;
mod methods;
mod pair;
mod passes;
mod reliability;
mod runs;
mod tables;
mod variance;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

use super::document::Document;
use super::ledger::Ledger;
use super::measure::BINS;
use super::preset::{Preset, Scale};

type Study = fn(&Preset, &Ledger) -> Result<Document>;

const ALL: [Study; 5] = [
    tables::first,
    tables::second,
    tables::third,
    variance::study,
    passes::study,
];

/// What `reproduce` can be asked for.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Target {
    /// The baseline, a temperature and VWCI on each network, and CI where the preset has the authors' form
    Table1,
    /// A baseline that is fine-tuned with VWCI, for more and more epochs
    Table2,
    /// Temperature scaling, on the training rows and on held-out ones, against VWCI
    Table3,
    /// Accuracy, confidence and coverage against the normalised variance
    Variance,
    /// Calibration against the number of training passes, under the rules normalized and raw
    Passes,
    /// All of the above
    All,
    /// The baseline and VWCI once for each network, beside the authors' figures
    Pair,
}

impl Target {
    /// As on the command line.
    pub fn name(self) -> String {
        self.to_possible_value()
            .map(|value| value.get_name().to_owned())
            .unwrap_or_default()
    }

    /// What there is to show so far. The ledger notes the runs that are missing.
    pub fn document(self, preset: &Preset, ledger: &Ledger) -> Result<Document> {
        let mut sections = Document::default();
        for study in self.studies() {
            sections.append(study(preset, ledger)?);
        }
        ledger.check()?;

        let mut document = Document::default();
        document.title = format!("{} (preset {})", preset.title, preset.name);
        document.text(&preset.note);
        let scale = match self {
            Self::Pair => preset.pair_scale(),
            _ => &preset.tables,
        };
        add_recipe(&mut document, scale);
        document.text(format!(
            "{} Figures are from one forward pass over the test rows unless they say otherwise, with {BINS} bins. \
             A dash is an infinite or unavailable figure.",
            progress(ledger),
        ));
        document.append(sections);
        Ok(document)
    }

    fn studies(self) -> &'static [Study] {
        match self {
            Self::Table1 => &[tables::first],
            Self::Table2 => &[tables::second],
            Self::Table3 => &[tables::third],
            Self::Variance => &[variance::study],
            Self::Passes => &[passes::study],
            Self::All => &ALL,
            Self::Pair => &[pair::study],
        }
    }
}

/// The preset whose records the project keeps.
pub const RECORDED: &str = "whole";

/// Our full-size figures in brief, to show beside a smoke run's.
pub fn recorded() -> Result<Document> {
    let preset = Preset::load(Path::new(RECORDED))?;
    let ledger = Ledger::ours(RECORDED)?;
    let mut document = Document::default();
    document.heading("Recorded at full size");
    document.append(pair::table(&preset, &ledger)?);
    document.text(format!(
        "These figures are recorded, and were not trained just now. {} {} \
         `cargo xtask reproduce table1 --preset {RECORDED}` repeats them.",
        preset.note,
        progress(&ledger)
    ));
    Ok(document)
}

/// Shows the recipe that is trained, so that a table's stated scale can't drift from it.
fn add_recipe(document: &mut Document, scale: &Scale) {
    document.text(
        "In the recipe, a column overrides those before it. Other settings are vwci's defaults.",
    );
    document.table(scale.table());
}

/// How many of the runs that were asked for are finished, and on which machines.
fn progress(ledger: &Ledger) -> String {
    let used = ledger.used();
    let machines: BTreeSet<&str> = used.iter().map(|record| record.machine.as_str()).collect();
    let machines: Vec<&str> = machines.into_iter().collect();
    let machines = machines.join("; ");
    match (used.len(), ledger.missing().len()) {
        (0, _) => "None of these runs has been made yet.".to_owned(),
        (_, 0) => format!("Every run is finished. Training ran on: {machines}."),
        (done, left) => format!(
            "There are figures for only {done} of the {} runs. Training ran on: {machines}.",
            done + left
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reproduce::preset::tests::EXAMPLE;

    #[test]
    fn studies_share_their_runs() {
        let preset = Preset::parse(EXAMPLE).unwrap();
        let ledger = Ledger::default();
        let mut counts = Vec::new();
        for target in [
            Target::Table1,
            Target::Variance,
            Target::Table2,
            Target::Table3,
            Target::Passes,
        ] {
            target.document(&preset, &ledger).unwrap();
            counts.push(ledger.missing().len());
        }
        // Five methods with three seeds, and three β; two lengths; one held out; two T with two rules.
        assert_eq!(counts, [18, 18, 20, 21, 25]);
    }
}
