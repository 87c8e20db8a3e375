//! Labels and class names, as several layouts store them.

use std::fs;
use std::path::Path;

use crate::{Error, Result};

/// The lines of a text file that aren't blank, trimmed, with their numbers from 1.
pub(super) fn numbered_lines(path: &Path) -> Result<Vec<(usize, String)>> {
    let text = fs::read_to_string(path).map_err(Error::io(path))?;
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    Ok(lines
        .filter(|(_, line)| !line.is_empty())
        .map(|(number, line)| (number, line.to_owned()))
        .collect())
}

/// Refuses the first of a file's labels that names no class.
pub(super) fn check_labels(path: &Path, labels: &[u32], classes: usize) -> Result<()> {
    match labels.iter().position(|&label| label as usize >= classes) {
        Some(row) => Err(Error::BadLabel {
            path: path.to_owned(),
            row,
            label: labels[row],
            classes,
        }),
        None => Ok(()),
    }
}

/// Names for classes that have only numbers.
pub(crate) fn numbered_classes(classes: usize) -> Vec<String> {
    (0..classes).map(|class| class.to_string()).collect()
}
