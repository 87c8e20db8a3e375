//! The training loop, from a checkpoint or the start to the finished folder.

use std::mem;
use std::path::Path;
use std::time::{Duration, Instant};

use vwci_data::ImageSet;
use vwci_metrics::Summary;

use crate::data::Data;
use crate::folder::checkpoint;
use crate::folder::tensors::Snapshot;
use crate::folder::{self, CHECKPOINT, HISTORY, MODEL, Split, write_atomically};
use crate::history::{self, Progress};
use crate::step::Learner;
use crate::training::Observer;
use crate::{Error, Event, Metrics, Result, Settings, temperature};

/// How much of a long epoch may be lost.
const LONGEST_UNSAVED: Duration = Duration::from_secs(180);

pub(crate) struct Session<'a, 'o> {
    settings: &'a Settings,
    folder: &'a Path,
    data: &'a Data,
    learner: Learner<'a>,
    observer: &'a mut Observer<'o>,
    progress: Progress,
    /// The latest that has been read.
    loss: f64,
    last_saved: Instant,
    /// When time was last added to the epoch's total.
    clock: Instant,
}

impl<'a, 'o> Session<'a, 'o> {
    pub fn new(
        settings: &'a Settings,
        folder: &'a Path,
        data: &'a Data,
        mut learner: Learner<'a>,
        observer: &'a mut Observer<'o>,
    ) -> Result<Self> {
        let checkpoint = folder.join(CHECKPOINT);
        let mut progress = Progress::default();
        if checkpoint.exists() {
            progress = checkpoint::restore(&mut learner, &checkpoint)?;
        }
        Ok(Self {
            settings,
            folder,
            data,
            learner,
            observer,
            progress,
            loss: f64::NAN,
            last_saved: Instant::now(),
            clock: Instant::now(),
        })
    }

    pub fn run(mut self) -> Result<()> {
        let steps_per_epoch = self.learner.order.steps_per_epoch;
        let steps = self.settings.epochs * steps_per_epoch;
        let folds = self.will_fold();
        let held_out = (self.learner.steering.as_ref()).map_or(0, |rows| rows.images.len());
        if self.settings.loss.is_steered {
            let _ = (self.observer)(Event::Steering { held_out });
        }
        let _ = (self.observer)(Event::Started {
            train_rows: self.data.train.len() - held_out,
            classes: self.data.train.classes(),
            parameters: self.learner.network.parameter_count(),
            epochs: self.settings.epochs,
            steps_per_epoch,
            steps_done: self.progress.steps_done,
        });
        for step in self.progress.steps_done..steps {
            let rate = self.settings.schedule.rate(step, steps_per_epoch);
            self.learner.step(step, rate)?;
            let steps_done = step + 1;
            self.progress.steps_done = steps_done;
            let epoch_ended = steps_done.is_multiple_of(steps_per_epoch);
            if epoch_ended || self.learner.figures.are_due() {
                self.read_figures()?;
            }
            if epoch_ended {
                self.end_epoch(rate)?;
            }
            let loss = self.loss;
            let stop = (self.observer)(Event::Step { steps_done, loss }).is_break();
            if stop || epoch_ended || self.last_saved.elapsed() >= LONGEST_UNSAVED {
                self.save()?;
            }
            if let Some(epoch) = self.progress.history.last().filter(|_| epoch_ended) {
                let _ = (self.observer)(Event::Epoch(epoch));
            }
            if stop {
                return Err(Error::Stopped {
                    folder: self.folder.into(),
                    steps_done,
                });
            }
        }
        self.learner.adopt_average(steps)?;
        let temperature = self.fold_temperature(folds)?;
        self.finish(temperature)
    }

    fn will_fold(&mut self) -> bool {
        if self.settings.recipe().fold_temperature != Some(true) {
            return false;
        }
        let rows = self.data.validation.as_ref().map_or(0, ImageSet::len);
        let obstacle = temperature::obstacle(self.learner.network.heads(), rows);
        if let Some(reason) = &obstacle {
            let _ = (self.observer)(Event::NotFolding(reason));
        }
        obstacle.is_none()
    }

    fn fold_temperature(&mut self, folds: bool) -> Result<Option<f64>> {
        let Some(images) = self.data.validation.as_ref().filter(|_| folds) else {
            return Ok(None);
        };
        let held_out = folder::predictions(&self.predict(images)?, &labels(images))?;
        temperature::fold(&mut self.learner.network, &held_out, self.observer)
    }

    /// Brings the epoch's totals up to date.
    fn read_figures(&mut self) -> Result<()> {
        let all = self.learner.figures.read()?;
        let first = self.progress.steps_done + 1 - all.len();
        for (step, figures) in (first..).zip(&all) {
            self.loss = figures.loss;
            if !figures.loss.is_finite() {
                return Err(self.diverged(format!("the loss is {} at step {step}", figures.loss)));
            }
            let totals = &mut self.progress.totals;
            totals.loss += figures.loss;
            totals.accuracy += figures.accuracy;
            totals.alpha = figures
                .mean_alpha
                .map(|alpha| alpha + totals.alpha.unwrap_or(0.0));
        }
        if !all.is_empty() {
            let start = mem::replace(&mut self.clock, Instant::now());
            self.progress.totals.seconds += start.elapsed().as_secs_f64();
        }
        Ok(())
    }

    fn end_epoch(&mut self, rate: f64) -> Result<()> {
        let number = self.progress.history.len() + 1;
        let totals = mem::take(&mut self.progress.totals);
        let mut epoch = totals.into_epoch(number, self.learner.order.steps_per_epoch, rate);
        if let Some(images) = &self.data.validation {
            let summary = folder::summarise(&self.predict(images)?, &labels(images))?;
            epoch.val_accuracy = Some(summary.accuracy);
            epoch.val_ece = Some(summary.ece);
            epoch.val_nll = summary.nll;
            self.clock = Instant::now();
        }
        self.progress.history.push(epoch);
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        self.read_figures()?;
        let steering = self.learner.steering.as_ref();
        self.progress.gain = steering.map(|steering| steering.objective.gain());
        let snapshot = checkpoint::snapshot(&self.learner)?;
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
        write_atomically(
            self.folder.join(HISTORY),
            history::to_csv(&self.progress.history),
        )
    }

    fn finish(self, folded_temperature: Option<f64>) -> Result<()> {
        let evaluate = |split: Split, images: &ImageSet| -> Result<Summary> {
            let (logits, labels) = (self.predict(images)?, labels(images));
            split.write(self.folder, &logits, &labels)?;
            folder::summarise(&logits, &labels)
        };
        let validation = self.data.validation.as_ref();
        let seconds: f64 = self
            .progress
            .history
            .iter()
            .map(|epoch| epoch.seconds)
            .sum();
        let metrics = Metrics {
            test: evaluate(Split::Test, &self.data.test)?,
            validation: validation
                .map(|images| evaluate(Split::Validation, images))
                .transpose()?,
            folded_temperature,
            parameters: self.learner.network.parameter_count(),
            seconds,
            images_per_second: (self.progress.steps_done * self.learner.order.batch) as f64
                / seconds,
        };
        Snapshot::of(self.learner.network.tensors()?)?.write(&self.folder.join(MODEL), &())?;
        // A kill may have come between the last checkpoint and its history.
        self.write_history()?;
        metrics.write(self.folder)
    }

    fn predict(&self, images: &ImageSet) -> Result<Vec<f32>> {
        let logits = self.learner.predict(images, &self.data.normalization)?;
        match logits.iter().find(|logit| !logit.is_finite()) {
            Some(logit) => Err(self.diverged(format!("a single-shot logit is {logit}"))),
            None => Ok(logits),
        }
    }

    fn diverged(&self, what: String) -> Error {
        let epoch = self
            .progress
            .steps_done
            .div_ceil(self.learner.order.steps_per_epoch);
        Error::Diverged {
            epoch,
            what,
            lr: self.settings.schedule.peak,
        }
    }
}

fn labels(images: &ImageSet) -> Vec<i64> {
    images.labels().iter().map(|&label| label.into()).collect()
}
