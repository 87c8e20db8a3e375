//! `cargo xtask results`: the generated part of `docs/results.md`, from `data/results/`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::ledger::Ledger;
use super::preset::Preset;
use super::studies;
use crate::files;

const PRESET: &str = "cpu";
const END: &str = "<!-- `cargo xtask results` writes all that is above this line. -->";

/// Each file with what it should hold.
fn generate() -> Result<Vec<(PathBuf, String)>> {
    let preset = Preset::load(Path::new(PRESET))?;
    let ledger = Ledger::open(&files::root().join("data/results").join(PRESET))?;
    let document = studies::everything(&preset, &ledger)?;
    let docs = files::root().join("docs");
    let old = files::read(&docs.join("results.md"))?;
    let (_, by_hand) = old
        .split_once(END)
        .with_context(|| format!("docs/results.md has lost the line {END}"))?;
    let page = format!("{}\n{END}{by_hand}", document.markdown("results/"));
    let plots = document
        .plots()
        .map(|(name, svg)| (docs.join("results").join(name), svg));
    Ok(plots.chain([(docs.join("results.md"), page)]).collect())
}

/// Writes the page and its plots.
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
