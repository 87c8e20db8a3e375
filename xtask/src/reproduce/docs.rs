//! `cargo xtask results`: the generated part of `docs/results.md`, and one table of all runs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::ledger::Ledger;
use super::preset::Preset;
use super::studies;
use crate::files;

const END: &str = "<!-- `cargo xtask results` writes all that is above this line. -->";

/// Each file with what it should hold.
fn generate() -> Result<Vec<(PathBuf, String)>> {
    let open =
        |name: &str| -> Result<_> { Ok((Preset::load(Path::new(name))?, Ledger::ours(name)?)) };
    let presets = [open("gpu")?, open("whole")?, open("cpu")?];
    let document = studies::digest(presets.each_ref().map(|(preset, ledger)| (preset, ledger)))?;
    let page = files::root().join("docs/results.md");
    let old = files::read(&page)?;
    let (_, by_hand) = old
        .split_once(END)
        .with_context(|| format!("docs/results.md has lost the line {END}"))?;
    Ok(vec![
        (page, format!("{}\n{END}{by_hand}", document.markdown(""))),
        (
            files::root().join("data/results/runs.csv"),
            table(&presets)?,
        ),
    ])
}

/// A row for each run, with its test figures before and after any temperature.
fn table(presets: &[(Preset, Ledger)]) -> Result<String> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    let figures = ["accuracy_percent", "ece", "mce", "nll", "brier"];
    let scaled = figures.map(|name| format!("scaled_{name}"));
    csv.serialize((["preset", "run"], figures, scaled))?;
    for (preset, ledger) in presets {
        for (name, record) in ledger.records() {
            let scaled = record.scaled.as_ref().map(|scaled| scaled.test.figures());
            let cells = [record.test.figures(), scaled.unwrap_or_default()]
                .map(|figures| figures.map(|figure| figure.map(|value| format!("{value:.4}"))));
            csv.serialize(([&preset.name, name], cells))?;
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
