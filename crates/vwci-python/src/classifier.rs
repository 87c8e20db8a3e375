//! A run folder's classifier, at work on image files or features.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;
use serde::Serialize;
use vwci_fit::Features;
use vwci_report::Table;
use vwci_run::{Attachments, Prediction, PredictionLayout, PredictionRow, Runs, image_files};

use crate::answer::Answer;
use crate::error::Result;
use crate::fitted::Fitted;
use crate::frame::{Matrix, Rows};
use crate::work::{brief, interruptible, stop_if_abandoned};

/// What a row's result takes as text, JSON and Python's objects, and what each class that it lists adds.
const ROW_BYTES: usize = 1500;
const LISTED_BYTES: usize = 700;

/// The result, with images × classes logits and probabilities.
type Classified<'py> = (
    Predictions,
    Bound<'py, PyArray2<f32>>,
    Bound<'py, PyArray2<f64>>,
);

/// A finished run, with anything that was fitted for it.
#[pyclass(frozen, module = "vwci._native")]
pub struct Classifier {
    classifier: Arc<vwci_run::Classifier>,
    #[pyo3(get)]
    warnings: Vec<String>,
    /// What tells the model from any that later takes its folder.
    #[pyo3(get)]
    digest: String,
    /// The version of that folder.
    #[pyo3(get)]
    format: u64,
}

#[pymethods]
impl Classifier {
    #[new]
    fn new(py: Python<'_>, folder: PathBuf, fitted: Vec<PyRef<'_, Fitted>>) -> PyResult<Self> {
        let fitted = Fitted::merge(&fitted);
        let attachments = Attachments {
            calibrator: fitted.calibrator,
            rule: fitted.rule,
            conformal: fitted.conformal,
        };
        interruptible(py, move || {
            let (classifier, warnings) = Runs::open(&[folder])?.classifier_with(&attachments)?;
            Ok(Self {
                digest: classifier.run().digest()?,
                format: classifier.run().manifest().format,
                classifier: Arc::new(classifier),
                warnings,
            })
        })
    }

    #[getter]
    fn class_names(&self) -> &[String] {
        self.classifier.class_names()
    }

    /// Classifies the files that are named, and the images in the folders that are.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        paths: Vec<PathBuf>,
        top_k: usize,
    ) -> PyResult<Classified<'py>> {
        let classifier = self.classifier.clone();
        let found = interruptible(py, move || {
            let files = image_files(&paths)?;
            let names: Vec<_> = files
                .iter()
                .map(|file| file.display().to_string())
                .collect();
            Found::gather(&classifier, names, classifier.predict_files(&files)?, top_k)
        })?;
        Ok(found.into_python(py))
    }

    /// Classifies rows like those that the run was fitted on.
    fn predict_features<'py>(
        &self,
        py: Python<'py>,
        features: Matrix<'_>,
        top_k: usize,
    ) -> PyResult<Classified<'py>> {
        let classifier = self.classifier.clone();
        let rows = Rows::copy(features, "features")?;
        let found = interruptible(py, move || {
            let reader = Features::reader_like(classifier.run().feature_headings());
            let rows = rows.read(&reader, |_| ControlFlow::Continue(()))?;
            let found = classifier.stream_features(&rows.values, rows.width)?;
            Found::gather(&classifier, rows.names, found, top_k)
        })?;
        Ok(found.into_python(py))
    }
}

#[derive(Serialize)]
struct Figures<'a> {
    abstained: usize,
    predictions: &'a [PredictionRow<'a>],
    rows: usize,
}

/// Predictions whose JSON and text are made only on demand, since those take far longer than they did.
#[pyclass(frozen, module = "vwci._native")]
pub struct Predictions {
    classifier: Arc<vwci_run::Classifier>,
    names: Vec<String>,
    predictions: Vec<Prediction>,
    top_k: usize,
}

#[pymethods]
impl Predictions {
    fn answer(&self, py: Python<'_>) -> PyResult<Answer> {
        brief(py, || {
            let listed = self.top_k.min(self.classifier.class_names().len());
            let bytes = self.names.len() * (ROW_BYTES + LISTED_BYTES * listed);
            vwci_files::check_memory(bytes as u64, "these predictions")?;
            let layout = PredictionLayout::new(&self.classifier, self.top_k, None);
            let mut rows = Vec::new();
            let mut table = Table::new(layout.headings());
            for (name, prediction) in self.names.iter().zip(&self.predictions) {
                let row = layout.row(name, prediction);
                table.row(row.cells());
                rows.push(row);
            }
            let figures = Figures {
                abstained: self.abstained(),
                predictions: &rows,
                rows: rows.len(),
            };
            Answer::new(&figures, table.to_string(), &[])
        })
    }

    #[getter]
    fn abstained(&self) -> usize {
        let answered = self.predictions.iter().filter(|row| row.is_answered());
        self.predictions.len() - answered.count()
    }
}

/// [`Classified`] in a form that needs no GIL.
struct Found(Predictions, Array2<f32>, Array2<f64>);

impl Found {
    fn gather(
        classifier: &Arc<vwci_run::Classifier>,
        names: Vec<String>,
        found: impl Iterator<Item = vwci_run::Result<Prediction>>,
        top_k: usize,
    ) -> Result<Self> {
        let shape = (names.len(), classifier.class_names().len());
        // The arrays are a second copy of each logit and probability.
        let bytes = shape.0 * (size_of::<Prediction>() + 24 * shape.1);
        vwci_files::check_memory(bytes as u64, "these predictions")?;
        let mut predictions = Vec::with_capacity(shape.0);
        let mut logits = Vec::with_capacity(shape.0 * shape.1);
        let mut probabilities = Vec::with_capacity(shape.0 * shape.1);
        for prediction in found {
            stop_if_abandoned();
            let prediction = prediction?;
            logits.extend(prediction.logits());
            probabilities.extend(prediction.probabilities());
            predictions.push(prediction);
        }
        let predictions = Predictions {
            classifier: Arc::clone(classifier),
            names,
            predictions,
            top_k,
        };
        Ok(Self(
            predictions,
            Array2::from_shape_vec(shape, logits)?,
            Array2::from_shape_vec(shape, probabilities)?,
        ))
    }

    fn into_python(self, py: Python<'_>) -> Classified<'_> {
        (self.0, self.1.into_pyarray(py), self.2.into_pyarray(py))
    }
}
