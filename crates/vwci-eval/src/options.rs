//! Settings that several requests share.

use serde::{Deserialize, Serialize};
use vwci_metrics::{DEFAULT_BINS, Resampling};

/// 1,000 resamples, or as few as 100 where there are so many rows that they would be slow.
pub fn affordable_resamples(rows: usize) -> usize {
    (100_000_000 / rows.max(1)).clamp(100, 1000)
}

/// How figures are binned and seeded.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Measuring {
    /// Equal-width bins for ECE, MCE and the plots; 15 by default.
    pub bins: usize,
    /// Seeds the resamples, the folds of cross-validation, and any masks or noise.
    pub seed: u64,
}

impl Default for Measuring {
    fn default() -> Self {
        let bins = DEFAULT_BINS;
        Self { bins, seed: 0 }
    }
}

/// How bootstrap intervals are drawn.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Bootstrap {
    /// The number of resamples; by default [`affordable_resamples`].
    pub resamples: Option<usize>,
    /// The confidence level; 0.95 by default.
    pub level: f64,
}

impl Default for Bootstrap {
    fn default() -> Self {
        Self {
            resamples: None,
            level: 0.95,
        }
    }
}

impl Bootstrap {
    /// The resampling for so many rows, and its number of resamples.
    pub(crate) fn plan(self, measuring: Measuring, rows: usize) -> (Resampling, usize) {
        let resamples = self.resamples.unwrap_or(affordable_resamples(rows));
        let resampling = Resampling::new().resamples(resamples).level(self.level);
        let Measuring { bins, seed } = measuring;
        (resampling.bins(bins).seed(seed), resamples)
    }
}
