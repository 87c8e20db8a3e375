//! A trainer's parts, and one step of them.

use std::sync::Arc;

use candle_core::{Device, Tensor};
use vwci_kernels::{Draw, SgdStep};
use vwci_loss::{AlphaRule, Objective, PastPredictions, Vwci};
use vwci_metrics::Predictions;

use super::batches::{Batch, Batches};
use super::model::{Model, Step};
use super::step_metrics::PendingMetrics;
use crate::error::within;
use crate::recipe::{Schedule, SharedObjective};
use crate::{Error, Recipe, Result};

/// A model needs some steps to follow a new gain on α.
const FEWEST_STEPS_PER_STEER: usize = 16;

/// Trains a [`Model`] on [`Batches`] by a [`Recipe`].
pub struct Trainer<'a, M, B> {
    pub(crate) model: M,
    pub(crate) batches: B,
    pub(crate) metrics: PendingMetrics,
    pub(super) recipe: Recipe,
    pub(super) schedule: Schedule,
    pub(super) validation: Option<Box<dyn Batches + 'a>>,
    /// Stands in for the objective under the rule `steered`.
    pub(super) steered: Option<Vwci>,
    pub(super) steering_rows: Option<Box<dyn Batches + 'a>>,
    /// What a steered α pulls towards, unless that is the uniform distribution.
    pub(super) past: Option<PastPredictions>,
    objective: SharedObjective,
    /// All but the step and its rate.
    draw: Draw,
    sgd: SgdStep,
}

impl<'a, M: Model, B: Batches> Trainer<'a, M, B> {
    /// Takes from `recipe` the loss and its settings, the passes, the epochs, the optimiser, the
    /// schedule and the seed. It refuses settings of the built-in networks and images.
    pub fn new(model: M, batches: B, recipe: &Recipe) -> Result<Self> {
        recipe.check_suits_any_model()?;
        let mut recipe = recipe.resolved()?;
        recipe.retain(|setting| setting.suits_any_model);
        Self::of_resolved(model, batches, recipe)
    }

    pub(crate) fn of_resolved(model: M, batches: B, recipe: Recipe) -> Result<Self> {
        let steps_per_epoch = within(
            "the steps of an epoch",
            batches.steps_per_epoch(),
            1..=u32::MAX as usize,
        )?;
        Ok(Self {
            metrics: PendingMetrics::new(model.stays_on_device()),
            schedule: Schedule::new(&recipe, steps_per_epoch)?,
            validation: None,
            steered: recipe.is_steered().then(|| Vwci::new(AlphaRule::Steered)),
            steering_rows: None,
            past: None,
            objective: recipe.objective()?,
            draw: Draw {
                seed: recipe.seed(),
                step: 0,
                passes: recipe.passes(),
            },
            sgd: SgdStep {
                rate: 0.0,
                momentum: recipe.momentum() as f32,
                weight_decay: recipe.weight_decay() as f32,
                nesterov: recipe.nesterov(),
            },
            model,
            batches,
            recipe,
        })
    }

    /// Trains by a loss of your own in place of the recipe's.
    #[must_use]
    pub fn objective(mut self, objective: impl Objective + 'static) -> Self {
        self.objective = Arc::new(objective);
        self.steered = None;
        self
    }

    /// Measures these rows after each epoch, for the history.
    #[must_use]
    pub fn validation(mut self, rows: impl Batches + 'a) -> Self {
        self.validation = Some(Box::new(rows));
        self
    }

    /// Gives the rule `steered` rows that are not trained on. Without them it is `hellinger`.
    #[must_use]
    pub fn steer_by(mut self, rows: impl Batches + 'a) -> Self {
        self.steering_rows = Some(Box::new(rows));
        self.past =
            (self.recipe.pull() == "past").then(|| PastPredictions::new(self.batches.rows()));
        self
    }

    /// The model, with its weights as they are now.
    pub fn into_model(self) -> M {
        self.model
    }

    /// Single-shot predictions on one epoch of `rows`, ready to be measured or calibrated.
    pub fn predict(&self, rows: &mut impl Batches) -> Result<Predictions> {
        Logits::of(&self.model, rows)?.predictions()
    }

    /// Makes the batch of `step`, and moves the weights down its gradient. It reads nothing back
    /// from a GPU, except to steer, so that may still be at work when it returns.
    pub(crate) fn step(&mut self, step: usize, rate: f64) -> Result<()> {
        let Batch {
            inputs,
            labels,
            rows,
            mixed,
        } = self.batches.batch(step)?;
        let mut loss = |logits: &Tensor| {
            let mut objective: SharedObjective = match (self.steered, &mut self.past, &rows) {
                (Some(vwci), Some(past), Some(rows)) => {
                    Arc::new(vwci.towards(past.update(rows, logits)?))
                }
                (Some(vwci), ..) => Arc::new(vwci),
                (None, ..) => Arc::clone(&self.objective),
            };
            if let Some(mixed) = mixed.clone() {
                objective = mixed.objective(objective)?;
            }
            self.metrics.evaluate(&*objective, logits, &labels)
        };
        self.model.train(Step {
            inputs: &inputs,
            draw: Draw {
                step: step as u64,
                ..self.draw
            },
            sgd: SgdStep {
                rate: rate as f32,
                ..self.sgd
            },
            averaged: (self.schedule.first_averaged()).and_then(|first| step.checked_sub(first)),
            loss: &mut loss,
        })?;
        self.steer(step + 1, labels.len().max(1))
    }

    fn steer(&mut self, steps_done: usize, batch: usize) -> Result<()> {
        // Training sees four rows for each that is predicted here, which keeps the cost under a tenth.
        if let (Some(objective), Some(rows)) = (&mut self.steered, &mut self.steering_rows)
            && steps_done.is_multiple_of((4 * rows.rows() / batch).max(FEWEST_STEPS_PER_STEER))
        {
            let Logits { values, labels } = Logits::of(&self.model, &mut **rows)?;
            let logits = Tensor::from_vec(values, (labels.len(), ()), &Device::Cpu)?;
            objective.steer(&logits, &Tensor::new(labels, &Device::Cpu)?)?;
        }
        Ok(())
    }

    /// Like [`Trainer::predict`] after so many steps, where a logit that isn't finite ends the run.
    pub(crate) fn finite_logits(
        &self,
        rows: &mut dyn Batches,
        steps_done: usize,
    ) -> Result<Logits> {
        let logits = Logits::of(&self.model, rows)?;
        match logits.values.iter().find(|logit| !logit.is_finite()) {
            Some(logit) => {
                Err(self.diverged(format!("a single-shot logit is {logit}"), steps_done))
            }
            None => Ok(logits),
        }
    }

    pub(super) fn diverged(&self, what: String, steps_done: usize) -> Error {
        let epoch = steps_done.div_ceil(self.batches.steps_per_epoch());
        Error::Diverged {
            epoch,
            what,
            lr: self.recipe.lr(),
        }
    }
}

/// Single-shot logits, rows × classes, with their labels.
pub(crate) struct Logits {
    pub values: Vec<f32>,
    pub labels: Vec<i64>,
}

impl Logits {
    fn of(model: &impl Model, rows: &mut dyn Batches) -> Result<Self> {
        let predict = model.predictor()?;
        let mut values = Vec::new();
        let mut labels = Vec::new();
        for step in 0..rows.steps_per_epoch() {
            let batch = rows.batch(step)?;
            values.extend(predict(&batch.inputs[0])?.flatten_all()?.to_vec1::<f32>()?);
            labels.extend(batch.labels.into_iter().map(i64::from));
        }
        within("the number of rows to predict", labels.len(), 1..)?;
        Ok(Self { values, labels })
    }

    pub fn predictions(self) -> Result<Predictions> {
        let classes = self.values.len() / self.labels.len();
        Ok(Predictions::from_logits(
            self.values,
            classes,
            &self.labels,
        )?)
    }
}
