//! A run's network with the calibrator that is to go with it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use vwci_metrics::Calibrator;
use vwci_train::{Classifier, Device};

use super::flags::positive;
use super::source::{Source, check_distinct, open_folder};
use super::{Averaging, SavedCalibrator};

#[derive(clap::Args)]
pub struct Model {
    /// A finished run folder
    #[arg(value_name = "RUN")]
    run: PathBuf,
    /// The rest of an ensemble.
    #[arg(skip)]
    pub others: Vec<PathBuf>,
    /// Calibrate with this file from `vwci calibrate`
    #[arg(long, value_name = "FILE.json")]
    calibrator: Option<PathBuf>,
    /// Divide the logits by this instead
    #[arg(long, value_name = "X", value_parser = positive, conflicts_with = "calibrator")]
    temperature: Option<f64>,
}

impl Model {
    /// The files that no output may replace.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = Source::Runs(self.folders().cloned().collect()).files(None);
        files.extend(self.calibrator.clone());
        files
    }

    /// What its predictions are the mean of.
    pub fn averaging(&self) -> Averaging {
        Averaging {
            runs: self.folders().count(),
            passes: None,
        }
    }

    fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.run].into_iter().chain(&self.others)
    }

    /// The classifier, and the calibrator in it.
    pub fn open(&self, device: &Device) -> Result<(Classifier, Option<Calibrator>)> {
        check_distinct(self.folders())?;
        let runs = self.folders().map(|folder| open_folder(folder));
        let classifier = Classifier::ensemble(&runs.collect::<Result<Vec<_>>>()?, device)?;
        let (calibrator, name) = match (&self.calibrator, self.temperature) {
            (Some(path), _) => (
                SavedCalibrator::read(path)?.calibrator,
                path.display().to_string(),
            ),
            (_, Some(given)) => (Calibrator::from_temperature(given)?, "--temperature".into()),
            _ => return Ok((classifier, None)),
        };
        let classifier = classifier.with_calibrator(calibrator.clone());
        let classifier = classifier.with_context(|| format!("cannot apply {name}"))?;
        if let Some(path) = &self.calibrator {
            self.averaging().warn_if_unlike(path);
        }
        Ok((classifier, Some(calibrator)))
    }
}
