//! What plots show of one model, and the verdict on it.

use std::collections::BTreeMap;

use vwci_metrics::{
    PerfectCalibration, Predictions, Reliability, Resampling, Result, RiskPoint, Summary,
};

use crate::number::{counted, decimal, percent};
use crate::options::affordable_resamples;

const WORST_CLASSES: usize = 10;
/// Steps of coverage on a drawn curve: about one for each pixel.
const CURVE_STEPS: f64 = 250.0;
/// An ECE that chance reaches more often than this is not called miscalibration.
const SIGNIFICANCE: f64 = 0.05;
/// The positive class is a second chance of a false alarm, so its test is stricter.
const POSITIVE_SIGNIFICANCE: f64 = 0.01;

/// A named model's figures. It keeps none of the scores.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    name: String,
    summary: Summary,
    reliability: Reliability,
    risk_curve: Vec<RiskPoint>,
    aurc: f64,
    perfect_calibration: PerfectCalibration,
    worst_classes: Vec<ClassFigures>,
    positive_class: Option<Box<Self>>,
    noun: &'static str,
}

/// The rows for which one class was predicted.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ClassFigures {
    /// The class's name, or its index as text.
    pub name: String,
    /// How often it was predicted.
    pub rows: usize,
    /// The mean confidence of those predictions.
    pub confidence: f64,
    /// The share of them that were right.
    pub accuracy: f64,
    /// Wilson's 95% interval for `accuracy`.
    pub accuracy_interval: (f64, f64),
}

impl ClassFigures {
    fn measure(name: String, rows: &Predictions) -> Result<Option<Self>> {
        Ok(rows.reliability(1)?.bins().first().and_then(|bin| {
            Some(Self {
                name,
                rows: bin.rows,
                confidence: bin.confidence?,
                accuracy: bin.accuracy?,
                accuracy_interval: bin.accuracy_interval()?,
            })
        }))
    }

    /// How far the confidence lies outside the interval; negative inside it.
    fn sure_gap(&self) -> f64 {
        let (low, high) = self.accuracy_interval;
        (self.confidence - high).max(low - self.confidence)
    }
}

impl Diagnosis {
    /// Measures predictions with `bins` bins of equal width.
    pub fn new(name: impl Into<String>, predictions: &Predictions, bins: usize) -> Result<Self> {
        let positive = predictions.positive_class().ok();
        let positive =
            positive.map(|rows| Self::measure(predictions.class_name(1).into(), &rows, bins));
        Ok(Self {
            positive_class: positive.transpose()?.map(Box::new),
            ..Self::measure(name.into(), predictions, bins)?
        })
    }

    fn measure(name: String, predictions: &Predictions, bins: usize) -> Result<Self> {
        let risk = predictions.risk_coverage();
        let resampling = Resampling::new()
            .bins(bins)
            .resamples(affordable_resamples(predictions.rows()));
        Ok(Self {
            name,
            positive_class: None,
            noun: "row",
            summary: predictions.summary(bins)?,
            reliability: predictions.reliability(bins)?,
            risk_curve: thin(risk.points()),
            aurc: risk.aurc(),
            perfect_calibration: resampling.perfect_calibration(predictions)?,
            worst_classes: rank_classes(predictions)?,
        })
    }

    /// Calls a row something else, such as "photo".
    #[must_use]
    pub fn with_noun(self, noun: &'static str) -> Self {
        let positive_class = self
            .positive_class
            .map(|positive| Box::new(positive.with_noun(noun)));
        Self {
            positive_class,
            noun,
            ..self
        }
    }

    /// What a row is called.
    pub fn noun(&self) -> &'static str {
        self.noun
    }

    /// For two classes, the figures of [`Predictions::positive_class`], under that class's name.
    pub fn positive_class(&self) -> Option<&Self> {
        self.positive_class.as_deref()
    }

    /// The name it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its basic figures.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The ECE that it would show on these rows if it were perfectly calibrated.
    pub fn perfect_calibration(&self) -> PerfectCalibration {
        self.perfect_calibration
    }

    /// Up to ten predicted classes, worst first. They are ranked by how far the mean confidence
    /// lies outside the accuracy's interval, so that a rare class's noise does not top the list.
    pub fn worst_classes(&self) -> &[ClassFigures] {
        &self.worst_classes
    }

    /// The bins of its reliability diagram.
    pub fn reliability(&self) -> &Reliability {
        &self.reliability
    }

    /// Up to 250 points of its risk–coverage curve.
    pub fn risk_curve(&self) -> &[RiskPoint] {
        &self.risk_curve
    }

    /// The area under that curve.
    pub fn aurc(&self) -> f64 {
        self.aurc
    }

    /// Whether the ECE is more than a perfectly calibrated model would show on this many rows. For two
    /// classes, the ECE of the positive class's probability is tested too.
    pub fn is_miscalibrated(&self) -> bool {
        self.perfect_calibration.p_value <= SIGNIFICANCE || self.faulty_positive_class().is_some()
    }

    fn faulty_positive_class(&self) -> Option<&Self> {
        self.positive_class()
            .filter(|positive| positive.perfect_calibration.p_value <= POSITIVE_SIGNIFICANCE)
    }

    /// Whether the confidences can be believed and, if not, which way they err.
    pub fn verdict(&self) -> String {
        // The top label can hide a lean to one class, since the two classes' gaps cancel in it.
        let is_hidden = |positive: &&Self| {
            self.perfect_calibration.p_value > SIGNIFICANCE
                || positive.summary.ece > 1.5 * self.summary.ece
        };
        if let Some(positive) = self.faulty_positive_class().filter(is_hidden) {
            return positive.positive_verdict();
        }
        let summary = self.summary();
        let perfect = self.perfect_calibration();
        let ece = decimal(summary.ece);
        let rows = counted(summary.rows, self.noun);
        if !self.is_miscalibrated() {
            return format!(
                "No miscalibration stands out from the noise of {rows}: ECE is {ece}, and a perfectly \
                 calibrated model would show up to {}.",
                decimal(perfect.upper_ece),
            );
        }
        let excess = summary.overconfidence();
        let points = 100.0 * excess.abs();
        let places = if points < 0.1 { 2 } else { 1 };
        // Gaps of both signs cancel in the mean, which then says little about the ECE.
        let fault = if excess.abs() < summary.ece / 2.0 {
            "Overconfident in some bins and underconfident in others".to_owned()
        } else if excess > 0.0 {
            format!("Overconfident by {points:.places$} points")
        } else {
            format!("Underconfident by {points:.places$} points")
        };
        format!(
            "{fault}: {} sure on average, and {} right. ECE is {ece}, where a perfectly calibrated \
             model would show about {} on {rows}.",
            percent(summary.mean_confidence),
            percent(summary.accuracy),
            decimal(perfect.mean_ece),
        )
    }

    fn positive_verdict(&self) -> String {
        let summary = self.summary();
        let excess = summary.overconfidence();
        let is_one_sided = excess.abs() >= summary.ece / 2.0;
        let fault = if !is_one_sided {
            "too high in some bins and too low in others"
        } else if excess > 0.0 {
            "too high"
        } else {
            "too low"
        };
        format!(
            "The probability of class {} is {fault}: {} on average, where {} of {} are of that class. \
             Its ECE is {}, where a perfectly calibrated model would show about {}.",
            self.name,
            percent(summary.mean_confidence),
            percent(summary.accuracy),
            counted(summary.rows, self.noun),
            decimal(summary.ece),
            decimal(self.perfect_calibration.mean_ece),
        )
    }
}

/// Whether there are enough rows to say that a model does no better than guessing.
pub fn is_at_chance(summary: &Summary, classes: usize) -> bool {
    summary.rows >= 100 && summary.accuracy < 1.1 / classes as f64 + 0.01
}

/// Warnings of figures that more often come from a faulty file than from a faulty model.
pub(crate) fn symptoms(name: &str, summary: &Summary, classes: usize) -> Vec<String> {
    let mut warnings = Vec::new();
    if is_at_chance(summary, classes) {
        let advice = if summary.overconfidence() > 0.25 {
            "check that the labels are in the order of these rows and classes"
        } else {
            "a low ECE then says nothing for the model"
        };
        let accuracy = percent(summary.accuracy);
        warnings.push(format!(
            "{name}: an accuracy of {accuracy} is about chance or less; {advice}"
        ));
    }
    if summary.zero_probability_rows > 0 {
        warnings.push(format!(
            "{name}: NLL is infinite, since the true class has a probability of 0 in {}; \
             if rounding did that, save logits instead",
            counted(summary.zero_probability_rows, "row"),
        ));
    }
    warnings
}

/// The last point in each step of coverage, so that a plot's size does not grow with the rows.
fn thin(points: &[RiskPoint]) -> Vec<RiskPoint> {
    let step = |point: &RiskPoint| (point.coverage * CURVE_STEPS).ceil();
    points
        .chunk_by(|a, b| step(a) == step(b))
        .filter_map(<[_]>::last)
        .copied()
        .collect()
}

fn rank_classes(predictions: &Predictions) -> Result<Vec<ClassFigures>> {
    let mut rows_by_class = BTreeMap::<usize, Vec<usize>>::new();
    for (row, outcome) in predictions.outcomes().iter().enumerate() {
        rows_by_class
            .entry(outcome.predicted())
            .or_default()
            .push(row);
    }
    let mut classes = Vec::new();
    for (class, rows) in rows_by_class {
        let name = predictions.class_name(class).into_owned();
        classes.extend(ClassFigures::measure(name, &predictions.select(rows)?)?);
    }
    classes.sort_by(|a, b| b.sure_gap().total_cmp(&a.sure_gap()));
    classes.truncate(WORST_CLASSES);
    Ok(classes)
}
