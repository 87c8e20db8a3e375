//! From a file of predictions to an [`Input`].

use std::path::{Path, PathBuf};

use vwci_metrics::read::{Identifier, Loaded, Pairing, Reader};
use vwci_metrics::{Predictions, ScoreKind, Scores};

use crate::error::{Error, Result};
use crate::input::Input;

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

    /// Splits `PATH` or `PATH:KEY`. Both may hold colons, so the longest part that is a file wins.
    pub fn locate(given: &str) -> (PathBuf, Option<&str>) {
        let splits = given
            .rmatch_indices(':')
            .map(|(at, _)| (&given[..at], Some(&given[at + 1..])));
        let mut candidates = [(given, None)].into_iter().chain(splits);
        let (path, key) = candidates
            .find(|(path, _)| Path::new(path).is_file())
            .unwrap_or((given, None));
        (path.into(), key)
    }

    /// The files behind it, without their keys.
    pub fn paths(&self) -> Vec<PathBuf> {
        let path = |given: &String| Self::locate(given).0;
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
        let named = self
            .identifiers
            .iter()
            .filter(|_| groups.or(weights).is_some());
        let identifiers: Vec<_> = named
            .cloned()
            .map(|(name, cells)| Identifier::new(name, cells))
            .collect();
        let pairing = Pairing {
            rows: self.predictions.rows(),
            identifiers: &identifiers,
            ignored: &self.ignored,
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
    input
}
