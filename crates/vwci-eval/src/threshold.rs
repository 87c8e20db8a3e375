//! Above which confidence can an error rate be promised?

use serde::{Deserialize, Serialize};
use vwci_metrics::{Calibrator, Predictions, Promise, Rule, RuleEffect, RulePlan};

use crate::error::{Error, Result};
use crate::fitted::Fitted;
use crate::input::{Context, Input};

/// Fits the rule that answers the most rows while it keeps a promised error rate.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct ThresholdRequest {
    /// The share of the answers that may be wrong; 0.05 by default.
    pub max_error: f64,
    /// The chance that the promise is true; 0.9 by default.
    pub level: f64,
    /// Whether the promise is made for each predicted class by itself, with a threshold of its own.
    pub per_class: bool,
    /// Judges the confidences after this calibrator, which becomes part of the rule.
    #[serde(skip)]
    pub calibrator: Option<Fitted<Calibrator>>,
}

impl Default for ThresholdRequest {
    fn default() -> Self {
        Self {
            max_error: 0.05,
            level: 0.9,
            per_class: false,
            calibrator: None,
        }
    }
}

/// What can be promised: the JSON of `vwci threshold`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ThresholdResult {
    /// The threshold, and its figures on the held-out rows.
    #[serde(flatten)]
    pub promise: Promise,
    /// With a promise for each class, each class's threshold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub class_thresholds: Vec<ClassThreshold>,
    /// The fewest rows that could support such a promise, if all were answered and right.
    pub least_rows: usize,
    /// If nothing can be promised, a low estimate of how many rows like these would do, if any number would.
    pub rows_needed: Option<usize>,
    /// What the threshold did on any test rows. They play no part in finding it, but if they break it, the
    /// rule is withdrawn and answers nothing.
    pub test: Option<RuleEffect>,
    /// The class of the held-out rows on which it errs most, if that is clearly over the limit.
    pub worst_class: Option<ClassUnderRule>,
    /// Where the caller saved the rule.
    pub out: Option<String>,
    /// What is not in the JSON.
    #[serde(skip)]
    pub context: Context,
}

/// From which confidence on one predicted class is answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClassThreshold {
    /// The class.
    pub name: String,
    /// `None` if it is never answered.
    pub threshold: Option<f64>,
}

/// What a rule does on the rows of one class.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClassUnderRule {
    /// The class.
    pub name: String,
    /// The figures of the rows that have it as their label.
    #[serde(flatten)]
    pub effect: RuleEffect,
}

impl ClassUnderRule {
    pub(crate) fn worst(rule: &Rule, calibrated: &Predictions) -> Result<Option<Self>> {
        let over = rule
            .effect_by_class(calibrated)?
            .into_iter()
            .filter(|(_, effect)| effect.broken);
        let risk = |effect: &RuleEffect| effect.risk.unwrap_or_default();
        let worst =
            over.max_by(|(_, a), (_, b)| risk(a).total_cmp(&risk(b)).then(a.errors.cmp(&b.errors)));
        Ok(worst.map(|(class, effect)| Self {
            name: calibrated.class_name(class).into(),
            effect,
        }))
    }
}

impl ThresholdRequest {
    /// Fits on `held_out`, which the model must not have been trained on, and measures any `test` rows.
    pub fn run(
        &self,
        held_out: &Input,
        test: Option<&Input>,
    ) -> Result<(Fitted<Rule>, ThresholdResult)> {
        let mut context = Context::of(held_out);
        let mut rows = held_out.with_families(&mut context)?;
        let plan = RulePlan::new(self.max_error)
            .level(self.level)
            .per_class(self.per_class);
        if let Some(calibrator) = &self.calibrator {
            context.warnings.extend(calibrator.warnings(held_out));
            context.notes.push(format!(
                "After {}, which the rule holds.",
                calibrator.describe()
            ));
            rows = calibrator.apply_fairly(&rows, &mut context)?;
        }
        let calibrator = self.calibrator.as_ref().map(|given| given.value.clone());
        let rule = plan
            .clone()
            .calibrator(calibrator)
            .fit_after_calibrator(&rows);
        let source = &held_out.source;
        let mut rule = rule.map_err(Error::step(format!("cannot fit a rule on {source}")))?;

        let least_rows = plan.least_rows();
        let mut rows_needed = None;
        if rule.promise().threshold.is_none() {
            // Where bad luck and not their number failed these rows, a few more would change nothing.
            let pieces = rows.pieces_of_evidence();
            let least = if pieces < least_rows {
                least_rows * rows.rows() / pieces
            } else {
                2 * rows.rows()
            };
            rows_needed = plan.rows_needed(&rows)?.map(|needed| needed.max(least));
        }
        let test = test.map(|test| rule.calibrate(&test.predictions));
        let test = test.transpose()?.map(|test| rule.effect(&test));
        if test.is_some_and(|test| test.broken) {
            rule = rule.withdrawn();
        }
        let named = |(class, &threshold)| ClassThreshold {
            name: rows.class_name(class).into(),
            threshold,
        };
        let result = ThresholdResult {
            promise: rule.promise(),
            class_thresholds: rule
                .class_thresholds()
                .iter()
                .enumerate()
                .map(named)
                .collect(),
            least_rows,
            rows_needed,
            test,
            worst_class: ClassUnderRule::worst(&rule, &rows)?,
            out: None,
            context,
        };
        Ok((Fitted::on(held_out, rule), result))
    }
}
