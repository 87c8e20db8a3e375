//! A run folder's network, at work on image files.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;
use serde_json::json;
use vwci_eval::Averaging;
use vwci_report::Table;
use vwci_train::{PredictionLayout, Runs};

use crate::answer::Answer;
use crate::error::{Refusal, Result};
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
            let model = Runs::open(&[folder])?.model();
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
                classifier = classifier.with_calibrator(calibrator.value)?;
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

    /// Classifies the files that are named, and the images in the folders that are.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        paths: Vec<PathBuf>,
        top_k: usize,
    ) -> PyResult<Classified<'py>> {
        let classifier = self.classifier.clone();
        let (answer, logits, probabilities) = interruptible(py, move || {
            let files = image_files(paths)?;
            let names = Vec::from_iter(files.iter().map(|file| file.to_string_lossy()));
            let layout = PredictionLayout::new(&classifier, top_k, None);
            let (mut rows, mut table) = (Vec::new(), Table::new(layout.headings()));
            let (mut logits, mut probabilities) = (Vec::new(), Vec::new());
            for (name, prediction) in names.iter().zip(classifier.predict_files(&files)?) {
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
            Ok((
                Answer::new(&figures, table.to_string(), &[])?,
                Array2::from_shape_vec(shape, logits)?,
                Array2::from_shape_vec(shape, probabilities)?,
            ))
        })?;
        Ok((
            answer,
            logits.into_pyarray(py),
            probabilities.into_pyarray(py),
        ))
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
