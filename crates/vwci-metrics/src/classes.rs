//! Which classes are taken for which, and the figures of two classes.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::error::check_setting;
use crate::{Predictions, Result};

/// The rows of one class that were taken for another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confusion {
    /// The true class.
    pub label: usize,
    /// The class that was predicted.
    pub predicted: usize,
    /// The number of such rows.
    pub rows: usize,
    /// Their share of the true class's rows.
    pub share: f64,
}

impl Predictions {
    /// Every confusion that occurs, the commonest first.
    pub fn confusions(&self) -> Vec<Confusion> {
        let mut labelled = HashMap::<_, f64>::new();
        let mut pairs = HashMap::<_, (usize, f64)>::new();
        for row in self.outcomes().iter().filter(|row| row.weight > 0.0) {
            *labelled.entry(row.label()).or_default() += row.weight;
            if !row.is_correct() {
                let (rows, mass) = pairs.entry((row.label(), row.predicted())).or_default();
                *rows += 1;
                *mass += row.weight;
            }
        }
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.sort_by(|(a, (_, ours)), (b, (_, theirs))| theirs.total_cmp(ours).then(a.cmp(b)));
        let describe = |((label, predicted), (rows, mass))| Confusion {
            label,
            predicted,
            rows,
            share: mass / labelled[&label],
        };
        pairs.into_iter().map(describe).collect()
    }

    /// For two classes, the same rows as if each predicted class 1, with that class's probability as
    /// its confidence. Their accuracy is the share of class 1, and their ECE that of its probability.
    pub fn positive_class(&self) -> Result<Self> {
        let classes = self.classes();
        check_setting(
            classes == 2,
            "the number of classes",
            classes as f64,
            "2 for positive-class ECE",
        )?;
        let table = self.table("").ok();
        let probability = |row: usize, confidence: f64| match table {
            Some(table) => {
                let mut both = [0.0; 2];
                table.probabilities(row, &mut both);
                both[1]
            }
            None if self.outcomes()[row].predicted == 1 => confidence,
            None => 1.0 - confidence,
        };
        Ok(self.with_confidences(probability).predicting(1))
    }

    /// The chance that a right row is more confident than a wrong one, with ties counting ½, if there
    /// are both. Of [`Self::positive_class`], it is the area under the ROC curve.
    pub fn confidence_auroc(&self) -> Option<f64> {
        let mut right = 0.0;
        let mut wrong = 0.0;
        let mut wins = 0.0;
        for tied in self.sorted_confidences().chunk_by(|a, b| a.0 == b.0) {
            let mass = |is_right| {
                tied.iter()
                    .filter(|row| row.1 == is_right)
                    .map(|row| row.2)
                    .sum::<f64>()
            };
            wins += mass(true) * (wrong + mass(false) / 2.0);
            right += mass(true);
            wrong += mass(false);
        }
        (right * wrong > 0.0).then(|| wins / (right * wrong))
    }
}
