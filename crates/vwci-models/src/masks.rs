//! Where a network's masks begin.

use std::{fmt, str::FromStr};

use crate::{Error, Result};

/// Where dropout and stochastic depth begin. The layers before run once for all passes, so later
/// masks make a step of several passes cheaper. VGG-16 has masks in its classifier alone, whichever
/// is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MasksFrom {
    /// Every stage has masks.
    #[default]
    Start,
    /// Only the last stage has. Stochastic depth rises over its blocks alone.
    LastStage,
    /// The only mask is dropout on the pooled features, at the rate of dropout or, if that is 0, of
    /// stochastic depth.
    Classifier,
}

impl MasksFrom {
    /// The first of so many stages that has masks.
    pub(crate) fn first_stage(self, stages: usize) -> usize {
        match self {
            Self::Start => 0,
            Self::LastStage => stages - 1,
            Self::Classifier => stages,
        }
    }
}

impl fmt::Display for MasksFrom {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Start => "start",
            Self::LastStage => "last-stage",
            Self::Classifier => "classifier",
        })
    }
}

impl FromStr for MasksFrom {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let spelt = text.trim().to_ascii_lowercase().replace('_', "-");
        let mut all = [Self::Start, Self::LastStage, Self::Classifier].into_iter();
        all.find(|place| place.to_string() == spelt)
            .ok_or_else(|| Error::UnknownMasksFrom(text.to_owned()))
    }
}
