//! Each table and figure: the runs that it needs, and how it shows them.

mod benchmark;
mod claims;
mod comparison;
mod evidence;
mod methods;
mod pair;
mod passes;
mod repeats;
mod runs;
mod small;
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
    /// Calibration against the number of training passes, under the rules normalized and raw
    Passes,
    /// The other kinds of noise, iw and the branch ensemble, and strange input
    Methods,
    /// All of the above, with a verdict on each of the authors' claims
    All,
    /// The baseline and VWCI once for each network, beside the authors' figures
    Pair,
    /// The rules for alpha, and late masks, in small settings with three seeds
    Small,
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
            Self::Pair => &[pair::study],
            Self::Small => &[small::study],
            Self::Benchmark => &[benchmark::study],
        };
        let title = format!("{} (preset {})", preset.title, preset.name);
        gather(
            title,
            studies,
            !matches!(self, Self::Pair | Self::Small | Self::Benchmark),
            preset,
            ledger,
        )
    }
}

/// The little that the docs show: the pairs on whole data, then the small settings and the verdicts.
pub fn digest([gpu, whole, cpu]: [(&Preset, &Ledger); 3]) -> Result<Document> {
    let mut document = Document::default();
    document.title = "Results".into();
    document.text(format!(
        "Figures are from one forward pass over the test images. Lower is better for ECE, the mean gap between \
         confidence and accuracy over {BINS} bins, and for NLL, the mean of −ln of the probability given to the true \
         class. [Reproducing](reproducing.md#our-figures) has the commands, and says where every run's figures are kept."
    ));
    let on_gpu = (!gpu.1.records().is_empty()).then_some(gpu);
    let full_size = Vec::from_iter(on_gpu.into_iter().chain([whole]));
    let pairs = full_size.iter().map(|&scale| (pair::study as Study, scale));
    for (study, (preset, all)) in pairs.chain([(small::study as Study, cpu)]) {
        let ledger = all.unasked();
        document.append(study(preset, &ledger)?);
        ledger.check()?;
        document.text(format!("{} {}", preset.note, progress(&ledger)));
    }
    let scales = [full_size, vec![cpu]].concat();
    document.append(claims::digest(&scales)?);
    scales.iter().try_for_each(|(_, ledger)| ledger.check())?;
    document.text(format!(
        "The last column's runs have narrow networks, and few images and classes. {} {}",
        cpu.0.tables.describe(),
        progress(cpu.1)
    ));
    Ok(document)
}

/// How many of the runs that were asked for are finished, and on which machines.
fn progress(ledger: &Ledger) -> String {
    let used = ledger.used();
    let machines = BTreeSet::from_iter(used.iter().map(|record| record.machine.as_str()));
    let machines = Vec::from_iter(machines).join("; ");
    match (used.len(), ledger.missing().len()) {
        (0, _) => "None of these runs has been made yet.".to_owned(),
        (_, 0) => format!("Every run is finished. Training ran on: {machines}."),
        (done, left) => format!(
            "There are figures for only {done} of the {} runs. Training ran on: {machines}.",
            done + left
        ),
    }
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
    document.text(format!(
        "{} Figures are from one forward pass over the test rows unless they say otherwise, with {BINS} bins. \
         A dash is an infinite or unavailable figure.",
        progress(ledger),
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
        // Three methods with three seeds, and three β; two lengths; one held out; two T with two rules.
        assert_eq!(counts, [12, 12, 14, 15, 19]);
    }
}
