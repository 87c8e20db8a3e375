//! The files of a run folder, their version, and how they are saved.

use std::path::Path;

use serde::Deserialize;
use vwci_files::{Array, Values};

use crate::{Error, Result};

/// The version of every file in a run folder.
pub(crate) const FORMAT: u64 = 1;

pub(crate) const MANIFEST: &str = "run.toml";
pub(crate) const MODEL: &str = "model.safetensors";
pub(crate) const CHECKPOINT: &str = "checkpoint.safetensors";
pub(crate) const HISTORY: &str = "history.csv";
/// Written last, so it marks the run as finished.
pub(crate) const METRICS: &str = "metrics.json";
/// Only in a run that `vwci fit` made.
pub(crate) const FIT: &str = "run-fit.json";
/// The rule that goes with the run unasked, if it has one.
pub(crate) const RULE: &str = "run-rule.json";
pub(super) const REPORT: &str = "report.html";

#[derive(Deserialize)]
pub(super) struct Version {
    format: u64,
}

impl Version {
    pub fn check(self, path: &Path) -> Result<()> {
        match self.format {
            0 => Err(Error::damaged(path)("there is no format 0")),
            1..=FORMAT => Ok(()),
            found => Err(Error::NewerFormat {
                path: path.into(),
                found,
                supported: FORMAT,
            }),
        }
    }
}

/// The rows that a run's predictions are stored for.
#[derive(Clone, Copy)]
pub(crate) enum Split {
    Test,
    Validation,
}

impl Split {
    /// The logits' file and the labels'.
    fn files(self) -> [&'static str; 2] {
        match self {
            Self::Test => ["test-logits.npy", "test-labels.npy"],
            Self::Validation => ["val-logits.npy", "val-labels.npy"],
        }
    }

    pub fn write(self, folder: &Path, logits: &[f32], labels: &[i64]) -> Result<()> {
        let [logits_path, labels_path] = self.files().map(|name| folder.join(name));
        let rows = labels.len();
        write_npy(&logits_path, &[rows, logits.len() / rows], logits)?;
        write_npy(&labels_path, &[rows], labels)
    }

    pub fn read(self, folder: &Path, rows: usize, classes: usize) -> Result<(Vec<f32>, Vec<i64>)> {
        let [logits_path, labels_path] = self.files().map(|name| folder.join(name));
        let logits = read_npy(&logits_path, [rows, classes], |values| match values {
            Values::F32(logits) => Some(logits),
            _ => None,
        })?;
        let labels = read_npy(&labels_path, [rows, 1], |values| match values {
            Values::Integers(labels) => Some(labels),
            _ => None,
        })?;
        Ok((logits, labels))
    }
}

/// Refuses to start a run where it would replace someone's file.
pub(crate) fn check_vacant(folder: &Path) -> Result<()> {
    let names = [MODEL, CHECKPOINT, HISTORY, METRICS, REPORT, RULE].into_iter();
    let names = names
        .chain(Split::Test.files())
        .chain(Split::Validation.files());
    match names
        .map(|name| folder.join(name))
        .find(|path| path.exists())
    {
        Some(path) => Err(Error::Occupied { path }),
        None => Ok(()),
    }
}

/// A crash leaves either the old file or the new one.
pub(crate) fn write_atomically(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    vwci_files::save_bytes(&path, contents).map_err(Error::io("write", path.as_ref()))
}

fn write_npy<T: vwci_files::NpyElement>(path: &Path, shape: &[usize], values: &[T]) -> Result<()> {
    vwci_files::save(path, |out| {
        vwci_files::write_npy(out, shape, values.iter().copied())
    })
    .map_err(Error::io("write", path))
}

fn read_npy<T>(
    path: &Path,
    shape: [usize; 2],
    take: fn(Values) -> Option<Vec<T>>,
) -> Result<Vec<T>> {
    std::fs::metadata(path).map_err(Error::io("read", path))?;
    let values = match vwci_files::read_npy(path) {
        Ok(Array {
            rows,
            width,
            values,
            ..
        }) if [rows, width] == shape => take(values),
        _ => None,
    };
    let [rows, width] = shape;
    values.ok_or_else(|| {
        Error::damaged(path)(format!("expected a whole array of {rows} × {width} values"))
    })
}
