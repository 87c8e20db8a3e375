//! A run's network with the calibrator that is to go with it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use vwci_eval::{Averaging, Fitted};
use vwci_metrics::Calibrator;
use vwci_train::{Classifier, Device, Runs};

use super::flags::positive;
use super::source::Source;
use crate::output;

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
        let mut files = Source::Runs(self.folders()).files();
        files.extend(self.calibrator.clone());
        files
    }

    /// Warns if `fitted` is for another kind of mean than this model's.
    pub fn warn_if_unlike<T>(&self, fitted: &Fitted<T>) {
        let (runs, passes) = (self.folders().len(), None);
        output::warn_all(fitted.warning(Some(Averaging { runs, passes })));
    }

    fn folders(&self) -> Vec<PathBuf> {
        [&self.run]
            .into_iter()
            .chain(&self.others)
            .cloned()
            .collect()
    }

    /// The classifier, and the calibrator in it.
    pub fn open(&self, device: &Device) -> Result<(Classifier, Option<Calibrator>)> {
        let classifier = Runs::open(&self.folders())?
            .device(device.clone())
            .classifier()?;
        let fitted = match (&self.calibrator, self.temperature) {
            (Some(path), _) => Fitted::read_calibrator(path)?,
            (_, Some(given)) => Fitted::new(Calibrator::from_temperature(given)?, None),
            _ => return Ok((classifier, None)),
        };
        let classifier = classifier.with_calibrator(fitted.value.clone());
        let classifier = classifier.with_context(|| format!("cannot apply {}", fitted.name()))?;
        self.warn_if_unlike(&fitted);
        Ok((classifier, Some(fitted.value)))
    }
}
