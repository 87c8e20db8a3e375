//! A CSV or TSV of paths and labels, with an optional column of splits.

mod layout;
mod text;

use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use self::layout::Layout;
use self::text::Row;
use super::listing::{Entry, Split, class_name};
use super::progress::{Warn, some_of};
use super::walk::is_junk;
use crate::picture::has_image_extension;
use crate::{Error, Result};

/// What programs write for a missing value. "NA" and "None" can also be classes.
const MISSING: [&str; 6] = ["na", "n/a", "#n/a", "nan", "null", "<na>"];

pub(super) fn list(table: &Path, warn: &mut Warn<'_>) -> Result<Vec<Entry>> {
    let text = text::read(table, warn)?;
    let base = table.parent().unwrap_or(Path::new(""));
    entries(&text, base, warn).map_err(|problem| Error::format(table, problem))
}

fn entries(text: &str, base: &Path, warn: &mut Warn<'_>) -> Result<Vec<Entry>, String> {
    let layout = Layout::find(text, base, warn)?;
    let (mut entries, mut remarks, mut unlabelled) = (Vec::new(), Vec::new(), 0);
    let header = layout.header.as_ref();
    for row in text::rows(text, layout.separator).filter(|row| row.line >= layout.first_line) {
        let path = row.cell(layout.path);
        let is_comment = row.cell(0).starts_with('#') && !locate(path, base).is_file();
        if header.is_some_and(|header| header.cells == row.cells)
            || (has_image_extension(Path::new(path))
                && locate(path, base).file_name().is_some_and(is_junk))
        {
            continue;
        } else if is_comment
            || (row.cells.len() == 1 && !row.cells.iter().any(|cell| holds_a_file(cell, base)))
        {
            remarks.push(row.line);
            continue;
        }
        match entry(&row, &layout, base)
            .map_err(|problem| format!("line {} {problem}", row.line))?
        {
            Some(entry) => entries.push(entry),
            None => unlabelled += 1,
        }
    }
    if !entries.iter().any(|entry| entry.path.exists())
        && let Some(first) = entries.first()
    {
        return Err(format!(
            "none of its files exists, such as {first}; paths are relative to the table's folder"
        ));
    }
    if !remarks.is_empty() {
        warn(format!(
            "lines that name no image are left out: {}",
            some_of(remarks)
        ));
    }
    if unlabelled > 0 {
        warn(format!(
            "test rows without a label are left out: {unlabelled} of them"
        ));
    }
    if let Some(entry) = entries
        .iter()
        .find(|entry| MISSING.contains(&&*entry.class.to_lowercase()))
    {
        warn(format!(
            "the label {:?} of {entry} is taken as a class, not as missing",
            entry.class
        ));
    }
    Ok(entries)
}

/// `None` for a test image without a label.
fn entry(row: &Row, layout: &Layout, base: &Path) -> Result<Option<Entry>, String> {
    let (path, label) = (row.cell(layout.path), row.cell(layout.label));
    let separator = char::from(layout.separator);
    let swallows_rows = |cell: &String| {
        let mut later = cell.lines().skip(1).flat_map(|line| line.split(separator));
        later.any(|part| has_image_extension(Path::new(part)))
    };
    if path.contains('\n') || label.contains('\n') || row.cells.iter().any(swallows_rows) {
        return Err("opens a quote that it doesn't close".into());
    }
    if row.cells.len() > layout.width {
        return Err(format!(
            "has {} cells, expected {}; put quotes round a path or label that holds {separator:?}",
            row.cells.len(),
            layout.width
        ));
    }
    if path.is_empty() {
        return Err("has no path".into());
    }
    let split = layout.split.map_or("train", |column| row.cell(column));
    let split = Split::named(split)
        .ok_or_else(|| format!("has the split {split:?}; expected train, val or test"))?;
    match (label, split) {
        ("", Split::Test) => return Ok(None),
        ("", _) => return Err(format!("has no label for {path:?}")),
        _ => {}
    }
    // pandas writes whole numbers so when one of a column is missing.
    let number = label
        .strip_suffix(".0")
        .filter(|number| number.parse::<i64>().is_ok());
    Ok(Some(Entry {
        path: locate(path, base),
        class: class_name(number.unwrap_or(label)),
        split,
        line: Some(row.line),
    }))
}

/// The file that a cell names, though it was written on a system with other slashes or accents.
fn locate(cell: &str, base: &Path) -> PathBuf {
    let as_written = base.join(cell);
    if (cell.is_ascii() && !cell.contains('\\')) || as_written.exists() {
        return as_written;
    }
    let slashed = cell.replace('\\', "/");
    let spellings = [
        slashed.clone(),
        slashed.nfc().collect(),
        slashed.nfd().collect(),
    ];
    let mut paths = spellings.into_iter().map(|spelling| base.join(spelling));
    paths
        .find(|path| path.exists())
        .unwrap_or_else(|| base.join(slashed))
}

fn names_a_file(cell: &str, base: &Path) -> bool {
    has_image_extension(Path::new(cell)) || locate(cell, base).is_file()
}

/// Also true of a row that was written with another separator, which must not pass for a remark.
fn holds_a_file(cell: &str, base: &Path) -> bool {
    names_a_file(cell, base)
        || (cell.split(['\t', ';', ',', '|', ' '])).any(|part| has_image_extension(Path::new(part)))
}
