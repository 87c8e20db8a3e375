//! Choosing a path and a precision by name, which can fail.

use std::str::FromStr;

use crate::path::NAMES;
use crate::{Error, Path, Precision, Result};

impl Path {
    /// The path that the environment variable `VWCI_KERNELS` names, or else the fastest.
    pub fn from_env() -> Result<Self> {
        match Self::named_in_env()? {
            Some(path) if path.is_available() => Ok(path),
            Some(path) => Err(Error::UnsupportedPath(path)),
            None => Ok(Self::fastest()),
        }
    }

    pub(crate) fn named_in_env() -> Result<Option<Self>> {
        let name = std::env::var_os("VWCI_KERNELS").filter(|name| !name.is_empty());
        name.map(|name| name.to_string_lossy().parse()).transpose()
    }

    pub(crate) fn check_precision(self, precision: Precision) -> Result<()> {
        if self.has_precision(precision) {
            Ok(())
        } else {
            Err(Error::UnsupportedPrecision {
                precision,
                path: self,
            })
        }
    }
}

impl FromStr for Path {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = NAMES
            .iter()
            .find(|(_, name)| name.eq_ignore_ascii_case(text.trim()));
        known
            .map(|&(path, _)| path)
            .ok_or_else(|| Error::UnknownPath(text.to_owned()))
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = |known: &&Self| known.to_string().eq_ignore_ascii_case(text.trim());
        let known = Self::all().iter().find(named).copied();
        known.ok_or_else(|| Error::UnknownPrecision(text.to_owned()))
    }
}
