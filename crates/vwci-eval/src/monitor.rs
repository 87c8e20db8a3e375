//! Are new rows, which have no labels, still like those that were measured?

use serde::{Deserialize, Serialize};
use vwci_metrics::{Calibrator, Predictions, Promise, Rule, Shift};

use crate::error::Result;
use crate::fitted::Fitted;
use crate::input::{Context, Input};
use crate::number::counted;

/// With fewer rows on either side, even a large shift can pass unnoticed.
const FEW_ROWS: usize = 100;
/// With about as many features as rows, a fit's head differs by this much from those of its folds, on any rows.
const SIBLING_DISTANCE: f64 = 0.03;

/// Estimates the accuracy of unlabelled rows, and tests them for a shift.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MonitorRequest {
    /// Seeds the permutations of the test.
    pub seed: u64,
    /// Compares the predictions after this calibrator.
    #[serde(skip)]
    pub calibrator: Option<Fitted<Calibrator>>,
    /// Adds how many rows this rule answers.
    #[serde(skip)]
    pub rule: Option<Fitted<Rule>>,
}

/// How the new rows look: the JSON of `vwci monitor`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Monitoring {
    /// The number of new rows.
    pub rows: usize,
    /// The share of them that are probably right. After a shift it tends to be too high.
    pub estimated_accuracy: f64,
    /// Its 95% interval, which allows for noise and not for a shift.
    pub accuracy_interval: (f64, f64),
    /// Their mean confidence.
    pub mean_confidence: f64,
    /// Whether they differ from the reference rows beyond noise, so that no promise covers them.
    pub shifted: bool,
    /// The tests behind that.
    #[serde(flatten)]
    pub shift: Shift,
    /// The number of reference rows.
    pub reference_rows: usize,
    /// Their accuracy.
    pub reference_accuracy: f64,
    /// Their mean confidence.
    pub reference_confidence: f64,
    /// How many of the new rows are unlike anything in training, if the model can tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strangers: Option<usize>,
    /// What a rule does with both sets.
    pub rule: Option<MonitoredRule>,
    /// What is not in the JSON.
    #[serde(skip)]
    pub context: Context,
}

/// How many rows a rule answers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MonitoredRule {
    /// The share of the new rows.
    pub coverage: f64,
    /// The share of the reference rows.
    pub reference_coverage: f64,
    /// What the rule promises.
    pub promise: Promise,
}

impl MonitorRequest {
    /// Compares `new`, whose labels play no part, with the same model's labelled `reference`.
    pub fn run(&self, reference: &Input, new: &Input) -> Result<Monitoring> {
        new.check_same_model(&reference.predictions)?;
        let mut context = Context::of(new);
        context.notes.insert(0, reference.description.clone());
        let then = reference.with_families(&mut context)?;
        let now = new.with_families(&mut context)?;
        let (then, now) = match (&self.rule, &self.calibrator) {
            (Some(rule), calibrator) => {
                context.warnings.extend(rule.reference_warning(reference));
                rule.prepare(reference, calibrator.as_ref(), &mut context)?;
                (rule.value.calibrate(&then)?, rule.value.calibrate(&now)?)
            }
            (None, Some(calibrator)) => {
                context.warnings.extend(calibrator.class_warning(reference));
                context
                    .warnings
                    .extend(calibrator.reference_warning(reference));
                (calibrator.apply(&then)?, calibrator.apply(&now)?)
            }
            (None, None) => (then, now),
        };
        if let rows @ ..FEW_ROWS = then.rows().min(now.rows()) {
            let rows = counted(rows, new.noun);
            context.warnings.push(format!(
                "with only {rows}, even a large shift can pass unnoticed"
            ));
        }
        let (estimated_accuracy, accuracy_interval) = then.estimate_accuracy(&now)?;
        let margin = if reference.is_cross_validated {
            SIBLING_DISTANCE
        } else {
            0.0
        };
        let shift = Shift::beyond(margin, &then, &now, self.seed);
        let known = then.summary(1)?;
        let answered = |rule: &Rule, rows: &Predictions| rule.effect(rows).coverage;
        Ok(Monitoring {
            rows: now.rows(),
            estimated_accuracy,
            accuracy_interval,
            mean_confidence: now.summary(1)?.mean_confidence,
            shifted: shift.is_significant(),
            shift,
            reference_rows: known.rows,
            reference_accuracy: known.accuracy,
            reference_confidence: known.mean_confidence,
            strangers: now.strangers(),
            rule: self.rule.as_ref().map(|rule| MonitoredRule {
                coverage: answered(&rule.value, &now),
                reference_coverage: answered(&rule.value, &then),
                promise: rule.value.promise(),
            }),
            context,
        })
    }
}
