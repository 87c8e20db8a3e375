//! What is recorded about each epoch.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

/// One finished epoch. Its training figures are taken with masks and augmentation on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// The epoch's number, from 1.
    pub epoch: usize,
    /// The learning rate of its last step.
    pub lr: f64,
    /// The mean training loss.
    pub loss: f64,
    /// The share of training rows that the first pass got right.
    pub accuracy: f64,
    /// The mean α, for a loss that has one.
    pub mean_alpha: Option<f64>,
    /// The time it took, without validation.
    pub seconds: f64,
    /// Single-shot accuracy on the validation rows, if there are any.
    pub val_accuracy: Option<f64>,
    /// ECE on the validation rows.
    pub val_ece: Option<f64>,
    /// NLL on the validation rows.
    pub val_nll: Option<f64>,
}

pub(crate) fn to_csv(history: &[Epoch]) -> String {
    let mut csv =
        "epoch,lr,loss,accuracy,mean_alpha,seconds,val_accuracy,val_ece,val_nll\n".to_owned();
    for row in history {
        csv += &row.epoch.to_string();
        for cell in [
            Some(row.lr),
            Some(row.loss),
            Some(row.accuracy),
            row.mean_alpha,
            Some(row.seconds),
            row.val_accuracy,
            row.val_ece,
            row.val_nll,
        ] {
            csv.push(',');
            if let Some(value) = cell {
                let _ = write!(csv, "{}", value as f32);
            }
        }
        csv.push('\n');
    }
    csv
}
