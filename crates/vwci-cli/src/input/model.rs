//! A run's network with the calibrator or rule that is to go with it.

use std::path::PathBuf;

use anyhow::Result;
use vwci_eval::Fitted;
use vwci_metrics::Calibrator;
use vwci_run::{Attachments, Classifier, Device, Runs};

use super::flags::positive;
use super::source::Source;
use crate::global::Global;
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
    /// Answer only where this rule from `vwci threshold` allows, after the calibrator that it holds
    /// [default: the rule of a run from `vwci fit`]
    #[arg(long, value_name = "RULE.json")]
    rule: Option<PathBuf>,
}

impl Model {
    /// The files that no output may replace.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = Source::Runs(self.folders()).files();
        files.extend(self.calibrator.iter().chain(&self.rule).cloned());
        files
    }

    fn folders(&self) -> Vec<PathBuf> {
        [&self.run]
            .into_iter()
            .chain(&self.others)
            .cloned()
            .collect()
    }

    /// Reads the calibrator and the rule.
    pub fn attachments(&self) -> Result<Attachments> {
        let calibrator = match (&self.calibrator, self.temperature) {
            (Some(path), _) => Some(Fitted::read_calibrator(path)?),
            (_, Some(given)) => Some(Fitted::new(Calibrator::from_temperature(given)?)),
            _ => None,
        };
        Ok(Attachments {
            calibrator,
            rule: self.rule.as_deref().map(Fitted::read_rule).transpose()?,
            conformal: None,
        })
    }

    pub fn open(
        &self,
        attachments: &Attachments,
        device: Device,
        global: &Global,
    ) -> Result<Classifier> {
        let runs = Runs::open(&self.folders())?
            .device(device)
            .data_dir(global.data_dir.clone());
        let (classifier, warnings) = runs.classifier_with(attachments)?;
        output::warn_all(warnings);
        Ok(classifier)
    }
}
