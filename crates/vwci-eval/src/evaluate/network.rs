//! Figures that take a network and not only its stored predictions. `vwci-train` runs the network.

use serde::{Deserialize, Serialize};
use vwci_metrics::{Predictions, Result, Summary};

use super::ood::Detection;

const GROUPS: usize = 10;

/// The figures with the masks on, and on damaged or unfamiliar images.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NetworkFigures {
    /// How far the passes of Monte Carlo inference disagreed.
    pub monte_carlo: Option<MonteCarloFigures>,
    /// The figures for each kind and strength of corruption.
    pub corruptions: Vec<Corrupted>,
    /// The figures for each strength of the fast gradient sign method.
    pub fgsm: Vec<Attacked>,
    /// The figures for each set of unfamiliar images.
    pub unfamiliar: Vec<UnfamiliarSet>,
    /// The time that the networks took over the clean rows, if they were run.
    pub inference_seconds: Option<f64>,
}

impl NetworkFigures {
    /// Adds the figures under one corruption.
    pub fn add_corrupted(&mut self, corruption: String, strength: usize, summary: Summary) {
        self.corruptions.push(Corrupted {
            corruption,
            strength,
            summary,
        });
    }

    /// Adds the figures under one attack.
    pub fn add_attacked(&mut self, levels: u8, summary: Summary) {
        self.fgsm.push(Attacked { levels, summary });
    }
}

/// The figures on corrupted images.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Corrupted {
    /// The kind of corruption.
    pub corruption: String,
    /// Its strength, from 1 to 5.
    pub strength: usize,
    /// The basic figures.
    #[serde(flatten)]
    pub summary: Summary,
}

/// The figures on images under the fast gradient sign method.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attacked {
    /// How far each byte was moved, out of 255.
    pub levels: u8,
    /// The basic figures.
    #[serde(flatten)]
    pub summary: Summary,
}

/// The figures on images of none of the classes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnfamiliarSet {
    /// Their name.
    pub images: String,
    /// Their number.
    pub rows: usize,
    /// The model's mean confidence on them.
    pub mean_confidence: f64,
    /// How well each score tells them from the familiar images.
    pub ood: Vec<Detection>,
}

/// Means over the rows of how far the passes disagreed. No calibrator is applied to these.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MonteCarloFigures {
    /// The number of passes.
    pub passes: usize,
    /// The basic figures of one plain pass.
    pub single_shot: Summary,
    /// The normalised variance, α.
    pub mean_alpha: f64,
    /// The name of the rule that made α. Each has its own scale.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alpha_rule: Option<String>,
    /// The entropy of the passes' mean.
    pub mean_entropy: f64,
    /// That entropy less the passes' own.
    pub mean_mutual_information: f64,
    /// The trace of the covariance.
    pub mean_total_variance: f64,
    /// Each tenth of the rows, by rising α.
    pub by_variance: Vec<VarianceGroup>,
}

/// A tenth of the rows, with their single-shot figures.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VarianceGroup {
    /// The number of rows.
    pub rows: usize,
    /// Their mean α.
    pub alpha: f64,
    /// Their highest α.
    pub highest_alpha: f64,
    /// The share of all rows in this group and those before it.
    pub coverage: f64,
    /// Their accuracy.
    pub accuracy: f64,
    /// Their mean confidence.
    pub confidence: f64,
}

impl MonteCarloFigures {
    /// Summarises each row's α, entropy, mutual information and total variance.
    pub fn new(
        passes: usize,
        statistics: [&[f64]; 4],
        single_shot: &Predictions,
        bins: usize,
    ) -> Result<Self> {
        let [
            mean_alpha,
            mean_entropy,
            mean_mutual_information,
            mean_total_variance,
        ] = statistics.map(|values| mean(values.iter().copied()));
        Ok(Self {
            passes,
            single_shot: single_shot.summary(bins)?,
            mean_alpha,
            alpha_rule: None,
            mean_entropy,
            mean_mutual_information,
            mean_total_variance,
            by_variance: group(statistics[0], single_shot),
        })
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn group(alpha: &[f64], single_shot: &Predictions) -> Vec<VarianceGroup> {
    let mut rows: Vec<_> = alpha.iter().copied().zip(single_shot.outcomes()).collect();
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    let groups = GROUPS.min(rows.len());
    let group = |index: usize| {
        let end = (index + 1) * rows.len() / groups;
        let own = &rows[index * rows.len() / groups..end];
        VarianceGroup {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_tenths_in_order_of_variance() {
        // The last of 20 rows has the lowest variance, and only the last three are right.
        let alpha: Vec<_> = (0..20).rev().map(|rank| f64::from(rank) / 20.0).collect();
        let labels = [[1; 17].as_slice(), &[0; 3]].concat();
        let rows = Predictions::from_probabilities([0.75, 0.25].repeat(20), 2, &labels).unwrap();
        let groups = group(&alpha, &rows);
        let figures = |group: &VarianceGroup| {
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
