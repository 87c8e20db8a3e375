//! Calibrators, rules and conformal predictors, and their files.

use std::path::PathBuf;

use pyo3::prelude::*;
use vwci_eval::ApplyRequest;
use vwci_metrics::{Calibrator, Conformal, Rule};

use crate::error::{Refusal, Result};

const CALIBRATOR: &str = "vwci-calibrator";
const RULE: &str = "vwci-rule";
const CONFORMAL: &str = "vwci-conformal";

/// A calibrator, a rule or a conformal predictor, as the request that applies it.
#[pyclass(frozen, module = "vwci._native")]
#[derive(Default)]
pub struct Fitted(pub ApplyRequest);

impl Fitted {
    /// What `fill` puts into an empty one.
    pub fn with(fill: impl FnOnce(&mut ApplyRequest)) -> Self {
        let mut fitted = Self::default();
        fill(&mut fitted.0);
        fitted
    }

    /// All that `parts` hold.
    pub fn merge(parts: &[PyRef<'_, Self>]) -> ApplyRequest {
        ApplyRequest {
            calibrator: parts.iter().find_map(|part| part.0.calibrator.clone()),
            rule: parts.iter().find_map(|part| part.0.rule.clone()),
            conformal: parts.iter().find_map(|part| part.0.conformal.clone()),
            ..ApplyRequest::default()
        }
    }
}

#[pymethods]
impl Fitted {
    /// Reads the `text` of a file of the given `format`. Messages call it `file`.
    #[new]
    fn new(format: &str, text: &str, file: Option<String>) -> Result<Self> {
        fn parse<T>(
            text: &str,
            file: Option<String>,
            value: fn(&str) -> vwci_metrics::Result<T>,
        ) -> Result<Option<vwci_eval::Fitted<T>>> {
            let mut fitted = vwci_eval::Fitted::from_json(text, value)?;
            fitted.file = file;
            Ok(Some(fitted))
        }
        let mut all = ApplyRequest::default();
        match format {
            CALIBRATOR => all.calibrator = parse(text, file, Calibrator::from_json)?,
            RULE => all.rule = parse(text, file, Rule::from_json)?,
            CONFORMAL => all.conformal = parse(text, file, Conformal::from_json)?,
            _ => return Err(Refusal::new(format!("there is no format {format:?}"))),
        }
        Ok(Self(all))
    }

    /// The file that the command would save.
    fn to_json(&self) -> String {
        let files = [
            self.0.calibrator.as_ref().map(|fitted| fitted.to_json()),
            self.0.rule.as_ref().map(|fitted| fitted.to_json()),
            self.0.conformal.as_ref().map(|fitted| fitted.to_json()),
        ];
        files.into_iter().flatten().collect()
    }

    /// What pickle gives to [`Self::new`].
    fn __getnewargs__(&self) -> (&'static str, String, Option<String>) {
        let (format, file) = match (&self.0.rule, &self.0.conformal, &self.0.calibrator) {
            (Some(rule), ..) => (RULE, rule.file.clone()),
            (_, Some(conformal), _) => (CONFORMAL, conformal.file.clone()),
            (.., calibrator) => (
                CALIBRATOR,
                calibrator.as_ref().and_then(|own| own.file.clone()),
            ),
        };
        (format, self.to_json(), file)
    }

    #[getter]
    fn class_names(&self) -> Option<Vec<String>> {
        self.0.class_names().map(<[_]>::to_vec)
    }
}

/// Writes a file aside and renames it, so that it is never half written.
#[pyfunction]
pub fn save(py: Python<'_>, path: PathBuf, text: &str) -> PyResult<()> {
    let named = |error: std::io::Error| {
        std::io::Error::new(
            error.kind(),
            format!("cannot write {}: {error}", path.display()),
        )
    };
    Ok(py
        .detach(|| vwci_files::save_bytes(&path, text))
        .map_err(named)?)
}
