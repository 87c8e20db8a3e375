//! Opening a run folder for training: new, unfinished or finished.

use std::fs;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::PathBuf;

use candle_core::Device;
use vwci_data::{DataDir, ImageSet, Split};
use vwci_metrics::{DEFAULT_BINS, Summary};
use vwci_models::Path as Kernels;
use vwci_run::folder::{
    self, CHECKPOINT, Lock, MANIFEST, METRICS, MODEL, Manifest, Model, PHOTO_LIST, Snapshot,
};
use vwci_run::images::Data;
use vwci_run::{RunFolder, RunMetrics};

use super::assemble::NetworkTrainer;
use super::batches::ImageBatches;
use super::compute::{Compute, explain_memory, on_worker};
use super::init::Init;
use super::last_data::LastData;
use super::repair::Start;
use super::settings::Settings;
use super::temperature;
use crate::event::Observer;
use crate::{Error, Event, Recipe, Result};

/// The rows to steer α by. The gap between confidence and accuracy is mostly noise on fewer, and
/// known to about a point on the most.
const STEERING_ROWS: RangeInclusive<usize> = 50..=1000;

/// One run of training into one folder.
///
/// An unfinished folder is resumed, a finished one is returned as it is, and one that was made
/// with other settings or other data is refused.
#[derive(Clone, Debug)]
#[must_use]
pub struct Training {
    settings: Settings,
    folder: PathBuf,
    data_dir: Option<PathBuf>,
    device: Device,
    kernels: Option<Kernels>,
}

impl Training {
    /// A run in `folder`, which is created if need be.
    pub fn new(settings: Settings, folder: impl Into<PathBuf>) -> Self {
        Self {
            settings,
            folder: folder.into(),
            data_dir: None,
            device: Device::Cpu,
            kernels: None,
        }
    }

    /// Where data sets are kept. Default: `VWCI_DATA_DIR`, else the user's cache folder.
    pub fn data_dir(mut self, folder: impl Into<Option<PathBuf>>) -> Self {
        self.data_dir = folder.into();
        self
    }

    /// Where to compute. Default: the CPU. A run may be resumed on another device than it began on.
    pub fn device(mut self, device: Device) -> Self {
        self.device = device;
        self
    }

    /// The kernels to use. Default: those that `VWCI_KERNELS` names, else the fastest.
    pub fn kernels(mut self, kernels: Kernels) -> Self {
        self.kernels = Some(kernels);
        self
    }

    /// Trains to the end.
    pub fn run(&self) -> Result<RunFolder> {
        self.run_with(|_| ControlFlow::Continue(()))
    }

    /// Trains, telling `observer` how it goes. If that answers an [`Event::Step`] with `Break`,
    /// the run is saved and ends with [`Error::Stopped`].
    pub fn run_with(
        &self,
        observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<RunFolder> {
        self.run_sharing(&mut LastData::default(), observer)
    }

    /// The same, for one of several runs that may have the same images.
    pub(crate) fn run_sharing(
        &self,
        last: &mut LastData,
        mut observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<RunFolder> {
        let training = Self {
            settings: self.settings.in_folder(&self.folder)?,
            ..self.clone()
        };
        // Before the lock and the data, so that a finished run needs neither.
        if training.is_finished()? {
            let _ = observer(Event::AlreadyFinished);
        } else {
            on_worker(|| training.train(last, &mut observer))
                .map_err(explain_memory(&self.device, self.settings.recipe.batch()))?;
        }
        let run = RunFolder::open(&self.folder)?;
        run.verify()?;
        let _ = fs::remove_file(self.folder.join(CHECKPOINT));
        Ok(run)
    }

    fn stored_manifest(&self) -> Result<Option<Manifest>> {
        let Some(stored) = Manifest::read(&self.folder)? else {
            folder::check_vacant(&self.folder)?;
            return Ok(None);
        };
        let recipe = Recipe::stored(&stored, &self.folder)?;
        match recipe.difference_from(self.settings.recipe()) {
            None => Ok(Some(stored)),
            Some(difference) => Err(Error::OtherRun {
                path: self.folder.clone(),
                difference,
                advice: "give its run.toml as the recipe to go on with it, choose another folder, or delete this one",
            }),
        }
    }

    fn is_finished(&self) -> Result<bool> {
        Ok(self.stored_manifest()?.is_some() && self.folder.join(METRICS).exists())
    }

    fn train(&self, last: &mut LastData, observer: &mut Observer<'_>) -> Result<()> {
        // What can be refused is refused before the folder is made.
        let Settings { init, recipe, .. } = &self.settings;
        let compute = Compute::new(&self.device, self.kernels, recipe.precision().parse()?)?;
        if recipe.freeze() > 0 && init.is_none() {
            let expected = "0 without an init, since frozen stages would stay random";
            return Err(Error::setting("freeze", &recipe.freeze(), expected));
        }
        let data_dir = DataDir::resolve(self.data_dir.as_deref())?;
        let mut settings = self.settings.data.clone();
        let normalization = match (self.stored_manifest()?, init) {
            (Some(stored), _) => {
                settings = settings.like_run(&stored, &self.folder);
                Some(stored.preprocessing.normalization)
            }
            (None, Some(init)) => init.normalization(&data_dir, observer)?,
            (None, None) => None,
        };
        let weights = init.as_ref().map(|init| init.fetch(&data_dir, observer));
        let weights = weights.transpose()?;
        let data = last.load(&settings, &data_dir, normalization, observer)?;
        if settings.has_photos() {
            let _ = observer(Event::Loaded {
                train: &data.train,
                validation: data.validation.as_ref(),
                test: &data.test,
            });
        }
        let by_validation = init
            .as_ref()
            .is_some_and(|init| init.leaves_only_validation_rows(recipe));
        let split = if recipe.holds_rows_out() && !by_validation {
            hold_out_for_steering(&data.train)?
        } else {
            None
        };
        let (images, held_out) = match &split {
            Some((rest, held_out)) => (rest, Some(held_out)),
            None if recipe.holds_rows_out() && by_validation => {
                let is_enough = |rows: &&ImageSet| rows.len() >= *STEERING_ROWS.start();
                (&data.train, data.validation.as_ref().filter(is_enough))
            }
            None => (&data.train, None),
        };
        let mut trainer = self
            .settings
            .trainer(images, &data.normalization, &compute)?;
        let batch = trainer.batches.order.batch;
        if let Some(rows) = held_out {
            trainer = trainer.steer_by(ImageBatches::in_order(rows, &data.normalization, batch)?);
        }
        if let Some(rows) = &data.validation {
            trainer = trainer.validation(ImageBatches::in_order(rows, &data.normalization, batch)?);
        }
        if let Some((init, file)) = init.as_ref().zip(weights) {
            init.load(&file, &mut trainer.model.network, data.train.class_names())?;
        }

        let _lock = Lock::acquire(&self.folder)?;
        // Another process may have finished in the meantime.
        if !self.is_finished()? {
            self.claim(data)?;
            if let Err(error) = self.train_and_finish(trainer, data, held_out, observer) {
                // With no work to lose, the folder is free for a corrected command.
                if folder::check_vacant(&self.folder).is_ok() {
                    let _ = fs::remove_file(self.folder.join(MANIFEST));
                    if settings.has_photos() {
                        let _ = fs::remove_file(self.folder.join(PHOTO_LIST));
                    }
                }
                return Err(error);
            }
        }
        Ok(())
    }

    fn train_and_finish(
        &self,
        mut trainer: NetworkTrainer<'_>,
        data: &Data,
        held_out: Option<&ImageSet>,
        observer: &mut Observer<'_>,
    ) -> Result<()> {
        let recipe = &self.settings.recipe;
        // A rule with a teacher leaves the last of the overconfidence to a temperature.
        let guiding = held_out.filter(|_| recipe.has_teacher());
        let mut fold_on = data
            .validation
            .as_ref()
            .filter(|_| recipe.fold_temperature());
        let obstacle = temperature::obstacle(recipe.heads(), fold_on.map_or(0, ImageSet::len));
        if let Some(reason) = obstacle.filter(|_| recipe.fold_temperature()) {
            if guiding.is_none() || recipe.heads() > 1 {
                let _ = observer(Event::NotFolding(&reason));
            }
            fold_on = None;
        }
        let batch = trainer.batches.order.batch;
        let steps = recipe.epochs() * trainer.batches.order.steps_per_epoch;
        let predict = |trainer: &NetworkTrainer<'_>, images| {
            let mut rows = ImageBatches::in_order(images, &data.normalization, batch)?;
            trainer.finite_logits(&mut rows, steps)
        };
        let mut start = None;
        if let (Some(images), Some(Init::Run(..))) = (guiding, &self.settings.init) {
            let before = predict(&trainer, images)?.predictions()?;
            start = Some((Start::new(&trainer.model.network, &before)?, images));
        }

        let history = trainer.run_locked(&self.folder, None, observer)?;
        (trainer.model).adopt_average(&mut trainer.batches, recipe.seed(), steps)?;
        if let Some((start, images)) = start {
            let after = predict(&trainer, images)?.predictions()?;
            if start.restore_if_better(&mut trainer.model.network, &after)? {
                let _ = observer(Event::KeepingStart);
            }
        }
        let mut folded_temperature = None;
        if let Some(images) = fold_on {
            let held_out = predict(&trainer, images)?.predictions()?;
            folded_temperature =
                temperature::fold(&mut trainer.model.network, &held_out, observer)?;
        } else if let Some(images) = guiding.filter(|_| recipe.heads() == 1) {
            folded_temperature =
                vwci_loss::held_out_temperature(&predict(&trainer, images)?.predictions()?);
            if let Some(temperature) = folded_temperature {
                temperature::divide_logits(&mut trainer.model.network, temperature)?;
            }
        }
        let evaluate = |split: Split, images| -> Result<Summary> {
            let logits = predict(&trainer, images)?;
            folder::write_predictions(&self.folder, split, &logits.values, &logits.labels)?;
            Ok(logits.predictions()?.summary(DEFAULT_BINS)?)
        };
        let network = &trainer.model.network;
        let seconds = history.iter().map(|epoch| epoch.seconds).sum();
        let metrics = RunMetrics {
            test: evaluate(Split::Test, &data.test)?,
            validation: (data
                .validation
                .as_ref()
                .map(|images| evaluate(Split::Validation, images)))
            .transpose()?,
            folded_temperature,
            parameters: network.parameter_count(),
            seconds,
            images_per_second: (steps * batch) as f64 / seconds,
        };
        Snapshot::of(network.tensors()?)?.write(&self.folder.join(MODEL), &())?;
        Ok(folder::write_metrics(&self.folder, &metrics)?)
    }

    fn claim(&self, data: &Data) -> Result<()> {
        if let Some(stored) = self.stored_manifest()? {
            let advice = "undo that to go on with it, or train in another folder";
            return Ok(data.check_unchanged(&stored, &self.folder, advice)?);
        }
        data.write_photo_list(&self.folder)?;
        let manifest = Manifest::new(
            data.train.class_names(),
            Model::Network(self.settings.recipe()),
            data.preprocessing(),
            data.stamp(),
        );
        Ok(manifest.write(&self.folder)?)
    }
}

/// The rows to train on and the rows to steer by, if a tenth of `images` is enough for that.
/// They are not the validation rows, which a calibrator needs untouched.
fn hold_out_for_steering(images: &ImageSet) -> Result<Option<(ImageSet, ImageSet)>> {
    let rows = (images.len() / 10).min(*STEERING_ROWS.end());
    let split = || images.split_validation(rows as f64 / images.len() as f64);
    Ok(STEERING_ROWS.contains(&rows).then(split).transpose()?)
}
