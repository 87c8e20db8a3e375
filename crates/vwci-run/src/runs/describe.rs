//! What results and saved files say of the runs behind some predictions.

use vwci_data::Split;
use vwci_eval::number::counted;
use vwci_eval::{Averaging, Input};
use vwci_metrics::Predictions;

use super::ensemble::adjective;
use super::open::Runs;

impl Runs {
    pub(super) fn describe(
        &self,
        predictions: Predictions,
        split: Split,
        passes: Option<usize>,
    ) -> Input {
        let first = self.first();
        let runs = self.runs.len();
        let mean = match passes {
            Some(passes) => Some(format!("the mean of {passes} passes")),
            None => (runs > 1).then(|| "the ensemble's mean".into()),
        };
        let is_cross_validated = first.is_probe()
            && (split == Split::Validation || !first.has_test_rows())
            && self.new_rows(split).is_none();
        let kind = if is_cross_validated {
            "cross-validated"
        } else {
            adjective(split)
        };
        let folders: Vec<_> = self
            .runs
            .iter()
            .map(|run| run.path().to_string_lossy())
            .collect();
        let scores = mean.as_deref().unwrap_or("single-shot logits");
        let noun = format!("{kind} row");
        let mut input = Input::described(folders.join(" + "), predictions, &noun, scores);
        input.is_cross_validated = is_cross_validated;

        let photos = if let Some(new) = self.new_rows(split) {
            input.notes.clone_from(&new.notes);
            input.warnings.clone_from(&new.warnings);
            Some((new.noun.to_owned(), &*new.source))
        } else {
            let data = first.data_name().filter(|_| first.is_on_photos());
            data.map(|data| (format!("{kind} photo"), data))
        };
        if let Some((noun, data)) = photos {
            let photos = counted(input.predictions.rows(), &noun);
            let classes = input.predictions.classes();
            let by = mean.map(|mean| format!(", by {mean}")).unwrap_or_default();
            input.description = format!(
                "{}: {photos} from {data}, {classes} classes{by}.",
                input.source
            );
            input.noun = self.new_rows(split).map_or("photo", |new| new.noun);
        }
        input.model = self.model();
        input.averaging = Some(Averaging { runs, passes });
        if runs > 1 {
            input.name = format!("ensemble of {runs}");
        }
        input
    }
}
