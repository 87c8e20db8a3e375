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
    /// How many labels of the held-out rows look wrong.
    pub doubtful_labels: usize,
    /// The share of the held-out rows that a rule would answer without those, if an error rate was asked for.
    pub coverage_if_mended: Option<f64>,
    /// How the probe was made. A network that was trained from scratch has none of this.
    #[serde(flatten)]
    pub method: Option<FitMethod>,
    /// The run folder.
    pub run: String,
    /// Its page. There is none if the fit was not saved.
    pub report: Option<String>,
    /// The table of the doubtful labels, likewise.
    #[serde(skip)]
    pub doubtful_table: Option<String>,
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
    /// What it does on the rows behind [`FitResult::metrics`]. A rule that they broke answers nothing.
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
    /// The class that stands for "none of these".
    pub other: Option<String>,
}

/// How rows were held out.
#[derive(Clone, Debug, Serialize)]
pub struct HoldingOut {
    /// What was kept out of a head's training at a time.
    pub kind: HeldOut,
    /// The mean number of rows that were kept together: 1 for random folds.
    pub cluster_size: f64,
    /// The distance from a row to the nearest of its class outside its clump or group, as a share of what
    /// independent rows would have.
    pub nearness: f32,
    /// Whether the rows to come are far less familiar than any that could be held out, whose figures are then
    /// too good. No error rate is promised.
    pub optimistic: bool,
    /// The classes that were too small to hold out in part. Their rows count as errors.
    pub small_classes: Vec<String>,
}

/// What is held out, from the most familiar to the least.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HeldOut {
    /// Rows, each with its group or its near-copies.
    Rows,
    /// Clusters of look-alikes.
    Clusters,
    /// The validation rows alone.
    Validation,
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
