//! How far a run has come. With the model's tensors, it is all that a checkpoint holds.

use serde::{Deserialize, Serialize};

use super::step_metrics::StepMetrics;
use crate::{Epoch, Recipe};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub steps_done: usize,
    pub totals: Totals,
    pub history: Vec<Epoch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    /// The gain on α, in a run that steers it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gain: Option<f64>,
}

/// What a user's own run must still be to go on from its checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    #[serde(serialize_with = "given_settings")]
    pub recipe: Recipe,
    pub rows: usize,
    pub steps_per_epoch: usize,
}

/// TOML has no null, so going through it leaves out what is unset.
fn given_settings<S: serde::Serializer>(recipe: &Recipe, to: S) -> Result<S::Ok, S::Error> {
    (toml::Table::try_from(recipe).map_err(serde::ser::Error::custom)?).serialize(to)
}

impl Plan {
    pub fn difference_from(&self, stored: Option<&Self>) -> Option<String> {
        let Some(stored) = stored else {
            return Some("it belongs to a built-in network".to_owned());
        };
        let [was, is] = [stored, self]
            .map(|plan| format!("{} rows in {} steps", plan.rows, plan.steps_per_epoch));
        let size = (was != is).then(|| format!("an epoch is {was} there, not {is}"));
        stored.recipe.difference_from(&self.recipe).or(size)
    }
}

/// Sums over the steps of the epoch under way.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Totals {
    loss: f64,
    accuracy: f64,
    alpha: Option<f64>,
    pub seconds: f64,
}

impl Totals {
    pub fn add(&mut self, step: &StepMetrics) {
        self.loss += step.loss;
        self.accuracy += step.accuracy;
        self.alpha = (step.mean_alpha).map(|alpha| alpha + self.alpha.unwrap_or(0.0));
    }

    pub fn into_epoch(self, epoch: usize, steps: usize, lr: f64) -> Epoch {
        let steps = steps as f64;
        Epoch {
            epoch,
            lr,
            loss: self.loss / steps,
            accuracy: self.accuracy / steps,
            mean_alpha: self.alpha.map(|alpha| alpha / steps),
            seconds: self.seconds,
            val_accuracy: None,
            val_ece: None,
            val_nll: None,
        }
    }
}
