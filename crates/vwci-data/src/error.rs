use std::io;
use std::path::{Path, PathBuf};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why images could not be loaded, selected or fetched. Each message is one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system refused to read or write a file.
    #[error("{}: {cause}", shown(path))]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A named data set is not in the data folder.
    #[error(
        "{name} is not in {path}; run `vwci data fetch {name}`, or set --data-dir or VWCI_DATA_DIR to the folder above it"
    )]
    NotFetched {
        /// The data set.
        name: String,
        /// Where it was expected.
        path: PathBuf,
    },
    /// A name is neither a known data set nor a path.
    #[error(
        "{name:?} is not a data set, a folder or a file; set data to a path from the working folder, or to one of {known}"
    )]
    UnknownSource {
        /// The name given.
        name: String,
        /// The known names, separated by commas.
        known: String,
    },
    /// A file or folder does not hold what its format requires.
    #[error("{}: {problem}", shown(path))]
    Format {
        /// The file or folder.
        path: PathBuf,
        /// What was found, and what was expected.
        problem: String,
    },
    /// A label in a file names no class.
    #[error("{path}: record {row} has label {label}, expected below {classes}")]
    BadLabel {
        /// The file.
        path: PathBuf,
        /// The record, counted from 0.
        row: usize,
        /// Its label.
        label: u32,
        /// The number of classes.
        classes: usize,
    },
    /// Some of a user's photos can't be read. The observer has been told of each.
    #[error(
        "{count} of {total} photos can't be read, such as {} ({problem}); repair or remove them, or pass --skip-unreadable",
        shown(path)
    )]
    Unreadable {
        /// How many can't be read.
        count: usize,
        /// How many there are.
        total: usize,
        /// The first of them.
        path: PathBuf,
        /// What is wrong with that one.
        problem: String,
    },
    /// The decoded photos can't be saved, as when the disk is full.
    #[error(
        "can't save the decoded photos in {}: {cause}; make room, or set --data-dir or VWCI_DATA_DIR to another folder",
        shown(path)
    )]
    Cache {
        /// The folder of the cache.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The observer stopped the decoding.
    #[error("stopped while decoding; the same command goes on from there")]
    Stopped,
    /// A setting or argument is impossible for these images.
    #[error("{0}")]
    Invalid(String),
    /// A download failed for good.
    #[error("could not download {url}: {problem}")]
    Download {
        /// What was asked for.
        url: String,
        /// The last failure.
        problem: String,
    },
    /// A download is not the official file.
    #[error("{url} has SHA-256 {found}, expected {expected}; the download was discarded")]
    Checksum {
        /// What was asked for.
        url: String,
        /// The hash of what arrived.
        found: String,
        /// The hash of the official file.
        expected: String,
    },
}

/// Part of a path may come from a data file, and must not steer the terminal.
fn shown(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "\u{fffd}")
}

impl Error {
    /// For `map_err`: attaches `path` to an I/O error.
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io {
            path: path.to_owned(),
            cause,
        }
    }

    pub(crate) fn unknown_source(name: impl ToString) -> Self {
        Self::UnknownSource {
            name: name.to_string(),
            known: "sample, cifar100, cifar10, fashion-mnist, tiny-imagenet".into(),
        }
    }

    pub(crate) fn format(path: &Path, problem: impl Into<String>) -> Self {
        Self::Format {
            path: path.to_owned(),
            problem: problem.into(),
        }
    }
}
