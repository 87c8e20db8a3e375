//! From NumPy's arrays to an [`Input`].

use std::ops::Range;

use numpy::ndarray::{ArrayView2, Axis};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use vwci_eval::{Column, Input};
use vwci_metrics::read::{LabelColumn, Matched, Reader, names_rows};
use vwci_metrics::{Predictions, ScoreKind, Scores};
use vwci_report::summary_table;

use crate::answer::Answer;
use crate::error::{Refusal, Result, in_keywords};
use crate::work;

/// The attributes of `vwci._reading.Arrays`.
#[derive(FromPyObject)]
pub struct Arrays<'py> {
    scores: Floats<'py>,
    labels: Option<PyReadonlyArray1<'py, i64>>,
    predicted: Option<PyReadonlyArray1<'py, i64>>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    name: String,
    are_logits: bool,
    headings: Vec<String>,
    label_names: Vec<String>,
    class_names: Option<Vec<String>>,
    expected_classes: Option<Vec<String>>,
    groups: Option<Vec<String>>,
    row_names: Option<Column>,
    others: Vec<Column>,
    is_independent: bool,
    ignore_label: Option<i64>,
    insist: bool,
}

#[derive(FromPyObject)]
enum Floats<'py> {
    Single(PyReadonlyArray2<'py, f32>),
    Double(PyReadonlyArray2<'py, f64>),
}

/// Scores of any layout, in Python's memory.
#[derive(Clone, Copy)]
enum View<'a> {
    Single(ArrayView2<'a, f32>),
    Double(ArrayView2<'a, f64>),
}

impl View<'_> {
    fn rows(self) -> usize {
        match self {
            Self::Single(all) => all.nrows(),
            Self::Double(all) => all.nrows(),
        }
    }

    fn copy(self, rows: Range<usize>) -> Scores {
        fn copy<T: Copy>(all: ArrayView2<'_, T>, rows: Range<usize>) -> Vec<T> {
            let part = all.slice_axis(Axis(0), rows.into());
            (part.as_slice()).map_or_else(|| part.iter().copied().collect(), <[T]>::to_vec)
        }
        match self {
            Self::Single(all) => copy(all, rows).into(),
            Self::Double(all) => copy(all, rows).into(),
        }
    }
}

/// [`Arrays`] in a form that needs no GIL.
struct Borrowed<'a> {
    reader: Reader,
    name: &'a str,
    kind: ScoreKind,
    scores: View<'a>,
    headings: &'a [String],
    labels: Option<LabelColumn<'a>>,
    /// With these, the one column of scores holds their confidences.
    predicted: Option<&'a [i64]>,
    class_names: &'a Option<Vec<String>>,
    ignore_label: Option<i64>,
    groups: Option<&'a [String]>,
    weights: Option<&'a [f64]>,
    row_names: Option<&'a Column>,
    others: &'a [Column],
    is_independent: bool,
}

impl Arrays<'_> {
    fn borrow(&self) -> PyResult<Borrowed<'_>> {
        let labels = self.labels.as_ref().map(|all| all.as_slice()).transpose()?;
        let names = &self.label_names;
        Ok(Borrowed {
            reader: Reader::new()
                .ignore_label(self.ignore_label)
                .class_names(self.class_names.clone())
                .expected_classes(self.expected_classes.clone())
                .insist(self.insist),
            name: &self.name,
            kind: if self.are_logits {
                ScoreKind::Logits
            } else {
                ScoreKind::Probabilities
            },
            scores: match &self.scores {
                Floats::Single(all) => View::Single(all.as_array()),
                Floats::Double(all) => View::Double(all.as_array()),
            },
            headings: &self.headings,
            labels: labels.map(|values| LabelColumn { values, names }),
            predicted: self
                .predicted
                .as_ref()
                .map(|all| all.as_slice())
                .transpose()?,
            class_names: &self.class_names,
            ignore_label: self.ignore_label,
            groups: self.groups.as_deref(),
            weights: self
                .weights
                .as_ref()
                .map(|all| all.as_slice())
                .transpose()?,
            row_names: self.row_names.as_ref(),
            others: &self.others,
            is_independent: self.is_independent,
        })
    }
}

impl Borrowed<'_> {
    fn matched(&self) -> Result<Matched> {
        let headings = self.headings.to_vec();
        let rows = self.scores.rows();
        Ok((self.reader).match_labels(self.name, self.kind, headings, rows, self.labels)?)
    }

    fn input(&self) -> Result<Input> {
        let (mut rows, warnings, ignored) = match self.predicted {
            Some(predicted) => self.top_label(predicted)?,
            None => {
                let matched = self.matched()?;
                matched.check_room()?;
                let loaded = matched.predictions(self.scores.copy(0..self.scores.rows()))?;
                (
                    loaded.value,
                    [loaded.notes, loaded.warnings].concat(),
                    loaded.ignored,
                )
            }
        };
        if let Some(groups) = self.groups {
            rows = rows.with_groups(&without(groups, &ignored))?;
        }
        if let Some(weights) = self.weights {
            rows = rows.with_weights(&without(weights, &ignored))?;
        }
        let mut input = Input::new(self.name, rows.watched(work::stop_if_abandoned));
        let row_names = self
            .row_names
            .map(|(heading, cells)| (heading.clone(), without(cells, &ignored)));
        input.identifiers.extend(row_names);
        for (heading, cells) in self.others {
            let column = (heading.clone(), without(cells, &ignored));
            if names_rows(heading) {
                input.identifiers.push(column);
            } else {
                input.others.push(column);
            }
        }
        input.is_independent = self.is_independent;
        input.name = self.name.into();
        input.warnings = warnings;
        input.ignored = ignored;
        Ok(input)
    }

    /// The predictions, any warnings, and the ignored rows.
    fn top_label(&self, predicted: &[i64]) -> Result<(Predictions, Vec<String>, Vec<usize>)> {
        let Scores::F64(confidences) = self.scores.copy(0..self.scores.rows()) else {
            return Err(Refusal::new("confidences must be float64"));
        };
        let labels = self.labels.map_or(predicted, |labels| labels.values);
        let builder = Predictions::builder()
            .ignore_label(self.ignore_label)
            .class_names(self.class_names.clone());
        let rows = builder.confidences(&confidences, predicted, labels)?;
        if self.labels.is_none() {
            return Ok((rows, Vec::new(), Vec::new()));
        }
        let loaded = self.reader.doubt_confidences(self.name, rows)?;
        let ignored = (0..labels.len()).filter(|&row| Some(labels[row]) == self.ignore_label);
        Ok((loaded.value, loaded.warnings, ignored.collect()))
    }
}

fn without<T: Clone>(cells: &[T], ignored: &[usize]) -> Vec<T> {
    let kept = (0..cells.len()).filter(|row| ignored.binary_search(row).is_err());
    kept.map(|row| cells[row].clone()).collect()
}

/// One model's checked predictions, in a copy of their own.
#[pyclass(frozen, module = "vwci._native")]
pub struct Rows(pub Input);

#[pymethods]
impl Rows {
    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.0
            .warnings
            .iter()
            .map(|text| in_keywords(text))
            .collect()
    }

    #[getter]
    fn class_names(&self) -> Option<Vec<String>> {
        self.0.predictions.class_names().map(<[_]>::to_vec)
    }
}

/// Copies and checks the arrays.
#[pyfunction]
pub fn read(py: Python<'_>, arrays: Arrays<'_>) -> PyResult<Rows> {
    let arrays = arrays.borrow()?;
    work::brief(py, || arrays.input().map(Rows))
}

/// The basic figures. Unweighted scores are measured where they lie.
#[pyfunction]
pub fn summary(py: Python<'_>, arrays: Arrays<'_>, bins: usize) -> PyResult<Answer> {
    let arrays = arrays.borrow()?;
    work::brief(py, || {
        let (summary, warnings) = if arrays.weights.is_some() || arrays.predicted.is_some() {
            let input = arrays.input()?;
            (input.predictions.summary(bins)?, input.warnings)
        } else {
            let loaded = arrays
                .matched()?
                .summary(|rows| arrays.scores.copy(rows), bins)?;
            (loaded.value, [loaded.notes, loaded.warnings].concat())
        };
        Answer::new(
            &summary,
            summary_table([(arrays.name, &summary)]).to_string(),
            &warnings,
        )
    })
}
