//! The stored form of a rule. Every version that has been written stays readable.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Promise, Rule, check};
use crate::stored::{self, Header};
use crate::{Calibrator, Error, Result};

const FORMAT: &str = "vwci-rule";
const VERSION: u64 = 1;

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
            header: Header::new(FORMAT, VERSION),
            promise: self.promise,
            classes: self.classes,
            class_names: self.class_names.clone(),
            calibrator: self.calibrator.as_ref().map(Calibrator::nest),
        })
    }

    /// Reads and checks what [`Self::to_json`] wrote.
    pub fn from_json(text: &str) -> Result<Self> {
        let found = Header::read(text, FORMAT).map_err(bad)?.version;
        if found != VERSION {
            return Err(Error::RuleVersion {
                found,
                supported: VERSION,
            });
        }
        let Stored {
            promise,
            classes,
            class_names,
            calibrator,
            ..
        } = stored::parse(text).map_err(bad)?;
        check(promise.max_error, promise.level)?;
        if promise
            .threshold
            .is_some_and(|threshold| !(0.0..=1.0).contains(&threshold))
        {
            return Err(bad("its threshold is not from 0 to 1"));
        }
        if class_names
            .as_ref()
            .is_some_and(|names| Some(names.len()) != classes)
        {
            return Err(bad("it does not have one name for each class"));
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

fn bad(reason: impl Into<String>) -> Error {
    let reason = reason.into();
    Error::BadRule { reason }
}
