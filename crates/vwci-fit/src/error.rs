//! Why nothing could be fitted.

use vwci_eval::FitResult;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why features could not be made, or a classifier fitted.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what the fields are")]
pub enum Error {
    /// The rows or the settings can't give a classifier.
    #[error("{0}")]
    Invalid(String),
    /// A backbone from the hub is not here, and can't be downloaded.
    #[error(
        "cannot get the backbone {name}: {source}. Copy its model.safetensors here and give it as --backbone FILE, \
         or train from scratch with --backbone none"
    )]
    NoBackbone {
        name: String,
        source: vwci_data::Error,
    },
    /// Some photos can't be decoded.
    #[error(
        "{count} of {total} photos can't be read, such as {first}. Mend or remove them, or add --skip-unreadable; \
         the features of the others are kept"
    )]
    Unreadable {
        count: usize,
        total: usize,
        first: String,
    },
    /// The new rule is of no use and the earlier one was, so the folder is left as it was.
    #[error(
        "the new rule {fault}, so {} keeps its earlier model, whose rule is sound; add --replace to replace it all the same",
        result.run
    )]
    EarlierKept {
        fault: &'static str,
        result: Box<FitResult>,
    },
    /// The test photos break the promise. The fit is saved, with a rule that answers nothing.
    #[error("the test photos break the promise, so the rule in {} answers nothing", .0.run)]
    Broken(Box<FitResult>),
    /// The observer asked to stop.
    #[error("stopped; the features that were made are kept")]
    Stopped,
    /// The photos could not be listed.
    #[error(transparent)]
    Data(#[from] vwci_data::Error),
    /// A file of features, labels or groups could not be read.
    #[error(transparent)]
    Read(#[from] vwci_metrics::read::Error),
    /// A run could not be saved or measured.
    #[error(transparent)]
    Run(#[from] vwci_run::Error),
    /// A network could not be trained from scratch.
    #[error(transparent)]
    Training(#[from] vwci_train::Error),
    /// The predictions could not be measured.
    #[error(transparent)]
    Metrics(#[from] vwci_metrics::Error),
    /// A rule could not be fitted.
    #[error(transparent)]
    Eval(#[from] vwci_eval::Error),
    /// A network or a probe failed.
    #[error(transparent)]
    Model(#[from] vwci_models::Error),
    /// The loss could not be computed.
    #[error(transparent)]
    Loss(#[from] vwci_loss::Error),
    /// A tensor operation failed.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

impl Error {
    /// What the fit came to, where it ran to its end and only its rule is at fault.
    pub fn result(&self) -> Option<&FitResult> {
        match self {
            Self::EarlierKept { result, .. } | Self::Broken(result) => Some(result),
            _ => None,
        }
    }
}

pub(crate) fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<()> {
    holds.then_some(()).ok_or_else(|| Error::Invalid(problem()))
}
