//! The files that commands write. Each is whole or absent, and none replaces an input.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use vwci_eval::Column;
use vwci_eval::files::{write_probabilities_csv, write_probabilities_npy};
use vwci_metrics::Predictions;
use vwci_report::RenderPage;

use crate::output;

/// Where to put the page and the plots.
#[derive(clap::Args)]
pub struct ReportFlags {
    /// Write one self-contained HTML page with the tables and plots
    #[arg(long, value_name = "FILE.html", value_parser = page_path)]
    report: Option<PathBuf>,
    /// Write each plot into this folder as SVG
    #[arg(long, value_name = "DIR")]
    plots: Option<PathBuf>,
}

/// Whether the path has one of these endings, which are separated by spaces.
pub fn ends_in(path: impl AsRef<Path>, endings: &str) -> bool {
    let found = path.as_ref().extension().unwrap_or_default();
    endings
        .split(' ')
        .any(|ending| found.eq_ignore_ascii_case(ending))
}

fn page_path(text: &str) -> Result<PathBuf, &'static str> {
    let path = (!ends_in(text, "pdf svg png jpg md tex")).then(|| text.into());
    path.ok_or("the report is an HTML page; name it FILE.html, or use --plots DIR for SVG")
}

pub fn probabilities_path(text: &str) -> Result<PathBuf, &'static str> {
    let path = ends_in(text, "npy csv").then(|| text.into());
    path.ok_or("expected a name that ends in .npy or .csv")
}

pub fn table_path(text: &str) -> Result<PathBuf, &'static str> {
    let path = ends_in(text, "csv").then(|| text.into());
    path.ok_or("expected a name that ends in .csv")
}

pub fn archive_path(text: &str) -> Result<PathBuf, &'static str> {
    let path = ends_in(text, "npz").then(|| text.into());
    path.ok_or("expected a name that ends in .npz")
}

pub fn passes_path(text: &str) -> Result<PathBuf, &'static str> {
    let path = ends_in(text, "safetensors").then(|| text.into());
    path.ok_or("expected a name that ends in .safetensors")
}

impl ReportFlags {
    pub fn has_page(&self) -> bool {
        self.report.is_some()
    }

    /// [`check_outputs`] for the page, the plots and the `others`.
    pub fn check(&self, others: &[Option<&Path>], inputs: &[PathBuf]) -> Result<()> {
        let plot = self
            .plots
            .as_ref()
            .map(|folder| folder.join("reliability.svg"));
        check_outputs(
            &[&[self.report.as_deref(), plot.as_deref()], others].concat(),
            inputs,
        )
    }

    /// Writes what was asked for, and tells how each went.
    pub fn write(&self, result: &impl RenderPage) -> Vec<Result<()>> {
        let report = std::cell::LazyCell::new(|| result.to_report());
        let page = |path: &PathBuf| text(path, &report.clone()?.to_html()?);
        let plots = |folder: &PathBuf| {
            let mut plots = report.clone()?.plots()?.into_iter();
            plots.try_for_each(|(name, plot)| {
                text(&folder.join(format!("{name}.svg")), &plot.to_svg())
            })
        };
        self.report
            .iter()
            .map(page)
            .chain(self.plots.iter().map(plots))
            .collect()
    }
}

/// Refuses, before any work, an output that is a folder, an input, another output or unwritable.
pub fn check_outputs(outputs: &[Option<&Path>], inputs: &[PathBuf]) -> Result<()> {
    let resolve = |path: &Path| {
        fs::canonicalize(path)
            .or_else(|_| std::path::absolute(path))
            .ok()
    };
    let mut taken: Vec<_> = inputs.iter().map(|path| resolve(path)).collect();
    for path in outputs.iter().flatten() {
        let fault = if path.is_dir() {
            "is a folder; give a file name"
        } else if taken.contains(&resolve(path)) {
            "is also an input or another output; give another name"
        } else {
            taken.push(resolve(path));
            // Missing folders are made when saving, so try the place of the first of them.
            let is_missing = |place: &&Path| !place.exists() && !place.as_os_str().is_empty();
            let first = path.ancestors().take_while(is_missing).last();
            vwci_files::check_writable(first.unwrap_or(path))
                .with_context(|| format!("cannot write {}", path.display()))?;
            continue;
        };
        return Err(output::usage(format!(
            "the output {} {fault}",
            path.display()
        )));
    }
    Ok(())
}

pub fn text(path: &Path, contents: &str) -> Result<()> {
    stream(path, |file| Ok(file.write_all(contents.as_bytes())?))
}

/// Saves what `write` gives, without holding it in memory.
pub fn stream(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let attempt = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        vwci_files::save(path, write)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))?;
    output::status(format_args!("Wrote {}", path.display()));
    Ok(())
}

/// Refuses an array for predictions that can't fill one.
pub fn check_form(path: &Path, predictions: &Predictions) -> Result<()> {
    if ends_in(path, "npy") && !predictions.has_all_scores() {
        let refusal = write_probabilities_npy(&mut io::sink(), predictions);
        refusal.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Saves probabilities as `.npy` or, after the `columns`, as CSV.
pub fn probabilities(path: &Path, predictions: &Predictions, columns: &[Column]) -> Result<()> {
    if ends_in(path, "csv") {
        return stream(path, |file| {
            Ok(write_probabilities_csv(file, predictions, columns)?)
        });
    }
    if let [(name, _), ..] = columns {
        output::status(format_args!(
            "note: an array has no room for the column {name:?}; save as .csv to keep it"
        ));
    }
    stream(path, |file| Ok(write_probabilities_npy(file, predictions)?))
}
