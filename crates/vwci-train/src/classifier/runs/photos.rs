//! Runs on photos other than their own, and the files behind their rows.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use vwci_data::{Photos, Progress};
use vwci_eval::{Evaluation, Input};
use vwci_metrics::Predictions;

use super::error::Result;
use super::open::Runs;

/// The side of a thumbnail, in pixels.
const THUMBNAIL: u16 = 160;

/// Labelled photos that stand in for the runs' test rows.
pub(super) struct NewPhotos {
    pub source: String,
    pub files: Vec<PathBuf>,
    pub labels: Vec<u32>,
    /// How they were listed, a line each.
    pub notes: Vec<String>,
}

impl Runs {
    /// Takes the photos in a folder or a table as the test rows. They may lack some of the runs' classes.
    pub fn with_test_photos(mut self, path: &Path) -> Result<Self> {
        let mut notes = Vec::new();
        let listed =
            Photos::new(path, 1).labelled_files(self.runs[0].class_names(), |progress| {
                match progress {
                    Progress::Note(line) | Progress::Warning(line) => notes.push(line.to_owned()),
                    _ => {}
                }
                ControlFlow::Continue(())
            })?;
        let ((files, labels), source) = (listed.into_iter().unzip(), path.display().to_string());
        self.photos = Some(NewPhotos {
            source,
            files,
            labels,
            notes,
        });
        Ok(self)
    }

    /// Whether `path` holds, or lies inside, the folder or table that a run was trained from.
    pub fn shares_photos_with(&self, path: &Path) -> bool {
        let own = self
            .runs
            .iter()
            .filter_map(|run| Path::new(run.recipe().data.as_ref()?).canonicalize().ok());
        path.canonicalize().is_ok_and(|path| {
            own.into_iter()
                .any(|own| own.starts_with(&path) || path.starts_with(own))
        })
    }

    /// Single-shot predictions on image files. Their labels are placeholders, so measure nothing on them.
    pub fn unlabelled(&self, source: &str, files: &[PathBuf]) -> Result<Input> {
        let predictions = self.predict_files(files, &vec![0; files.len()])?;
        let mut input = Input::described(source, predictions, "photo", "single-shot logits");
        input.noun = "photo";
        Ok(input)
    }

    /// The same for rows of `width` features, and a run that `vwci fit` made.
    pub fn unlabelled_features(&self, source: &str, values: &[f32], width: usize) -> Result<Input> {
        let found = self.classifier()?.predict_features(values, width)?;
        let logits = Vec::from_iter(found.iter().flat_map(|row| row.logits()).copied());
        let distances = Vec::from_iter(found.iter().filter_map(|row| row.distance()));
        let predictions = self.runs[0].labelled(logits, &vec![0; found.len()], &distances)?;
        Ok(Input::described(
            source,
            predictions,
            "row",
            "single-shot logits",
        ))
    }

    /// Holds only the logits, however many files there are.
    pub(super) fn predict_files(&self, files: &[PathBuf], labels: &[u32]) -> Result<Predictions> {
        let (classifier, mut logits) = (self.classifier()?, Vec::new());
        let mut distances = Vec::new();
        for (prediction, done) in classifier.predict_files(files)?.zip(1..) {
            let prediction = prediction?;
            logits.extend(prediction.logits());
            distances.extend(prediction.distance());
            (self.progress)("predicting", done, files.len());
        }
        Ok(self.runs[0].labelled(logits, labels, &distances)?)
    }

    /// Adds a picture to each mistake that the page shows, if its name is that of an image file.
    pub fn add_thumbnails(&self, evaluation: &mut Evaluation) {
        let framing = self.runs[0].preprocessing().framing();
        for shown in evaluation
            .surest_mistakes
            .iter_mut()
            .chain(&mut evaluation.doubtful_labels)
        {
            shown.thumbnail = framing.thumbnail(Path::new(&shown.name), THUMBNAIL).ok();
        }
    }
}
