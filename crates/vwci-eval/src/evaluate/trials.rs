//! What calibrators would do, by cross-validation. Nothing is kept, so this is safe on test rows.

use serde::{Deserialize, Serialize};
use vwci_metrics::{CalibrationPlan, Method, Predictions, Result, Summary};

use crate::options::Measuring;

/// With more scores than this, two folds estimate one temperature's effect as well as five do.
const MANY_SCORES: usize = 5_000_000;
/// More than a temperature is tried on about this many scores at most, if that gives each class enough rows.
const TRIAL_SCORES: usize = 200_000;
const ROWS_PER_CLASS: usize = 20;

/// The effect of temperature scaling.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TemperatureTrial {
    /// The temperature fitted on all the rows.
    pub temperature: f64,
    /// The folds behind `after`.
    pub folds: usize,
    /// The cross-validated figures.
    pub after: Summary,
}

/// A calibrator that does clearly better than a temperature, on all the rows or an even sample of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BeyondTemperature {
    /// The method that was tried.
    pub method: Method,
    /// The cross-validated figures with a temperature.
    pub temperature: Summary,
    /// Those with the method.
    pub after: Summary,
}

pub(super) fn temperature(rows: &Predictions, measuring: Measuring) -> Result<TemperatureTrial> {
    let folds = if rows.rows() * rows.classes() > MANY_SCORES {
        2
    } else {
        5
    };
    let plan = CalibrationPlan::new(Method::Temperature)
        .folds(folds)
        .seed(measuring.seed);
    let units = match rows.groups().len() {
        0 => rows.rows(),
        groups => groups,
    };
    Ok(TemperatureTrial {
        temperature: plan.fit(rows)?.temperature().unwrap_or(f64::NAN),
        folds: folds.min(units),
        after: plan.cross_validate(rows)?.summary(measuring.bins)?,
    })
}

/// Tries a bias for each class or, with plenty of rows, a matrix. It must take 5% off the NLL, and more than chance would.
pub(super) fn beyond_temperature(
    rows: &Predictions,
    measuring: Measuring,
) -> Option<BeyondTemperature> {
    let all = rows.rows();
    let classes = rows.classes();
    let taken = all.min(TRIAL_SCORES / classes);
    if taken < ROWS_PER_CLASS * classes {
        return None;
    }
    let sample = rows
        .select((0..taken).map(|place| place * all / taken))
        .ok()?;
    let figures = |method| {
        let plan = CalibrationPlan::new(method).folds(2).seed(measuring.seed);
        plan.cross_validate(&sample)
            .and_then(|rows| rows.summary(measuring.bins))
            .ok()
    };
    let is_plenty = taken >= 2 * ROWS_PER_CLASS * classes * classes;
    let method = if is_plenty && classes > 2 {
        Method::Matrix
    } else {
        Method::Platt
    };
    let temperature = figures(Method::Temperature)?;
    let after = figures(method)?;
    let gain = temperature.nll? - after.nll?;
    let is_clear = gain > 0.05 * temperature.nll? && gain * taken as f64 > 5.0;
    is_clear.then_some(BeyondTemperature {
        method,
        temperature,
        after,
    })
}
