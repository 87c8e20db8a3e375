//! A run's network with the calibrator or rule that is to go with it.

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

    /// Warns if `fitted` is for another model, or another kind of mean.
    pub fn warn_if_unlike<T>(&self, fitted: &Fitted<T>) -> Result<()> {
        let model = Runs::open(&self.folders())?.model();
        output::warn_all(fitted.model_warning(self.averaging(), model.as_deref()));
        Ok(())
    }

    fn averaging(&self) -> Option<Averaging> {
        let (runs, passes) = (self.folders().len(), None);
        Some(Averaging { runs, passes })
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
        let runs = Runs::open(&self.folders())?.device(device.clone());
        let classifier = runs.classifier()?;
        let fitted = match (&self.calibrator, self.temperature) {
            (Some(path), _) => Some(Fitted::read_calibrator(path)?),
            (_, Some(given)) => Some(Fitted::new(Calibrator::from_temperature(given)?)),
            _ => None,
        };
        if let Some(path) = &self.rule {
            let rule = Fitted::read_rule(path)?;
            let classifier = classifier.with_rule(rule.value.clone());
            let classifier = classifier.with_context(|| format!("cannot apply {}", rule.name()))?;
            rule.check(
                self.averaging(),
                runs.model().as_deref(),
                fitted.as_ref().map(|fitted| &fitted.value),
            )?;
            output::warn_all(rule.empty_warning());
            return Ok((classifier, rule.value.calibrator().cloned()));
        }
        let Some(fitted) = fitted else {
            output::warn_all(runs.rule()?.and_then(|rule| rule.empty_warning()));
            return Ok((classifier, None));
        };
        output::warn_all(runs.rule_left_out()?);
        let classifier = classifier
            .without_rule()
            .with_calibrator(fitted.value.clone());
        let classifier = classifier.with_context(|| format!("cannot apply {}", fitted.name()))?;
        self.warn_if_unlike(&fitted)?;
        Ok((classifier, Some(fitted.value)))
    }
}
