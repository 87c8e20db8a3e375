//! A run's stored logits and labels.

use std::path::Path;

use vwci_data::Split;
use vwci_files::{Origin, Values};

use super::files::{OpenFile, TEST, VALIDATION};
use crate::{Error, Result};

/// The logits' file and the labels'.
pub(super) fn names(split: Split) -> Result<[&'static str; 2]> {
    match split {
        Split::Test => Ok(TEST),
        Split::Validation => Ok(VALIDATION),
        Split::Train => Err(Error::setting(
            "rows",
            &split,
            "stored ones: validation or test",
        )),
    }
}

/// Saves the logits, row after row, and the labels of the validation or the test rows.
pub fn write_predictions(
    folder: &Path,
    split: Split,
    logits: &[f32],
    labels: &[i64],
) -> Result<()> {
    let [logits_path, labels_path] = names(split)?.map(|name| folder.join(name));
    let rows = labels.len();
    write(&logits_path, &[rows, logits.len() / rows.max(1)], logits)?;
    write(&labels_path, &[rows], labels)
}

fn write<T: vwci_files::NpyElement>(path: &Path, shape: &[usize], values: &[T]) -> Result<()> {
    vwci_files::save(path, |out| {
        vwci_files::write_npy(out, shape, values.iter().copied())
    })
    .map_err(Error::io("write", path))
}

pub(super) fn read_logits(file: &OpenFile, rows: usize, classes: usize) -> Result<Vec<f32>> {
    match read(file, rows, classes)? {
        Some(Values::F32(logits)) => Ok(logits),
        _ => Err(misshapen(file, rows, classes)),
    }
}

pub(super) fn read_labels(file: &OpenFile, rows: usize) -> Result<Vec<i64>> {
    match read(file, rows, 1)? {
        Some(Values::Integers(labels)) => Ok(labels),
        _ => Err(misshapen(file, rows, 1)),
    }
}

fn read(file: &OpenFile, rows: usize, width: usize) -> Result<Option<Values>> {
    let origin = Origin::new(file.path.display());
    let array = file.read(|file, size| Ok(vwci_files::read_npy_from(&origin, file, size).ok()))?;
    let array = array.filter(|array| array.rows == rows && array.width == width);
    Ok(array.map(|array| array.values))
}

fn misshapen(file: &OpenFile, rows: usize, width: usize) -> Error {
    Error::damaged(&file.path)(format!("expected a whole array of {rows} × {width} values"))
}
