//! How a training or a fit came out. Field names are JSON keys.

use serde::{Deserialize, Serialize};
use vwci_metrics::{Promise, RuleEffect, Summary};

use crate::evaluate::result::Evaluation;
use crate::threshold::ThresholdResult;

/// How a run came out: the contents of its `metrics.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunMetrics {
    /// Single-shot figures on the test rows.
    #[serde(flatten)]
    pub test: Summary,
    /// The same on the validation rows, if any were held out.
    pub validation: Option<Summary>,
    /// The temperature that was fitted on held-out rows and folded into the last layer, if any.
    pub folded_temperature: Option<f64>,
    /// The network's trainable parameters.
    pub parameters: usize,
    /// Time in the training loop, without loading and evaluation.
    pub seconds: f64,
    /// Training images per second of that time. An image's passes count as one.
    pub images_per_second: f64,
}

/// How a fit came out: the JSON of `vwci fit`.
#[derive(Clone, Debug, Serialize)]
pub struct FitResult {
    /// The calibrated figures on the test photos or, with none, on the held-out rows.
    #[serde(flatten)]
    pub metrics: RunMetrics,
    /// Whether there were test photos.
    pub tested: bool,
    /// The figures on rows that were held out.
    pub held_out: Option<Summary>,
    /// The rule, if an error rate was asked for.
    pub rule: Option<FittedRule>,
    /// How many of the rows behind `metrics` are unlike anything in training.
    pub strangers: Option<usize>,
    /// How the probe was made. A network that was trained from scratch has none of this.
    #[serde(flatten)]
    pub method: Option<FitMethod>,
    /// The run folder.
    pub run: String,
    /// Its page. There is none if the fit was not saved.
    pub report: Option<String>,
    /// What tells the saved model from any that later takes its folder.
    #[serde(skip)]
    pub digest: Option<String>,
    /// How the rule was found.
    #[serde(skip)]
    pub threshold: Option<ThresholdResult>,
    /// All the figures on the rows behind `metrics`.
    #[serde(skip)]
    pub evaluation: Evaluation,
}

/// A run's own rule.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct FittedRule {
    /// What it does on the rows behind [`FitResult::metrics`].
    #[serde(flatten)]
    pub effect: RuleEffect,
    /// Its threshold, and its figures on the held-out rows.
    pub promise: Promise,
}

/// How a probe was made.
#[derive(Clone, Debug, Serialize)]
pub struct FitMethod {
    /// What made the features.
    pub backbones: Vec<String>,
    /// The part of the time that went into them.
    pub feature_seconds: f64,
    /// The rows that the final head was fitted on.
    pub train_rows: usize,
    /// How they were held out.
    pub folds: HoldingOut,
    /// The heads in the blend.
    pub heads: Vec<HeadTried>,
}

/// How rows were held out. Distances are medians, from a row to the nearest one that is trained on.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct HoldingOut {
    /// The mean size of the clusters that were held out whole: 1 for random folds.
    pub cluster_size: f64,
    /// The distance of the held-out rows.
    pub distance: f32,
    /// The same for random folds.
    pub random_distance: f32,
    /// The same for the largest clusters.
    pub furthest_distance: f32,
    /// The distance of rows like those to come, if there were any.
    pub new_distance: Option<f32>,
    /// Whether rows to come are probably less familiar than the held-out ones, whose figures are then too good.
    pub optimistic: bool,
}

/// One head that was tried, with its figures on the held-out rows after a temperature of its own.
#[derive(Clone, Debug, Serialize)]
pub struct HeadTried {
    /// What it is.
    pub kind: &'static str,
    /// Which features it saw.
    pub features: &'static str,
    /// The share of the rows that it gets right.
    pub accuracy: f64,
    /// Their NLL.
    pub nll: f64,
    /// What its logits count for in the blend.
    pub weight: f64,
}
