use std::fmt::{Debug, Display};
use std::io;
use std::path::{Path, PathBuf};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a run could not be saved, opened or used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what the fields are")]
pub enum Error {
    /// Photos or rows that were given as new are not.
    #[error("{source_name} holds only {noun}s that the run was {used}; give new ones")]
    NothingNew {
        source_name: String,
        noun: &'static str,
        used: &'static str,
    },
    /// The work would not fit in memory.
    #[error(transparent)]
    OutOfMemory(#[from] vwci_files::OutOfMemory),
    /// A setting or an argument is impossible.
    #[error("{key} is {found}; expected {expected}")]
    Setting {
        key: &'static str,
        found: String,
        expected: String,
    },
    /// The work needs more bytes of memory than there are.
    #[error(
        "{what} need about {:.1} GB of memory, and there is {:.1} GB; {advice}",
        *needed as f64 / 1e9,
        *available as f64 / 1e9
    )]
    Memory {
        what: String,
        advice: String,
        needed: u64,
        available: u64,
    },
    /// Another process is writing in the folder.
    #[error("{} is in use by another process; wait for it, or choose another folder", folder.display())]
    Locked { folder: PathBuf },
    /// Saving would replace a file that is not the run's own.
    #[error("{} exists, and no run in that folder wrote it; move it, or choose another folder", path.display())]
    Occupied { path: PathBuf },
    /// There is no run in the folder.
    #[error("{} is not a run folder: it has no run.toml", folder.display())]
    NotARun { folder: PathBuf },
    /// The runs lie one level further down.
    #[error("{} is not a run, but holds runs; give one of them, such as {}", folder.display(), first.display())]
    HoldsRuns { folder: PathBuf, first: PathBuf },
    /// The run has not reached its end.
    #[error("{} is unfinished; repeat its training command to finish it", folder.display())]
    Unfinished { folder: PathBuf },
    /// The folder lacks one of its files, as a copy that was made only to predict does.
    #[error("{} is missing, and this needs it; copy it from the folder that the run was made in", path.display())]
    Missing { path: PathBuf },
    /// A file is cut short or altered.
    #[error("{} is damaged: {problem}", path.display())]
    Damaged { path: PathBuf, problem: String },
    /// A file was written by a later release.
    #[error("{} has format {found}, and this release reads up to {supported}; upgrade vwci", path.display())]
    NewerFormat {
        path: PathBuf,
        found: u64,
        supported: u64,
    },
    /// A file of weights is not in the safetensors format.
    #[error(
        "{} is a PyTorch pickle; convert it with safetensors.torch.save_file(torch.load(PATH), \"model.safetensors\")",
        path.display()
    )]
    Pickle { path: PathBuf },
    /// Stored weights are not those of the network.
    #[error("{} does not fit the network: {source}", path.display())]
    Weights {
        path: PathBuf,
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A calibrator, a rule or a conformal predictor was not made for this run's outputs.
    #[error("the {what} does not suit the run: {problem}; fit one on this run")]
    Unsuited { what: &'static str, problem: String },
    /// Names the file of one that is [`Unsuited`](Self::Unsuited).
    #[error("cannot apply {name}: {source}")]
    CannotApply { name: String, source: Box<Self> },
    /// The images behind a run's data are not those that it began with.
    #[error("the {what} of {data} have changed since {} began: {change}; {advice}", folder.display())]
    ImagesChanged {
        what: &'static str,
        data: String,
        folder: PathBuf,
        change: String,
        advice: &'static str,
    },
    /// A run's images have a relative path that leads nowhere from here.
    #[error("the images of {} were at {data}, which isn't here; work in the folder that it was trained from", run.display())]
    ImagesElsewhere { run: PathBuf, data: String },
    /// A folder that was given to be classified is empty.
    #[error("{} holds no image file", folder.display())]
    NoImages { folder: PathBuf },
    /// A run lacks the rows that were asked for.
    #[error("{} has no {what}; {advice}", folder.display())]
    NoRows {
        folder: PathBuf,
        what: &'static str,
        advice: &'static str,
    },
    /// Something that only a trained network has was asked of a probe.
    #[error("{} was made by `vwci fit`, so it has no {what}", folder.display())]
    Fitted { folder: PathBuf, what: &'static str },
    /// A run would weigh double in an ensemble.
    #[error("{} is given twice; an ensemble takes each run once", .0.display())]
    Repeated(PathBuf),
    /// Runs can't be averaged as an ensemble.
    #[error("{} and {} make no ensemble: they have different {difference}", first.display(), other.display())]
    Unlike {
        first: PathBuf,
        other: PathBuf,
        difference: String,
    },
    /// The covariances of the passes are too large to keep.
    #[error(
        "the covariances of {rows} rows of {classes} classes are too large for --save-passes: {problem}"
    )]
    Covariances {
        rows: usize,
        classes: usize,
        problem: String,
    },
    /// The calibrator has no form in ONNX.
    #[error(
        "the {method} calibrator can't be exported; fit a temperature, vector or matrix one, or a structured one"
    )]
    NotExportable { method: vwci_metrics::Method },
    /// A file could not be read or written.
    #[error("cannot {action} {}: {source}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    /// Images could not be read.
    #[error(transparent)]
    Data(#[from] vwci_data::Error),
    /// The network could not be built or run.
    #[error(transparent)]
    Model(#[from] vwci_models::Error),
    /// The predictions could not be measured.
    #[error(transparent)]
    Metrics(#[from] vwci_metrics::Error),
    /// A question about them failed.
    #[error(transparent)]
    Eval(#[from] vwci_eval::Error),
    /// A tensor operation failed.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

impl Error {
    /// A [`Setting`](Self::Setting).
    pub fn setting(key: &'static str, found: &impl Debug, expected: impl Display) -> Self {
        Self::Setting {
            key,
            found: format!("{found:?}"),
            expected: expected.to_string(),
        }
    }

    pub(crate) fn unlike(first: &Path, other: &Path, difference: &str) -> Self {
        Self::Unlike {
            first: first.into(),
            other: other.into(),
            difference: difference.to_owned(),
        }
    }

    /// For `map_err`: an [`Io`](Self::Io).
    pub fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io {
            action,
            path: path.into(),
            source,
        }
    }

    /// For `map_err`: contents that can't be serialised.
    pub fn unwritable<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |error| Self::io("write", path)(io::Error::other(error.to_string()))
    }

    /// For `map_err`: a [`Weights`](Self::Weights).
    pub fn weights<E>(path: &Path) -> impl Fn(E) -> Self
    where
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        move |source| Self::Weights {
            path: path.into(),
            source: source.into(),
        }
    }

    /// For `map_err`: a [`Damaged`](Self::Damaged).
    pub fn damaged<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |problem| Self::Damaged {
            path: path.into(),
            problem: problem.to_string(),
        }
    }
}
