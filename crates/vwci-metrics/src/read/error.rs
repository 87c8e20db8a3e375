//! Errors that name the file and the place in it.

use std::io;

/// The result of reading a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read. Each message is one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system could not open or read the file.
    #[error("{file}: {cause}")]
    #[non_exhaustive]
    Io {
        /// The file.
        file: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The file is damaged or ambiguous, or doesn't hold what was asked for.
    #[error("{file}{}: {problem}", at_line(*line))]
    #[non_exhaustive]
    Format {
        /// The file, with its key if it has one.
        file: String,
        /// The line of a text file, from 1.
        line: Option<u64>,
        /// What was found, and what to do.
        problem: String,
    },
    /// The file was read, but its values aren't valid predictions.
    #[error("{file}{}: {cause}", at_line(*line))]
    #[non_exhaustive]
    Invalid {
        /// The file, with its key if it has one.
        file: String,
        /// The line of a text file, from 1.
        line: Option<u64>,
        /// The check that failed.
        cause: crate::Error,
    },
    /// The predictions are valid, but show signs of having been misread.
    /// [`Reader::insist`](super::Reader::insist) makes this a warning.
    #[error("{0}")]
    Doubtful(String),
}

fn at_line(line: Option<u64>) -> String {
    line.map(|line| format!(", line {line}"))
        .unwrap_or_default()
}

impl From<vwci_files::Error> for Error {
    fn from(error: vwci_files::Error) -> Self {
        match error {
            vwci_files::Error::Io { file, cause } => Self::Io { file, cause },
            vwci_files::Error::Format {
                file,
                line,
                problem,
            } => Self::Format {
                file,
                line,
                problem,
            },
        }
    }
}

pub(super) fn invalid(origin: &vwci_files::Origin, cause: crate::Error) -> Error {
    let line = cause.row().and_then(|row| origin.lines.get(row).copied());
    let file = origin.file.clone();
    Error::Invalid { file, line, cause }
}
