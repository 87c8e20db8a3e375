//! The stored form of a rule. Every version that has been written stays readable.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Promise, Rule, check};
use crate::stored::{self, Format, Header};
use crate::{Calibrator, Result};

const FORMAT: Format = Format {
    name: "vwci-rule",
    version: 1,
    what: "rule",
    command: "threshold",
};

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    header: Header,
    #[serde(flatten)]
    promise: Promise,
    classes: Option<usize>,
    class_names: Option<Vec<String>>,
    calibrator: Option<Value>,
}

impl Rule {
    /// The rule as versioned JSON, from which it is restored exactly.
    pub fn to_json(&self) -> String {
        stored::print(&Stored {
            header: FORMAT.header(FORMAT.version),
            promise: self.promise,
            classes: self.classes,
            class_names: self.class_names.clone(),
            calibrator: self.calibrator.as_ref().map(Calibrator::nest),
        })
    }

    /// Reads and checks what [`Self::to_json`] wrote.
    pub fn from_json(text: &str) -> Result<Self> {
        let Stored {
            promise,
            classes,
            class_names,
            calibrator,
            ..
        } = FORMAT.read(text)?;
        check(promise.max_error, promise.level)?;
        if promise
            .threshold
            .is_some_and(|threshold| !(0.0..=1.0).contains(&threshold))
        {
            return Err(FORMAT.bad("its threshold is not from 0 to 1"));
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
            classes,
            class_names,
            calibrator,
        })
    }
}
