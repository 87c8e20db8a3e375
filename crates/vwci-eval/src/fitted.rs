//! Calibrators and conformal predictors with what they were fitted on, and their files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use vwci_metrics::{Calibrator, Conformal, Predictions};

use crate::error::{Error, Result};
use crate::input::{Averaging, Input};
use crate::number::significant;

/// Far above a matrix calibrator for a thousand classes.
const MAX_BYTES: u64 = 256 << 20;

/// A [`Calibrator`] or a [`Conformal`] predictor.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fitted<T> {
    /// The calibrator or predictor.
    pub value: T,
    /// What its rows were the mean of, if they came from runs.
    pub fitted_on: Option<Averaging>,
    /// The file that it was read from.
    pub file: Option<String>,
}

impl<T> Fitted<T> {
    /// One that is in no file.
    pub fn new(value: T, fitted_on: Option<Averaging>) -> Self {
        let file = None;
        Self {
            value,
            fitted_on,
            file,
        }
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        self.file.as_deref().unwrap_or("the fit")
    }

    /// A warning if it was fitted on another kind of mean than it is used on.
    pub fn warning(&self, used_on: Option<Averaging>) -> Option<String> {
        let (name, fitted_on, used_on) = (self.name(), self.fitted_on?, used_on?);
        let kind = |mean: Averaging| (mean.runs, mean.passes.is_some());
        (kind(fitted_on) != kind(used_on)).then(|| {
            format!("{name} was fitted on {fitted_on}, and may do harm to {used_on}; fit it again")
        })
    }

    fn stamp(&self, json: String) -> String {
        let (Some(fitted_on), Ok(mut file)) = (self.fitted_on, json.parse::<Value>()) else {
            return json;
        };
        file["fitted_on"] = json!(fitted_on);
        format!("{file:#}\n")
    }

    fn read(
        path: &Path,
        command: &str,
        parse: fn(&str) -> vwci_metrics::Result<T>,
    ) -> Result<Self> {
        #[derive(Deserialize)]
        struct Stamp {
            fitted_on: Averaging,
        }
        let advice = format!("give the JSON file that `vwci {command}` wrote");
        let read = || -> Result<Self, Box<dyn std::error::Error>> {
            let (file, mut bytes) = (File::open(path)?, Vec::new());
            if file.metadata()?.len() > MAX_BYTES {
                return Err(format!("it is over {} MiB; {advice}", MAX_BYTES >> 20).into());
            }
            file.take(MAX_BYTES).read_to_end(&mut bytes)?;
            let text =
                str::from_utf8(&bytes).map_err(|_| format!("it is not UTF-8 text; {advice}"))?;
            let stamp = serde_json::from_str::<Stamp>(text.trim_start_matches('\u{feff}'));
            Ok(Self {
                value: parse(text)?,
                fitted_on: stamp.ok().map(|stamp| stamp.fitted_on),
                file: Some(path.display().to_string()),
            })
        };
        read().map_err(|problem| Error::Stored {
            path: path.into(),
            problem: problem.to_string(),
        })
    }
}

impl Fitted<Calibrator> {
    /// Reads what [`Self::to_json`] wrote.
    pub fn read_calibrator(path: &Path) -> Result<Self> {
        Self::read(path, "calibrate", Calibrator::from_json)
    }

    /// The file that `vwci calibrate` saves.
    pub fn to_json(&self) -> String {
        self.stamp(self.value.to_json())
    }

    /// The calibrated predictions.
    pub fn apply(&self, predictions: &Predictions) -> Result<Predictions> {
        (self.value.apply(predictions))
            .map_err(Error::step(format!("cannot apply {}", self.name())))
    }

    /// Such as "a temperature of 2.16 from t.json".
    pub fn describe(&self) -> String {
        let from = self.file.as_ref().map(|file| format!(" from {file}"));
        describe_calibrator(self.value.method(), self.value.temperature())
            + &from.unwrap_or_default()
    }
}

impl Fitted<Conformal> {
    /// Reads what [`Self::to_json`] wrote.
    pub fn read_conformal(path: &Path) -> Result<Self> {
        Self::read(path, "conformal", Conformal::from_json)
    }

    /// The file that `vwci conformal` saves.
    pub fn to_json(&self) -> String {
        self.stamp(self.value.to_json())
    }

    /// The set of each row of `new`, likeliest class first. It must be from the model behind `held_out`.
    pub fn sets(&self, new: &Input, held_out: &Input) -> Result<Vec<Vec<usize>>> {
        new.check_same_model(&held_out.predictions)?;
        (self.value.sets_of(&new.predictions)).map_err(Error::step(&new.source))
    }
}

/// "a temperature of 2.16", or "the isotonic calibrator".
pub fn describe_calibrator(method: vwci_metrics::Method, temperature: Option<f64>) -> String {
    match temperature {
        Some(temperature) => format!("a temperature of {}", significant(temperature)),
        None => format!("the {method} calibrator"),
    }
}
