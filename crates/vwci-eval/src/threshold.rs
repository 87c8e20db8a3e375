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
    /// Judges the confidences after this calibrator, which becomes part of the rule.
    #[serde(skip)]
    pub calibrator: Option<Fitted<Calibrator>>,
}

impl Default for ThresholdRequest {
    fn default() -> Self {
        Self {
            max_error: 0.05,
            level: 0.9,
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
    /// The fewest rows that could support such a promise, if all were answered and right.
    pub least_rows: usize,
    /// If nothing can be promised, a low estimate of how many rows like these would do, if any number would.
    pub rows_needed: Option<usize>,
    /// What the rule does on the test rows, if there were any. They played no part in the fit.
    pub test: Option<RuleEffect>,
    /// The class of the held-out rows on which it errs most, if that is clearly over the limit.
    pub worst_class: Option<ClassUnderRule>,
    /// Where the caller saved the rule.
    pub out: Option<String>,
    /// What is not in the JSON.
    #[serde(skip)]
    pub context: Context,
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
        let rows = &held_out.predictions;
        let mut context = Context::of(held_out);
        context.warnings.extend(held_out.family_warning());
        let mut plan = RulePlan::new(self.max_error).level(self.level);
        if let Some(calibrator) = &self.calibrator {
            context.warnings.extend(calibrator.warnings(held_out));
            context.warnings.extend(calibrator.reuse_warning(held_out));
            context.notes.push(format!(
                "After {}, which the rule holds.",
                calibrator.describe()
            ));
            plan = plan.calibrator(calibrator.value.clone());
        }
        let rule = plan.fit(rows).map_err(Error::step(format!(
            "cannot fit a rule on {}",
            held_out.source
        )))?;
        let promise = rule.promise();
        let least_rows = plan.least_rows();
        let needed = promise
            .threshold
            .is_none()
            .then(|| plan.rows_needed(rows))
            .transpose()?;
        let test = test
            .map(|test| rule.calibrate(&test.predictions))
            .transpose()?;
        let result = ThresholdResult {
            promise,
            least_rows,
            // Where bad luck and not their number failed these rows, a few more would change nothing.
            rows_needed: needed.flatten().map(|needed| {
                needed.max(if rows.rows() < least_rows {
                    least_rows
                } else {
                    2 * rows.rows()
                })
            }),
            test: test.map(|test| rule.effect(&test)),
            worst_class: ClassUnderRule::worst(&rule, &rule.calibrate(rows)?)?,
            out: None,
            context,
        };
        Ok((Fitted::on(held_out, rule), result))
    }
}
