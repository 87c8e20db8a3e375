//! Which classes must be kept to hold the label with a chosen probability?

use serde::{Deserialize, Serialize};
use vwci_metrics::{Conformal, ConformalMethod, ConformalPlan, ConformalThreshold};

use crate::error::{Error, Result};
use crate::fitted::Fitted;
use crate::input::{Context, Input};
use crate::number::spell_share;

/// Fits a conformal predictor, and measures its sets on rows that the fit did not see.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConformalRequest {
    /// How a class is scored; by default [`ConformalMethod::Threshold`].
    pub method: ConformalMethod,
    /// How often a set must hold the label; 0.9 by default.
    pub coverage: f64,
    /// Whether a set may be empty. By default it holds at least the top label.
    pub allow_empty: bool,
    /// What RAPS adds to a class's score for each rank after the free ones; 0.1 by default.
    pub rank_penalty: f64,
    /// How many of the likeliest classes RAPS does not penalise; 1 by default.
    pub free_ranks: usize,
    /// Seeds the halves of cross-validation, and the random part of APS and RAPS.
    pub seed: u64,
}

impl Default for ConformalRequest {
    fn default() -> Self {
        Self {
            method: ConformalMethod::Threshold,
            coverage: 0.9,
            allow_empty: false,
            rank_penalty: 0.1,
            free_ranks: 1,
            seed: 0,
        }
    }
}

/// How the sets did: the JSON of `vwci conformal`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConformalResult {
    /// The method.
    pub method: ConformalMethod,
    /// The coverage that was asked for.
    pub wanted_coverage: f64,
    /// The share of the measured sets that hold the label.
    pub coverage: f64,
    /// The mean number of classes in them.
    pub mean_size: f64,
    /// The number of rows measured.
    pub rows: usize,
    /// The threshold, fitted on all the held-out rows.
    pub threshold: ConformalThreshold,
    /// Whether each half of the held-out rows was measured with the other's threshold, for want of test rows.
    #[serde(default)]
    pub cross_validated: bool,
    /// Whether a set may be empty.
    #[serde(default)]
    pub allow_empty: bool,
    /// What is not in the JSON.
    #[serde(skip)]
    pub context: Context,
}

impl ConformalRequest {
    /// Fits on `held_out`, which the model must not have been trained on, and measures any `test` rows.
    pub fn run(
        &self,
        held_out: &Input,
        test: Option<&Input>,
    ) -> Result<(Fitted<Conformal>, ConformalResult)> {
        let plan = ConformalPlan::new(self.method, 1.0 - self.coverage)
            .allow_empty(self.allow_empty)
            .rank_penalty(self.rank_penalty, self.free_ranks)
            .seed(self.seed);
        let failure = || Error::step(format!("cannot make sets from {}", held_out.source));
        let conformal = plan.fit(&held_out.predictions).map_err(failure())?;
        let measured = match test {
            Some(test) => conformal.evaluate(&test.predictions),
            None => plan.cross_validate(&held_out.predictions),
        };
        let measured = measured.map_err(failure())?;
        let (threshold, wanted) = (conformal.threshold(), spell_share(self.coverage));
        let (mut context, rows) = (Context::of(held_out), threshold.rows);
        if threshold.is_trivial() {
            context.warnings.push(format!(
                "{rows} rows are too few for {wanted} coverage, so every set holds all classes; give more rows or lower --coverage"
            ));
        } else if measured.trivial {
            context.warnings.push(format!(
                "half of {rows} rows is too few for {wanted} coverage, so the sets that were measured hold all classes"
            ));
        }
        let result = ConformalResult {
            method: self.method,
            wanted_coverage: self.coverage,
            coverage: measured.coverage,
            mean_size: measured.mean_size,
            rows: measured.rows,
            threshold,
            cross_validated: test.is_none(),
            allow_empty: self.allow_empty,
            context,
        };
        Ok((Fitted::new(conformal, held_out.averaging), result))
    }
}
