//! Why a question has no answer.

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a question has no answer.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what the fields are")]
pub enum Error {
    /// A setting is impossible, or the predictions can't give a figure.
    #[error(transparent)]
    Metrics(#[from] vwci_metrics::Error),
    /// The same, for one named part of the work.
    #[error("{what}: {cause}")]
    Step {
        what: String,
        cause: vwci_metrics::Error,
    },
    /// No calibrator can be fitted on these rows.
    #[error("cannot calibrate {input}: {cause}")]
    Calibrate {
        input: String,
        cause: vwci_metrics::Error,
    },
    /// Inputs don't suit each other, or the form in which they are to be saved.
    #[error("{0}")]
    Unsuited(String),
    /// A saved calibrator or conformal predictor can't be read.
    #[error("cannot read {}: {problem}", path.display())]
    Stored {
        path: std::path::PathBuf,
        problem: String,
    },
    /// A file of predictions can't be read.
    #[cfg(feature = "files")]
    #[error(transparent)]
    Read(#[from] vwci_metrics::read::Error),
    /// A table or an array can't be written.
    #[error(transparent)]
    Write(#[from] std::io::Error),
}

impl Error {
    pub(crate) fn step(what: impl Into<String>) -> impl FnOnce(vwci_metrics::Error) -> Self {
        let what = what.into();
        |cause| Self::Step { what, cause }
    }
}
