//! Opening runs, and their predictions: stored ones, or new ones from their networks.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use candle_core::Device;
use vwci_data::{DataDir, ImageSet, Source};
use vwci_eval::Input;
use vwci_metrics::Predictions;

use super::error::{Result, RunsError};
use super::photos::NewPhotos;
use crate::{Classifier, Error, MonteCarlo, Rows, RunFolder, ensemble_predictions};

/// One finished run, or several as an ensemble.
///
/// ```
/// # let run = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");
/// use vwci_train::{Rows, Runs, Sampling};
///
/// let [validation, test] = Runs::open(&[run.into()])?.held_out(Rows::Validation, Sampling::default())?;
/// let (calibrator, effect) = vwci_eval::CalibrateRequest::default().run(&validation, Some(&test))?;
/// assert_eq!((effect.rows, effect.temperature), (100, calibrator.value.temperature()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Runs {
    pub(super) runs: Vec<RunFolder>,
    device: Device,
    data_dir: Option<PathBuf>,
    pub(super) progress: Box<Progress>,
    pub(super) photos: Option<NewPhotos>,
}

type Progress = dyn Fn(&'static str, usize, usize) + Send + Sync;

/// How a network predicts. The default is one pass with the masks off.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    /// Predicts the mean of so many passes with the masks on: Monte Carlo inference.
    pub passes: Option<usize>,
    /// Seeds the masks.
    pub seed: u64,
}

impl Runs {
    /// Opens one or more different runs.
    pub fn open(folders: &[PathBuf]) -> Result<Self> {
        if folders.is_empty() {
            return Err(Error::setting("the number of runs", &0, "at least 1").into());
        }
        let mut seen = HashSet::new();
        let open = |folder: &PathBuf| {
            if folder.canonicalize().is_ok_and(|real| !seen.insert(real)) {
                return Err(RunsError::Repeated(folder.clone()));
            }
            match (
                RunFolder::open(folder),
                Self::inside(folder).into_iter().next(),
            ) {
                (Err(Error::NotARun { .. }), Some(first)) => Err(RunsError::HoldsRuns {
                    folder: folder.clone(),
                    first,
                }),
                (opened, _) => Ok(opened?),
            }
        };
        Ok(Self::of(folders.iter().map(open).collect::<Result<_>>()?))
    }

    pub(super) fn of(runs: Vec<RunFolder>) -> Self {
        Self {
            runs,
            device: Device::Cpu,
            data_dir: None,
            progress: Box::new(|_, _, _| {}),
            photos: None,
        }
    }

    /// Whether `folder` is a run, finished or not.
    pub fn is_run(folder: &Path) -> bool {
        folder.join("run.toml").is_file()
    }

    /// The runs in `folder` by name, unless it is one itself.
    pub fn inside(folder: &Path) -> Vec<PathBuf> {
        let mut runs = Vec::from_iter(
            entries(folder).filter(|path| Self::is_run(path) && !Self::is_run(folder)),
        );
        runs.sort();
        runs
    }

    /// The files of the run in `folder` that can't be made again, which its report can.
    pub fn files(folder: &Path) -> Vec<PathBuf> {
        let endings = "run.toml run-fit.json run-rule.json .safetensors history.csv metrics.json -logits.npy -labels.npy";
        let is_part = |path: &PathBuf| {
            endings
                .split(' ')
                .any(|ending| path.to_string_lossy().ends_with(ending))
        };
        entries(folder).filter(is_part).collect()
    }

    /// Runs the networks on `device` and not on the CPU.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Looks for data sets here and not in the usual folder.
    pub fn data_dir(self, data_dir: Option<PathBuf>) -> Self {
        Self { data_dir, ..self }
    }

    /// Tells `progress` the name of each long piece of work, how much of it is done, and the total.
    pub fn progress(
        self,
        progress: impl Fn(&'static str, usize, usize) + Send + Sync + 'static,
    ) -> Self {
        let progress = Box::new(progress);
        Self { progress, ..self }
    }

    /// Loads the networks.
    pub fn classifier(&self) -> Result<Classifier> {
        Ok(Classifier::ensemble(&self.runs, &self.device)?)
    }

    /// Whether every run has validation rows.
    pub fn has_validation(&self) -> bool {
        self.runs
            .iter()
            .all(|run| run.metrics().validation.is_some())
    }

    /// Whether every run has [test rows of its own](RunFolder::has_test_rows).
    pub fn has_test(&self) -> bool {
        self.runs.iter().all(RunFolder::has_test_rows)
    }

    /// The labelled rows to compare new ones with. Only a probe's test rows were predicted by the
    /// probe itself.
    pub fn reference_rows(&self) -> Rows {
        match self.has_validation() && !self.runs[0].is_probe() {
            true => Rows::Validation,
            false => Rows::Test,
        }
    }

    pub(super) fn new_photos(&self, rows: Rows) -> Option<&NewPhotos> {
        self.photos.as_ref().filter(|_| rows == Rows::Test)
    }

    /// The predictions on some of the rows: the stored ones, where those will do.
    pub fn input(&self, rows: Rows, sampling: Sampling) -> Result<Input> {
        let predictions = if rows == Rows::Train || sampling.passes.is_some() {
            let images = self.images(rows)?;
            self.predict(&self.classifier()?, &images, sampling, |_| {})?
        } else if let Some(photos) = self.new_photos(rows) {
            self.predict_files(&photos.files, &photos.labels)?
        } else {
            ensemble_predictions(&self.runs, rows)?
        };
        Ok(self.describe(predictions, rows, sampling.passes))
    }

    /// The rows to fit on, and the test rows, which must never be fitted on.
    pub fn held_out(&self, rows: Rows, sampling: Sampling) -> Result<[Input; 2]> {
        let lacks_rows =
            |run: &&RunFolder| rows == Rows::Validation && run.metrics().validation.is_none();
        if let Some(run) = self.runs.iter().find(lacks_rows) {
            return Err(RunsError::NoValidation(run.path().into()));
        }
        let mut held_out = self.input(rows, sampling)?;
        if let ([run], Rows::Validation) = (&self.runs[..], rows) {
            held_out.notes.extend(run.metrics().folded_temperature.map(|folded| {
                format!("a temperature of {folded:.2} from these validation rows is already folded into the run")
            }));
        }
        Ok([held_out, self.input(Rows::Test, sampling)?])
    }

    /// Reads the images of some of the rows again. They must be the same for every run.
    pub fn images(&self, rows: Rows) -> Result<ImageSet> {
        if let Some(photos) = self.new_photos(rows) {
            return Ok(self.runs[0].decode(&photos.files, photos.labels.clone())?);
        }
        let data_dir = self.resolved_data_dir()?;
        let read = |run: &RunFolder| {
            let data = run.recipe().data.clone().unwrap_or_default();
            if matches!(data.parse(), Ok(Source::Folder(path)) if path.is_relative() && !path.exists())
            {
                let run = run.path().into();
                return Err(RunsError::ImagesElsewhere { run, data });
            }
            Ok(run.images(rows, &data_dir)?)
        };
        let images = read(&self.runs[0])?;
        for other in &self.runs[1..] {
            if read(other)? != images {
                let (first, other) = (self.runs[0].path().into(), other.path().into());
                let row = rows.noun(self.runs[0].is_on_photos());
                return Err(RunsError::OtherRows { first, other, row });
            }
        }
        Ok(images)
    }

    /// The file of each of those images, if they are photos and not from a benchmark set.
    pub fn image_files(&self, rows: Rows) -> Result<Option<Vec<String>>> {
        let names = |files: Vec<&Path>| {
            files
                .iter()
                .map(|file| file.display().to_string())
                .collect()
        };
        Ok(match self.new_photos(rows) {
            Some(photos) => Some(names(photos.files.iter().map(PathBuf::as_path).collect())),
            None if self.runs[0].is_probe() => self.runs[0].row_names(rows).map(<[_]>::to_vec),
            None if self.runs[0].is_on_photos() => self.images(rows)?.files().map(names),
            None => None,
        })
    }

    pub(super) fn resolved_data_dir(&self) -> Result<DataDir> {
        Ok(DataDir::resolve(self.data_dir.as_deref())?)
    }

    /// Single-shot predictions, or the mean of the passes, which `each` sees row by row.
    pub(super) fn predict(
        &self,
        classifier: &Classifier,
        images: &ImageSet,
        sampling: Sampling,
        mut each: impl FnMut(&MonteCarlo),
    ) -> Result<Predictions> {
        let Some(passes) = sampling.passes else {
            return Ok(classifier.predict_set(images)?);
        };
        let (mut means, names) = (Vec::new(), classifier.class_names());
        classifier.sample_set(images, passes, sampling.seed, |row| {
            each(&row);
            means.extend(row.mean);
            (self.progress)("sampling", means.len() / names.len(), images.len());
        })?;
        let means = Predictions::from_probabilities(means, names.len(), images.labels())?;
        Ok(means.with_class_names(names.to_vec())?)
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}
