//! Rules that answer only where the confidence is high enough to keep a promised error rate.

mod json;
mod sequence;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use self::sequence::roundest;
use crate::error::{check_lengths, check_setting};
use crate::evidence::Evidence;
use crate::sum::total;
use crate::{Calibrator, Predictions, Result};

/// A rule is broken where so many errors have a chance below this.
const SIGNIFICANCE: f64 = 0.05;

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
    per_class: bool,
    calibrator: Option<Calibrator>,
}

/// What a rule promises, and the evidence for it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promise {
    /// Rows with at least this confidence are answered. `None` answers none: nothing can be promised. With
    /// [thresholds for each class](Rule::class_thresholds), it is the lowest of them.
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
    /// How many independent rows the held-out ones are worth, where they come in groups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<usize>,
    /// Whether the promise is made for each predicted class by itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub per_class: bool,
    /// Whether it had a threshold, which further rows showed not to hold.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
}

/// A fitted rule, with any calibrator whose confidences it judges.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    promise: Promise,
    /// Where there are any, they take the place of the promise's.
    class_thresholds: Vec<Option<f64>>,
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
    /// Whether so many errors have a chance below 5% if the promise is true. A group is one piece of
    /// evidence, and weights play no part.
    pub broken: bool,
}

impl RulePlan {
    /// At most this share of the answers may be wrong, at a level of 0.9.
    pub fn new(max_error: f64) -> Self {
        Self {
            max_error,
            level: 0.9,
            per_class: false,
            calibrator: None,
        }
    }

    /// The chance that the promise is true, from 0.5 to 0.999999.
    pub fn level(self, level: f64) -> Self {
        Self { level, ..self }
    }

    /// Whether the promise is made for each predicted class by itself, with a threshold of its own.
    pub fn per_class(self, per_class: bool) -> Self {
        Self { per_class, ..self }
    }

    /// Judges the confidences after this calibrator, which becomes part of the rule.
    pub fn calibrator(self, calibrator: impl Into<Option<Calibrator>>) -> Self {
        Self {
            calibrator: calibrator.into(),
            ..self
        }
    }

    /// Finds the threshold on rows that the model and the calibrator were not fitted on. Rows that belong
    /// together must have [groups](Predictions::with_groups).
    pub fn fit(&self, held_out: &Predictions) -> Result<Rule> {
        self.fit_after_calibrator(&calibrated(self.calibrator.as_ref(), held_out)?)
    }

    /// The same for rows that are calibrated already, such as by
    /// [cross-validation](crate::CalibrationPlan::cross_validate).
    pub fn fit_after_calibrator(&self, held_out: &Predictions) -> Result<Rule> {
        check(self.max_error, self.level)?;
        held_out.check_unweighted("a promised error rate")?;
        let rows = held_out.rows();
        let doubt = 1.0 - self.level;
        let mut thresholds = Vec::new();
        let mut bounds = Vec::new();
        let mut answered = 0;
        let mut errors = 0;
        for mut part in answerable(held_out, self.per_class) {
            let threshold = sequence::test(held_out, &part, self.max_error, doubt);
            thresholds.push(threshold);
            let Some(threshold) = threshold else {
                continue;
            };
            part.retain(|&row| held_out.outcomes()[row].confidence >= threshold);
            let answers = Evidence::of(held_out, part);
            bounds.push(answers.upper_bound(doubt));
            answered += answers.rows;
            errors += answers.errors;
        }
        let promise = Promise {
            threshold: thresholds.iter().flatten().copied().reduce(f64::min),
            max_error: self.max_error,
            level: self.level,
            rows,
            coverage: answered as f64 / rows as f64,
            risk: (answered > 0).then(|| errors as f64 / answered as f64),
            risk_bound: bounds.into_iter().reduce(f64::max),
            evidence: Some(held_out.pieces_of_evidence()).filter(|&pieces| pieces < rows),
            per_class: self.per_class,
            withdrawn: false,
        };
        if !self.per_class {
            thresholds.clear();
        }
        Ok(Rule {
            promise,
            class_thresholds: thresholds,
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
        let parts = if self.per_class {
            held_out.classes()
        } else {
            1
        };
        let rows_per_piece = held_out.rows() as f64 / held_out.pieces_of_evidence() as f64;
        let in_rows = |pieces: f64| (pieces * rows_per_piece * parts as f64).ceil() as usize;
        Ok(needed.reduce(f64::min).map(in_rows))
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

    /// Each predicted class's own threshold, or none if one threshold serves all.
    pub fn class_thresholds(&self) -> &[Option<f64>] {
        &self.class_thresholds
    }

    /// The confidence from which on a prediction of this class is answered, if any is.
    pub fn threshold_of(&self, class: usize) -> Option<f64> {
        if self.promise.per_class {
            self.class_thresholds.get(class).copied().flatten()
        } else {
            self.promise.threshold
        }
    }

    /// Whether a row is answered whatever its class, given its confidence after [`Self::calibrate`].
    pub fn answers(&self, confidence: f64) -> bool {
        let mut classes = 0..self.class_thresholds.len().max(1);
        classes.all(|class| self.answers_class(class, confidence))
    }

    /// Whether a row that is predicted to be of this class is answered.
    pub fn answers_class(&self, class: usize, confidence: f64) -> bool {
        self.threshold_of(class)
            .is_some_and(|threshold| confidence >= threshold)
    }

    /// A rule that answers nothing, in place of one that is known not to hold.
    #[must_use]
    pub fn withdrawn(mut self) -> Self {
        self.class_thresholds.fill(None);
        self.promise = Promise {
            threshold: None,
            coverage: 0.0,
            risk: None,
            risk_bound: None,
            withdrawn: true,
            ..self.promise
        };
        self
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
        let outcomes = calibrated.outcomes();
        let mut parts = answerable(calibrated, self.promise.per_class);
        for part in &mut parts {
            part.retain(|&row| {
                self.answers_class(outcomes[row].predicted(), outcomes[row].confidence)
            });
        }
        parts.retain(|part| !part.is_empty());
        let is_broken = |part: &Vec<usize>| {
            let answers = Evidence::of(calibrated, part.iter().copied());
            answers.chance_of_so_many(self.promise.max_error) < SIGNIFICANCE / parts.len() as f64
        };
        let answers = parts.iter().flatten().map(|&row| &outcomes[row]);
        let wrong = answers.clone().filter(|row| !row.is_correct());
        let mass = total(answers.clone().map(|row| row.weight));
        RuleEffect {
            answered: answers.count(),
            errors: wrong.clone().count(),
            coverage: mass / calibrated.total_weight(),
            risk: (mass > 0.0).then(|| total(wrong.map(|row| row.weight)) / mass),
            broken: parts.iter().any(is_broken),
        }
    }
}

/// The rows that a rule may answer: in one part, or in a part for each predicted class.
fn answerable(rows: &Predictions, per_class: bool) -> Vec<Vec<usize>> {
    let all = (0..rows.rows()).filter(|&row| rows.is_answerable(row));
    if !per_class {
        return vec![all.collect()];
    }
    let mut parts = vec![Vec::new(); rows.classes()];
    for row in all {
        parts[rows.outcomes()[row].predicted()].push(row);
    }
    parts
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
