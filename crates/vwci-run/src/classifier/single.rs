//! The classifier itself, and its predictions on single files.

use std::path::Path;
use std::sync::Arc;

use candle_core::{Device, Tensor};
use rayon::prelude::*;
use vwci_data::{Batcher, DataDir, Framing, Normalization, Shape};
use vwci_metrics::{Calibrator, Conformal, Rule, ScoreKind};

use super::members::{self, Members, Predictors, check_alike};
use super::monte_carlo::Sampler;
use super::prediction::Prediction;
use crate::folder::{MANIFEST, RunFolder};
use crate::images::unlabelled;
use crate::{Error, Result};

/// The rows of features that a thread classifies at once.
const FEATURE_ROWS: usize = 1024;

/// A finished run or an ensemble, with its preprocessing, its class names, and any calibrator or rule.
/// A run that has [a rule of its own](RunFolder::rule) starts with it.
///
/// ```
/// # let run = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/network-1");
/// # let folder = tempfile::tempdir()?;
/// # let (photo, saved) = (folder.path().join("a.jpg"), folder.path().join("calibrator.json"));
/// # image::RgbImage::new(64, 48).save(&photo)?;
/// # std::fs::write(&saved, Calibrator::from_temperature(1.5)?.to_json())?;
/// use vwci_run::{Calibrator, Classifier};
///
/// let calibrator = Calibrator::from_json(&std::fs::read_to_string(saved)?)?;
/// let classifier = Classifier::open(run)?.with_calibrator(calibrator)?;
/// let prediction = classifier.predict(photo)?;
/// println!("{} ({:.2})", prediction.class_name(), prediction.confidence());
/// # assert_eq!(prediction.probabilities().len(), 10);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Threads can share one. Each call packs the weights again, so give many files to
/// [`predict_files`](Self::predict_files) at once.
pub struct Classifier {
    pub(super) run: RunFolder,
    pub(super) members: Members,
    /// One for each run.
    pub(super) normalizations: Vec<Normalization>,
    pub(super) calibrator: Calibrator,
    pub(super) framing: Framing,
    pub(super) class_names: Arc<[String]>,
    pub(super) conformal: Option<Conformal>,
    pub(super) rule: Option<Rule>,
    pub(super) sampler: Option<Sampler>,
    pub(super) device: Device,
    /// Holds the cache of features.
    pub(super) data_dir: Option<DataDir>,
}

impl Classifier {
    /// Loads the finished run in `folder` on the CPU.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::new(RunFolder::open(folder)?, &Device::Cpu)
    }

    /// Loads `run` on `device`. On the CPU, `VWCI_KERNELS` can choose the kernels.
    pub fn new(run: RunFolder, device: &Device) -> Result<Self> {
        Self::ensemble(&[run], device)
    }

    /// A deep ensemble, which predicts the mean of the runs' probabilities. They must have the same
    /// classes, and frame a picture alike.
    pub fn ensemble(runs: &[RunFolder], device: &Device) -> Result<Self> {
        let Some(run) = runs.first().cloned() else {
            return Err(Error::setting("the number of runs", &0, "at least 1"));
        };
        let framing = run.preprocessing().framing();
        for other in runs {
            let preprocessing = other.preprocessing();
            check_preprocessing(&preprocessing.framing(), &preprocessing.normalization)
                .map_err(Error::damaged(&other.path().join(MANIFEST)))?;
        }
        for other in &runs[1..] {
            check_alike(&run, other)?;
            if other.preprocessing().framing() != framing {
                return Err(Error::unlike(
                    run.path(),
                    other.path(),
                    "image sizes or crops",
                ));
            }
        }
        let normalization = |run: &RunFolder| run.preprocessing().normalization.clone();
        let rule = run.rule()?.filter(|_| runs.len() == 1);
        let classifier = Self {
            members: Members::load(runs, device)?,
            normalizations: runs.iter().map(normalization).collect(),
            calibrator: Calibrator::from_temperature(1.0)?,
            framing,
            class_names: run.class_names().into(),
            conformal: None,
            rule: None,
            sampler: None,
            device: device.clone(),
            data_dir: None,
            run,
        };
        match rule {
            Some(rule) => classifier.with_rule(rule.value),
            None => Ok(classifier),
        }
    }

    /// The rule that it answers by.
    pub fn rule(&self) -> Option<&Rule> {
        self.rule.as_ref()
    }

    /// Drops its rule, and so any promise, which lets it take a calibrator.
    #[must_use]
    pub fn without_rule(self) -> Self {
        Self { rule: None, ..self }
    }

    /// Calibrates the probabilities, and with them the class and its confidence. A calibrator that
    /// was fitted for other classes is refused.
    pub fn with_calibrator(self, calibrator: Calibrator) -> Result<Self> {
        if calibrator.is_top_label_only() {
            return Err(Error::Unsuited {
                what: "calibrator",
                problem: "it maps only the top label's confidence".to_owned(),
            });
        }
        if self.rule.is_some() {
            let problem = "it would void the promise of the rule, which holds its own".to_owned();
            return Err(Error::Unsuited {
                what: "calibrator",
                problem,
            });
        }
        self.check_classes("calibrator", calibrator.classes(), calibrator.class_names())?;
        Ok(Self { calibrator, ..self })
    }

    /// Marks which predictions are [answered](Prediction::is_answered). The rule's own calibrator, or
    /// its lack of one, replaces any other.
    pub fn with_rule(self, rule: Rule) -> Result<Self> {
        self.check_classes("rule", rule.classes(), rule.class_names())?;
        let calibrator = rule
            .calibrator()
            .cloned()
            .map_or(Calibrator::from_temperature(1.0), Ok)?;
        let calibrated = self.without_rule().with_calibrator(calibrator)?;
        Ok(Self {
            rule: Some(rule),
            ..calibrated
        })
    }

    /// Adds a [set of classes](Prediction::set) to each prediction. The sets are made from the
    /// network's logits, through no calibrator but the one that `conformal` may hold.
    pub fn with_conformal(self, conformal: Conformal) -> Result<Self> {
        let classes = Some(conformal.classes());
        self.check_classes("conformal predictor", classes, conformal.class_names())?;
        let conformal = Some(conformal);
        Ok(Self { conformal, ..self })
    }

    /// Adds the [statistics](Prediction::monte_carlo) of 2 to 1,000 passes with the masks on. They
    /// depend on `seed` and the image alone, and change nothing else in the prediction.
    pub fn with_passes(self, passes: usize, seed: u64) -> Result<Self> {
        let sampler = Some(Sampler::new(
            &self.run,
            self.members.networks(),
            passes,
            seed,
        )?);
        Ok(Self { sampler, ..self })
    }

    /// Has [`predict_files`](Self::predict_files) share the features that `vwci fit` keeps in `data_dir`.
    #[must_use]
    pub fn with_cache(self, data_dir: DataDir) -> Self {
        let data_dir = Some(data_dir);
        Self { data_dir, ..self }
    }

    /// The run that it came from, or an ensemble's first.
    pub fn run(&self) -> &RunFolder {
        &self.run
    }

    /// The classes, in the order of the probabilities.
    pub fn class_names(&self) -> &[String] {
        &self.class_names
    }

    /// Classifies an image file of any size.
    pub fn predict(&self, file: impl AsRef<Path>) -> Result<Prediction> {
        self.predict_one(self.framing.read(file.as_ref())?)
    }

    /// Classifies the contents of an image file.
    pub fn predict_bytes(&self, file: &[u8]) -> Result<Prediction> {
        self.predict_one(self.framing.decode(file)?)
    }

    /// Classifies images that already have the network's size: images × height × width × channels.
    pub fn predict_pixels(&self, pixels: &[u8]) -> Result<Vec<Prediction>> {
        self.classify(&self.members.predictors()?, pixels.to_vec())
    }

    /// For a run that `vwci fit` made: classifies rows of `width` features.
    pub fn predict_features(&self, values: &[f32], width: usize) -> Result<Vec<Prediction>> {
        let predictions = self.stream_features(values, width)?;
        let row_bytes = size_of::<Prediction>() + 12 * self.class_names().len();
        vwci_files::check_memory(
            (values.len() / width * row_bytes) as u64,
            "these predictions",
        )?;
        predictions.collect()
    }

    /// The same, holding only a few predictions at a time.
    pub fn stream_features<'a>(
        &'a self,
        values: &'a [f32],
        width: usize,
    ) -> Result<impl Iterator<Item = Result<Prediction>> + 'a> {
        let Members::Probe(_, probe) = &self.members else {
            return Err(Error::setting(
                "the input",
                &format_args!("features"),
                "pictures, for a run of `vwci train`",
            ));
        };
        if width != probe.features() || !values.len().is_multiple_of(width) {
            return Err(Error::setting(
                "the number of features",
                &width,
                format!("the run's {}", probe.features()),
            ));
        }
        if let Some(value) = values.iter().find(|value| !value.is_finite()) {
            return Err(Error::setting("a feature", value, "a finite number"));
        }
        let classify = move |rows: &[f32]| -> Result<Vec<_>> {
            let rows = Tensor::from_slice(rows, (rows.len() / width, width), &Device::Cpu)?;
            let (logits, distances) = probe.predict(&rows)?;
            self.interpret(&logits, &distances)
        };
        let piece = FEATURE_ROWS * width;
        let rounds = values.chunks(piece * rayon::current_num_threads());
        let pieces = rounds
            .flat_map(move |rows| -> Vec<_> { rows.par_chunks(piece).map(classify).collect() });
        Ok(pieces.flat_map(|piece| match piece {
            Ok(predictions) => predictions.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }

    fn check_classes(
        &self,
        what: &'static str,
        classes: Option<usize>,
        names: Option<&[String]>,
    ) -> Result<()> {
        let own = self.class_names();
        let pairs = names.unwrap_or_default().iter().zip(own).enumerate();
        // Columns that were headed 0, 1, 2, … say nothing of their classes.
        let is_numbered = (pairs.clone()).all(|(class, (name, _))| *name == class.to_string());
        let differing = pairs.clone().find(|(_, (name, own))| name != own);
        let problem = match (classes, differing) {
            (Some(classes), _) if classes != own.len() => {
                format!("it has {classes} classes, and the run has {}", own.len())
            }
            (_, Some((class, (name, own)))) if !is_numbered => {
                format!("its class {class} is {name:?}, and the run's is {own:?}")
            }
            _ => return Ok(()),
        };
        Err(Error::Unsuited { what, problem })
    }

    fn predict_one(&self, pixels: Vec<u8>) -> Result<Prediction> {
        let mut predictions = self.classify(&self.members.predictors()?, pixels)?;
        Ok(predictions.swap_remove(0))
    }

    pub(super) fn classify(
        &self,
        predictors: &Predictors<'_>,
        pixels: Vec<u8>,
    ) -> Result<Vec<Prediction>> {
        if pixels.is_empty() {
            return Ok(Vec::new());
        }
        let images = unlabelled(self.framing.shape(), pixels)?;
        let mut predictions = Vec::with_capacity(images.len());
        for rows in predictors.batches(&images) {
            let inputs = members::inputs(&self.normalizations, &images, &rows)?;
            let (logits, distances) = predictors.logits(&inputs)?;
            for (row, mut prediction) in
                self.interpret(&logits, &distances)?.into_iter().enumerate()
            {
                // Passes are made on one image alone, since a dropout mask depends on the place in the batch.
                if let Some(sampler) = self.sampler {
                    let image = inputs.iter().map(|input| input.narrow(0, row, 1));
                    let image = image.collect::<Result<Vec<_>, _>>()?;
                    prediction.monte_carlo = sampler.run(self.members.networks(), &image, 0)?.pop();
                }
                predictions.push(prediction);
            }
        }
        Ok(predictions)
    }

    /// Takes rows × classes, and a probe's `distances`.
    fn interpret(&self, logits: &Tensor, distances: &[f32]) -> Result<Vec<Prediction>> {
        let classes = logits.dim(1)?;
        let logits: Vec<f32> = logits.flatten_all()?.to_vec1()?;
        if let Some(logit) = logits.iter().find(|logit| !logit.is_finite()) {
            let problem = format!("its network gives a logit of {logit}");
            return Err(Error::damaged(self.run.path())(problem));
        }
        let kind = ScoreKind::Logits;
        let mut sets = match &self.conformal {
            Some(conformal) => conformal.sets(kind, logits.clone(), classes)?.into_iter(),
            None => Vec::new().into_iter(),
        };
        let probabilities = self
            .calibrator
            .probabilities(kind, logits.clone(), classes)?;
        let other_class = self.run.other_class();

        let mut predictions = Vec::new();
        let rows = logits.chunks(classes).zip(probabilities.chunks(classes));
        for (row, (logits, probabilities)) in rows.enumerate() {
            let mut prediction = Prediction {
                distance: distances.get(row).copied(),
                class_names: Arc::clone(&self.class_names),
                is_answered: true,
                other_class,
                probabilities: probabilities.to_vec(),
                set: sets.next(),
                monte_carlo: None,
                logits: logits.to_vec(),
            };
            if let Some(rule) = &self.rule {
                prediction.is_answered =
                    rule.answers_class(prediction.class(), prediction.confidence());
            }
            if prediction.is_stranger() && prediction.set.is_some() {
                prediction.set = Some(prediction.top(classes));
            }
            predictions.push(prediction);
        }
        Ok(predictions)
    }
}

/// Tries a black pixel now, so that a fault of the run's is not later blamed on every image.
fn check_preprocessing(framing: &Framing, normalization: &Normalization) -> vwci_data::Result<()> {
    framing.check()?;
    let channels = framing.shape().channels;
    let pixel = unlabelled(Shape::new(1, 1, channels), vec![0; channels])?;
    Batcher::new(&pixel, normalization).map(drop)
}
