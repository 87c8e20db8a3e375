//! Runs whose networks are put to work again, on images that are read again.

use std::cell::OnceCell;

use anyhow::{Result, bail, ensure};
use vwci_data::{DataDir, ImageSet, Source};
use vwci_metrics::Predictions;
use vwci_train::{Classifier, MonteCarlo, Rows, RunFolder, Unfamiliar, ensemble_predictions};

use crate::global::Global;
use crate::progress::Meter;

/// Which of a run's rows.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Split {
    Test,
    #[value(alias = "val")]
    Validation,
    Train,
}

impl Split {
    pub fn row(self) -> &'static str {
        match self {
            Self::Test => "test row",
            Self::Validation => "validation row",
            Self::Train => "training row",
        }
    }

    fn rows(self) -> Rows {
        match self {
            Self::Test => Rows::Test,
            Self::Validation => Rows::Validation,
            Self::Train => Rows::Train,
        }
    }
}

/// Monte Carlo inference, if there are passes.
#[derive(Clone, Copy)]
pub struct Sampling {
    pub passes: Option<usize>,
    pub seed: u64,
}

/// How far the passes over each row disagreed.
#[derive(Default)]
pub struct Uncertainty {
    pub alpha: Vec<f64>,
    pub total_variance: Vec<f64>,
    pub entropy: Vec<f64>,
    pub mutual_information: Vec<f64>,
}

pub struct Runs<'a> {
    runs: Vec<RunFolder>,
    global: &'a Global,
    classifier: OnceCell<Classifier>,
}

impl<'a> Runs<'a> {
    pub(super) fn new(runs: Vec<RunFolder>, global: &'a Global) -> Self {
        Self {
            runs,
            global,
            classifier: OnceCell::new(),
        }
    }

    pub fn classifier(&self) -> Result<&Classifier> {
        if let Some(classifier) = self.classifier.get() {
            return Ok(classifier);
        }
        let loaded = Classifier::ensemble(&self.runs, &self.global.device()?)?;
        Ok(self.classifier.get_or_init(|| loaded))
    }

    pub fn images(&self, split: Split) -> Result<ImageSet> {
        let data_dir = self.data_dir()?;
        let read = |run: &RunFolder| {
            let images = run.images(split.rows(), &data_dir);
            let is_relative = run.recipe().data.as_ref().is_some_and(|data| {
                matches!(data.parse(), Ok(Source::Folder(path)) if path.is_relative() && !path.exists())
            });
            if is_relative {
                let (data, run) = (
                    run.recipe().data.as_deref().unwrap_or_default(),
                    run.path().display(),
                );
                bail!(
                    "the images of {run} were at {data}, which isn't here; work in the folder that it was trained from"
                );
            }
            Ok(images?)
        };
        let images = read(&self.runs[0])?;
        // One run may have trained on the rows that another holds out.
        for other in &self.runs[1..] {
            ensure!(
                read(other)? == images,
                "{} and {} make no ensemble: they have different {}s",
                self.runs[0].path().display(),
                other.path().display(),
                split.row()
            );
        }
        Ok(images)
    }

    pub fn unfamiliar(&self, which: &Unfamiliar, like: &ImageSet, seed: u64) -> Result<ImageSet> {
        Ok(self.runs[0].unfamiliar_images(which, like, &self.data_dir()?, seed)?)
    }

    /// From what the runs have stored, where that is enough.
    pub fn predict_split(&self, split: Split, sampling: Sampling) -> Result<Predictions> {
        match split == Split::Train || sampling.passes.is_some() {
            true => Ok(self.predict(&self.images(split)?, sampling, |_| {})?.0),
            false => Ok(ensemble_predictions(&self.runs, split.rows())?),
        }
    }

    /// Single-shot predictions, or the mean of the passes, which `each` sees row by row.
    pub fn predict(
        &self,
        images: &ImageSet,
        sampling: Sampling,
        mut each: impl FnMut(&MonteCarlo),
    ) -> Result<(Predictions, Option<Uncertainty>)> {
        let classifier = self.classifier()?;
        let Some(passes) = sampling.passes else {
            return Ok((classifier.predict_set(images)?, None));
        };
        let (mut means, mut found) = (Vec::new(), Uncertainty::default());
        let mut meter = Meter::new("sampling", 0, images.len() as u64);
        classifier.sample_set(images, passes, sampling.seed, |row| {
            each(&row);
            found.alpha.push(row.alpha);
            found.total_variance.push(row.variance.iter().sum());
            found.entropy.push(row.entropy);
            found.mutual_information.push(row.mutual_information);
            means.extend(row.mean);
            meter.set(found.alpha.len() as u64, "of the images");
        })?;
        let names = classifier.class_names();
        let means = Predictions::from_probabilities(means, names.len(), images.labels())?;
        Ok((means.with_class_names(names.to_vec())?, Some(found)))
    }

    fn data_dir(&self) -> Result<DataDir> {
        Ok(DataDir::resolve(self.global.data_dir.as_deref())?)
    }
}
