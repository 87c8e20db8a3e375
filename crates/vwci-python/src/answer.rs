//! A result in each form that the command can give it.

use std::sync::Arc;

use pyo3::prelude::*;
use serde::Serialize;
use vwci_eval::Context;
use vwci_report::{Render, RenderPage};

use crate::error::{Result, in_keywords};
use crate::work;

/// A result's JSON, text and warnings. Its page is drawn only on demand.
#[pyclass(frozen, module = "vwci._native")]
pub struct Answer {
    #[pyo3(get)]
    json: String,
    #[pyo3(get)]
    text: String,
    #[pyo3(get)]
    warnings: Vec<String>,
    paged: Option<Arc<dyn RenderPage + Send + Sync>>,
}

impl Answer {
    pub fn new(figures: &impl Serialize, text: String, warnings: &[String]) -> Result<Self> {
        Ok(Self {
            json: serde_json::to_string(figures)?,
            text: text.trim_end().into(),
            warnings: warnings.iter().map(|text| in_keywords(text)).collect(),
            paged: None,
        })
    }

    pub fn of(result: &(impl Serialize + Render), context: &Context) -> Result<Self> {
        Self::new(result, result.to_text(), &context.warnings)
    }

    pub fn with_page(self, result: impl RenderPage + Send + Sync + 'static) -> Self {
        Self {
            paged: Some(Arc::new(result)),
            ..self
        }
    }
}

#[pymethods]
impl Answer {
    /// The HTML page, if this kind of result has one.
    fn page(&self, py: Python<'_>) -> PyResult<Option<String>> {
        let draw = |result: Arc<dyn RenderPage + Send + Sync>| {
            work::interruptible(py, move || Ok(result.to_report()?.to_html()?))
        };
        self.paged.clone().map(draw).transpose()
    }

    /// The name and the SVG of each of the page's plots.
    fn plots(&self, py: Python<'_>) -> PyResult<Vec<(&'static str, String)>> {
        let Some(result) = self.paged.clone() else {
            return Ok(Vec::new());
        };
        work::interruptible(py, move || {
            let plots = result.to_report()?.plots()?.into_iter();
            Ok(plots.map(|(name, plot)| (name, plot.to_svg())).collect())
        })
    }
}
