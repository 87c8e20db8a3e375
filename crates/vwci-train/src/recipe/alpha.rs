//! The rules for α that a recipe can name.

use std::fmt;
use std::str::FromStr;

use vwci_loss::AlphaRule;

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Alpha {
    Guided,
    /// `guided` with one α for all rows.
    Flat,
    Rule(AlphaRule),
}

impl Alpha {
    pub fn all() -> impl Iterator<Item = Self> {
        let rules = AlphaRule::ALL.iter().copied().map(Self::Rule);
        [Self::Guided, Self::Flat].into_iter().chain(rules)
    }

    pub fn has_teacher(self) -> bool {
        matches!(self, Self::Guided | Self::Flat)
    }

    pub fn needs_held_out_rows(self) -> bool {
        self.has_teacher() || self == Self::Rule(AlphaRule::Steered)
    }

    /// What it comes to with no held-out rows.
    pub fn alone(self) -> AlphaRule {
        match self {
            Self::Guided | Self::Flat => AlphaRule::Hellinger,
            Self::Rule(rule) => rule,
        }
    }
}

impl fmt::Display for Alpha {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Guided => formatter.pad("guided"),
            Self::Flat => formatter.pad("flat"),
            Self::Rule(rule) => rule.fmt(formatter),
        }
    }
}

impl FromStr for Alpha {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let own = Self::all().find(|alpha| name.eq_ignore_ascii_case(&alpha.to_string()));
        own.or_else(|| name.parse().ok().map(Self::Rule))
            .ok_or_else(|| {
                let expected = "guided, flat, steered, hellinger, normalized or raw";
                Error::setting("alpha", &name, expected)
            })
    }
}
