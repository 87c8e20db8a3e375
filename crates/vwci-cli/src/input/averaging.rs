//! What a calibrator or conformal predictor was fitted on: one pass of one run, or a mean of more.
//! A mean is less confident, so what suits the one harms the other.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vwci_report::number::counted;

use crate::output;

const KEY: &str = "fitted_on";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Averaging {
    /// 0 for a file of predictions, of which nothing is known.
    pub runs: usize,
    pub passes: Option<usize>,
}

impl Averaging {
    /// Adds this to a file's JSON.
    pub fn stamp(self, json: String) -> Result<String> {
        if self.runs == 0 {
            return Ok(json);
        }
        let mut file: Value = serde_json::from_str(&json)?;
        file[KEY] = serde_json::to_value(self)?;
        Ok(serde_json::to_string_pretty(&file)? + "\n")
    }

    /// Warns if `file`, which has been read once without fault, was fitted on another kind of mean.
    pub fn warn_if_unlike(self, file: &Path) {
        #[derive(Deserialize)]
        struct Stamped {
            fitted_on: Averaging,
        }
        // A pipe can't be read twice.
        let text = file
            .is_file()
            .then(|| std::fs::read_to_string(file).ok())
            .flatten()
            .unwrap_or_default();
        if let Ok(Stamped { fitted_on }) = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            && self.runs > 0
            && (fitted_on.runs, fitted_on.passes.is_some()) != (self.runs, self.passes.is_some())
        {
            output::warn(format_args!(
                "{} was fitted on {fitted_on}, and may do harm to {self}; fit it again",
                file.display()
            ));
        }
    }
}

impl fmt::Display for Averaging {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = counted(self.runs, "run");
        match self.passes {
            Some(passes) => write!(formatter, "the mean of {passes} passes of {runs}"),
            None => write!(formatter, "one plain pass of {runs}"),
        }
    }
}
