//! Opening a run folder for training: new, unfinished or finished.

use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;

use candle_core::Device;
use vwci_data::DataDir;
use vwci_models::Path as Kernels;

use crate::compute::{Compute, explain_memory};
use crate::data::Data;
use crate::folder::lock::Lock;
use crate::folder::manifest::Manifest;
use crate::folder::{self, CHECKPOINT, FORMAT, MANIFEST, METRICS};
use crate::photo_list::PHOTO_LIST;
use crate::session::Session;
use crate::steering::{self, Steering};
use crate::step::{Learner, on_worker};
use crate::{Error, Event, Result, RunFolder, Settings};

pub(crate) type Observer<'a> = dyn FnMut(Event<'_>) -> ControlFlow<()> + Send + 'a;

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
        mut observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<RunFolder> {
        let settings = match Manifest::read(&self.folder)? {
            Some(stored) => self.settings.continuing(&stored.recipe)?,
            None => self.settings.clone(),
        };
        let training = Self {
            settings,
            ..self.clone()
        };
        // Before the lock and the data, so that a finished run needs neither.
        if training.is_finished()? {
            let _ = observer(Event::AlreadyFinished);
        } else {
            on_worker(|| training.train(&mut observer))
                .map_err(explain_memory(&self.device, self.settings.batch))?;
        }
        let run = RunFolder::open(&self.folder)?;
        run.verify()?;
        let _ = fs::remove_file(self.folder.join(CHECKPOINT));
        Ok(run)
    }

    fn stored_manifest(&self) -> Result<Option<Manifest>> {
        let stored = Manifest::read(&self.folder)?;
        match &stored {
            Some(stored) => stored.check_recipe(&self.folder, self.settings.recipe())?,
            None => folder::check_vacant(&self.folder)?,
        }
        Ok(stored)
    }

    fn is_finished(&self) -> Result<bool> {
        Ok(self.stored_manifest()?.is_some() && self.folder.join(METRICS).exists())
    }

    fn train(&self, observer: &mut Observer<'_>) -> Result<()> {
        // What can be refused is refused before the folder is made.
        let compute = Compute::new(&self.device, self.kernels, self.settings.precision)?;
        let Settings { init, network, .. } = &self.settings;
        if network.freeze > 0 && init.is_none() {
            let expected = "0 without an init, since frozen stages would stay random";
            return Err(Error::setting("freeze", &network.freeze, expected));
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
        let data = Data::load(&settings, &data_dir, normalization, observer)?;
        let split = match self.settings.loss.is_steered {
            true => steering::hold_out(&data.train)?,
            false => None,
        };
        let images = split.as_ref().map_or(&data.train, |(rest, _)| rest);
        let mut learner = Learner::new(&self.settings, images, &data.normalization, compute)?;
        learner.steering =
            (split.as_ref()).map(|(_, held_out)| Steering::new(held_out, &data.normalization));
        if let Some((init, file)) = init.as_ref().zip(weights) {
            init.load(&file, &mut learner.network, data.train.class_names())?;
        }

        let lock = Lock::acquire(&self.folder)?;
        // Another process may have finished in the meantime.
        if !self.is_finished()? {
            self.claim(&data)?;
            let session = Session::new(&self.settings, &self.folder, &data, learner, observer)?;
            if let Err(error) = session.run() {
                // With no work to lose, the folder is free for a corrected command.
                if folder::check_vacant(&self.folder).is_ok() {
                    let _ = fs::remove_file(self.folder.join(MANIFEST));
                    let _ = fs::remove_file(self.folder.join(PHOTO_LIST));
                }
                return Err(error);
            }
        }
        lock.remove();
        Ok(())
    }

    fn claim(&self, data: &Data) -> Result<()> {
        let manifest = Manifest {
            format: FORMAT,
            written_by: concat!("vwci ", env!("CARGO_PKG_VERSION")).to_owned(),
            class_names: data.train.class_names().to_vec(),
            recipe: self.settings.recipe().clone(),
            preprocessing: data.preprocessing(),
            data: data.stamp(),
        };
        match self.stored_manifest()? {
            None => {
                if let Some(photos) = data.photo_list() {
                    photos.write(&self.folder)?;
                }
                manifest.write(&self.folder)
            }
            Some(stored)
                if (&stored.data, &stored.class_names)
                    == (&manifest.data, &manifest.class_names) =>
            {
                Ok(())
            }
            Some(stored) => {
                let advice = "undo that to go on with it, or train in another folder";
                Err(data.changed_since(&stored, &self.folder, advice))
            }
        }
    }
}
