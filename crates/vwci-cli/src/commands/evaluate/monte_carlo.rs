//! What Monte Carlo inference adds to an evaluation. Field names are JSON keys.

use std::path::Path;

use anyhow::Result;
use candle_core::{Device, Tensor};
use serde::Serialize;
use vwci_metrics::{Predictions, Summary};
use vwci_report::Table;
use vwci_report::number::{count, decimal, percent};
use vwci_train::MonteCarlo;

use crate::input::Uncertainty;
use crate::{output, save};

/// Of the one table that is never calibrated.
pub const HEADING: &str = "Rows by normalised variance";
const GROUPS: usize = 10;
const MOST_COVARIANCE_BYTES: usize = 2 << 30;

#[derive(Serialize)]
pub struct Passes {
    passes: usize,
    /// Before any calibrator, as is all that follows.
    single_shot: Summary,
    mean_alpha: f64,
    mean_entropy: f64,
    mean_mutual_information: f64,
    /// The trace of the covariance.
    mean_total_variance: f64,
    by_variance: Vec<Group>,
}

/// A tenth of the rows, by normalised variance, with their single-shot figures.
#[derive(Serialize)]
struct Group {
    rows: usize,
    alpha: f64,
    highest_alpha: f64,
    /// The share of the rows in this group and those before it.
    coverage: f64,
    accuracy: f64,
    confidence: f64,
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

impl Passes {
    pub fn measure(
        passes: usize,
        found: &Uncertainty,
        single_shot: &Predictions,
        bins: usize,
    ) -> Result<Self> {
        Ok(Self {
            passes,
            single_shot: single_shot.summary(bins)?,
            mean_alpha: mean(found.alpha.iter().copied()),
            mean_entropy: mean(found.entropy.iter().copied()),
            mean_mutual_information: mean(found.mutual_information.iter().copied()),
            mean_total_variance: mean(found.total_variance.iter().copied()),
            by_variance: group(&found.alpha, single_shot),
        })
    }

    pub fn table(&self) -> Table {
        let mut table = Table::new([
            "Normalised variance",
            "Rows",
            "Coverage",
            "Single-shot accuracy",
            "Confidence",
        ]);
        for group in &self.by_variance {
            let labels = [
                format!("up to {}", decimal(group.highest_alpha)),
                count(group.rows),
            ];
            table.row(
                labels
                    .into_iter()
                    .chain([group.coverage, group.accuracy, group.confidence].map(percent)),
            );
        }
        table
    }

    pub fn finding(&self) -> String {
        format!(
            "Over {} passes, the mean normalised variance is {}, the entropy {} and the mutual information {}. \
             One plain pass has accuracy {}, ECE {} and NLL {}.",
            self.passes,
            decimal(self.mean_alpha),
            decimal(self.mean_entropy),
            decimal(self.mean_mutual_information),
            percent(self.single_shot.accuracy),
            decimal(self.single_shot.ece),
            decimal(self.single_shot.nll),
        )
    }
}

fn group(alpha: &[f64], single_shot: &Predictions) -> Vec<Group> {
    let mut rows = Vec::from_iter(alpha.iter().copied().zip(single_shot.outcomes()));
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    let groups = GROUPS.min(rows.len());
    let group = |index: usize| {
        let end = (index + 1) * rows.len() / groups;
        let own = &rows[index * rows.len() / groups..end];
        Group {
            rows: own.len(),
            alpha: mean(own.iter().map(|row| row.0)),
            highest_alpha: rows[end - 1].0,
            coverage: end as f64 / rows.len() as f64,
            accuracy: mean(own.iter().map(|row| row.1.is_correct().into())),
            confidence: mean(own.iter().map(|row| row.1.confidence())),
        }
    };
    (0..groups).map(group).collect()
}

/// Each row's mean and covariance, on their way to a file.
#[derive(Default)]
pub struct Moments {
    mean: Vec<f64>,
    covariance: Vec<f32>,
}

impl Moments {
    pub fn for_rows(rows: usize, classes: usize) -> Result<Self> {
        let bytes = rows.saturating_mul(classes * classes * size_of::<f32>());
        if bytes > MOST_COVARIANCE_BYTES {
            return Err(output::usage(format_args!(
                "the covariances of {} rows of {classes} classes take {:.1} GiB, and --save-passes writes at most {}",
                count(rows),
                bytes as f64 / f64::from(1 << 30),
                MOST_COVARIANCE_BYTES >> 30,
            )));
        }
        Ok(Self::default())
    }

    pub fn push(&mut self, row: &MonteCarlo) {
        self.mean.extend(&row.mean);
        self.covariance
            .extend(row.covariance().into_iter().map(|value| value as f32));
    }

    pub fn write(self, path: &Path, found: &Uncertainty, labels: &[u32]) -> Result<()> {
        let (rows, classes) = (labels.len(), self.mean.len() / labels.len());
        let vector = |values: &[f64]| Tensor::new(values, &Device::Cpu);
        let labels = labels.iter().map(|&label| i64::from(label));
        let tensors = [
            (
                "mean",
                Tensor::from_vec(self.mean, (rows, classes), &Device::Cpu)?,
            ),
            (
                "covariance",
                Tensor::from_vec(self.covariance, (rows, classes, classes), &Device::Cpu)?,
            ),
            ("alpha", vector(&found.alpha)?),
            ("entropy", vector(&found.entropy)?),
            ("mutual_information", vector(&found.mutual_information)?),
            ("labels", Tensor::from_iter(labels, &Device::Cpu)?),
        ];
        let version = [("vwci_passes_format".to_owned(), "1".to_owned())];
        let bytes = safetensors::serialize(tensors, Some(version.into()))?;
        save::stream(path, |file| Ok(file.write_all(&bytes)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_tenths_in_order_of_variance() {
        // The last of 20 rows has the lowest variance, and only the last three are right.
        let alpha = Vec::from_iter((0..20).rev().map(|rank| f64::from(rank) / 20.0));
        let labels = [[1; 17].as_slice(), &[0; 3]].concat();
        let rows = Predictions::from_probabilities([0.75, 0.25].repeat(20), 2, &labels).unwrap();
        let groups = group(&alpha, &rows);
        let figures = |group: &Group| {
            [
                group.alpha,
                group.highest_alpha,
                group.coverage,
                group.accuracy,
                group.confidence,
            ]
        };
        assert_eq!(groups.len(), 10);
        assert_eq!(figures(&groups[0]), [0.025, 0.05, 0.1, 1.0, 0.75]);
        assert_eq!(figures(&groups[1]), [0.125, 0.15, 0.2, 0.5, 0.75]);
    }
}
