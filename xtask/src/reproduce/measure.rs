//! From a finished run's folder to its record.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::record::{FORMAT_VERSION, Measured, Record, Scaled};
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
    let mut record = Record {
        version: FORMAT_VERSION,
        recipe: run.recipe.clone(),
        machine: machine.to_owned(),
        test: process::json(&mut evaluate(false))?,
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
        record.sampled = Some(process::json(
            evaluate(false).arg(format!("--passes={SAMPLED_PASSES}")),
        )?);
    }
    if let Some(rows) = measures.temperature
        && let Some(Fit { temperature, after }) =
            fit(command("calibrate"), rows, &calibrator, &run.name)?
    {
        let test = process::json(&mut evaluate(true))?;
        record.scaled = Some(Scaled {
            temperature,
            fitted: after,
            test,
        });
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
        record.strange = Some(process::json(&mut command)?);
    }
    Ok(record)
}

#[derive(Deserialize)]
struct Fit {
    temperature: f64,
    after: Option<Measured>,
}

/// `None` if no temperature is best, which is a finding and not a fault.
fn fit(mut calibrate: Command, rows: FittedOn, out: &Path, name: &str) -> Result<Option<Fit>> {
    calibrate.args((rows == FittedOn::Training).then_some("--on-training-rows"));
    match process::json(calibrate.arg("--out").arg(out)) {
        Ok(fit) => Ok(Some(fit)),
        Err(error) if error.to_string().starts_with("cannot calibrate") => {
            eprintln!("warning: {name}: {error}");
            Ok(None)
        }
        Err(error) => Err(error),
    }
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
