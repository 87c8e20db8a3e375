//! Opening one run or several.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use candle_core::Device;
use vwci_data::{DataDir, Progress, Split};
use vwci_metrics::Predictions;

use crate::classifier::Classifier;
use crate::folder::{self, RunFolder};
use crate::{Error, Result};

/// One finished run, or several as an ensemble.
///
/// ```
/// # let run = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/network-1");
/// use vwci_run::{Runs, Sampling, Split};
///
/// let [validation, test] = Runs::open(&[run.into()])?.held_out(Split::Validation, Sampling::default())?;
/// let (calibrator, effect) = vwci_eval::CalibrateRequest::default().run(&validation, Some(&test))?;
/// assert_eq!((effect.rows, effect.temperature), (100, calibrator.value.temperature()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Runs {
    /// Never empty.
    pub(super) runs: Vec<RunFolder>,
    device: Device,
    data_dir: Option<PathBuf>,
    observer: Arc<dyn Fn(Progress<'_>) + Send + Sync>,
    pub(super) new: Option<NewRows>,
}

/// Labelled photos or features that stand in for the runs' test rows.
#[derive(Clone)]
pub(super) struct NewRows {
    pub source: String,
    /// "photo" or "row".
    pub noun: &'static str,
    /// For features, the rows' names.
    pub files: Vec<PathBuf>,
    pub predictions: Predictions,
    /// How they were listed, a line each.
    pub notes: Vec<String>,
    /// What was left out, likewise.
    pub warnings: Vec<String>,
    pub unreadable: usize,
}

impl From<RunFolder> for Runs {
    fn from(run: RunFolder) -> Self {
        Self {
            runs: vec![run],
            device: Device::Cpu,
            data_dir: None,
            observer: Arc::new(|_| {}),
            new: None,
        }
    }
}

impl Runs {
    /// Opens one or more different runs.
    pub fn open(folders: &[PathBuf]) -> Result<Self> {
        let mut seen = HashSet::new();
        let mut open = |folder: &PathBuf| {
            if folder.canonicalize().is_ok_and(|real| !seen.insert(real)) {
                return Err(Error::Repeated(folder.clone()));
            }
            let opened = RunFolder::open(folder);
            if let Err(Error::NotARun { .. }) = opened
                && let Some(first) = Self::inside(folder).into_iter().next()
            {
                let folder = folder.clone();
                return Err(Error::HoldsRuns { folder, first });
            }
            opened
        };
        let Some((first, others)) = folders.split_first() else {
            return Err(Error::setting("the number of runs", &0, "at least 1"));
        };
        let mut runs = Self::from(open(first)?);
        for other in others {
            runs.runs.push(open(other)?);
        }
        Ok(runs)
    }

    /// Whether `folder` is a run, finished or not.
    pub fn is_run(folder: &Path) -> bool {
        folder::is_run(folder)
    }

    /// The runs in `folder` by name, unless it is one itself.
    pub fn inside(folder: &Path) -> Vec<PathBuf> {
        if Self::is_run(folder) {
            return Vec::new();
        }
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let is_shown =
            |entry: &fs::DirEntry| !entry.file_name().to_string_lossy().starts_with(".vwci-");
        let paths = entries.filter(is_shown).map(|entry| entry.path());
        let mut runs: Vec<_> = paths.filter(|path| Self::is_run(path)).collect();
        runs.sort();
        runs
    }

    /// The files of the run in `folder` that can't be made again, which its report can.
    pub fn files(folder: &Path) -> Vec<PathBuf> {
        RunFolder::irreplaceable_files(folder)
    }

    /// Runs the networks on `device` and not on the CPU.
    #[must_use]
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Looks for data sets and cached features here and not in the usual folder.
    #[must_use]
    pub fn data_dir(self, data_dir: Option<PathBuf>) -> Self {
        Self { data_dir, ..self }
    }

    /// Tells `observer` how each long piece of work goes.
    #[must_use]
    pub fn progress(self, observer: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        let observer = Arc::new(observer);
        Self { observer, ..self }
    }

    /// Loads the models.
    pub fn classifier(&self) -> Result<Classifier> {
        let classifier = Classifier::ensemble(&self.runs, &self.device)?;
        Ok(match self.resolved_data_dir() {
            Ok(data_dir) => classifier.with_cache(data_dir),
            Err(_) => classifier,
        })
    }

    /// What tells these runs from any others, wherever they are kept: a digest of their test logits.
    pub fn model(&self) -> Option<String> {
        RunFolder::logits_fingerprint(&self.runs)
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
    pub fn reference_rows(&self) -> Split {
        if self.has_validation() && !self.first().is_probe() {
            Split::Validation
        } else {
            Split::Test
        }
    }

    /// The run, or the first of an ensemble.
    pub fn first(&self) -> &RunFolder {
        &self.runs[0]
    }

    pub(super) fn new_rows(&self, split: Split) -> Option<&NewRows> {
        self.new.as_ref().filter(|_| split == Split::Test)
    }

    pub(super) fn resolved_data_dir(&self) -> Result<DataDir> {
        Ok(DataDir::resolve(self.data_dir.as_deref())?)
    }

    pub(super) fn report(&self, work: &'static str, done: usize, total: usize) {
        (self.observer)(Progress::Working { work, done, total });
    }
}
