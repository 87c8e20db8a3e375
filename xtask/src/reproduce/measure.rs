//! From a finished run's folder to its record.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use vwci_eval::files::PredictionFile;
use vwci_eval::{CalibrationResult, Evaluation};
use vwci_metrics::read::Reader;
use vwci_metrics::{CalibrationPlan, Method, ScoreKind};

use super::record::{FORMAT_VERSION, Measured, Record, Sampled, Scaled};
use super::run::{FittedOn, Run};
use crate::vwci::Vwci;
use crate::{files, process};

/// The number of equal-width bins behind ECE and MCE in reproduced tables.
pub const BINS: usize = 20;
/// The passes behind the variance of a test row.
pub const SAMPLED_PASSES: usize = 20;

/// A row of `history.csv`.
#[derive(Deserialize)]
struct Epoch {
    seconds: f64,
    mean_alpha: Option<f64>,
}

/// A finished run's folder, and the binary that measures it.
struct Finished<'a> {
    vwci: &'a Vwci,
    folder: &'a Path,
}

/// Measures `run`, which was trained into `folder`.
pub fn record(vwci: &Vwci, run: &Run, folder: &Path, machine: &str) -> Result<Record> {
    let finished = Finished { vwci, folder };
    let test: Evaluation = process::json(&mut finished.evaluate())?;
    let history = finished.history()?;
    let metrics: Value = serde_json::from_str(&files::read(&folder.join("metrics.json"))?)?;
    let mut record = Record {
        version: FORMAT_VERSION,
        recipe: run.recipe.clone(),
        machine: machine.to_owned(),
        training_seconds: history.iter().map(|epoch| epoch.seconds).sum(),
        mean_alpha: history.last().and_then(|epoch| epoch.mean_alpha),
        folded_temperature: metrics["folded_temperature"].as_f64(),
        test: Measured::from(&test).with_bins(&test.reliability),
        sampled: None,
        scaled: None,
    };
    if run.measures.variance {
        record.sampled = Some(finished.sampled()?);
    }
    if let Some(rows) = run.measures.temperature {
        record.scaled = match rows {
            FittedOn::Test => finished.cross_validated()?,
            _ => finished.scaled(rows)?,
        };
        if record.scaled.is_none() {
            eprintln!("warning: {}: no temperature can be fitted", run.name);
        }
    }
    Ok(record)
}

impl Finished<'_> {
    fn command(&self, name: &str) -> Command {
        let mut command = self.vwci.command(name);
        command.arg(self.folder).arg(format!("--bins={BINS}"));
        command
    }

    fn evaluate(&self) -> Command {
        let mut command = self.command("evaluate");
        command.arg("--quick");
        command
    }

    fn history(&self) -> Result<Vec<Epoch>> {
        let text = files::read(&self.folder.join("history.csv"))?;
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        Ok(reader.deserialize().collect::<csv::Result<_>>()?)
    }

    fn sampled(&self) -> Result<Sampled> {
        let passes = format!("--passes={SAMPLED_PASSES}");
        let found: Evaluation = process::json(self.evaluate().arg(passes))?;
        Ok(Sampled {
            mean: Measured::from(&found),
            monte_carlo: found.network.monte_carlo.context("no passes")?.into(),
        })
    }

    /// The test rows, each scaled by a temperature from the other folds, if those have one.
    fn cross_validated(&self) -> Result<Option<Scaled>> {
        let path = |name: &str| self.folder.join(name).display().to_string();
        let mut file = PredictionFile::new(ScoreKind::Logits, path("test-logits.npy"));
        file.labels = Some(path("test-labels.npy"));
        let rows = file.read(&Reader::default())?.predictions;
        let plan = CalibrationPlan::new(Method::Temperature);
        let temperature = plan.fit(&rows).ok().and_then(|fitted| fitted.temperature());
        let (Some(temperature), Ok(scaled)) = (temperature, plan.cross_validate(&rows)) else {
            return Ok(None);
        };
        let test = Measured::from(&scaled.summary(BINS)?);
        Ok(Some(Scaled {
            temperature,
            fitted: None,
            test: test.with_bins(scaled.reliability(BINS)?.bins()),
        }))
    }

    /// `None` if no temperature is best, which is a finding and not a fault.
    fn scaled(&self, rows: FittedOn) -> Result<Option<Scaled>> {
        let scratch = tempfile::tempdir()?;
        let calibrator = scratch.path().join("calibrator.json");
        let mut calibrate = self.command("calibrate");
        calibrate.args(["--method", "temperature"]);
        if rows == FittedOn::Training {
            calibrate.arg("--on-training-rows");
        }
        calibrate.args(["--if-possible", "--out"]).arg(&calibrator);
        let Some(CalibrationResult {
            temperature: Some(temperature),
            after,
            ..
        }) = process::json(&mut calibrate)?
        else {
            return Ok(None);
        };
        let test: Evaluation = process::json(self.evaluate().arg("--calibrator").arg(&calibrator))?;
        Ok(Some(Scaled {
            temperature,
            fitted: after.as_ref().map(Measured::from),
            test: Measured::from(&test),
        }))
    }
}
