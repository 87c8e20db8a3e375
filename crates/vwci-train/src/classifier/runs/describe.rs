//! What results and saved files say of the runs behind some predictions.

use vwci_eval::number::counted;
use vwci_eval::{Averaging, Input, fingerprint};
use vwci_metrics::Predictions;

use super::open::Runs;
use crate::Rows;
use crate::folder::Split;

impl Runs {
    /// What tells these runs from any others, wherever they are kept: a digest of their test logits.
    pub fn model(&self) -> Option<String> {
        let logits = self
            .runs
            .iter()
            .map(|run| Some(run.arrays(Split::Test).ok()?.0));
        let logits = logits.collect::<Option<Vec<_>>>()?;
        Some(fingerprint(
            logits.iter().flatten().map(|logit| logit.to_bits().into()),
        ))
    }

    pub(super) fn describe(
        &self,
        predictions: Predictions,
        rows: Rows,
        passes: Option<usize>,
    ) -> Input {
        let (runs, first) = (self.runs.len(), &self.runs[0]);
        let mean = match passes {
            Some(passes) => Some(format!("the mean of {passes} passes")),
            None => (runs > 1).then(|| "the ensemble's mean".into()),
        };
        let folders = Vec::from_iter(self.runs.iter().map(|run| run.path().to_string_lossy()));
        let scores = mean.as_deref().unwrap_or("single-shot logits");
        let is_cross_validated =
            first.is_probe() && (rows == Rows::Validation || !first.has_test_rows());
        let noun = |is_photo| match is_cross_validated && self.new_photos(rows).is_none() {
            true if is_photo => "cross-validated photo",
            true => "cross-validated row",
            false => rows.noun(is_photo),
        };
        let mut input = Input::described(folders.join(" + "), predictions, noun(false), scores);
        let photos = match self.new_photos(rows) {
            Some(new) => {
                input.notes.clone_from(&new.notes);
                Some(("photo", &*new.source))
            }
            None => first
                .recipe()
                .data
                .as_deref()
                .filter(|_| first.is_on_photos())
                .map(|data| (noun(true), data)),
        };
        if let Some((noun, data)) = photos {
            let (photos, classes) = (
                counted(input.predictions.rows(), noun),
                input.predictions.classes(),
            );
            let by = mean.map(|mean| format!(", by {mean}")).unwrap_or_default();
            input.description = format!(
                "{}: {photos} from {data}, {classes} classes{by}.",
                input.source
            );
            input.noun = "photo";
        }
        (input.model, input.averaging) = (self.model(), Some(Averaging { runs, passes }));
        if runs > 1 {
            input.name = format!("ensemble of {runs}");
        }
        input
    }
}
