//! New rows through what was fitted, with the outcome as arrays.

use numpy::IntoPyArray;
use numpy::ndarray::Array2;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use vwci_files::check_memory;

use crate::answer::Answer;
use crate::arrays::Rows;
use crate::error::Result;
use crate::fitted::Fitted;
use crate::work::interruptible;

/// What the arrays take for a row, and for a class's probability and its place in a set.
const ROW_BYTES: u64 = 17;
const SCORE_BYTES: u64 = 9;

/// The result, and the attributes that `vwci.Applied` adds to it.
#[pyfunction]
pub fn apply<'py>(
    py: Python<'py>,
    rows: &Rows,
    fitted: &Fitted,
) -> PyResult<(Answer, Bound<'py, PyDict>)> {
    let request = fitted.0.clone();
    let mut input = rows.0.clone();
    let (rows, result, probabilities) = interruptible(py, move || {
        input.predictions = request.named(input.predictions);
        let (rows, result) = request.run(&input)?;
        let row_bytes = ROW_BYTES + SCORE_BYTES * rows.classes() as u64;
        check_memory(rows.rows() as u64 * row_bytes, "these answers")?;
        let gather = || -> Result<_> {
            let mut all = Vec::with_capacity(rows.rows() * rows.classes());
            for row in 0..rows.rows() {
                all.extend(rows.probabilities(row)?);
            }
            Ok(Array2::from_shape_vec((rows.rows(), rows.classes()), all)?)
        };
        let probabilities = rows.has_all_scores().then(gather).transpose()?;
        Ok((rows, result, probabilities))
    })?;
    let sets = result.mean_size.map(|_| {
        let mut sets = Array2::from_elem((rows.rows(), rows.classes()), false);
        for (row, set) in result.sets.iter().enumerate() {
            set.iter().for_each(|&class| sets[[row, class]] = true);
        }
        sets
    });
    let answered = result.abstained.map(|_| {
        result
            .decisions
            .iter()
            .map(Option::is_some)
            .collect::<Vec<_>>()
    });
    let predicted: Vec<_> = rows
        .outcomes()
        .iter()
        .map(|row| row.predicted() as i64)
        .collect();
    let confidences: Vec<_> = rows.outcomes().iter().map(|row| row.confidence()).collect();

    let arrays = PyDict::new(py);
    arrays.set_item("class_names", rows.class_names())?;
    arrays.set_item(
        "probabilities",
        probabilities.map(|all| all.into_pyarray(py)),
    )?;
    arrays.set_item("predicted", predicted.into_pyarray(py))?;
    arrays.set_item("confidences", confidences.into_pyarray(py))?;
    arrays.set_item("answered", answered.map(|all| all.into_pyarray(py)))?;
    arrays.set_item("sets", sets.map(|all| all.into_pyarray(py)))?;
    Ok((Answer::of(&result, &result.context)?, arrays))
}
