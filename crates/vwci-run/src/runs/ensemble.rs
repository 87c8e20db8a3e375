//! Several runs as one deep ensemble, from what they have stored.

use candle_core::{Device, Tensor};
use serde::Deserialize;
use vwci_data::Split;
use vwci_metrics::Predictions;
use vwci_models::mean_logits;

use crate::classifier::check_alike;
use crate::folder::RunFolder;
use crate::{Error, Result};

/// The keys of a recipe that choose its rows.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Choice {
    data: Option<String>,
    test_size: Option<usize>,
    train_size: Option<usize>,
    val_fraction: Option<f64>,
}

/// The mean of the stored single-shot predictions of `first` and the `others`, which must have been made
/// on the same validation or test rows.
pub(super) fn stored_predictions(
    first: &RunFolder,
    others: &[RunFolder],
    split: Split,
) -> Result<Predictions> {
    if others.is_empty() && first.is_probe() {
        return first.predictions(split);
    }
    for other in others {
        check_alike(first, other)?;
    }
    let mut logits = first.logits(split)?;
    let labels = first.labels(split)?;
    for other in others {
        if other.labels(split)? != labels || !have_same_images(first, other, split)? {
            let difference = format!("{} rows", adjective(split));
            return Err(Error::unlike(first.path(), other.path(), &difference));
        }
        logits.extend(other.logits(split)?);
    }
    let shape = (1 + others.len(), labels.len(), first.class_names().len());
    let mean = mean_logits(&Tensor::from_vec(logits, shape, &Device::Cpu)?)?;
    first.labelled(mean.flatten_all()?.to_vec1()?, &labels, &[])
}

fn have_same_images(first: &RunFolder, other: &RunFolder, split: Split) -> Result<bool> {
    let ours: Choice = first.settings("recipe")?;
    let theirs: Choice = other.settings("recipe")?;
    let is_same_choice = match split {
        Split::Test => ours.test_size == theirs.test_size,
        _ => ours.train_size == theirs.train_size && ours.val_fraction == theirs.val_fraction,
    };
    let is_same_stamp = first.manifest().data == other.manifest().data;
    Ok(is_same_stamp || (ours.data == theirs.data && is_same_choice))
}

/// What messages call a split's rows.
pub(super) fn adjective(split: Split) -> &'static str {
    match split {
        Split::Train => "training",
        Split::Validation => "validation",
        Split::Test => "test",
    }
}
