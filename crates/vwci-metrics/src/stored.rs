//! What the stored JSON files share: a header that names their format and its version.

use serde::{Deserialize, Serialize};

/// Read first and alone, so that a newer file is called newer, not malformed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    format: String,
    pub version: u64,
}

impl Header {
    pub fn new(format: &str, version: u64) -> Self {
        let format = format.to_owned();
        Self { format, version }
    }

    /// The header of `text` if it is a file of this `format`, or else the reason.
    pub fn read(text: &str, format: &str) -> Result<Self, String> {
        let header: Self = parse(text)?;
        if header.format != format {
            return Err(format!("its format is {:?}, not {format:?}", header.format));
        }
        Ok(header)
    }
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    // The parser quotes the file's own text, which must not reach a terminal as control codes.
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| error.to_string().replace(char::is_control, " "))
}

pub(crate) fn print(stored: &impl Serialize) -> String {
    serde_json::to_string_pretty(stored).expect("every key is a string") + "\n"
}
