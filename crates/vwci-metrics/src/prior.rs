//! Class shares that have changed, and decisions whose mistakes cost more or less.

use std::sync::Arc;

use rayon::prelude::*;

use crate::error::{check_lengths, check_setting};
use crate::math::{add_scaled, dot};
use crate::predictions::{RowSource, Table};
use crate::{Predictions, Result, ScoreKind};

/// Allows for shares that were written with three decimals.
const SUM_TOLERANCE: f64 = 0.002;
const MAX_ROUNDS: usize = 500;
/// Rows in a task. A fixed number keeps the sums from depending on the threads.
const CHUNK: usize = 4096;

impl Predictions {
    /// Each class's mean probability: the class shares that the scores assume.
    pub fn mean_probabilities(&self) -> Result<Vec<f64>> {
        let table = self.table("a prior")?;
        let mass = self.total_weight();
        Ok(table.fold_rows(
            self.rows(),
            || vec![0.0; table.classes],
            |means, row, probabilities| {
                table.probabilities(row, probabilities);
                add_scaled(means, self.outcomes()[row].weight / mass, probabilities);
            },
            |means, more| add_scaled(means, 1.0, &more),
        ))
    }

    /// The predictions for a world whose class shares are `new`, where the scores assume `old`. By
    /// Bayes' rule, each probability is multiplied by new / old. Each class must look as it did.
    ///
    /// ```
    /// let rows = vwci_metrics::Predictions::from_probabilities(vec![0.25, 0.75], 2, &[0])?;
    /// let rare = rows.with_prior(&[0.5, 0.5], &[0.9, 0.1])?;
    /// assert!((rare.probabilities(0)?[1] - 0.25).abs() < 1e-12);
    /// # Ok::<(), vwci_metrics::Error>(())
    /// ```
    pub fn with_prior(&self, old: &[f64], new: &[f64]) -> Result<Self> {
        let original = self.table("a prior")?.clone();
        self.check_prior(old)?;
        self.check_prior(new)?;
        let shifts = old
            .iter()
            .zip(new)
            .map(|(&old, &new)| ratio(old, new).ln())
            .collect();
        self.with_table(Table {
            classes: original.classes,
            source: Arc::new(Shifted { original, shifts }),
            kind: ScoreKind::Logits,
        })
    }

    /// The class shares of these rows, from their calibrated scores alone, which assume the shares
    /// `old`. It maximises their likelihood by expectation and maximisation (Saerens et al., 2002).
    /// One made-up row for each class keeps the estimate from a few rows near `old`.
    pub fn estimate_prior(&self, old: &[f64]) -> Result<Vec<f64>> {
        let table = self.table("a prior")?;
        let classes = self.classes();
        self.check_prior(old)?;
        let mut scores = vec![0.0; self.rows() * classes];
        let rows = scores.par_chunks_mut(classes).enumerate();
        rows.for_each(|(row, out)| table.probabilities(row, out));
        let mut prior = old.to_vec();
        for _ in 0..MAX_ROUNDS {
            let ratios: Vec<_> = old
                .iter()
                .zip(&prior)
                .map(|(&old, &new)| ratio(old, new))
                .collect();
            let parts = scores.par_chunks(CHUNK * classes).map(|rows| {
                let mut sums = vec![0.0; classes];
                for row in rows.chunks(classes) {
                    add_scaled(&mut sums, 1.0 / dot(row, &ratios).max(1e-300), row);
                }
                sums
            });
            let mut counts: Vec<_> = old.iter().map(|share| share * classes as f64).collect();
            for sums in parts.collect::<Vec<_>>() {
                (0..classes).for_each(|class| counts[class] += sums[class] * ratios[class]);
            }
            let all = counts.iter().sum::<f64>();
            let mut moved = 0.0;
            for (share, count) in prior.iter_mut().zip(counts) {
                moved += (std::mem::replace(share, count / all) - count / all).abs();
            }
            if moved < 1e-6 {
                break;
            }
        }
        Ok(prior)
    }

    /// Each row's decision of least expected cost, and that cost. `costs` has a row for each true
    /// class, with the cost of each decision. Of equal decisions, the first is taken.
    pub fn decide(&self, costs: &[Vec<f64>]) -> Result<Vec<(usize, f64)>> {
        let table = self.table("a decision by cost")?;
        check_lengths(costs.len(), "rows of costs", table.classes, "classes")?;
        let decisions = costs[0].len();
        check_setting(decisions > 0, "the number of decisions", 0.0, "at least 1")?;
        for row in costs {
            check_lengths(row.len(), "costs in one row", decisions, "in the first")?;
            row.iter().try_for_each(|&cost| {
                check_setting(cost.is_finite(), "a cost", cost, "a finite number")
            })?;
        }
        let decide = |found: &mut Vec<_>, row, probabilities: &mut [f64]| {
            table.probabilities(row, probabilities);
            let mut expected = vec![0.0; decisions];
            for (&probability, costs) in probabilities.iter().zip(costs) {
                add_scaled(&mut expected, probability, costs);
            }
            found.extend(
                expected
                    .into_iter()
                    .enumerate()
                    .min_by(|a, b| a.1.total_cmp(&b.1)),
            );
        };
        Ok(table.fold_rows(self.rows(), Vec::new, decide, Vec::extend))
    }

    fn check_prior(&self, prior: &[f64]) -> Result<()> {
        check_lengths(
            prior.len(),
            "share(s) in the prior",
            self.classes(),
            "classes",
        )?;
        for &share in prior {
            check_setting(
                (0.0..=1.0).contains(&share),
                "a share in the prior",
                share,
                "from 0 to 1",
            )?;
        }
        let sum = (prior.iter().sum::<f64>() * 1e6).round() / 1e6;
        check_setting(
            (sum - 1.0).abs() <= SUM_TOLERANCE,
            "the sum of the prior",
            sum,
            "1",
        )
    }
}

/// Scores that have never given a class any probability say nothing about it.
fn ratio(old: f64, new: f64) -> f64 {
    new / old.max(1e-12)
}

struct Shifted {
    original: Table,
    shifts: Vec<f64>,
}

impl RowSource for Shifted {
    fn fill(&self, row: usize, out: &mut [f64]) {
        self.original.logits(row, out);
        add_scaled(out, 1.0, &self.shifts);
    }
}
