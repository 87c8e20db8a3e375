//! The libraries' errors as Python's.

use std::any::Any;

use pyo3::PyErr;
use pyo3::exceptions::PyValueError;
use vwci_metrics::Error::{TemperatureUnbounded, TemperatureVanishes};
use vwci_metrics::read;

pyo3::create_exception!(
    vwci._native,
    NoOptimum,
    PyValueError,
    "The rows are valid, but no temperature suits them best."
);

/// Any error of the libraries. It becomes a `ValueError` with the same message.
pub struct Refusal(PyErr);

pub type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    pub fn new(message: impl AsRef<str>) -> Self {
        Self(PyValueError::new_err(in_keywords(message.as_ref())))
    }
}

impl<E: std::error::Error + 'static> From<E> for Refusal {
    fn from(error: E) -> Self {
        let any: &dyn Any = &error;
        if let Some(read::Error::Doubtful(doubt)) = any.downcast_ref() {
            return Self::new(format!(
                "{doubt}. If it is right as it stands, add --insist"
            ));
        }
        match any.downcast_ref() {
            Some(vwci_eval::Error::Calibrate {
                cause: TemperatureUnbounded | TemperatureVanishes,
                ..
            }) => Self(NoOptimum::new_err(error.to_string())),
            _ => Self::new(error.to_string()),
        }
    }
}

impl From<Refusal> for PyErr {
    fn from(refusal: Refusal) -> Self {
        refusal.0
    }
}

/// A message with the command's flags spelt as Python's keywords.
pub fn in_keywords(message: &str) -> String {
    let spellings = [
        ("--class-names", "class_names="),
        ("--coverage", "coverage="),
        ("--insist", "insist=True"),
        ("--backbone none", "backbone=\"none\""),
        ("--backbone ", "backbone="),
        ("--groups none", "groups=\"none\""),
        ("--groups", "groups="),
        ("--like", "like="),
        ("--max-error", "max_error="),
        ("--method structured", "method=\"structured\""),
        ("--other", "other="),
        ("--per-class", "per_class=True"),
        ("--precision f32", "precision=\"f32\""),
        ("Use it with vwci predict.", "Use it with `load()`."),
        ("other commands as --rule", "other functions as rule="),
        ("--replace", "replace=True"),
        ("--split-column none", "split_column=\"none\""),
        ("--split-column", "split_column="),
        ("--skip-unreadable", "skip_unreadable=True"),
        ("--top-k", "top_k"),
        ("`vwci threshold` too", "`vwci.threshold` too"),
        (
            "declare it as the label to ignore",
            "give it as ignore_label=",
        ),
    ];
    (spellings.iter()).fold(message.into(), |text, (flag, keyword)| {
        text.replace(flag, keyword)
    })
}
