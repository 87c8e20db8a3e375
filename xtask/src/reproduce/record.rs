//! A finished run's figures, as they are stored: the part of `vwci-eval`'s results that the studies use.

use serde::{Deserialize, Serialize};
use vwci_eval::{Evaluation, MonteCarloFigures};
use vwci_metrics::{Bin, Summary};

pub const FORMAT_VERSION: u64 = 1;

/// Accuracy in percent, ECE, MCE, NLL and Brier score. `None` is infinite or unavailable.
pub type Figures = [Option<f64>; 5];

/// One file in a folder of results.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub version: u64,
    pub recipe: toml::Table,
    /// The processor or GPU, and how the run used it.
    pub machine: String,
    pub training_seconds: f64,
    /// Of the last epoch.
    pub mean_alpha: Option<f64>,
    /// Part of the network, and so of all its figures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folded_temperature: Option<f64>,
    pub test: Measured,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled: Option<Sampled>,
    /// Absent also where no temperature fits, as on rows that are all right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scaled: Option<Scaled>,
}

/// The basic figures. `None` is infinite.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measured {
    pub rows: usize,
    pub accuracy: f64,
    pub mean_confidence: f64,
    pub ece: f64,
    pub mce: f64,
    pub nll: Option<f64>,
    pub brier: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aurc: Option<f64>,
    /// For each bin with any rows: their number, mean confidence and accuracy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reliability: Vec<(usize, f32, f32)>,
}

impl Measured {
    /// The same with the bins of its reliability diagram.
    pub fn with_bins(self, bins: &[Bin]) -> Self {
        let point = |bin: &Bin| Some((bin.rows, bin.confidence? as f32, bin.accuracy? as f32));
        Self {
            reliability: bins.iter().filter_map(point).collect(),
            ..self
        }
    }

    /// The authors' five.
    pub fn figures(&self) -> Figures {
        // Rounding keeps 14.5% from being written as 14.499999999999998.
        let accuracy = (1e12 * self.accuracy).round() / 1e10;
        [
            Some(accuracy),
            Some(self.ece),
            Some(self.mce),
            self.nll,
            self.brier,
        ]
    }
}

impl From<&Summary> for Measured {
    fn from(summary: &Summary) -> Self {
        Self {
            rows: summary.rows,
            accuracy: summary.accuracy,
            mean_confidence: summary.mean_confidence,
            ece: summary.ece,
            mce: summary.mce,
            nll: summary.nll,
            brier: summary.brier,
            aurc: None,
            reliability: Vec::new(),
        }
    }
}

impl From<&Evaluation> for Measured {
    fn from(evaluation: &Evaluation) -> Self {
        Self {
            aurc: evaluation.metrics.aurc,
            ..Self::from(&evaluation.summary)
        }
    }
}

/// Monte Carlo inference on the test rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sampled {
    #[serde(flatten)]
    pub mean: Measured,
    pub monte_carlo: Passes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Passes {
    pub passes: usize,
    pub mean_alpha: f64,
    pub mean_entropy: f64,
    pub mean_mutual_information: f64,
    pub mean_total_variance: f64,
    pub by_variance: Vec<Group>,
}

impl From<MonteCarloFigures> for Passes {
    fn from(found: MonteCarloFigures) -> Self {
        let groups = found.by_variance.iter().map(|group| Group {
            rows: group.rows,
            alpha: group.alpha,
            coverage: group.coverage,
            accuracy: group.accuracy,
            confidence: group.confidence,
        });
        Self {
            passes: found.passes,
            mean_alpha: found.mean_alpha,
            mean_entropy: found.mean_entropy,
            mean_mutual_information: found.mean_mutual_information,
            mean_total_variance: found.mean_total_variance,
            by_variance: groups.collect(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    pub rows: usize,
    pub alpha: f64,
    pub coverage: f64,
    pub accuracy: f64,
    pub confidence: f64,
}

/// After temperature scaling.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scaled {
    pub temperature: f64,
    /// On the rows that it was fitted on, cross-validated.
    pub fitted: Option<Measured>,
    pub test: Measured,
}
