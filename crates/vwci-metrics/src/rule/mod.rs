//! Rules that answer only where the confidence is high enough to keep a promised error rate.

mod json;
mod sequence;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use self::sequence::roundest;
use crate::error::{check_lengths, check_setting};
use crate::sum::total;
use crate::{Calibrator, Predictions, Result, binomial};

/// The promise that a rule is to keep.
///
/// ```
/// use vwci_metrics::{Predictions, RulePlan};
///
/// // 200 rows are 99% sure and right, and 100 are 60% sure and right half the time.
/// let scores = [[0.99, 0.01].repeat(200), [0.6, 0.4].repeat(100)].concat();
/// let held_out = Predictions::from_probabilities(scores, 2, &[vec![0; 250], vec![1; 50]].concat())?;
/// let rule = RulePlan::new(0.02).level(0.9).fit(&held_out)?;
/// assert!(rule.answers(0.99) && !rule.answers(0.6));
/// # Ok::<(), vwci_metrics::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RulePlan {
    max_error: f64,
    level: f64,
    calibrator: Option<Calibrator>,
}

/// What a rule promises, and the evidence for it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promise {
    /// Rows with at least this confidence are answered. `None` answers none: nothing can be promised.
    pub threshold: Option<f64>,
    /// The promised share of wrong answers, at most, on new rows like the held-out ones.
    pub max_error: f64,
    /// The chance, over the draw of the held-out rows, that the promise is true.
    pub level: f64,
    /// The number of held-out rows.
    pub rows: usize,
    /// The share of them that it answers.
    pub coverage: f64,
    /// The share of those answers that are wrong.
    pub risk: Option<f64>,
    /// The exact upper bound on that share at the level. It is at most `max_error`.
    pub risk_bound: Option<f64>,
}

/// A fitted rule, with any calibrator whose confidences it judges.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    promise: Promise,
    classes: Option<usize>,
    class_names: Option<Vec<String>>,
    calibrator: Option<Calibrator>,
}

/// What a rule does on labelled rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleEffect {
    /// The number of rows that it answers.
    pub answered: usize,
    /// The number of those answers that are wrong.
    pub errors: usize,
    /// The share of the rows that it answers.
    pub coverage: f64,
    /// The share of the answers that are wrong, if there are any.
    pub risk: Option<f64>,
    /// Whether so many errors have a chance below 5% if the promise is true. Weights play no part.
    pub broken: bool,
}

impl RulePlan {
    /// At most this share of the answers may be wrong, at a level of 0.9.
    pub fn new(max_error: f64) -> Self {
        Self {
            max_error,
            level: 0.9,
            calibrator: None,
        }
    }

    /// The chance that the promise is true, from 0.5 to 0.999999.
    pub fn level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    /// Judges the confidences after this calibrator, which becomes part of the rule.
    pub fn calibrator(self, calibrator: impl Into<Option<Calibrator>>) -> Self {
        Self {
            calibrator: calibrator.into(),
            ..self
        }
    }

    /// Finds the threshold on independent rows that the model was not trained on.
    pub fn fit(&self, held_out: &Predictions) -> Result<Rule> {
        check(self.max_error, self.level)?;
        held_out.check_unweighted("a promised error rate")?;
        let rows = held_out.rows();
        let doubt = 1.0 - self.level;
        let mut familiar = calibrated(self.calibrator.as_ref(), held_out)?;
        if held_out.strangers().is_some_and(|strangers| strangers > 0) {
            familiar = familiar.select((0..rows).filter(|&row| !held_out.is_stranger(row)))?;
        }
        let sorted = familiar.sorted_confidences();
        let passed = sequence::test(&sorted, self.max_error, doubt);
        let passed = passed.as_ref();
        Ok(Rule {
            promise: Promise {
                threshold: passed.map(|passed| passed.threshold),
                max_error: self.max_error,
                level: self.level,
                rows,
                coverage: passed.map_or(0.0, |passed| passed.answered as f64 / rows as f64),
                risk: passed.map(|passed| passed.errors as f64 / passed.answered as f64),
                risk_bound: passed
                    .map(|passed| binomial::upper_bound(passed.errors, passed.answered, doubt)),
            },
            classes: (held_out.has_all_scores() || held_out.class_names().is_some())
                .then(|| held_out.classes()),
            class_names: held_out.class_names().map(<[String]>::to_vec),
            calibrator: self.calibrator.clone(),
        })
    }

    /// The fewest held-out rows that can support the promise: all must be answered, and right.
    pub fn least_rows(&self) -> usize {
        sequence::least_rows(self.max_error, 1.0 - self.level)
    }

    /// About how many rows like these would support the promise, by Chernoff's bound. It is `None`
    /// if no threshold brings their error rate under the limit.
    pub fn rows_needed(&self, held_out: &Predictions) -> Result<Option<usize>> {
        check(self.max_error, self.level)?;
        let curve = calibrated(self.calibrator.as_ref(), held_out)?.risk_coverage();
        let part = |seen: f64, limit: f64| {
            if seen > 0.0 {
                seen * (seen / limit).ln()
            } else {
                0.0
            }
        };
        let within = curve
            .points()
            .iter()
            .filter(|point| point.risk < self.max_error);
        let needed = within.map(|point| {
            let divergence =
                part(point.risk, self.max_error) + part(1.0 - point.risk, 1.0 - self.max_error);
            -(1.0 - self.level).ln() / divergence / point.coverage
        });
        Ok(needed.reduce(f64::min).map(|rows| rows.ceil() as usize))
    }
}

impl Rule {
    /// The threshold, and what it promises.
    pub fn promise(&self) -> Promise {
        self.promise
    }

    /// The calibrator whose confidences it judges.
    pub fn calibrator(&self) -> Option<&Calibrator> {
        self.calibrator.as_ref()
    }

    /// The number of classes that it was fitted for, if that was known.
    pub fn classes(&self) -> Option<usize> {
        self.classes
    }

    /// The names of those classes, if they had any.
    pub fn class_names(&self) -> Option<&[String]> {
        self.class_names.as_deref()
    }

    /// Whether a row is answered, given its confidence after [`Self::calibrate`].
    pub fn answers(&self, confidence: f64) -> bool {
        self.promise
            .threshold
            .is_some_and(|threshold| confidence >= threshold)
    }

    /// The model's own predictions after the rule's calibrator. Other classes are refused.
    pub fn calibrate(&self, predictions: &Predictions) -> Result<Predictions> {
        if let Some(classes) = self.classes.filter(|_| predictions.has_all_scores()) {
            check_lengths(
                classes,
                "classes in the rule",
                predictions.classes(),
                "in the predictions",
            )?;
            predictions.check_class_names(self.class_names().unwrap_or_default())?;
        }
        calibrated(self.calibrator(), predictions)
    }

    /// What it does on the rows of each class that occurs as a label.
    pub fn effect_by_class(&self, calibrated: &Predictions) -> Result<BTreeMap<usize, RuleEffect>> {
        let mut rows = BTreeMap::<usize, Vec<usize>>::new();
        for (row, outcome) in calibrated.outcomes().iter().enumerate() {
            rows.entry(outcome.label()).or_default().push(row);
        }
        let effect = |(class, rows)| Ok((class, self.effect(&calibrated.select(rows)?)));
        rows.into_iter().map(effect).collect()
    }

    /// What it does on predictions that have been through [`Self::calibrate`].
    pub fn effect(&self, calibrated: &Predictions) -> RuleEffect {
        let rows = calibrated.outcomes().iter().enumerate();
        let answers = rows
            .filter(|&(place, row)| self.answers(row.confidence) && !calibrated.is_stranger(place))
            .map(|(_, row)| row);
        let wrong = answers.clone().filter(|row| !row.is_correct());
        let answered = answers.clone().count();
        let errors = wrong.clone().count();
        let mass = total(answers.map(|row| row.weight));
        RuleEffect {
            answered,
            errors,
            coverage: mass / calibrated.total_weight(),
            risk: (mass > 0.0).then(|| total(wrong.map(|row| row.weight)) / mass),
            broken: errors > 0
                && binomial::tail(errors - 1, answered, self.promise.max_error) > 0.95,
        }
    }
}

fn calibrated(calibrator: Option<&Calibrator>, rows: &Predictions) -> Result<Predictions> {
    calibrator.map_or_else(|| Ok(rows.clone()), |calibrator| calibrator.apply(rows))
}

fn check(max_error: f64, level: f64) -> Result<()> {
    let is_share = max_error > 0.0 && max_error < 1.0;
    check_setting(
        is_share,
        "the error rate to promise",
        max_error,
        "above 0 and below 1",
    )?;
    let is_level = (0.5..=0.999_999).contains(&level);
    check_setting(
        is_level,
        "the level of a promise",
        level,
        "from 0.5 to 0.999999, such as 0.9",
    )
}
