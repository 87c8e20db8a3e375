//! The loop, from a checkpoint or the start to the last step.

use std::mem;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use vwci_metrics::DEFAULT_BINS;
use vwci_run::folder::{self, CHECKPOINT, HISTORY, Lock, Snapshot, TensorFile, write_atomically};

use super::batches::Batches;
use super::model::Model;
use super::progress::{Plan, Progress};
use super::steering::remove_rule_state;
use super::step::Trainer;
use crate::history::to_csv;
use crate::{Epoch, Error, Event, Result};

/// How much of a long epoch may be lost.
const LONGEST_UNSAVED: Duration = Duration::from_secs(180);
/// A GPU's epoch may be shorter than saving it takes.
const SHORTEST_UNSAVED_ON_DEVICE: Duration = Duration::from_secs(30);

type Observer<'a> = &'a mut dyn FnMut(Event<'_>) -> ControlFlow<()>;

impl<M: Model, B: Batches> Trainer<'_, M, B> {
    /// Trains to the end, and gives every epoch's figures.
    ///
    /// `folder` gets `history.csv`, and `checkpoint.safetensors` after each epoch and every three
    /// minutes. A checkpoint that is already there is resumed, or refused if its recipe or its number
    /// of rows or steps is another. The last one stays, so a finished run only loads its weights.
    pub fn run(&mut self, folder: impl AsRef<Path>) -> Result<Vec<Epoch>> {
        self.run_with(folder, |_| ControlFlow::Continue(()))
    }

    /// Like [`Trainer::run`], telling `observer` how it goes. If that answers an [`Event::Step`] with
    /// `Break`, the run is saved and ends with [`Error::Stopped`].
    pub fn run_with(
        &mut self,
        folder: impl AsRef<Path>,
        mut observer: impl FnMut(Event<'_>) -> ControlFlow<()>,
    ) -> Result<Vec<Epoch>> {
        let folder = folder.as_ref();
        if !folder.join(CHECKPOINT).exists() {
            folder::check_vacant(folder)?;
        }
        let _lock = Lock::acquire(folder)?;
        let plan = Plan {
            recipe: self.recipe.clone(),
            rows: self.batches.rows(),
            steps_per_epoch: self.batches.steps_per_epoch(),
        };
        self.run_locked(folder, Some(plan), &mut observer)
    }

    /// A run folder needs no `plan`, since its `run.toml` keeps other runs out.
    pub(crate) fn run_locked(
        &mut self,
        folder: &Path,
        plan: Option<Plan>,
        observer: Observer<'_>,
    ) -> Result<Vec<Epoch>> {
        let progress = self.resume(folder, plan)?;
        let loss = f64::NAN;
        let clock = Instant::now();
        Session {
            trainer: self,
            folder,
            progress,
            loss,
            last_saved: clock,
            clock,
        }
        .run(observer)
    }

    fn resume(&mut self, folder: &Path, mut plan: Option<Plan>) -> Result<Progress> {
        let path = folder.join(CHECKPOINT);
        if !path.exists() {
            self.begin_rule()?;
            return Ok(Progress {
                plan,
                ..Progress::default()
            });
        }
        let checkpoint = TensorFile::read(&path)?;
        let Some(progress) = checkpoint.state::<Progress>()? else {
            return Err(Error::damaged(&path)("it holds no training state"));
        };
        if let Some((plan, stored)) = plan.as_mut().zip(progress.plan.as_ref())
            && !self.alpha_is_given
            && plan.recipe.alpha.is_some()
            && stored.recipe.alpha.is_some()
        {
            plan.recipe.alpha.clone_from(&stored.recipe.alpha);
            self.recipe = plan.recipe.clone();
        }
        if let Some(difference) = plan.and_then(|plan| plan.difference_from(progress.plan.as_ref()))
        {
            let advice = "choose another folder, or delete this one";
            return Err(Error::OtherRun {
                path,
                difference,
                advice,
            });
        }
        let mut state = checkpoint.tensors()?;
        self.begin_rule()?;
        if let Some(steering) = &mut self.steering {
            steering
                .restore(&mut state, progress.gain)
                .map_err(Error::damaged(&path))?;
        }
        remove_rule_state(&mut state);
        self.model.restore(state).map_err(Error::weights(&path))?;
        Ok(progress)
    }
}

struct Session<'s, 'a, M, B> {
    trainer: &'s mut Trainer<'a, M, B>,
    folder: &'s Path,
    progress: Progress,
    /// The latest that has been read.
    loss: f64,
    last_saved: Instant,
    /// When time was last added to the epoch's total.
    clock: Instant,
}

impl<M: Model, B: Batches> Session<'_, '_, M, B> {
    fn run(mut self, observer: Observer<'_>) -> Result<Vec<Epoch>> {
        let Trainer {
            model,
            batches,
            recipe,
            steering_rows,
            ..
        } = &*self.trainer;
        let epochs = recipe.epochs();
        let steps_per_epoch = batches.steps_per_epoch();
        if self.trainer.wants_steering() {
            let held_out = steering_rows.as_ref().map_or(0, |rows| rows.rows());
            let _ = observer(Event::Steering { held_out });
        }
        let _ = observer(Event::Started {
            train_rows: batches.rows(),
            classes: batches.classes(),
            parameters: model.parameter_count(),
            epochs,
            steps_per_epoch,
            steps_done: self.progress.steps_done,
        });
        for step in self.progress.steps_done..epochs * steps_per_epoch {
            let rate = self.trainer.schedule.rate(step);
            self.trainer.step(step, rate)?;
            let steps_done = step + 1;
            self.progress.steps_done = steps_done;
            let epoch_ended = steps_done.is_multiple_of(steps_per_epoch);
            if epoch_ended || self.trainer.metrics.are_due() {
                self.read_metrics()?;
            }
            if epoch_ended {
                self.end_epoch(steps_per_epoch, rate)?;
            }
            let loss = self.loss;
            let stop = observer(Event::Step { steps_done, loss }).is_break();
            let is_last = steps_done == epochs * steps_per_epoch;
            if stop || is_last || self.is_due_to_save(epoch_ended) {
                self.save()?;
            } else if epoch_ended {
                self.write_history()?;
            }
            if let Some(epoch) = self.progress.history.last().filter(|_| epoch_ended) {
                let _ = observer(Event::Epoch(epoch));
            }
            if stop {
                let folder = self.folder.into();
                return Err(Error::Stopped { folder, steps_done });
            }
        }
        // A kill may have come between the last checkpoint and its history.
        self.write_history()?;
        Ok(self.progress.history)
    }

    fn is_due_to_save(&self, epoch_ended: bool) -> bool {
        let unsaved = self.last_saved.elapsed();
        if !epoch_ended {
            return unsaved >= LONGEST_UNSAVED;
        }
        !self.trainer.model.stays_on_device() || unsaved >= SHORTEST_UNSAVED_ON_DEVICE
    }

    /// Brings the epoch's totals up to date.
    fn read_metrics(&mut self) -> Result<()> {
        let all = self.trainer.metrics.read()?;
        let first = (self.progress.steps_done + 1).saturating_sub(all.len());
        for (step, metrics) in (first..).zip(&all) {
            self.loss = metrics.loss;
            if !metrics.loss.is_finite() {
                return Err(self.diverged(format!("the loss is {} at step {step}", metrics.loss)));
            }
            self.progress.totals.add(metrics);
        }
        if !all.is_empty() {
            let start = mem::replace(&mut self.clock, Instant::now());
            self.progress.totals.seconds += start.elapsed().as_secs_f64();
        }
        Ok(())
    }

    fn end_epoch(&mut self, steps: usize, rate: f64) -> Result<()> {
        let number = self.progress.history.len() + 1;
        let mut epoch = mem::take(&mut self.progress.totals).into_epoch(number, steps, rate);
        if let Some(mut rows) = self.trainer.validation.take() {
            let logits = self
                .trainer
                .finite_logits(&mut *rows, self.progress.steps_done);
            self.trainer.validation = Some(rows);
            let summary = logits?.predictions()?.summary(DEFAULT_BINS)?;
            epoch.val_accuracy = Some(summary.accuracy);
            epoch.val_ece = Some(summary.ece);
            epoch.val_nll = summary.nll;
            self.clock = Instant::now();
        }
        self.progress.history.push(epoch);
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        self.read_metrics()?;
        let mut state = self.trainer.model.state()?;
        if let Some(steering) = &self.trainer.steering {
            self.progress.gain = steering.save(&mut state)?;
        }
        let snapshot = Snapshot::of(state)?;
        // The last good checkpoint is worth more than this one.
        if let Some(name) = snapshot.not_finite() {
            return Err(self.diverged(format!("{name} holds a NaN or an infinity")));
        }
        snapshot.write(&self.folder.join(CHECKPOINT), &self.progress)?;
        self.write_history()?;
        self.last_saved = Instant::now();
        Ok(())
    }

    fn write_history(&self) -> Result<()> {
        let table = to_csv(&self.progress.history);
        Ok(write_atomically(self.folder.join(HISTORY), table)?)
    }

    fn diverged(&self, what: String) -> Error {
        self.trainer.diverged(what, self.progress.steps_done)
    }
}
