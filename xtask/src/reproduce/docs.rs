//! `cargo xtask results`: the generated part of `docs/results.md`, and one table of all runs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::document::Document;
use super::ledger::Ledger;
use super::measure::BINS;
use super::preset::Preset;
use super::studies;
use crate::files;

const END: &str = "<!-- `cargo xtask results` writes all that is above this line. -->";
/// The presets whose pairs of runs the page shows, if they have records.
const FULL_SIZE: [&str; 2] = ["gpu", "whole"];
const SCALED_DOWN: &str = "cpu";

/// Each file with what it should hold.
fn generate() -> Result<Vec<(PathBuf, String)>> {
    let page = files::root().join("docs/results.md");
    let old = files::read(&page)?;
    let (_, by_hand) = old
        .split_once(END)
        .with_context(|| format!("docs/results.md has lost the line {END}"))?;
    let text = format!("{}\n{END}{by_hand}", top_of_page()?.markdown());
    let csv = files::root().join("data/results/runs.csv");
    Ok(vec![(page, text), (csv, all_runs()?)])
}

fn top_of_page() -> Result<Document> {
    let mut document = Document::default();
    document.title = "Results".into();
    document.text(format!(
        "Figures are from one forward pass over the test images. Lower is better for [ECE and NLL](metrics.md). \
         ECE has {BINS} bins unless a section says otherwise. See also [Reproducing](reproducing.md)."
    ));
    for name in FULL_SIZE {
        let ledger = Ledger::ours(name)?;
        if !ledger.records().is_empty() {
            let preset = Preset::load(Path::new(name))?;
            document.append(studies::recorded_pair(&preset, &ledger)?);
        }
    }
    Ok(document)
}

/// A row for each run, with its test figures before and after any temperature.
fn all_runs() -> Result<String> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    let figures = ["accuracy_percent", "ece", "mce", "nll", "brier"];
    let scaled = figures.map(|name| format!("scaled_{name}"));
    csv.serialize((["preset", "run"], figures, scaled))?;
    for preset in FULL_SIZE.into_iter().chain([SCALED_DOWN]) {
        for (name, record) in Ledger::ours(preset)?.records() {
            let scaled = record.scaled.as_ref().map(|scaled| scaled.test.figures());
            let cells = [record.test.figures(), scaled.unwrap_or_default()]
                .map(|figures| figures.map(|figure| figure.map(|value| format!("{value:.4}"))));
            csv.serialize(([preset, name], cells))?;
        }
    }
    Ok(String::from_utf8(csv.into_inner()?)?)
}

/// Writes the page and the table.
pub fn write_docs() -> Result<()> {
    generate()?
        .into_iter()
        .try_for_each(|(path, text)| files::write(&path, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_scaled_down_records_are_of_their_preset_and_fill_every_table() {
        let preset = Preset::load(Path::new(SCALED_DOWN)).unwrap();
        let ledger = Ledger::ours(SCALED_DOWN).unwrap();
        studies::Target::All.document(&preset, &ledger).unwrap();
        assert!(ledger.missing().is_empty());
    }

    #[test]
    fn the_results_page_is_current() {
        for (path, text) in generate().unwrap() {
            let found = files::read(&path).unwrap().replace("\r\n", "\n");
            assert!(
                found == text,
                "{} is stale: run `cargo xtask results`",
                path.display()
            );
        }
    }
}
