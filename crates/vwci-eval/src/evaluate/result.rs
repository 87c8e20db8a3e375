//! The result of an evaluation. Field names are JSON keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use vwci_metrics::{
    Bin, BrierDecomposition, Intervals, PerfectCalibration, Promise, RiskPoint, RuleEffect, Summary,
};

use super::classes::Classes;
use super::groups::GroupFigures;
use super::metrics::Metrics;
use super::mistakes::Shown;
use super::network::NetworkFigures;
use super::ood::Detection;
use super::trials::{BeyondTemperature, TemperatureTrial};
use crate::diagnosis::ClassFigures;
use crate::input::Context;
use crate::threshold::ClassUnderRule;

/// Every figure of one model, after any calibrator: the JSON of `vwci evaluate`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evaluation {
    /// The basic figures.
    #[serde(flatten)]
    pub summary: Summary,
    /// The number of classes.
    pub classes: usize,
    /// The rows left out for having the ignored label.
    pub ignored_rows: usize,
    /// Mean confidence − accuracy.
    pub overconfidence: f64,
    /// The further metrics.
    #[serde(flatten)]
    pub metrics: Metrics,
    /// The parts of the Brier score.
    pub brier_decomposition: Option<BrierDecomposition>,
    /// The ECE that noise alone would give.
    pub perfect_calibration: PerfectCalibration,
    /// Whether the ECE stands out from that noise.
    pub miscalibrated: bool,
    /// The same in a sentence or two.
    pub verdict: String,
    /// Bootstrap intervals of the basic figures.
    pub intervals: Option<Bootstrapped>,
    /// What a temperature would do for a miscalibrated model.
    pub temperature_scaling: Option<TemperatureTrial>,
    /// What more than a temperature would do, where that is clearly better.
    pub beyond_temperature: Option<BeyondTemperature>,
    /// The promise of the rule that was given, and what it does on these rows.
    pub rule: Option<RuleFigures>,
    /// How many rows are unlike anything in training, if the model can tell. They are never answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strangers: Option<usize>,
    /// The figures of each class, the confusions, and the figures of two classes.
    #[serde(flatten)]
    pub by_class: Classes,
    /// The figures of each group, from the lowest accuracy up.
    #[serde(default)]
    pub groups: Vec<GroupFigures>,
    /// The name of the first of those.
    pub worst_group: Option<String>,
    /// Whether the rows count by weights.
    #[serde(default)]
    pub weighted: bool,
    /// The basic figures before the calibrator, if there was one.
    pub uncalibrated: Option<Summary>,
    /// Top-k accuracy for each k that was asked for.
    pub top_k_accuracy: BTreeMap<usize, f64>,
    /// The ECE of class 1's probability.
    pub positive_class_ece: Option<f64>,
    /// The threshold for the error rate that was asked for.
    pub selective: Option<Selective>,
    /// How well each score finds the out-of-distribution rows.
    pub ood: Option<Vec<Detection>>,
    /// The figures that take a network.
    #[serde(flatten)]
    pub network: NetworkFigures,
    /// Up to ten predicted classes, worst calibrated first.
    pub worst_classes: Vec<ClassFigures>,
    /// The bins of the reliability diagram.
    pub reliability: Vec<Bin>,
    /// What is not in the JSON.
    #[serde(skip)]
    pub context: Context,
    /// The dozen surest mistakes, for the page.
    #[serde(skip)]
    pub surest_mistakes: Vec<Shown>,
    /// The dozen likeliest wrong labels, for the page.
    #[serde(skip)]
    pub doubtful_labels: Vec<Shown>,
}

/// A rule on labelled rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RuleFigures {
    /// What it does on them.
    #[serde(flatten)]
    pub effect: RuleEffect,
    /// What it promises, and its figures on the rows that it was fitted on.
    pub promise: Promise,
    /// Whether these are those very rows, and so no test of it.
    pub same_rows: bool,
    /// The class on which it errs most, if that is clearly over the limit.
    pub worst_class: Option<ClassUnderRule>,
}

/// Bootstrap intervals.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bootstrapped {
    /// The number of resamples.
    pub resamples: usize,
    /// The intervals.
    #[serde(flatten)]
    pub figures: Intervals,
}

/// Answering only above a confidence threshold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selective {
    /// The error rate that was asked for.
    pub max_error: f64,
    /// The threshold that answers the most rows; absent when none is strict enough.
    pub best: Option<RiskPoint>,
    /// The threshold with the fewest decimals that answers the same rows.
    pub round_threshold: Option<f64>,
}
