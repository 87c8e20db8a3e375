//! A run folder or a file of predictions: reading it, and naming it.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use vwci_metrics::read::{Loaded, Reader};
use vwci_metrics::{Predictions, ScoreKind};
use vwci_report::number::counted;
use vwci_train::{Error, Rows, RunFolder, ensemble_predictions};

use super::Split;
use crate::output;

pub enum Source {
    /// One run, or an ensemble.
    Runs(Vec<PathBuf>),
    Scores(ScoreKind, String),
    Confidences(String),
}

impl Source {
    /// As the user gave it.
    pub fn name(&self) -> String {
        match self {
            Self::Runs(folders) => {
                Vec::from_iter(folders.iter().map(|folder| folder.to_string_lossy())).join(" + ")
            }
            Self::Scores(_, file) | Self::Confidences(file) => file.clone(),
        }
    }

    /// Without its folders, to head a plot.
    pub fn short_name(&self) -> String {
        if let Self::Runs(folders) = self
            && folders.len() > 1
        {
            return format!("ensemble of {}", folders.len());
        }
        let name = self.name();
        let last = Path::new(&name)
            .file_name()
            .map(|last| last.to_string_lossy().into_owned());
        last.unwrap_or(name)
    }

    /// What [`Self::read`] gave, on one line.
    pub fn describe(&self, predictions: &Predictions) -> String {
        self.describe_rows(predictions, Split::Test, None)
    }

    /// The same for the rows to fit on.
    pub fn describe_held_out(&self, predictions: &Predictions) -> String {
        self.describe_rows(predictions, Split::Validation, None)
    }

    /// The same for any of a run's rows, with the passes of Monte Carlo inference.
    pub fn describe_rows(
        &self,
        predictions: &Predictions,
        split: Split,
        passes: Option<usize>,
    ) -> String {
        let sampled = passes.map(|passes| format!("the mean of {passes} passes"));
        let (row, scores) = match self {
            Self::Runs(folders) if folders.len() > 1 && passes.is_none() => {
                (split.row(), "the ensemble's mean")
            }
            Self::Runs(_) => (
                split.row(),
                sampled.as_deref().unwrap_or("single-shot logits"),
            ),
            Self::Scores(ScoreKind::Logits, _) => ("row", "logits"),
            Self::Scores(..) => ("row", "probabilities"),
            Self::Confidences(_) => ("row", "top-label confidences"),
        };
        let ignored = match predictions.ignored_rows() {
            0 => String::new(),
            rows => format!(
                ", after leaving out {} with the ignored label",
                counted(rows, "row")
            ),
        };
        let (rows, classes) = (counted(predictions.rows(), row), predictions.classes());
        format!(
            "{}: {rows} of {scores}, {classes} classes{ignored}.",
            self.name()
        )
    }

    pub(super) fn read(
        &self,
        labels: Option<&str>,
        ignore_label: Option<i64>,
    ) -> Result<Predictions> {
        let reader = Reader::new().ignore_label(ignore_label);
        let labels = labels.map(Path::new);
        Ok(match self {
            Self::Runs(folders) => ensemble_predictions(&open_runs(folders)?, Rows::Test)?,
            Self::Scores(kind, file) => noted(reader.predictions(*kind, file, labels)?),
            Self::Confidences(file) => noted(reader.confidences(file)?),
        })
    }

    /// The files behind it. A run's report is not among them: it can be made again.
    pub(super) fn files(&self, labels: Option<&str>) -> Vec<PathBuf> {
        match self {
            Self::Runs(folders) => {
                let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
                entries
                    .map(|entry| entry.path())
                    .filter(|path| is_part_of_run(path))
                    .collect()
            }
            Self::Scores(_, file) | Self::Confidences(file) => [file.as_str()]
                .into_iter()
                .chain(labels)
                .map(file_of)
                .collect(),
        }
    }
}

fn is_part_of_run(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let endings = [
        "run.toml",
        ".safetensors",
        "history.csv",
        "metrics.json",
        "-logits.npy",
        "-labels.npy",
    ];
    endings.iter().any(|ending| name.ends_with(ending))
}

pub(super) fn open_runs(folders: &[PathBuf]) -> Result<Vec<RunFolder>> {
    check_distinct(folders)?;
    folders.iter().map(|folder| open_run(folder)).collect()
}

/// A run that is given twice would weigh double in an ensemble, and count as two.
pub(super) fn check_distinct<'a>(folders: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let mut seen = HashSet::new();
    let repeated = (folders.into_iter())
        .find(|folder| folder.canonicalize().is_ok_and(|real| !seen.insert(real)));
    match repeated {
        Some(folder) => Err(output::usage(format!(
            "{} is given twice; an ensemble takes each run once",
            folder.display()
        ))),
        None => Ok(()),
    }
}

fn open_run(folder: &Path) -> Result<RunFolder> {
    let name = folder.to_string_lossy();
    if file_of(&name).is_file() {
        return Err(output::usage(format!(
            "{name} is a file, not a run folder; say what it holds with --logits, --probabilities or --confidences"
        )));
    }
    open_folder(folder)
}

/// Opens a run, or says which runs lie one level further down.
pub(super) fn open_folder(folder: &Path) -> Result<RunFolder> {
    let opened = RunFolder::open(folder);
    if let (Err(Error::NotARun { .. }), [first, ..]) = (&opened, &runs_inside(folder)[..]) {
        bail!(
            "{} is not a run, but holds runs; give one of them, such as {}",
            folder.display(),
            first.display()
        );
    }
    Ok(opened?)
}

pub fn is_run(folder: &Path) -> bool {
    folder.join("run.toml").is_file()
}

/// The run folders in `folder` by name, unless it is one itself.
pub(super) fn runs_inside(folder: &Path) -> Vec<PathBuf> {
    if is_run(folder) {
        return Vec::new();
    }
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut runs: Vec<_> = entries.map(|entry| entry.path()).collect();
    runs.retain(|path| is_run(path));
    runs.sort();
    runs
}

/// Tells the user of the choices that a reader made.
pub(super) fn noted<T>(loaded: Loaded<T>) -> T {
    for note in loaded.notes {
        output::status(format_args!("note: {note}"));
    }
    loaded.value
}

/// The file in `PATH` or `PATH:KEY`.
pub fn file_of(given: &str) -> PathBuf {
    let prefixes = given.rmatch_indices(':').map(|(at, _)| &given[..at]);
    let file = [given]
        .into_iter()
        .chain(prefixes)
        .find(|path| Path::new(path).is_file());
    file.unwrap_or(given).into()
}
