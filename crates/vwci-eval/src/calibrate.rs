//! How are the confidences repaired, and how much does that help?

use serde::{Deserialize, Serialize};
use vwci_metrics::{CalibrationPlan, Calibrator, Candidate, Method, Predictions, Summary};

use crate::error::{Error, Result};
use crate::fitted::Fitted;
use crate::input::{Context, Input};
use crate::options::Measuring;

/// Fits a calibrator, and cross-validates its effect.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CalibrateRequest {
    /// By default [`Method::Auto`].
    pub method: Option<Method>,
    /// Folds of cross-validation; 5 by default.
    pub folds: Option<usize>,
    /// How firmly all but isotonic and histogram calibrators are held near temperature scaling; 1 by default.
    pub penalty: Option<f64>,
    /// The bins and the seed.
    #[serde(flatten)]
    pub measuring: Measuring,
}

/// The effect of a calibrator: the JSON of `vwci calibrate`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CalibrationResult {
    /// The method that was fitted.
    pub method: Method,
    /// The temperature, if that is the method.
    pub temperature: Option<f64>,
    /// The number of rows that it was fitted on.
    pub rows: usize,
    /// The folds behind `after`.
    pub folds: usize,
    /// The bins behind the figures.
    #[serde(default)]
    pub bins: usize,
    /// The figures of those rows; absent when `after` is.
    pub before: Option<Summary>,
    /// Their cross-validated figures, unless a fold could not be fitted.
    pub after: Option<Summary>,
    /// The effect on the test rows, if there were any.
    pub test: Option<BeforeAndAfter>,
    /// Every method that was tried: several for [`Method::Auto`], and otherwise one.
    pub candidates: Vec<MethodTried>,
    /// Where the caller saved the calibrator.
    pub out: Option<String>,
    /// What is not in the JSON.
    #[serde(skip)]
    pub context: Context,
    #[serde(skip)]
    plan: Option<CalibrationPlan>,
}

/// The figures of the same rows without a calibrator and with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BeforeAndAfter {
    /// Without it.
    pub before: Summary,
    /// With it.
    pub after: Summary,
}

/// How one method did in cross-validation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MethodTried {
    /// The method.
    pub method: Method,
    /// Its NLL or, where only the top label is known, the NLL of being right or wrong.
    pub loss: Option<f64>,
    /// Its figures.
    pub after: Option<Summary>,
    /// Why it has none.
    pub error: Option<String>,
}

impl CalibrateRequest {
    /// Fits on `held_out`, which the model must not have been trained on, and measures any `test` rows.
    pub fn run(
        &self,
        held_out: &Input,
        test: Option<&Input>,
    ) -> Result<(Fitted<Calibrator>, CalibrationResult)> {
        let rows = &held_out.predictions;
        let bins = self.measuring.bins;
        let fit = self.attempt(held_out, CalibrationPlan::run)?;
        let mut context = Context::of(held_out);
        context.plot("Before", rows);
        context.warnings.extend(fit.after.as_ref().err().map(|error| {
            format!("the before-and-after figures are left out for the rows that it was fitted on: {error}")
        }));
        let effect = |test: &Input| -> Result<_> {
            let before = test.predictions.summary(bins)?;
            let after = fit.calibrator.apply(&test.predictions)?.summary(bins)?;
            Ok(BeforeAndAfter { before, after })
        };
        let tried = |candidate: Candidate| MethodTried {
            method: candidate.method,
            loss: Some(candidate.loss),
            error: candidate.summary.as_ref().err().map(ToString::to_string),
            after: candidate.summary.ok(),
        };
        let result = CalibrationResult {
            method: fit.calibrator.method(),
            temperature: fit.calibrator.temperature(),
            rows: rows.rows(),
            folds: fit.folds,
            bins,
            test: test.map(effect).transpose()?,
            plan: fit
                .after
                .is_ok()
                .then(|| self.plan(fit.calibrator.method())),
            before: fit.after.is_ok().then_some(fit.before),
            after: fit.after.ok(),
            candidates: fit.candidates.into_iter().map(tried).collect(),
            out: None,
            context,
        };
        Ok((with_provenance(fit.calibrator, held_out)?, result))
    }

    /// The calibrator that [`Self::run`] gives, without the further fits that measure its effect.
    pub fn fit(&self, held_out: &Input) -> Result<Fitted<Calibrator>> {
        with_provenance(self.attempt(held_out, CalibrationPlan::fit)?, held_out)
    }

    fn attempt<T>(
        &self,
        held_out: &Input,
        work: fn(&CalibrationPlan, &Predictions) -> vwci_metrics::Result<T>,
    ) -> Result<T> {
        let rows = &held_out.predictions;
        let input = held_out.source.clone();
        work(&self.plan(self.method.unwrap_or(Method::Auto)), rows)
            .map_err(|cause| Error::Calibrate { input, cause })
    }

    fn plan(&self, method: Method) -> CalibrationPlan {
        let Measuring { bins, seed } = self.measuring;
        let plan = CalibrationPlan::new(method).bins(bins).seed(seed);
        let plan = self.folds.map_or(plan, |folds| plan.folds(folds));
        self.penalty.map_or(plan, |penalty| plan.penalty(penalty))
    }
}

fn with_provenance(calibrator: Calibrator, held_out: &Input) -> Result<Fitted<Calibrator>> {
    let prior = calibrator
        .apply(&held_out.predictions)?
        .mean_probabilities()
        .ok();
    let mut calibrator = Fitted::on(held_out, calibrator);
    // Rounded, so that the saved file doesn't depend on the order of the rows.
    let round = |share: f64| f64::from(share as f32);
    calibrator.fitted_on.prior = prior.map(|shares| shares.into_iter().map(round).collect());
    Ok(calibrator)
}

impl CalibrationResult {
    /// The predictions behind `after`. They are fitted again, since only plots need them.
    pub fn cross_validated(&self) -> vwci_metrics::Result<Option<Predictions>> {
        let held_out = self.plan.zip(self.context.plotted.first());
        held_out
            .map(|(plan, (_, rows))| plan.cross_validate(rows))
            .transpose()
    }
}
