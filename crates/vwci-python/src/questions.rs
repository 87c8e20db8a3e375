//! One function for each request of `vwci-eval`. Its settings come as the request's JSON.

use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use vwci_eval::{
    CalibrateRequest, CompareRequest, ConformalRequest, EvaluateRequest, MonitorRequest,
    ThresholdRequest,
};

use crate::answer::Answer;
use crate::arrays::Rows;
use crate::error::Result;
use crate::fitted::Fitted;
use crate::work::interruptible;

fn request<T: DeserializeOwned>(settings: &str) -> Result<T> {
    Ok(serde_json::from_str(settings)?)
}

fn calibrate_request(settings: &str, method: Option<&str>) -> Result<CalibrateRequest> {
    let mut request: CalibrateRequest = request(settings)?;
    request.method = method.map(str::parse).transpose()?;
    Ok(request)
}

#[pyfunction]
pub fn evaluate(
    py: Python<'_>,
    rows: &Rows,
    settings: &str,
    fitted: Vec<PyRef<'_, Fitted>>,
    ood: Option<&Rows>,
) -> PyResult<Answer> {
    let mut request: EvaluateRequest = request(settings)?;
    let input = rows.0.clone();
    let fitted = Fitted::merge(&fitted);
    request.calibrator = fitted.calibrator;
    request.rule = fitted.rule;
    request.ood = ood.map(|ood| ood.0.clone());
    interruptible(py, move || {
        let result = request.run(&input)?;
        Ok(Answer::of(&result, &result.context)?.with_page(result))
    })
}

#[pyfunction]
pub fn calibrate(
    py: Python<'_>,
    rows: &Rows,
    settings: &str,
    method: Option<&str>,
) -> PyResult<(Answer, Fitted)> {
    let request = calibrate_request(settings, method)?;
    let input = rows.0.clone();
    interruptible(py, move || {
        let (calibrator, result) = request.run(&input, None)?;
        let answer = Answer::of(&result, &result.context)?.with_page(result);
        Ok((
            answer,
            Fitted::with(|all| all.calibrator = Some(calibrator)),
        ))
    })
}

#[pyfunction]
pub fn fit_calibrator(
    py: Python<'_>,
    rows: &Rows,
    settings: &str,
    method: Option<&str>,
) -> PyResult<Fitted> {
    let request = calibrate_request(settings, method)?;
    let input = rows.0.clone();
    interruptible(py, move || {
        let calibrator = request.fit(&input)?;
        Ok(Fitted::with(|all| all.calibrator = Some(calibrator)))
    })
}

#[pyfunction]
pub fn threshold(
    py: Python<'_>,
    rows: &Rows,
    settings: &str,
    fitted: Vec<PyRef<'_, Fitted>>,
) -> PyResult<(Answer, Fitted)> {
    let mut request: ThresholdRequest = request(settings)?;
    let input = rows.0.clone();
    request.calibrator = Fitted::merge(&fitted).calibrator;
    interruptible(py, move || {
        let (rule, result) = request.run(&input, None)?;
        Ok((
            Answer::of(&result, &result.context)?,
            Fitted::with(|all| all.rule = Some(rule)),
        ))
    })
}

#[pyfunction]
pub fn conformal(
    py: Python<'_>,
    rows: &Rows,
    settings: &str,
    method: String,
    fitted: Vec<PyRef<'_, Fitted>>,
) -> PyResult<(Answer, Fitted)> {
    let mut request: ConformalRequest = request(settings)?;
    let input = rows.0.clone();
    request.calibrator = Fitted::merge(&fitted).calibrator;
    interruptible(py, move || {
        request.method = method.parse()?;
        let (predictor, result) = request.run(&input, None)?;
        Ok((
            Answer::of(&result, &result.context)?,
            Fitted::with(|all| all.conformal = Some(predictor)),
        ))
    })
}

#[pyfunction]
pub fn compare(py: Python<'_>, models: Vec<PyRef<'_, Rows>>, settings: &str) -> PyResult<Answer> {
    let request: CompareRequest = request(settings)?;
    let inputs: Vec<_> = models.iter().map(|rows| rows.0.clone()).collect();
    interruptible(py, move || {
        let result = request.run(&inputs)?;
        Ok(Answer::of(&result, &result.context)?.with_page(result))
    })
}

#[pyfunction]
pub fn monitor(
    py: Python<'_>,
    reference: &Rows,
    new: &Rows,
    settings: &str,
    fitted: Vec<PyRef<'_, Fitted>>,
) -> PyResult<Answer> {
    let mut request: MonitorRequest = request(settings)?;
    let reference = reference.0.clone();
    let new = new.0.clone();
    let fitted = Fitted::merge(&fitted);
    request.calibrator = fitted.calibrator;
    request.rule = fitted.rule;
    interruptible(py, move || {
        let result = request.run(&reference, &new)?;
        Answer::of(&result, &result.context)
    })
}
