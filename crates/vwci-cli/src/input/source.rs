//! A run folder or a file of predictions, and the flags that say how files are read.

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, anyhow};
use vwci_eval::Input;
use vwci_eval::files::PredictionFile;
use vwci_metrics::read::{self, Reader};
use vwci_run::{Runs, Sampling, Split};

use crate::global::Global;
use crate::output;
use crate::progress::Status;

const HEADING: &str = "Reading files";

/// Every file of predictions is read through this.
#[derive(clap::Args, Default)]
pub struct Reading {
    /// Leave out the rows with this label, such as -100
    #[arg(long, value_name = "N", help_heading = HEADING)]
    pub ignore_label: Option<i64>,
    /// The column of true labels: its heading or, with no header, its place from 1
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    pub label_column: Option<String>,
    /// The column of predicted labels
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    predicted_column: Option<String>,
    #[command(flatten)]
    pub scores: ScoreFlags,
}

/// The flags that also apply to a file without labels.
#[derive(clap::Args, Default)]
pub struct ScoreFlags {
    /// The columns of scores, as cat,dog or 'logit_*'; or the column of confidences
    #[arg(long, value_name = "COLUMNS", help_heading = HEADING)]
    score_columns: Option<String>,
    /// The class of each column of scores, as the labels spell it [default: the headings]
    #[arg(long, value_name = "A,B,…", value_delimiter = ',', allow_hyphen_values = true, help_heading = HEADING)]
    class_names: Option<Vec<String>>,
    /// The column that names the rows, on which two files are joined; `none` pairs rows in order
    #[arg(long, value_name = "COLUMN", help_heading = HEADING)]
    id_column: Option<String>,
    /// Go on with a warning where a file shows signs of being misread
    #[arg(long, help_heading = HEADING)]
    insist: bool,
}

impl Reading {
    /// For files without labels.
    pub fn of_scores(scores: ScoreFlags) -> Self {
        Self {
            scores,
            ..Self::default()
        }
    }

    pub fn labelled(&self, file: &PredictionFile) -> Result<Input> {
        file.read(&self.reader()).map(noted).map_err(explained)
    }

    /// Reads scores that are to go with classes of the `expected` names.
    pub fn unlabelled(&self, file: &PredictionFile, expected: Option<&[String]>) -> Result<Input> {
        let reader = self.reader().expected_classes(expected.map(<[_]>::to_vec));
        file.read_unlabelled(&reader).map(noted).map_err(explained)
    }

    /// Reads more scores of the model that gave those `known`.
    pub fn further(&self, file: &PredictionFile, known: &Input) -> Result<Input> {
        let classes = known.predictions.class_names().map(<[_]>::to_vec);
        let reader = self
            .reader()
            .expected_classes(classes)
            .expected_headings(known.headings.clone());
        file.read_unlabelled(&reader).map(noted).map_err(explained)
    }

    pub(super) fn reader(&self) -> Reader {
        Reader::new()
            .ignore_label(self.ignore_label)
            .label_column(self.label_column.clone())
            .predicted_column(self.predicted_column.clone())
            .score_columns(self.scores.score_columns.clone())
            .class_names(self.scores.class_names.clone())
            .id_column(self.scores.id_column.clone())
            .insist(self.scores.insist)
    }
}

/// Adds the flag that overrules a doubt.
pub(super) fn explained(error: vwci_eval::Error) -> anyhow::Error {
    match error {
        vwci_eval::Error::Read(read::Error::Doubtful(doubt)) => {
            anyhow!("{doubt}. If it is right as it stands, add --insist")
        }
        other => other.into(),
    }
}

/// Tells the user of the choices that were made in reading.
pub fn noted(input: Input) -> Input {
    output::note_all(&input.notes);
    output::warn_all(&input.warnings);
    input
}

pub enum Source {
    /// One run, or an ensemble.
    Runs(Vec<PathBuf>),
    File(PredictionFile),
}

impl Source {
    /// The files that no output may replace.
    pub fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::Runs(folders) => folders
                .iter()
                .flat_map(|folder| Runs::files(folder))
                .collect(),
            Self::File(file) => file.paths(),
        }
    }

    /// The rows to measure: for a run, its test rows.
    pub fn read(&self, reading: &Reading) -> Result<Input> {
        match self {
            Self::Runs(folders) => Ok(open(folders)?.input(Split::Test, Sampling::default())?),
            Self::File(file) => reading.labelled(file),
        }
    }
}

pub(super) fn open(folders: &[PathBuf]) -> Result<Runs> {
    for name in folders.iter().map(|folder| folder.to_string_lossy()) {
        if PredictionFile::new(None, &*name).paths()[0].is_file() {
            return Err(output::usage(format!(
                "{name} is a file, not a run folder; say what it holds with --logits, --probabilities or --confidences"
            )));
        }
    }
    Ok(Runs::open(folders)?)
}

/// Readies runs for their networks to work, with a bar for each piece of that work.
pub(super) fn on_device(runs: Runs, global: &Global) -> Result<Runs> {
    let status = Mutex::new(Status::default());
    Ok(runs.device(global.device()?).progress(move |progress| {
        if let Ok(mut status) = status.lock() {
            status.show(progress);
        }
    }))
}
