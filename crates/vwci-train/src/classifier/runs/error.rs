//! Why runs can't be measured.

use std::path::PathBuf;

pub(super) type Result<T> = std::result::Result<T, RunsError>;

/// Why runs can't be measured.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what the fields are")]
pub enum RunsError {
    /// A run would weigh double in an ensemble.
    #[error("{} is given twice; an ensemble takes each run once", .0.display())]
    Repeated(PathBuf),
    /// The runs lie one level further down.
    #[error("{} is not a run, but holds runs; give one of them, such as {}", folder.display(), first.display())]
    HoldsRuns { folder: PathBuf, first: PathBuf },
    /// There is nothing to fit on.
    #[error(
        "{} has no validation rows, and fitting on its test rows would spoil their figures; train with --val-fraction 0.1",
        .0.display()
    )]
    NoValidation(PathBuf),
    /// A run's images have a relative path that leads nowhere from here.
    #[error("the images of {} were at {data}, which isn't here; work in the folder that it was trained from", run.display())]
    ImagesElsewhere { run: PathBuf, data: String },
    /// One run may have trained on the rows that another holds out.
    #[error("{} and {} make no ensemble: they have different {row}s", first.display(), other.display())]
    OtherRows {
        first: PathBuf,
        other: PathBuf,
        row: &'static str,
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
    /// A run or its network failed.
    #[error(transparent)]
    Run(#[from] crate::Error),
    /// Images can't be read or corrupted.
    #[error(transparent)]
    Data(#[from] vwci_data::Error),
    /// A figure can't be made.
    #[error(transparent)]
    Metrics(#[from] vwci_metrics::Error),
    /// The evaluation failed.
    #[error(transparent)]
    Eval(#[from] vwci_eval::Error),
}
