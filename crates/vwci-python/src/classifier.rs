//! A run folder's classifier, at work on image files or features.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;
use serde_json::json;
use vwci_eval::Averaging;
use vwci_report::Table;
use vwci_train::{Prediction, PredictionLayout, Runs};

use crate::answer::Answer;
use crate::error::{Refusal, Result};
use crate::fit::{self, Matrix};
use crate::fitted::Fitted;
use crate::work::{interruptible, stop_if_abandoned};

/// The result, with images × classes logits and probabilities.
type Classified<'py> = (Answer, Bound<'py, PyArray2<f32>>, Bound<'py, PyArray2<f64>>);

/// A finished run, with anything that was fitted for it.
#[pyclass(frozen, module = "vwci._native")]
pub struct Classifier {
    classifier: Arc<vwci_train::Classifier>,
    #[pyo3(get)]
    warnings: Vec<String>,
}

#[pymethods]
impl Classifier {
    #[new]
    fn new(py: Python<'_>, folder: PathBuf, fitted: Vec<PyRef<'_, Fitted>>) -> PyResult<Self> {
        let fitted = Fitted::merge(&fitted);
        interruptible(py, move || {
            let (mut classifier, mut warnings) =
                (vwci_train::Classifier::open(&folder)?, Vec::new());
            let runs = Runs::open(&[folder])?;
            let model = runs.model();
            let (averaging, model) = (
                Some(Averaging {
                    runs: 1,
                    passes: None,
                }),
                model.as_deref(),
            );
            if let Some(rule) = &fitted.rule {
                rule.check(
                    averaging,
                    model,
                    fitted.calibrator.as_ref().map(|given| &given.value),
                )?;
                warnings.extend(rule.empty_warning());
                classifier = classifier.with_rule(rule.value.clone())?;
            } else if let Some(calibrator) = fitted.calibrator {
                warnings.extend(calibrator.model_warning(averaging, model));
                warnings.extend(runs.rule_left_out()?.map(String::from));
                classifier = classifier
                    .without_rule()
                    .with_calibrator(calibrator.value)?;
            } else {
                warnings.extend(runs.rule()?.and_then(|rule| rule.empty_warning()));
            }
            if let Some(conformal) = fitted.conformal {
                classifier = classifier.with_conformal(conformal.value.clone())?;
                warnings.extend(conformal.model_warning(averaging, model));
                warnings.extend(
                    conformal.scarcity_warning(|class| classifier.class_names()[class].clone()),
                );
            }
            let classifier = Arc::new(classifier);
            Ok(Self {
                classifier,
                warnings,
            })
        })
    }

    #[getter]
    fn class_names(&self) -> &[String] {
        self.classifier.class_names()
    }

    #[getter]
    fn feature_headings(&self) -> Option<&[String]> {
        self.classifier.run().feature_headings()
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
            let files = image_files(paths)?;
            let names = Vec::from_iter(files.iter().map(|file| file.display().to_string()));
            Found::gather(
                &classifier,
                &names,
                classifier.predict_files(&files)?,
                top_k,
            )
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
        let (classifier, rows) = (self.classifier.clone(), fit::features(features)?);
        let found = interruptible(py, move || {
            let rows = rows.with_columns(classifier.run().feature_headings())?;
            let found = classifier.predict_features(&rows.values, rows.width)?;
            Found::gather(&classifier, &rows.names, found.into_iter().map(Ok), top_k)
        })?;
        Ok(found.into_python(py))
    }
}

/// [`Classified`] in a form that needs no GIL.
struct Found(Answer, Array2<f32>, Array2<f64>);

impl Found {
    fn gather(
        classifier: &vwci_train::Classifier,
        names: &[String],
        predictions: impl Iterator<Item = vwci_train::Result<Prediction>>,
        top_k: usize,
    ) -> Result<Self> {
        let layout = PredictionLayout::new(classifier, top_k, None);
        let (mut rows, mut table) = (Vec::new(), Table::new(layout.headings()));
        let (mut logits, mut probabilities) = (Vec::new(), Vec::new());
        for (name, prediction) in names.iter().zip(predictions) {
            stop_if_abandoned();
            let prediction = prediction?;
            let row = layout.row(name, &prediction);
            table.row(row.cells());
            rows.push(row);
            logits.extend(prediction.logits());
            probabilities.extend(prediction.probabilities());
        }
        let abstained = rows.iter().filter(|row| row.class.is_none()).count();
        let figures = json!({"predictions": rows, "rows": rows.len(), "abstained": abstained});
        let shape = (rows.len(), classifier.class_names().len());
        Ok(Self(
            Answer::new(&figures, table.to_string(), &[])?,
            Array2::from_shape_vec(shape, logits)?,
            Array2::from_shape_vec(shape, probabilities)?,
        ))
    }

    fn into_python(self, py: Python<'_>) -> Classified<'_> {
        (self.0, self.1.into_pyarray(py), self.2.into_pyarray(py))
    }
}

fn image_files(paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let found = if path.is_dir() {
            vwci_data::image_files(&path)?
        } else {
            vec![path.clone()]
        };
        if found.is_empty() {
            return Err(Refusal::new(format!(
                "{} holds no JPEG, PNG, WebP, BMP or TIFF file",
                path.display()
            )));
        }
        files.extend(found);
    }
    Ok(files)
}
