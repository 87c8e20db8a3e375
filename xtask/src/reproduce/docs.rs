//! `cargo xtask results`: the generated part of `docs/results.md`, its plots, and its tables as CSV and LaTeX.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::ledger::Ledger;
use super::preset::Preset;
use super::studies::{RECORDED, Target};
use crate::files;

const START: &str = "<!-- `cargo xtask results` writes from here -->";
const END: &str = "<!-- to here -->";

/// Each file with what it should hold.
fn generate() -> Result<Vec<(PathBuf, String)>> {
    let preset = Preset::load(Path::new(RECORDED))?;
    let ledger = Ledger::ours(RECORDED)?;
    let tables = Target::All.document(&preset, &ledger)?;

    let docs = files::root().join("docs");
    let page = docs.join("results.md");
    let old = files::read(&page)?;
    let lost = |mark| format!("docs/results.md has lost the line {mark}");
    let (before, _) = old.split_once(START).with_context(|| lost(START))?;
    let (_, after) = old.split_once(END).with_context(|| lost(END))?;
    let text = format!("{before}{START}\n\n{}\n{END}{after}", tables.sections());

    let mut generated = vec![(page, text)];
    generated.extend(tables.plots().map(|(name, svg)| (docs.join(name), svg)));
    let results = files::root().join("data/results");
    generated.extend(
        tables
            .files
            .into_iter()
            .map(|(name, text)| (results.join(name), text)),
    );
    Ok(generated)
}

/// Writes them all.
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
