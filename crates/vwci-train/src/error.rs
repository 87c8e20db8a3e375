use std::fmt::{Debug, Display};
use std::io;
use std::ops::{Bound, RangeBounds};
use std::path::{Path, PathBuf};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a run could not be set up, trained or opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A recipe is not valid TOML, or has an unknown key or a value of the wrong type.
    #[error("{origin}: {problem}")]
    Recipe {
        /// The file's name.
        origin: String,
        /// The line, and what is wrong with it.
        problem: String,
    },
    /// A setting is impossible.
    #[error("{key} is {found}; expected {expected}")]
    Setting {
        /// The recipe key, which is also the flag's name.
        key: &'static str,
        /// Its value.
        found: String,
        /// What it may be.
        expected: String,
    },
    /// The settings need more memory than there is.
    #[error(
        "{what} need about {:.1} GB of memory, and there is {:.1} GB; {advice}",
        *needed as f64 / 1e9,
        *available as f64 / 1e9
    )]
    Memory {
        /// The settings at fault.
        what: String,
        /// What would fit, or which to change.
        advice: String,
        /// An estimate of the bytes needed.
        needed: u64,
        /// The machine's or container's bytes.
        available: u64,
    },
    /// A GPU could not hold a step.
    #[error("{device} ran out of memory at batch {batch}; {}", match batch / 2 {
        half @ 2.. => format!("try --batch {half}, or close other programs that use it"),
        _ => "lower width, image-size or passes".to_owned(),
    })]
    DeviceMemory {
        /// The GPU's name.
        device: String,
        /// The images in the step.
        batch: usize,
    },
    /// The loss or the weights stopped being finite.
    #[error("training diverged in epoch {epoch}: {what}; try a lower lr than {lr:?}")]
    Diverged {
        /// The epoch, from 1.
        epoch: usize,
        /// What was not finite.
        what: String,
        /// The peak learning rate.
        lr: f64,
    },
    /// The observer asked to stop. The run is saved.
    #[error("saved and stopped after step {steps_done}; the same settings resume {}", folder.display())]
    Stopped {
        /// The run folder.
        folder: PathBuf,
        /// The steps that the checkpoint holds.
        steps_done: usize,
    },
    /// Another process is training in the folder.
    #[error("{} is in use by another process; wait for it, or choose another folder", folder.display())]
    Locked {
        /// The run folder.
        folder: PathBuf,
    },
    /// The folder holds a run that is not the one asked for.
    #[error("{} holds another run: {difference}; give its run.toml as the recipe to go on with it, choose another folder, or delete this one", folder.display())]
    OtherRun {
        /// The run folder.
        folder: PathBuf,
        /// What differs.
        difference: String,
    },
    /// A trainer's checkpoint is not of the run that was asked for.
    #[error("{} is of another run: {difference}; choose another folder, or delete this one", path.display())]
    #[non_exhaustive]
    OtherCheckpoint {
        /// The checkpoint.
        path: PathBuf,
        /// What differs.
        difference: String,
    },
    /// A folder that is not a run has a file that training would replace.
    #[error("{} exists, but its folder has no run.toml; choose another folder", path.display())]
    Occupied {
        /// The file.
        path: PathBuf,
    },
    /// There is no run in the folder.
    #[error("{} is not a run folder: it has no run.toml", folder.display())]
    NotARun {
        /// The folder.
        folder: PathBuf,
    },
    /// The run has not reached its end.
    #[error("{} is unfinished; repeat its training command to finish it", folder.display())]
    Unfinished {
        /// The run folder.
        folder: PathBuf,
    },
    /// A file is cut short or altered.
    #[error("{} is damaged: {problem}", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A file was written by a later release.
    #[error("{} has format {found}, and this release reads up to {supported}; upgrade vwci", path.display())]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// Its format.
        found: u64,
        /// The newest format that can be read.
        supported: u64,
    },
    /// A file of weights is not in the safetensors format.
    #[error(
        "{} is a PyTorch pickle; convert it with safetensors.torch.save_file(torch.load(PATH), \"model.safetensors\")",
        path.display()
    )]
    Pickle {
        /// The file.
        path: PathBuf,
    },
    /// Stored weights are not those of the network.
    #[error("{} does not fit the network: {source}", path.display())]
    Weights {
        /// The file.
        path: PathBuf,
        /// The tensor that is missing or misshapen.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A calibrator or a conformal predictor was not made for this run's outputs.
    #[error("the {what} does not suit the run: {problem}; fit one on this run")]
    Unsuited {
        /// Which of the two.
        what: &'static str,
        /// How they differ.
        problem: String,
    },
    /// The images behind a run's data are not those that it was trained with.
    #[error("the images of {data} have changed since {} was trained", folder.display())]
    DataChanged {
        /// The data set's name or path.
        data: String,
        /// The run folder.
        folder: PathBuf,
    },
    /// Like [`DataChanged`](Self::DataChanged), with what is known of the change.
    #[error("the {what} of {data} have changed since {} began: {change}; {advice}", folder.display())]
    #[non_exhaustive]
    ImagesChanged {
        /// "photos", or "images" for a benchmark set.
        what: &'static str,
        /// The data set's name or path.
        data: String,
        /// The run folder.
        folder: PathBuf,
        /// A file or class that differs.
        change: String,
        /// What to do.
        advice: &'static str,
    },
    /// A run lacks the rows that were asked for.
    #[error("{} has no {what}; {advice}", folder.display())]
    NoRows {
        /// The run folder.
        folder: PathBuf,
        /// The rows.
        what: &'static str,
        /// How to get some.
        advice: &'static str,
    },
    /// Something that only a trained network has was asked of a run that `vwci fit` made.
    #[error("{} was made by `vwci fit`, so it has no {what}", folder.display())]
    #[non_exhaustive]
    Fitted {
        /// The run folder.
        folder: PathBuf,
        /// What it lacks.
        what: &'static str,
    },
    /// A run's own rule could not be fitted or read.
    #[error(transparent)]
    Rule(#[from] vwci_eval::Error),
    /// Runs can't be averaged as an ensemble.
    #[error("{} and {} make no ensemble: they have different {difference}", first.display(), other.display())]
    Unlike {
        /// The first run.
        first: PathBuf,
        /// One that differs from it.
        other: PathBuf,
        /// What differs.
        difference: &'static str,
    },
    /// The calibrator has no form in ONNX.
    #[error(
        "the {method} calibrator can't be exported; fit a temperature, vector or matrix one, or a structured one"
    )]
    NotExportable {
        /// Its method.
        method: vwci_metrics::Method,
    },
    /// Slurm refused a sweep, or could not be reached.
    #[error("{0}")]
    Slurm(String),
    /// A file could not be read or written.
    #[error("cannot {action} {}: {source}", path.display())]
    Io {
        /// What was being done.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// The data could not be loaded.
    #[error(transparent)]
    Data(#[from] vwci_data::Error),
    /// The network could not be built or run.
    #[error(transparent)]
    Model(#[from] vwci_models::Error),
    /// A kernel failed.
    #[error(transparent)]
    Kernel(#[from] vwci_kernels::Error),
    /// The loss could not be computed.
    #[error(transparent)]
    Loss(#[from] vwci_loss::Error),
    /// The predictions could not be measured.
    #[error(transparent)]
    Metrics(#[from] vwci_metrics::Error),
    /// A tensor operation failed.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

impl Error {
    pub(crate) fn setting(key: &'static str, found: &impl Debug, expected: impl Display) -> Self {
        Self::Setting {
            key,
            found: format!("{found:?}"),
            expected: expected.to_string(),
        }
    }

    pub(crate) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io {
            action,
            path: path.into(),
            source,
        }
    }

    pub(crate) fn unwritable<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |error| Self::io("write", path)(io::Error::other(error.to_string()))
    }

    pub(crate) fn weights<E>(path: &Path) -> impl Fn(E) -> Self
    where
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        move |source| Self::Weights {
            path: path.into(),
            source: source.into(),
        }
    }

    pub(crate) fn damaged<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |problem| Self::Damaged {
            path: path.into(),
            problem: problem.to_string(),
        }
    }
}

/// Passes on a value inside the range. NaN is inside none.
pub(crate) fn within<T: PartialOrd + Debug>(
    key: &'static str,
    value: T,
    range: impl RangeBounds<T>,
) -> Result<T> {
    match range.contains(&value) {
        true => Ok(value),
        false => Err(Error::setting(key, &value, describe_range(&range))),
    }
}

pub(crate) fn describe_range<T: Debug>(range: &impl RangeBounds<T>) -> String {
    let side = |bound: Bound<&T>, closed: &str, open: &str| match bound {
        Bound::Included(edge) => Some(format!("{closed} {edge:?}")),
        Bound::Excluded(edge) => Some(format!("{open} {edge:?}")),
        Bound::Unbounded => None,
    };
    let low = side(range.start_bound(), "at least", "above");
    let high = side(range.end_bound(), "at most", "below");
    Vec::from_iter(low.into_iter().chain(high)).join(" and ")
}
