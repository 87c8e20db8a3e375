//! The files behind the rows of runs.

use std::path::{Path, PathBuf};

use vwci_data::Split;
use vwci_eval::{EvaluateRequest, Evaluation, Fitted, Input, Shown};
use vwci_metrics::Rule;

use super::open::Runs;
use super::predictions::Sampling;
use crate::Result;

/// The side of a thumbnail, in pixels.
const THUMBNAIL: u16 = 160;

impl Runs {
    /// What each of some rows is called: its file, or its name among a probe's features. The images of a
    /// benchmark set have no names.
    pub fn image_files(&self, split: Split) -> Result<Option<Vec<String>>> {
        let run = self.first();
        let files: Vec<PathBuf> = if let Some(photos) = self.new_rows(split) {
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
