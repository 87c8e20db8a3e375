//! The predictions of runs: stored ones, or new ones from their models.

use std::path::PathBuf;

use vwci_data::{ImageSet, Split};
use vwci_eval::{Fitted, Input, ThresholdRequest, ThresholdResult};
use vwci_metrics::read::check_room;
use vwci_metrics::{Predictions, Rule};

use super::ensemble::{adjective, stored_predictions};
use super::open::Runs;
use crate::classifier::{Classifier, MonteCarlo};
use crate::{Error, Result};

/// How a network predicts. The default is one pass with the masks off.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    /// Predicts the mean of so many passes with the masks on: Monte Carlo inference.
    pub passes: Option<usize>,
    /// Seeds the masks.
    pub seed: u64,
}

/// The predictions on those of some files that could be read.
pub(super) struct PredictedFiles {
    pub files: Vec<PathBuf>,
    pub predictions: Predictions,
    /// What is wrong with each of the others.
    pub unreadable: Vec<String>,
}

impl Runs {
    /// The predictions on some of the rows: the stored ones, where those will do.
    pub fn input(&self, split: Split, sampling: Sampling) -> Result<Input> {
        let predictions = if split == Split::Train || sampling.passes.is_some() {
            let images = self.images(split)?;
            self.predict(&self.classifier()?, &images, sampling, |_| {})?
        } else if let Some(photos) = self.new_rows(split) {
            photos.predictions.clone()
        } else {
            stored_predictions(self.first(), &self.runs[1..], split)?
        };
        Ok(self.describe(predictions, split, sampling.passes))
    }

    /// The rows to fit on, and the test rows, which must never be fitted on.
    pub fn held_out(&self, split: Split, sampling: Sampling) -> Result<[Input; 2]> {
        for run in &self.runs {
            if split == Split::Validation && run.metrics().validation.is_none() {
                return Err(Error::NoRows {
                    folder: run.path().into(),
                    what: "validation rows, and fitting on its test rows would spoil their figures",
                    advice: "train with --val-fraction 0.1",
                });
            }
        }
        let mut held_out = self.input(split, sampling)?;
        if let ([run], Split::Validation) = (&self.runs[..], split)
            && let Some(folded) = run.metrics().folded_temperature
        {
            held_out.notes.push(format!(
                "a temperature of {folded:.2} from held-out rows is already folded into the run"
            ));
        }
        Ok([held_out, self.input(Split::Test, sampling)?])
    }

    /// Fits a rule on the validation rows, and measures it on any test rows.
    pub fn fit_rule(&self, request: &ThresholdRequest) -> Result<(Fitted<Rule>, ThresholdResult)> {
        let [held_out, test] = self.held_out(Split::Validation, Sampling::default())?;
        Ok(request.run(&held_out, self.has_test().then_some(&test))?)
    }

    /// Reads the images of some of the rows again. They must be the same for every run.
    pub fn images(&self, split: Split) -> Result<ImageSet> {
        let first = self.first();
        if let Some(photos) = self.new_rows(split) {
            let labels = photos
                .predictions
                .outcomes()
                .iter()
                .map(|row| row.label() as u32);
            return first.decode(&photos.files, labels.collect());
        }
        let data_dir = self.resolved_data_dir()?;
        let images = first.images(split, &data_dir)?;
        for other in &self.runs[1..] {
            if other.images(split, &data_dir)? != images {
                let noun = if first.is_on_photos() {
                    "photos"
                } else {
                    "rows"
                };
                let difference = format!("{} {noun}", adjective(split));
                return Err(Error::unlike(first.path(), other.path(), &difference));
            }
        }
        Ok(images)
    }

    /// Single-shot predictions on image files. Their labels are placeholders, so measure nothing on them.
    /// Each file that can't be read is left out, with a warning.
    pub fn unlabelled(&self, source: &str, files: &[PathBuf]) -> Result<Input> {
        let found = self.predict_files(files, &vec![0; files.len()])?;
        let mut input = Input::described(source, found.predictions, "photo", "single-shot logits");
        input.warnings = found.unreadable;
        input.noun = "photo";
        Ok(input)
    }

    /// The same for rows of `width` features, and a run that `vwci fit` made.
    pub fn unlabelled_features(&self, source: &str, values: &[f32], width: usize) -> Result<Input> {
        let labels = vec![0; values.len() / width.max(1)];
        let predictions = self.predict_features(values, width, &labels)?;
        Ok(Input::described(
            source,
            predictions,
            "row",
            "single-shot logits",
        ))
    }

    pub(super) fn predict_features(
        &self,
        values: &[f32],
        width: usize,
        labels: &[u32],
    ) -> Result<Predictions> {
        let classifier = self.classifier()?;
        let found = classifier.stream_features(values, width)?;
        check_room(labels.len(), classifier.class_names().len())?;
        let mut logits = Vec::new();
        let mut distances = Vec::new();
        for prediction in found {
            let prediction = prediction?;
            logits.extend(prediction.logits());
            distances.extend(prediction.distance());
        }
        self.first().labelled(logits, labels, &distances)
    }

    /// Holds only the logits, however many files there are.
    pub(super) fn predict_files(
        &self,
        files: &[PathBuf],
        labels: &[u32],
    ) -> Result<PredictedFiles> {
        let classifier = self.classifier()?;
        let mut kept = Vec::new();
        let mut logits = Vec::new();
        let mut distances = Vec::new();
        let mut unreadable = Vec::new();
        for (place, prediction) in classifier.predict_files(files)?.enumerate() {
            match prediction {
                Ok(prediction) => {
                    kept.push(place);
                    logits.extend(prediction.logits());
                    distances.extend(prediction.distance());
                }
                Err(Error::Data(error)) if unreadable.len() + 1 < files.len() => {
                    unreadable.push(error.to_string());
                }
                Err(error) => return Err(error),
            }
            self.report("predicting", place + 1, files.len());
        }
        let labels: Vec<u32> = kept.iter().map(|&place| labels[place]).collect();
        Ok(PredictedFiles {
            files: kept.iter().map(|&place| files[place].clone()).collect(),
            predictions: self.first().labelled(logits, &labels, &distances)?,
            unreadable,
        })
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
            return classifier.predict_set(images);
        };
        let names = classifier.class_names();
        let mut means = Vec::new();
        classifier.sample_set(images, passes, sampling.seed, |row| {
            each(&row);
            means.extend(row.mean);
            self.report("sampling", means.len() / names.len(), images.len());
        })?;
        let means = Predictions::from_probabilities(means, names.len(), images.labels())?;
        Ok(means.with_class_names(names.to_vec())?)
    }
}
