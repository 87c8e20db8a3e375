//! From a finished run's folder to its record.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use vwci_eval::{CalibrationResult, Evaluation};

use super::record::{FORMAT_VERSION, Measured, Record, Sampled, Scaled};
use super::run::{FittedOn, Run, Source};
use crate::vwci::Vwci;
use crate::{files, process};

/// The number of equal-width bins behind ECE and MCE in reproduced tables.
pub const BINS: usize = 20;
/// The passes behind the variance of a test row.
pub const SAMPLED_PASSES: usize = 20;
const FGSM_LEVELS: &str = "1,2,4";

/// Measures `run`, whose members are in `folders`.
pub fn record(vwci: &Vwci, run: &Run, folders: &[PathBuf], machine: &str) -> Result<Record> {
    let command = |name: &str| {
        let mut command = vwci.command(name);
        command.args(folders).arg(format!("--bins={BINS}"));
        if let Source::Members {
            passes: Some(passes),
            ..
        } = run.source
        {
            command.arg(format!("--passes={passes}"));
        }
        command
    };
    let scratch = tempfile::tempdir()?;
    let calibrator = scratch.path().join("calibrator.json");
    let evaluate = |calibrated: bool| {
        let mut command = command("evaluate");
        command.arg("--quick");
        if calibrated {
            command.arg("--calibrator").arg(&calibrator);
        }
        command
    };
    let measure = process::json::<Evaluation>;
    let mut record = Record {
        version: FORMAT_VERSION,
        recipe: run.recipe.clone(),
        machine: machine.to_owned(),
        test: Measured::from(&measure(&mut evaluate(false))?),
        ..Record::default()
    };
    for folder in folders {
        let (seconds, mean_alpha) = history(folder)?;
        record.training_seconds += seconds;
        record.mean_alpha = mean_alpha;
        let metrics: Value = serde_json::from_str(&files::read(&folder.join("metrics.json"))?)?;
        record.folded_temperature = metrics["folded_temperature"].as_f64();
    }
    let measures = &run.measures;
    if measures.variance {
        let found = measure(evaluate(false).arg(format!("--passes={SAMPLED_PASSES}")))?;
        record.sampled = Some(Sampled {
            mean: Measured::from(&found),
            monte_carlo: found.network.monte_carlo.context("no passes")?.into(),
        });
    }
    if let Some(rows) = measures.temperature {
        let mut calibrate = command("calibrate");
        calibrate.args((rows == FittedOn::Training).then_some("--on-training-rows"));
        // That no temperature is best is a finding, and not a fault.
        match process::json(calibrate.args(["--if-possible", "--out"]).arg(&calibrator))? {
            Some(CalibrationResult {
                temperature: Some(temperature),
                after,
                ..
            }) => {
                record.scaled = Some(Scaled {
                    temperature,
                    fitted: after.as_ref().map(Measured::from),
                    test: Measured::from(&measure(&mut evaluate(true))?),
                });
            }
            _ => eprintln!("warning: {}: no temperature can be fitted", run.name),
        }
    }
    if let Some(unfamiliar) = &measures.strange {
        let mut command =
            evaluate(record.scaled.is_some() && measures.temperature == Some(FittedOn::Validation));
        command
            .arg("--corruptions")
            .args(measures.fgsm.then(|| format!("--fgsm={FGSM_LEVELS}")));
        command.args(
            unfamiliar
                .iter()
                .map(|images| format!("--unfamiliar={images}")),
        );
        record.strange = Some(measure(&mut command)?.network.into());
    }
    Ok(record)
}

/// The time that training took, and the last epoch's mean α.
fn history(folder: &Path) -> Result<(f64, Option<f64>)> {
    #[derive(Deserialize)]
    struct Epoch {
        seconds: f64,
        mean_alpha: Option<f64>,
    }
    let text = files::read(&folder.join("history.csv"))?;
    let epochs: Vec<Epoch> = csv::Reader::from_reader(text.as_bytes())
        .deserialize()
        .collect::<csv::Result<_>>()?;
    Ok((
        epochs.iter().map(|epoch| epoch.seconds).sum(),
        epochs.last().and_then(|epoch| epoch.mean_alpha),
    ))
}
