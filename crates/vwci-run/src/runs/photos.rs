//! Runs on photos other than their own, and the files behind their rows.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use vwci_data::{Photos, Progress, Split};
use vwci_eval::{EvaluateRequest, Evaluation, Fitted};
use vwci_metrics::Rule;

use super::open::{NewPhotos, Runs};
use super::predictions::Sampling;
use crate::Result;
use crate::folder::{RowNames, RunFolder};

/// The side of a thumbnail, in pixels.
const THUMBNAIL: u16 = 160;

impl Runs {
    /// Takes the photos in a folder or a table as the test rows. They may lack some of the runs' classes.
    pub fn with_test_photos(mut self, path: &Path) -> Result<Self> {
        let mut notes = Vec::new();
        let listed =
            Photos::new(path, 1).labelled_files(self.first().class_names(), |progress| {
                if let Progress::Note(line) | Progress::Warning(line) = progress {
                    notes.push(line.to_owned());
                }
                ControlFlow::Continue(())
            })?;
        let (files, labels) = listed.into_iter().unzip();
        self.photos = Some(NewPhotos {
            source: path.display().to_string(),
            files,
            labels,
            notes,
        });
        Ok(self)
    }

    /// Whether `path` holds, or lies inside, the folder or table that a run was trained from.
    pub fn shares_photos_with(&self, path: &Path) -> bool {
        let Ok(path) = path.canonicalize() else {
            return false;
        };
        let own = self.runs.iter().filter_map(RunFolder::data_path);
        own.filter_map(|own| own.canonicalize().ok())
            .any(|own| own.starts_with(&path) || path.starts_with(own))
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
        self.add_thumbnails_from(Path::new(""), evaluation);
    }

    fn add_thumbnails_from(&self, folder: &Path, evaluation: &mut Evaluation) {
        let framing = self.first().preprocessing().framing();
        let mistakes = evaluation.surest_mistakes.iter_mut();
        for shown in mistakes.chain(&mut evaluation.doubtful_labels) {
            shown.thumbnail = framing.thumbnail(&folder.join(&shown.name), THUMBNAIL).ok();
        }
    }

    /// The evaluation for the page of a fit, on its test rows. A probe's photos have their stored names.
    pub fn evaluate_fit(&self, rule: Option<Fitted<Rule>>) -> Result<Evaluation> {
        let run = self.first();
        let rows = if run.is_probe() {
            run.row_names(Split::Test)?
        } else {
            RowNames {
                folder: PathBuf::new(),
                names: self.image_files(Split::Test)?.unwrap_or_default(),
            }
        };
        let mut input = self.input(Split::Test, Sampling::default())?;
        input.identifiers.push(("file".into(), rows.names));
        let request = EvaluateRequest {
            rule,
            ..EvaluateRequest::default()
        };
        let mut evaluation = request.run(&input)?;
        if run.is_on_photos() {
            self.add_thumbnails_from(&rows.folder, &mut evaluation);
        }
        Ok(evaluation)
    }
}
