//! A run folder or a file of predictions, and the flags that say how files are read.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Result;
use vwci_eval::Input;
use vwci_eval::files::PredictionFile;
use vwci_metrics::read::Reader;
use vwci_train::{Rows, Runs, Sampling};

use crate::global::Global;
use crate::output;
use crate::progress::Meter;

/// Every file of predictions is read through this.
#[derive(clap::Args, Default)]
pub struct Reading {
    /// Leave out the rows with this label, such as -100
    #[arg(long, value_name = "N")]
    pub ignore_label: Option<i64>,
}

impl Reading {
    pub fn labelled(&self, file: &PredictionFile) -> Result<Input> {
        Ok(noted(file.read(&self.reader())?))
    }

    pub fn unlabelled(&self, file: &PredictionFile) -> Result<Input> {
        Ok(noted(file.read_unlabelled(&self.reader())?))
    }

    fn reader(&self) -> Reader {
        Reader::new().ignore_label(self.ignore_label)
    }
}

/// Tells the user of the choices that were made in reading.
pub(super) fn noted(input: Input) -> Input {
    for note in &input.notes {
        output::status(format_args!("note: {note}"));
    }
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
            Self::Runs(folders) => Ok(open(folders)?.input(Rows::Test, Sampling::default())?),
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
    let meters = Mutex::new(HashMap::new());
    Ok(runs
        .device(global.device()?)
        .progress(move |work, done, total| {
            let Ok(mut meters) = meters.lock() else {
                return;
            };
            let meter = meters
                .entry(work)
                .or_insert_with(|| Meter::new(work, 0, total as u64));
            meter.set(done as u64, &format!("{done} of {total}"));
            if done == total {
                meters.remove(work);
            }
        }))
}
