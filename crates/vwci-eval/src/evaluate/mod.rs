//! Can these confidences be believed?

pub mod classes;
pub mod groups;
pub mod metrics;
pub mod mistakes;
pub mod network;
pub mod ood;
pub mod result;
pub mod trials;

use serde::{Deserialize, Serialize};
use vwci_metrics::{Calibrator, Predictions, Rule};

use self::classes::Classes;
use self::metrics::{Metrics, Shared};
use self::mistakes::Shown;
use self::network::{NetworkFigures, UnfamiliarSet};
use self::result::{Bootstrapped, Evaluation, RuleFigures, Selective};
use crate::diagnosis::{Diagnosis, symptoms};
use crate::error::{Error, Result};
use crate::fitted::Fitted;
use crate::input::{Context, Input};
use crate::options::{Bootstrap, Measuring};
use crate::threshold::ClassUnderRule;

/// Measures one model's calibration.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EvaluateRequest {
    /// The bins and the seed.
    #[serde(flatten)]
    pub measuring: Measuring,
    /// The resamples and the level of the intervals.
    #[serde(flatten)]
    pub bootstrap: Bootstrap,
    /// Skips the intervals and the trials of calibrators.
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
    /// Adds what this rule does, and measures the predictions after any calibrator that it holds.
    #[serde(skip)]
    pub rule: Option<Fitted<Rule>>,
    /// The same model's scores on out-of-distribution rows. Their labels play no part.
    #[serde(skip)]
    pub ood: Option<Input>,
}

impl EvaluateRequest {
    /// Measures `input`.
    pub fn run(&self, input: &Input) -> Result<Evaluation> {
        let given = &input.predictions;
        let bins = self.measuring.bins;
        let calibrator = self.calibrator();
        let mut context = Context::of(input);
        let rows = &match &self.rule {
            Some(rule) => rule.prepare(input, self.calibrator.as_ref(), &mut context)?,
            None => self.calibrated(given)?,
        };
        let ruled = self.rule.as_ref().map(|rule| -> Result<_> {
            context.warnings.extend(rule.warning(input));
            Ok(RuleFigures {
                effect: rule.value.effect(rows),
                promise: rule.value.promise(),
                same_rows: rule.fitted_on.is_of(given),
                worst_class: ClassUnderRule::worst(&rule.value, rows)?,
            })
        });
        let ruled = ruled.transpose()?;
        context.notes.extend(rows.is_weighted().then(|| {
            format!(
                "Each {} counts by its weight, except in counts.",
                input.noun
            )
        }));
        if let Some(calibrator) = &calibrator {
            context.warnings.extend(calibrator.warnings(input));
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
            risk.threshold_for_risk(max_error).map(|best| Selective {
                max_error,
                best,
                round_threshold: best.map(|best| risk.round_threshold(best)),
            })
        });
        let selective = selective.transpose()?;

        let diagnosis = Diagnosis::new(&input.name, rows, bins)?.with_noun(input.noun);
        let summary = diagnosis.summary();
        let reliability = diagnosis.reliability();
        let classwise = rows.has_all_scores().then(|| rows.classwise(bins));
        let classwise = classwise.and_then(|found| context.optional("class-wise ECE", found));
        let classwise = classwise.as_ref();
        let (resampling, resamples) = self.bootstrap.plan(self.measuring, rows.rows());
        let intervals = (!self.quick)
            .then(|| resampling.intervals(rows))
            .transpose()?;
        let may_scale = !self.quick && calibrator.is_none() && rows.has_all_scores();
        let trial = (may_scale && diagnosis.is_miscalibrated())
            .then(|| trials::temperature(rows, self.measuring));
        let trial =
            trial.and_then(|found| context.optional("the trial of temperature scaling", found));
        context
            .warnings
            .extend(symptoms(&input.name, summary, rows.classes()));
        let uncalibrated = calibrator.map(|_| given.summary(bins));
        let rule = self.rule.as_ref().map(|rule| &rule.value);
        let groups = groups::measure(rows, bins, rule)?;
        let mistakes = mistakes::mistakes(rows);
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
            beyond_temperature: may_scale
                .then(|| trials::beyond_temperature(rows, self.measuring))
                .flatten(),
            rule: ruled,
            strangers: rows.strangers(),
            by_class: Classes::measure(rows, classwise, &diagnosis),
            worst_group: groups.first().map(|group| group.name.clone()),
            groups,
            weighted: rows.is_weighted(),
            surest_mistakes: Shown::first(&mistakes, input),
            doubtful_labels: Shown::first(&mistakes::doubtful(&mistakes), input),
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

    /// The rule's calibrator, or else the request's own.
    fn calibrator(&self) -> Option<Fitted<Calibrator>> {
        let Some(rule) = &self.rule else {
            return self.calibrator.clone();
        };
        let mut own = Fitted::new(rule.value.calibrator()?.clone());
        own.file.clone_from(&rule.file);
        Some(own)
    }

    /// The predictions after the calibrator of the request or its rule, if there is one.
    pub fn calibrated(&self, predictions: &Predictions) -> Result<Predictions> {
        match self.calibrator() {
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
                self.calibrator().is_some(),
            )?,
        })
    }
}
