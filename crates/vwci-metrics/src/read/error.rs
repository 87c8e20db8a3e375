//! Errors that name the file and the place in it.

/// The result of reading a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read. Each message is one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file can't be read, or doesn't hold what was asked for.
    #[error(transparent)]
    File(#[from] vwci_files::Error),
    /// The file was read, but its values aren't valid predictions.
    #[error("{file}{}: {cause}", at_line(*line))]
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

pub(super) fn invalid(origin: &vwci_files::Origin, cause: crate::Error) -> Error {
    let line = cause.row().and_then(|row| origin.lines.get(row).copied());
    let file = origin.file.clone();
    Error::Invalid { file, line, cause }
}
