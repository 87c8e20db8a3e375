//! Several runs as one deep ensemble, from what they have stored.

use candle_core::{Device, Tensor};
use vwci_metrics::Predictions;
use vwci_models::mean_logits;

use crate::folder::Split;
use crate::{Error, Result, Rows, RunFolder};

/// The mean of the stored single-shot predictions of one or more runs: a deep ensemble's. They must
/// have been made on the same validation or test rows; those on the training rows are not stored.
pub fn ensemble_predictions(runs: &[RunFolder], rows: Rows) -> Result<Predictions> {
    let Some(first) = runs.first() else {
        return Err(Error::setting("the number of runs", &0, "at least 1"));
    };
    let (split, what) = match rows {
        Rows::Test => (Split::Test, "test rows"),
        Rows::Validation => (Split::Validation, "validation rows"),
        Rows::Train => {
            return Err(Error::setting(
                "rows",
                &rows,
                "stored ones: validation or test",
            ));
        }
    };
    if let Some(run) = runs
        .iter()
        .find(|run| rows == Rows::Validation && run.manifest.data.val_rows == 0)
    {
        return Err(run.no_validation());
    }
    if let [run] = runs
        && run.is_probe()
    {
        return run.predictions(split);
    }
    runs.iter()
        .try_for_each(|run| run.check_trained("place in an ensemble"))?;
    let (mut logits, labels) = first.arrays(split)?;
    for other in &runs[1..] {
        let (more, its_labels) = other.arrays(split)?;
        let (ours, theirs) = (first.recipe(), other.recipe());
        let same_choice = match rows {
            Rows::Test => ours.test_size == theirs.test_size,
            _ => (ours.train_size, ours.val_fraction) == (theirs.train_size, theirs.val_fraction),
        };
        let same_images =
            first.manifest.data == other.manifest.data || (ours.data == theirs.data && same_choice);
        first.check_alike(other, (same_images && its_labels == labels, what))?;
        logits.extend(more);
    }
    let shape = (runs.len(), labels.len(), first.class_names().len());
    let mean = mean_logits(&Tensor::from_vec(logits, shape, &Device::Cpu)?)?;
    first.labelled(mean.flatten_all()?.to_vec1()?, &labels, &[])
}

impl RunFolder {
    /// Refuses a partner for an ensemble that has other classes, or fails a further test.
    pub(crate) fn check_alike(
        &self,
        other: &Self,
        (alike, what): (bool, &'static str),
    ) -> Result<()> {
        let checks = [
            (self.class_names() == other.class_names(), "classes"),
            (alike, what),
        ];
        match checks.into_iter().find(|(alike, _)| !alike) {
            Some((_, difference)) => Err(Error::Unlike {
                first: self.path().into(),
                other: other.path().into(),
                difference,
            }),
            None => Ok(()),
        }
    }
}
