//! The names of the calibration methods.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::error::find_by_name;

/// A way to calibrate. It parses from, and displays as, its lower-case name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// A temperature or structured scaling, whichever has the lower cross-validated NLL, or a curve
    /// if that is clearly better still.
    Auto,
    /// One divisor for all logits. It never changes a prediction.
    Temperature,
    /// A weight and a bias for each class.
    Vector,
    /// A full matrix on the log-probabilities, also called Dirichlet calibration.
    Matrix,
    /// A rising curve for each class.
    Isotonic,
    /// The observed frequency in each bin of each class's probability.
    Histogram,
    /// One slope, and a bias for each class. With two classes, or the top label alone, this is
    /// logistic regression on the log-odds.
    Platt,
    /// A slope and a bias for each class, held near [`Self::Platt`]. With two classes, or the top
    /// label alone, this is logistic regression on ln p and ln (1 − p).
    Beta,
    /// Matrix scaling with a floor and penalties that are estimated from the rows. With over 128
    /// classes, or under 10 rows for each, the matrix is diagonal. Like [`Self::Platt`] and
    /// [`Self::Beta`], it does not count a class's absence from the rows against it.
    Structured,
}

impl Method {
    /// Every method: `Auto`, then the others.
    pub fn all() -> &'static [Self] {
        &[
            Self::Auto,
            Self::Temperature,
            Self::Vector,
            Self::Matrix,
            Self::Isotonic,
            Self::Histogram,
            Self::Platt,
            Self::Beta,
            Self::Structured,
        ]
    }

    /// The name on the command line and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Temperature => "temperature",
            Self::Vector => "vector",
            Self::Matrix => "matrix",
            Self::Isotonic => "isotonic",
            Self::Histogram => "histogram",
            Self::Platt => "platt",
            Self::Beta => "beta",
            Self::Structured => "structured",
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.eq_ignore_ascii_case("dirichlet") {
            return Ok(Self::Matrix);
        }
        find_by_name("calibration method", text, Self::all(), Self::name)
    }
}
