//! Image files: those that the user names, and those behind a run's rows.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use vwci_eval::Column;
use vwci_train::{Rows, Runs};

use crate::output;

/// The files that are named, and the images in the folders that are.
pub fn image_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let found = path.metadata();
        let found = found.with_context(|| format!("cannot open {}", path.display()))?;
        if !found.is_dir() {
            files.push(path.clone());
            continue;
        }
        let inside = vwci_data::image_files(path)?;
        ensure!(
            !inside.is_empty(),
            "{} holds no JPEG, PNG, WebP, BMP or TIFF file",
            path.display()
        );
        files.extend(inside);
    }
    Ok(files)
}

/// The column `file` for some of the runs' rows, if they are photos that can still be found.
pub fn file_column(runs: &Runs, rows: Rows) -> Option<Column> {
    let files = runs.image_files(rows).unwrap_or_else(|error| {
        output::warn(format_args!("the photos' files are left out: {error}"));
        None
    });
    files.map(|files| ("file".into(), files))
}
