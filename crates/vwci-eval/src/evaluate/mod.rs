//! Can these confidences be believed?

pub mod metrics;
pub mod network;
pub mod ood;
pub mod result;

use serde::{Deserialize, Serialize};
use vwci_metrics::{CalibrationPlan, Calibrator, Method, Predictions};

use self::metrics::{Metrics, Shared};
use self::network::{NetworkFigures, UnfamiliarSet};
use self::result::{Bootstrapped, Evaluation, Selective, TemperatureTrial};
use crate::diagnosis::{Diagnosis, symptoms};
use crate::error::{Error, Result};
use crate::fitted::Fitted;
use crate::input::{Context, Input};
use crate::options::{Bootstrap, Measuring};

/// With more scores than this, two folds estimate one temperature's effect as well as five do.
const MANY_SCORES: usize = 5_000_000;

/// Measures one model's calibration.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct EvaluateRequest {
    /// The bins and the seed.
    #[serde(flatten)]
    pub measuring: Measuring,
    /// The resamples and the level of the intervals.
    #[serde(flatten)]
    pub bootstrap: Bootstrap,
    /// Skips the intervals and the trial of temperature scaling.
    pub quick: bool,
    /// Adds top-k accuracy for each of these.
    pub top_k: Vec<usize>,
    /// Adds the ECE of class 1's probability, for two classes.
    pub positive_class_ece: bool,
    /// Adds the confidence threshold that answers the most rows at this error rate.
    pub max_error: Option<f64>,
    /// Measures the predictions after this calibrator.
    #[serde(skip)]
    pub calibrator: Option<Fitted<Calibrator>>,
    /// The same model's scores on out-of-distribution rows. Their labels play no part.
    #[serde(skip)]
    pub ood: Option<Input>,
}

impl EvaluateRequest {
    /// Measures `input`.
    pub fn run(&self, input: &Input) -> Result<Evaluation> {
        let (given, bins) = (&input.predictions, self.measuring.bins);
        let (rows, mut context) = (&self.calibrated(given)?, Context::of(input));
        if let Some(calibrator) = &self.calibrator {
            context.warnings.extend(calibrator.warning(input.averaging));
            context
                .notes
                .push(format!("After {}.", calibrator.describe()));
            context.plot("Uncalibrated", given);
            context.plot("Calibrated", rows);
        } else {
            context.plot(&input.name, rows);
        }

        // What was asked for by name comes first, so that a refusal is prompt.
        let top_k = self.top_k.iter().map(|&k| Ok((k, rows.top_k_accuracy(k)?)));
        let top_k_accuracy = top_k
            .collect::<Result<_, _>>()
            .map_err(Error::step("--top-k"))?;
        let positive_class_ece = self
            .positive_class_ece
            .then(|| rows.positive_class_ece(bins));
        let positive_class_ece = positive_class_ece.transpose()?;
        let ood = self.ood.as_ref().map(|ood| self.unfamiliar(given, ood));
        let ood = ood.transpose()?.map(|set| set.ood);
        let risk = &rows.risk_coverage();
        let selective = self.max_error.map(|max_error| {
            (risk.threshold_for_risk(max_error)).map(|best| Selective { max_error, best })
        });
        let selective = selective.transpose()?;

        let diagnosis = Diagnosis::new(&input.name, rows, bins)?;
        let (summary, reliability) = (diagnosis.summary(), diagnosis.reliability());
        let classwise = rows.has_all_scores().then(|| rows.classwise(bins));
        let classwise = classwise.and_then(|found| context.optional("class-wise ECE", found));
        let classwise = classwise.as_ref();
        let (resampling, resamples) = self.bootstrap.plan(self.measuring, rows.rows());
        let intervals = (!self.quick)
            .then(|| resampling.intervals(rows))
            .transpose()?;
        let may_scale = !self.quick && self.calibrator.is_none() && rows.has_all_scores();
        let trial = (may_scale && diagnosis.is_miscalibrated()).then(|| self.try_temperature(rows));
        let trial =
            trial.and_then(|found| context.optional("the trial of temperature scaling", found));
        context
            .warnings
            .extend(symptoms(&input.name, summary, rows.classes()));
        let uncalibrated = self.calibrator.as_ref().map(|_| given.summary(bins));
        Ok(Evaluation {
            summary: summary.clone(),
            classes: rows.classes(),
            ignored_rows: rows.ignored_rows(),
            overconfidence: summary.overconfidence(),
            metrics: Metrics::measure(&Shared {
                rows,
                bins,
                reliability,
                risk,
                classwise,
            })?,
            brier_decomposition: classwise.map(|classwise| classwise.brier_decomposition()),
            perfect_calibration: diagnosis.perfect_calibration(),
            miscalibrated: diagnosis.is_miscalibrated(),
            verdict: diagnosis.verdict(),
            intervals: intervals.map(|figures| Bootstrapped { resamples, figures }),
            temperature_scaling: trial,
            uncalibrated: uncalibrated.transpose()?,
            top_k_accuracy,
            positive_class_ece,
            selective,
            ood,
            network: NetworkFigures::default(),
            worst_classes: diagnosis.worst_classes().to_vec(),
            reliability: reliability.bins().to_vec(),
            context,
        })
    }

    /// The predictions after the request's calibrator, if it has one.
    pub fn calibrated(&self, predictions: &Predictions) -> Result<Predictions> {
        match &self.calibrator {
            Some(calibrator) => calibrator.apply(predictions),
            None => Ok(predictions.clone()),
        }
    }

    /// How well `unfamiliar` rows are told from `familiar` ones, once both are calibrated.
    pub fn unfamiliar(&self, familiar: &Predictions, unfamiliar: &Input) -> Result<UnfamiliarSet> {
        unfamiliar.check_same_model(familiar)?;
        let rows = self.calibrated(&unfamiliar.predictions)?;
        Ok(UnfamiliarSet {
            images: unfamiliar.source.clone(),
            rows: rows.rows(),
            mean_confidence: rows.summary(1)?.mean_confidence,
            ood: ood::detect(
                &self.calibrated(familiar)?,
                &rows,
                self.calibrator.is_some(),
            )?,
        })
    }

    fn try_temperature(&self, rows: &Predictions) -> vwci_metrics::Result<TemperatureTrial> {
        let is_large = rows.rows() * rows.classes() > MANY_SCORES;
        let folds = if is_large { 2 } else { 5 };
        let plan = CalibrationPlan::new(Method::Temperature)
            .folds(folds)
            .seed(self.measuring.seed);
        Ok(TemperatureTrial {
            temperature: plan.fit(rows)?.temperature().unwrap_or(f64::NAN),
            folds: folds.min(rows.rows()),
            after: plan.cross_validate(rows)?.summary(self.measuring.bins)?,
        })
    }
}
