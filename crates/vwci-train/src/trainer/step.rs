//! A trainer's parts, and one step of them.

use std::sync::Arc;

use candle_core::{Device, Tensor};
use vwci_kernels::{Draw, SgdStep};
use vwci_loss::{Guide, Objective};
use vwci_metrics::Predictions;

use super::batches::{Batch, Batches};
use super::model::{Model, Step};
use super::steering::Steering;
use super::step_metrics::PendingMetrics;
use crate::error::within;
use crate::recipe::{Schedule, SharedObjective};
use crate::{Error, Recipe, Result};

/// Trains a [`Model`] on [`Batches`] by a [`Recipe`].
pub struct Trainer<'a, M, B> {
    pub(crate) model: M,
    pub(crate) batches: B,
    pub(crate) metrics: PendingMetrics,
    pub(super) recipe: Recipe,
    pub(super) schedule: Schedule,
    pub(super) validation: Option<Box<dyn Batches + 'a>>,
    pub(super) steering_rows: Option<Box<dyn Batches + 'a>>,
    /// Stands in for the objective, once a rule that needs held-out rows has begun with them.
    pub(super) steering: Option<Steering>,
    /// Otherwise a checkpoint's rule goes on.
    pub(super) alpha_is_given: bool,
    /// A loss of the user's own.
    own_objective: Option<SharedObjective>,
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
        let alpha_is_given = recipe.alpha.is_some();
        let mut recipe = recipe.resolved()?;
        recipe.retain(|setting| setting.suits_any_model);
        Ok(Self {
            alpha_is_given,
            ..Self::of_resolved(model, batches, recipe)?
        })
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
            steering_rows: None,
            steering: None,
            alpha_is_given: true,
            own_objective: None,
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
        self.own_objective = Some(Arc::new(objective));
        self
    }

    /// Measures these rows after each epoch, for the history.
    #[must_use]
    pub fn validation(mut self, rows: impl Batches + 'a) -> Self {
        self.validation = Some(Box::new(rows));
        self
    }

    /// Gives the rules `guided` and `steered` rows that are not trained on. Without them they are `hellinger`.
    #[must_use]
    pub fn steer_by(mut self, rows: impl Batches + 'a) -> Self {
        self.steering_rows = Some(Box::new(rows));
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

    /// Whether its loss asks for held-out rows.
    pub(super) fn wants_steering(&self) -> bool {
        self.own_objective.is_none() && self.recipe.holds_rows_out()
    }

    /// Sets up the recipe's rule as it is before the first step.
    pub(super) fn begin_rule(&mut self) -> Result<()> {
        self.objective = self.recipe.objective()?;
        self.steering = match self
            .steering_rows
            .as_ref()
            .filter(|_| self.wants_steering())
        {
            Some(held_out) => Steering::new(&self.recipe, self.batches.rows(), held_out.rows())?,
            None => None,
        };
        Ok(())
    }

    /// For a timing: makes a rule with a teacher work as it does once the network has memorised its rows.
    pub(crate) fn teach_every_step(&mut self) -> Result<()> {
        if self.recipe.has_teacher() {
            // With so many held-out rows, it is never due.
            let guide = Guide::new(usize::MAX / 16)?.with_gap(0.8)?;
            self.steering = Some(Steering::guided(guide));
        }
        Ok(())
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
        if let Some(steering) = &mut self.steering {
            steering.begin_step(&mut self.model, &inputs[0])?;
        }
        let mut loss = |logits: &Tensor| {
            let mut objective = match &mut self.steering {
                Some(steering) => steering.objective(logits, &labels, rows.as_deref())?,
                None => Arc::clone(self.own_objective.as_ref().unwrap_or(&self.objective)),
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
        if let (Some(steering), Some(rows)) = (&mut self.steering, &mut self.steering_rows)
            && steering.is_due(steps_done, batch)
        {
            let Logits { values, labels } = Logits::of(&self.model, &mut **rows)?;
            let logits = Tensor::from_vec(values, (labels.len(), ()), &Device::Cpu)?;
            steering.steer(&logits, &Tensor::new(labels, &Device::Cpu)?)?;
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
