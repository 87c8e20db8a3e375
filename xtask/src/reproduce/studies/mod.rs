//! Each table and figure: the runs that it needs, and how it shows them.

mod benchmark;
mod claims;
mod comparison;
mod evidence;
mod methods;
mod passes;
mod repeats;
mod runs;
mod tables;
mod variance;

use std::collections::BTreeSet;

use anyhow::Result;
use clap::ValueEnum;

use super::document::Document;
use super::ledger::Ledger;
use super::measure::BINS;
use super::preset::Preset;

type Study = fn(&Preset, &Ledger) -> Result<Document>;

const ALL: [Study; 7] = [
    claims::study,
    tables::first,
    tables::second,
    tables::third,
    variance::study,
    passes::study,
    methods::study,
];

/// What `reproduce` can be asked for.
#[derive(Clone, Copy, ValueEnum)]
pub enum Target {
    /// Baseline, control, CI, VWCI and the CI oracle on each network
    Table1,
    /// A baseline that is fine-tuned with VWCI, for more and more epochs
    Table2,
    /// Temperature scaling, on the training rows and on held-out ones, against VWCI
    Table3,
    /// Accuracy, confidence and coverage against the normalised variance
    Variance,
    /// Calibration against the number of training passes, under both rules for alpha
    Passes,
    /// The other kinds of noise, iw and the branch ensemble, and strange input
    Methods,
    /// All of the above, with a verdict on each of the authors' claims
    All,
    /// One longer baseline and VWCI pair on a whole data set
    Pair,
    /// vwci-plus against every rival, with its ablation
    Benchmark,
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
        let studies: &[Study] = match self {
            Self::Table1 => &[tables::first],
            Self::Table2 => &[tables::second],
            Self::Table3 => &[tables::third],
            Self::Variance => &[variance::study],
            Self::Passes => &[passes::study],
            Self::Methods => &[methods::study],
            Self::All => &ALL,
            Self::Pair => &[tables::pair],
            Self::Benchmark => &[benchmark::study],
        };
        let title = format!("{} (preset {})", preset.title, preset.name);
        gather(
            title,
            studies,
            !matches!(self, Self::Pair | Self::Benchmark),
            preset,
            ledger,
        )
    }
}

/// Every study, for the docs.
pub fn everything(preset: &Preset, ledger: &Ledger) -> Result<Document> {
    let studies = [&ALL[..], &[tables::pair, benchmark::study]].concat();
    let mut document = gather("Results".into(), &studies, true, preset, ledger)?;
    document.heading("Commands");
    document.text(format!(
        "The figures above are kept in `data/results/{0}`, and come from `cargo xtask reproduce TARGET --preset {0} \
         --results data/results/{0}` with the targets `all`, `pair` and `benchmark`. Leave out `--results` to train \
         them afresh; see [reproducing.md](reproducing.md).",
        preset.name
    ));
    Ok(document)
}

fn gather(
    title: String,
    studies: &[Study],
    of_tables: bool,
    preset: &Preset,
    ledger: &Ledger,
) -> Result<Document> {
    let sections = studies.iter().map(|study| study(preset, ledger));
    let sections = sections.collect::<Result<Vec<_>>>()?;
    ledger.check()?;

    let mut document = Document::default();
    document.title = title;
    document.text(&preset.note);
    if of_tables {
        document.text(preset.tables.describe());
    }
    let used = ledger.used();
    let machines = Vec::from_iter(BTreeSet::from_iter(
        used.iter().map(|record| record.machine.as_str()),
    ));
    let progress = match ledger.missing().len() {
        0 => format!("All {} runs are finished.", used.len()),
        left => format!(
            "Only {} of the {} runs planned so far are finished, and the rest are left out.",
            used.len(),
            used.len() + left
        ),
    };
    document.text(format!(
        "{progress} They ran on: {}. Figures are from one forward pass over the test rows unless they say otherwise, \
         with {BINS} bins. A dash is an infinite or unavailable figure.",
        machines.join("; "),
    ));
    sections
        .into_iter()
        .for_each(|section| document.append(section));
    Ok(document)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reproduce::preset::tests::EXAMPLE;

    #[test]
    fn studies_share_their_runs() {
        let (preset, ledger) = (Preset::parse(EXAMPLE).unwrap(), Ledger::default());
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
        // Three methods with three seeds, and three β; two lengths; one held out; all but T = 5 normalized.
        assert_eq!(counts, [12, 12, 14, 15, 18]);
    }
}
