//! The stored form of a rule. Every version that has been written stays readable.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Promise, Rule, check};
use crate::stored::{self, Format, Header};
use crate::{Calibrator, Result};

/// Version 2 adds thresholds for each class. A rule without them is saved as 1.
const FORMAT: Format = Format {
    name: "vwci-rule",
    version: 2,
    what: "rule",
    command: "threshold",
};

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    header: Header,
    #[serde(flatten)]
    promise: Promise,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    class_thresholds: Vec<Option<f64>>,
    classes: Option<usize>,
    class_names: Option<Vec<String>>,
    calibrator: Option<Value>,
}

impl Rule {
    /// The rule as versioned JSON, from which it is restored exactly.
    pub fn to_json(&self) -> String {
        stored::print(&Stored {
            header: FORMAT.header(if self.promise.per_class { 2 } else { 1 }),
            promise: self.promise,
            class_thresholds: self.class_thresholds.clone(),
            classes: self.classes,
            class_names: self.class_names.clone(),
            calibrator: self.calibrator.as_ref().map(Calibrator::nest),
        })
    }

    /// Reads and checks what [`Self::to_json`] wrote.
    pub fn from_json(text: &str) -> Result<Self> {
        let Stored {
            promise,
            class_thresholds,
            classes,
            class_names,
            calibrator,
            ..
        } = FORMAT.read(text)?;
        check(promise.max_error, promise.level)?;
        let mut thresholds = class_thresholds.iter().flatten().chain(&promise.threshold);
        if thresholds.any(|threshold| !(0.0..=1.0).contains(threshold)) {
            return Err(FORMAT.bad("its threshold is not from 0 to 1"));
        }
        let expected = if promise.per_class {
            classes.unwrap_or(class_thresholds.len())
        } else {
            0
        };
        if class_thresholds.len() != expected {
            return Err(FORMAT.bad("it does not have one threshold for each class"));
        }
        if class_names
            .as_ref()
            .is_some_and(|names| Some(names.len()) != classes)
        {
            return Err(FORMAT.bad("it does not have one name for each class"));
        }
        let calibrator = calibrator.map(Calibrator::unnest).transpose()?;
        Ok(Self {
            promise,
            class_thresholds,
            classes,
            class_names,
            calibrator,
        })
    }
}
