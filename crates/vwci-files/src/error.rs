//! Errors that name the file and the place in it.

use std::fmt::Display;
use std::io;

/// The result of reading a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read. Each message is one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system could not open or read the file.
    #[error("{file}: {cause}")]
    Io {
        /// The file.
        file: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The file is damaged, too large or ambiguous, or doesn't hold what was asked for.
    #[error("{file}{}: {problem}", line.map(|line| format!(", line {line}")).unwrap_or_default())]
    Format {
        /// The file, with the name of the array if it is an archive.
        file: String,
        /// The line of a text file, from 1.
        line: Option<u64>,
        /// What was found, and what to do.
        problem: String,
    },
}

/// Where rows came from. It words the errors and notes about them.
#[derive(Clone, Debug)]
pub struct Origin {
    /// The file's name, safe to print.
    pub file: String,
    /// The line of each row. Empty for binary files.
    pub lines: Vec<u64>,
}

impl Origin {
    /// The file of this name.
    pub fn new(file: impl Display) -> Self {
        Self {
            file: printable(file),
            lines: Vec::new(),
        }
    }

    /// The system failed to read the file.
    pub fn io(&self, cause: io::Error) -> Error {
        let file = self.file.clone();
        Error::Io { file, cause }
    }

    /// A problem with the whole file.
    pub fn error(&self, problem: impl Display) -> Error {
        self.error_on_line(None, problem)
    }

    /// A problem in a row of data, counted from 0.
    pub fn error_in_row(&self, row: usize, problem: impl Display) -> Error {
        match self.lines.get(row) {
            Some(&line) => self.error_on_line(line, problem),
            None => self.error(format!("row index {row}: {problem}")),
        }
    }

    /// A remark on the file, on one line.
    pub fn note(&self, text: impl Display) -> String {
        format!("{}: {}", self.file, printable(text))
    }

    pub(crate) fn error_on_line(&self, line: impl Into<Option<u64>>, text: impl Display) -> Error {
        Error::Format {
            file: self.file.clone(),
            line: line.into(),
            problem: printable(text),
        }
    }

    pub(crate) fn damaged(&self, format: &str, cause: impl Display) -> Error {
        self.error(format!(
            "this {format} file is truncated or damaged ({cause}); save or copy it again"
        ))
    }

    pub(crate) fn pickle(&self, array: &str) -> Error {
        self.error(format!("this is a pickle, which can run any code when loaded, so it isn't read; save a .npy in Python: np.save(\"scores.npy\", {array})"))
    }
}

/// Keeps a message on one line, and a file's bytes from steering the terminal.
fn printable(text: impl Display) -> String {
    let turns = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let show = |c: char| {
        if c.is_control() || turns(c) {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.to_string().chars().map(show).collect()
}

/// A file's text in quotes, cut short if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("\"{}…\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}

/// The first few of `items`, separated by commas.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(8).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
