use std::fmt::{Debug, Display};
use std::io;
use std::ops::{Bound, RangeBounds};
use std::path::{Path, PathBuf};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a run could not be set up or trained.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A recipe is not valid TOML, or has an unknown key or a value of the wrong type.
    #[error("{origin}: {problem}")]
    Recipe {
        /// The file's name.
        origin: String,
        /// The line, and what is wrong with it.
        problem: String,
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
    /// A folder or a checkpoint holds a run that is not the one asked for.
    #[error("{} holds another run: {difference}; {advice}", path.display())]
    OtherRun {
        /// The run folder, or a trainer's checkpoint.
        path: PathBuf,
        /// What differs.
        difference: String,
        /// What to do.
        advice: &'static str,
    },
    /// Slurm refused a sweep, or could not be reached.
    #[error("{0}")]
    Slurm(String),
    /// A setting is impossible, or the run's folder or images could not be read or written.
    #[error(transparent)]
    Run(#[from] vwci_run::Error),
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
        vwci_run::Error::setting(key, found, expected).into()
    }

    pub(crate) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| vwci_run::Error::io(action, path)(source).into()
    }

    pub(crate) fn weights<E>(path: &Path) -> impl Fn(E) -> Self
    where
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        move |source| vwci_run::Error::weights(path)(source).into()
    }

    pub(crate) fn damaged<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |problem| vwci_run::Error::damaged(path)(problem).into()
    }
}

/// Passes on a value inside the range. NaN is inside none.
pub(crate) fn within<T: PartialOrd + Debug>(
    key: &'static str,
    value: T,
    range: impl RangeBounds<T>,
) -> Result<T> {
    if range.contains(&value) {
        Ok(value)
    } else {
        Err(Error::setting(key, &value, describe_range(&range)))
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
    low.into_iter()
        .chain(high)
        .collect::<Vec<_>>()
        .join(" and ")
}
