//! Runs on photos other than their own, and the files behind their rows.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use vwci_data::{Photos, Progress, Split};
use vwci_eval::number::counted;
use vwci_eval::{EvaluateRequest, Evaluation, Fitted, Input, Shown};
use vwci_metrics::Rule;

use super::open::{NewPhotos, Runs};
use super::predictions::Sampling;
use crate::folder::{Role, RunFolder, content_key};
use crate::{Error, Result};

/// The side of a thumbnail, in pixels.
const THUMBNAIL: u16 = 160;

impl Runs {
    /// Takes the photos in a folder or a table as the test rows, and predicts them. They may lack some of the
    /// runs' classes. Those that can't be read, and those that a run was trained on, are left out.
    pub fn with_test_photos(self, path: &Path) -> Result<Self> {
        self.with_photos(path, &[Role::Trained])
    }

    /// The same for photos to fit on, which must not be the runs' test or validation photos either.
    pub fn with_unseen_photos(self, path: &Path) -> Result<Self> {
        self.with_photos(path, &[Role::Trained, Role::Measured])
    }

    /// How many of those photos could not be read.
    pub fn unreadable_photos(&self) -> usize {
        self.photos.as_ref().map_or(0, |photos| photos.unreadable)
    }

    fn with_photos(mut self, path: &Path, barred: &[Role]) -> Result<Self> {
        let mut notes = Vec::new();
        let listed =
            Photos::new(path, 1).labelled_files(self.first().class_names(), |progress| {
                if let Progress::Note(line) | Progress::Warning(line) = progress {
                    notes.push(line.to_owned());
                }
                ControlFlow::Continue(())
            })?;
        let own: Vec<_> = self.runs.iter().map(RunFolder::own_photos).collect();
        let is_barred = |file: &Path| {
            let key = content_key(file);
            let mut roles = own.iter().filter_map(|own| own.role(key?));
            roles.any(|role| barred.contains(&role))
        };
        let (seen, new): (Vec<_>, Vec<_>) = listed
            .into_par_iter()
            .partition(|(file, _)| is_barred(file));
        let source = path.display().to_string();
        let used = if barred.contains(&Role::Measured) {
            "trained or tested on"
        } else {
            "trained on"
        };
        if new.is_empty() {
            return Err(Error::OwnPhotos {
                photos: source,
                used,
            });
        }
        let mut warnings = Vec::new();
        if let Some((first, _)) = seen.first() {
            warnings.push(format!(
                "left out {} that the run was {used}, such as {}",
                counted(seen.len(), "photo"),
                first.display()
            ));
        }
        let (files, labels): (Vec<_>, Vec<_>) = new.into_iter().unzip();
        let found = self.predict_files(&files, &labels)?;
        let unreadable = found.unreadable.len();
        warnings.extend(found.unreadable);
        self.photos = Some(NewPhotos {
            source,
            files: found.files,
            predictions: found.predictions,
            notes,
            warnings,
            unreadable,
        });
        Ok(self)
    }

    /// What each of some rows is called: its file, or its name among a probe's features. The images of a
    /// benchmark set have no names.
    pub fn image_files(&self, split: Split) -> Result<Option<Vec<String>>> {
        let run = self.first();
        let files: Vec<PathBuf> = if let Some(photos) = self.new_photos(split) {
            photos.files.clone()
        } else if run.is_probe() && split != Split::Train {
            run.row_names(split)?.paths()
        } else if run.is_on_photos() {
            let images = self.images(split)?;
            images
                .files()
                .into_iter()
                .flatten()
                .map(PathBuf::from)
                .collect()
        } else {
            return Ok(None);
        };
        Ok(Some(
            files
                .iter()
                .map(|file| file.display().to_string())
                .collect(),
        ))
    }

    /// Adds a picture to each mistake that the page shows, if its name is that of an image file.
    pub fn add_thumbnails(&self, evaluation: &mut Evaluation) {
        self.illustrate(Path::new(""), &mut evaluation.surest_mistakes);
        self.illustrate(Path::new(""), &mut evaluation.doubtful_labels);
    }

    fn illustrate(&self, folder: &Path, mistakes: &mut [Shown]) {
        let framing = self.first().preprocessing().framing();
        for shown in mistakes {
            shown.thumbnail = framing.thumbnail(&folder.join(&shown.name), THUMBNAIL).ok();
        }
    }

    /// A fit's validation or test rows under their stored names, with the folder that those start from.
    pub fn named_rows(&self, split: Split) -> Result<(Input, PathBuf)> {
        let run = self.first();
        let mut input = self.input(split, Sampling::default())?;
        let mut folder = PathBuf::new();
        let names = if run.is_probe() {
            let rows = run.row_names(split)?;
            folder = rows.folder;
            rows.names
        } else {
            self.image_files(split)?.unwrap_or_default()
        };
        let heading = if run.is_on_photos() { "file" } else { "name" };
        input.identifiers.push((heading.into(), names));
        Ok((input, folder))
    }

    /// The evaluation for the page of a fit, on its test rows. The `doubtful` labels are of its validation rows.
    pub fn evaluate_fit(
        &self,
        rule: Option<Fitted<Rule>>,
        doubtful: Vec<Shown>,
    ) -> Result<Evaluation> {
        let (input, folder) = self.named_rows(Split::Test)?;
        let request = EvaluateRequest {
            rule,
            ..EvaluateRequest::default()
        };
        let mut evaluation = request.run(&input)?;
        evaluation.doubtful_labels = doubtful;
        if self.first().is_on_photos() {
            self.illustrate(&folder, &mut evaluation.surest_mistakes);
            self.illustrate(&folder, &mut evaluation.doubtful_labels);
        }
        Ok(evaluation)
    }
}
