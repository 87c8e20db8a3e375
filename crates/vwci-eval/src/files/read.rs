//! From a file of predictions to an [`Input`].

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use vwci_files::{is_input, locate};
use vwci_metrics::read::{Identifier, Loaded, Pairing, Reader};
use vwci_metrics::{Predictions, ScoreKind, Scores};

use crate::error::{Error, Result};
use crate::input::Input;

const TABLE_ENDINGS: [&str; 10] = [
    "csv", "tsv", "txt", "npy", "npz", "parquet", "xlsx", "json", "jsonl", "gz",
];

/// A file of one model's predictions. Each file is given as `PATH` or `PATH:KEY`.
#[derive(Clone, Debug)]
pub struct PredictionFile {
    /// What its scores are, or `None` for a table of `true_label`, `pred_label` and `confidence`.
    pub kind: Option<ScoreKind>,
    /// The file.
    pub file: String,
    /// The file of labels, if they are not beside the scores.
    pub labels: Option<String>,
}

impl PredictionFile {
    /// A file that holds its own labels, or needs none.
    pub fn new(kind: impl Into<Option<ScoreKind>>, file: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            file: file.into(),
            labels: None,
        }
    }

    /// `column` as `FILE:COLUMN` of the table `own`, unless it names a file itself.
    pub fn in_full(column: &str, own: &Path) -> String {
        let named = locate(column).0;
        let is_table = |ending: &OsStr| {
            TABLE_ENDINGS
                .iter()
                .any(|known| ending.eq_ignore_ascii_case(known))
        };
        let is_file =
            is_input(&named) || column.contains('/') || named.extension().is_some_and(is_table);
        if is_file || !is_input(own) {
            column.to_owned()
        } else {
            format!("{}:{column}", own.display())
        }
    }

    /// The columns that any of `given`, each a `PATH` or `PATH:COLUMN`, name in the table `own`.
    pub fn columns_of<'a>(own: &Path, given: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        let is_own = |path: &Path| {
            path == own
                || path
                    .canonicalize()
                    .is_ok_and(|path| own.canonicalize().ok() == Some(path))
        };
        let located = given.into_iter().map(|given| locate(given));
        located
            .filter(|(path, _)| is_own(path))
            .filter_map(|(_, key)| key.map(String::from))
            .collect()
    }

    /// The files behind it, without their keys.
    pub fn paths(&self) -> Vec<PathBuf> {
        let path = |given: &String| locate(given).0;
        [&self.file]
            .into_iter()
            .chain(&self.labels)
            .map(path)
            .collect()
    }

    /// Reads the scores and their labels.
    pub fn read(&self, reader: &Reader) -> Result<Input> {
        let loaded = match self.kind {
            Some(kind) => {
                reader.predictions(kind, &self.file, self.labels.as_deref().map(Path::new))?
            }
            None => reader.confidences(&self.file)?,
        };
        Ok(with_remarks(
            Input::new(&self.file, loaded.value.clone()),
            loaded,
        ))
    }

    /// Reads the scores alone. The labels of the input are placeholders, so measure nothing on it.
    pub fn read_unlabelled(&self, reader: &Reader) -> Result<Input> {
        let what = "reading further scores";
        let kind = self
            .kind
            .ok_or(vwci_metrics::Error::NeedsAllScores { what })?;
        let mut loaded = reader.scores(kind, &self.file)?;
        let rows = &mut loaded.value;
        let labels = vec![0u8; rows.scores.len() / rows.classes];
        let scores = std::mem::replace(&mut rows.scores, Scores::F32(Vec::new()));
        let builder = Predictions::builder().class_names(rows.class_names.take());
        let predictions = builder.scores(kind, scores, rows.classes, &labels)?;
        Ok(with_remarks(Input::new(&self.file, predictions), loaded))
    }
}

impl Input {
    /// Reads each row's group and weight from these files, which are given as `PATH` or `PATH:COLUMN`.
    /// A table that has the rows' identifiers is joined on them.
    pub fn read_beside(
        &mut self,
        reader: &Reader,
        groups: Option<&str>,
        weights: Option<&str>,
    ) -> Result<()> {
        if groups.or(weights).is_none() {
            return Ok(());
        }
        let [identifiers, others] = [&self.identifiers, &self.others].map(|columns| {
            let columns = columns.iter().cloned();
            columns
                .map(|(name, cells)| Identifier::new(name, cells))
                .collect::<Vec<_>>()
        });
        let pairing = Pairing {
            rows: self.predictions.rows(),
            identifiers: &identifiers,
            others: &others,
            ignored: &self.ignored,
            headings: self.headings.as_deref(),
        };
        let mut rows = self.predictions.clone();
        if let Some(file) = groups {
            let loaded = reader.groups(file, pairing)?;
            rows = rows.with_groups(&loaded.value)?;
            self.warnings.extend(loaded.warnings);
            self.notes
                .extend([loaded.reading].into_iter().chain(loaded.notes));
        }
        if let Some(file) = weights {
            let loaded = reader.weights(file, pairing)?;
            rows = rows
                .with_weights(&loaded.value)
                .map_err(Error::step(file))?;
            self.notes
                .extend([loaded.reading].into_iter().chain(loaded.notes));
        }
        self.predictions = rows;
        Ok(())
    }
}

fn with_remarks<T>(mut input: Input, loaded: Loaded<T>) -> Input {
    let as_pair = |column: Identifier| (column.name, column.cells);
    input.identifiers = loaded.identifiers.into_iter().map(as_pair).collect();
    input.others = loaded.others.into_iter().map(as_pair).collect();
    input.notes = [vec![loaded.reading], loaded.notes].concat();
    input.warnings = loaded.warnings;
    input.ignored = loaded.ignored;
    input.headings = loaded.headings;
    input
}
