//! What the stored JSON files share: a header that names their format and its version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A kind of stored file.
pub(crate) struct Format {
    /// As its header spells it.
    pub name: &'static str,
    /// The newest version. Every one from 1 on is read.
    pub version: u64,
    /// What it holds, for messages.
    pub what: &'static str,
    /// The command that writes it.
    pub command: &'static str,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    format: String,
    pub version: u64,
}

impl Format {
    pub fn header(&self, version: u64) -> Header {
        let format = self.name.to_owned();
        Header { format, version }
    }

    /// The header is read first and alone, so that a newer file is called newer, not malformed.
    pub fn read<T: DeserializeOwned>(&self, text: &str) -> Result<T> {
        let Header { format, version } = self.parse(text)?;
        if format != self.name {
            return Err(self.bad(format!("its format is {format:?}, not {:?}", self.name)));
        }
        if !(1..=self.version).contains(&version) {
            return Err(Error::UnknownVersion {
                what: self.what,
                found: version,
                supported: self.version,
            });
        }
        self.parse(text)
    }

    pub fn bad(&self, reason: impl Into<String>) -> Error {
        Error::BadStored {
            what: self.what,
            command: self.command,
            reason: reason.into(),
        }
    }

    fn parse<T: DeserializeOwned>(&self, text: &str) -> Result<T> {
        // The parser quotes the file's own text, which must not reach a terminal as control codes.
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| self.bad(error.to_string().replace(char::is_control, " ")))
    }
}

pub(crate) fn print(stored: &impl Serialize) -> String {
    serde_json::to_string_pretty(stored).expect("every key is a string") + "\n"
}
