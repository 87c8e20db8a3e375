//! The names of the conformal methods.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::find_by_name;
use crate::{Error, Result};

/// How a class is scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConformalMethod {
    /// 1 − its probability. This gives the smallest sets on average.
    Threshold,
    /// The probability of the likelier classes, plus a random share of its own (Romano et al.,
    /// 2020). Hard rows get larger sets.
    Aps,
    /// APS plus a penalty for low ranks, which keeps sets short (Angelopoulos et al., 2021).
    Raps,
}

impl ConformalMethod {
    /// Every method.
    pub fn all() -> &'static [Self] {
        &[Self::Threshold, Self::Aps, Self::Raps]
    }

    /// The name on the command line and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Threshold => "threshold",
            Self::Aps => "aps",
            Self::Raps => "raps",
        }
    }
}

impl fmt::Display for ConformalMethod {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for ConformalMethod {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        find_by_name("conformal method", text, Self::all(), Self::name)
    }
}
