//! Split conformal prediction: sets of classes that hold the label with a chosen probability.
//!
//! Each class of a row gets a score, and the set holds the classes whose score is at most a
//! threshold: the ⌈(N + 1)(1 − miscoverage)⌉-th smallest score of the true classes of N held-out
//! rows. If those and a new row are exchangeable, its set misses with at most that probability.

mod json;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{check_lengths, check_no_nan, check_setting, find_by_name};
use crate::math::{first_index_of, max};
use crate::{Error, Predictions, Result, ScoreKind, Scores};

/// How a class is scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConformalMethod {
    /// 1 − its probability. This gives the smallest sets on average.
    Threshold,
    /// The probability of the likelier classes, plus a random share of its own (Romano et al.,
    /// 2020). Hard rows get larger sets.
    Aps,
    /// APS plus a penalty for low ranks, which keeps sets short (Angelopoulos et al., 2021).
    Raps,
}

impl ConformalMethod {
    /// Every method.
    pub fn all() -> &'static [Self] {
        &[Self::Threshold, Self::Aps, Self::Raps]
    }

    /// The name on the command line and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Threshold => "threshold",
            Self::Aps => "aps",
            Self::Raps => "raps",
        }
    }
}

impl fmt::Display for ConformalMethod {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for ConformalMethod {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        find_by_name("conformal method", text, Self::all(), Self::name)
    }
}

/// The score up to which a class belongs in the set.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConformalThreshold {
    /// The number of held-out rows.
    pub rows: usize,
    /// The place of `value` among their scores, from 1.
    pub rank: usize,
    /// The threshold; infinite if [`Self::is_trivial`], which JSON writes as `null`.
    #[serde(deserialize_with = "infinite_if_null")]
    pub value: f64,
}

fn infinite_if_null<'de, D: serde::Deserializer<'de>>(value: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(value)?.unwrap_or(f64::INFINITY))
}

impl ConformalThreshold {
    /// The threshold for any held-out scores that are higher for worse guesses.
    pub fn from_scores(mut scores: Vec<f64>, miscoverage: f64) -> Result<Self> {
        let valid = miscoverage > 0.0 && miscoverage < 1.0;
        check_setting(
            valid,
            "the miscoverage",
            miscoverage,
            "between 0 and 1, such as 0.1 for 90% coverage",
        )?;
        check_no_nan(&scores)?;
        let rows = scores.len();
        // 25 × (1 − 0.44) rounds to just above 14, and must not become 15.
        let coverage = 1.0 - miscoverage - 4.0 * f64::EPSILON;
        let rank = (((rows + 1) as f64 * coverage).ceil() as usize).max(1);
        let value = if rank > rows {
            f64::INFINITY
        } else {
            *scores.select_nth_unstable_by(rank - 1, f64::total_cmp).1
        };
        Ok(Self { rows, rank, value })
    }

    /// Whether there were too few rows for the coverage, so that every set holds every class.
    /// Tell the user when this is so.
    pub fn is_trivial(&self) -> bool {
        self.rank > self.rows
    }
}

/// A conformal method with its settings.
///
/// ```
/// use vwci_metrics::{ConformalMethod, ConformalPlan, Predictions, ScoreKind};
///
/// let held_out = Predictions::from_probabilities([0.6, 0.3, 0.1].repeat(30), 3, &[0, 0, 1].repeat(10))?;
/// let conformal = ConformalPlan::new(ConformalMethod::Threshold, 0.1).fit(&held_out)?;
/// let sets = conformal.sets(ScoreKind::Probabilities, vec![0.4, 0.1, 0.5], 3)?;
/// assert_eq!(sets, [[2, 0]]);
/// # Ok::<(), vwci_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct ConformalPlan {
    method: ConformalMethod,
    miscoverage: f64,
    randomised: bool,
    allow_empty: bool,
    penalty: f64,
    free_ranks: usize,
    seed: u64,
}

impl ConformalPlan {
    /// Sets that miss the label with a probability of at most `miscoverage`.
    pub fn new(method: ConformalMethod, miscoverage: f64) -> Self {
        Self {
            method,
            miscoverage,
            randomised: true,
            allow_empty: false,
            penalty: 0.1,
            free_ranks: 1,
            seed: 0,
        }
    }

    /// Whether APS and RAPS count a random share of a class's own probability (the default) or all
    /// of it, which gives much larger sets. The share depends on the seed and the row's scores, so
    /// a row always gets the same set.
    pub fn randomised(self, randomised: bool) -> Self {
        Self { randomised, ..self }
    }

    /// Whether a set may be empty. By default it holds at least the top label, which can raise the
    /// coverage above what was asked for.
    pub fn allow_empty(self, allow_empty: bool) -> Self {
        Self {
            allow_empty,
            ..self
        }
    }

    /// RAPS adds `penalty` for each rank after the first `free_ranks`. The defaults are 0.1 and 1.
    pub fn rank_penalty(self, penalty: f64, free_ranks: usize) -> Self {
        Self {
            penalty,
            free_ranks,
            ..self
        }
    }

    /// Seeds the random shares, and the halves of [`Self::cross_validate`]. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Finds the threshold on rows that the model and any calibrator have not seen.
    pub fn fit(&self, held_out: &Predictions) -> Result<Conformal> {
        self.check_penalty()?;
        held_out.check_unweighted("a conformal set")?;
        let scores = self.map_rows(held_out, |scores, _, label| scores[label])?;
        let threshold = ConformalThreshold::from_scores(scores, self.miscoverage)?;
        Ok(Conformal {
            plan: *self,
            classes: held_out.classes(),
            class_names: held_out.class_names().map(<[String]>::to_vec),
            threshold,
        })
    }

    /// Fits on each half of the rows and measures the sets of the other half.
    pub fn cross_validate(&self, held_out: &Predictions) -> Result<ConformalSummary> {
        let order = held_out.rows_for_folds(self.seed)?;
        let mut is_first = vec![false; order.len()];
        order[..order.len() / 2]
            .iter()
            .for_each(|&row| is_first[row] = true);
        // Each half keeps the rows' own order, in which their scores lie in memory.
        let half =
            |wanted| held_out.select((0..order.len()).filter(|&row| is_first[row] == wanted));
        let (first, second) = (&half(true)?, &half(false)?);
        let (mut sets, mut trivial) = (Vec::new(), false);
        for (fitted, measured) in [(first, second), (second, first)] {
            let conformal = self.fit(fitted)?;
            sets.extend(conformal.sizes_and_hits(measured)?);
            trivial |= conformal.threshold.is_trivial();
        }
        Ok(ConformalSummary::new(&sets, trivial))
    }

    fn check_penalty(&self) -> Result<()> {
        let valid = self.penalty >= 0.0 && self.penalty.is_finite();
        check_setting(
            valid,
            "the rank penalty",
            self.penalty,
            "a finite number, 0 or more",
        )
    }

    /// `visit(class scores, probabilities, label)` for each row.
    fn map_rows<T: Send>(
        &self,
        predictions: &Predictions,
        visit: impl Fn(&[f64], &[f64], usize) -> T + Sync,
    ) -> Result<Vec<T>> {
        let table = predictions.table("a conformal set")?;
        Ok(table.fold_rows(
            predictions.rows(),
            Vec::new,
            |results, row, probabilities| {
                table.probabilities(row, probabilities);
                results.push(visit(
                    &self.scores(probabilities),
                    probabilities,
                    predictions.outcomes()[row].label(),
                ));
            },
            Vec::extend,
        ))
    }

    fn scores(&self, probabilities: &[f64]) -> Vec<f64> {
        let penalty = match self.method {
            ConformalMethod::Threshold => return probabilities.iter().map(|p| 1.0 - p).collect(),
            ConformalMethod::Aps => 0.0,
            ConformalMethod::Raps => self.penalty,
        };
        let share = if self.randomised {
            self.share(probabilities)
        } else {
            1.0
        };
        let mut scores = vec![0.0; probabilities.len()];
        // Summed from the tail, so that rounding cannot scatter the last class's score around 1.
        let mut less_likely = 0.0;
        for (rank, class) in ranked(probabilities).into_iter().enumerate().rev() {
            let left_out = less_likely + (1.0 - share) * probabilities[class];
            let penalised_ranks = (rank + 1).saturating_sub(self.free_ranks) as f64;
            scores[class] = (1.0 - left_out) + penalty * penalised_ranks;
            less_likely += probabilities[class];
        }
        scores
    }

    fn share(&self, probabilities: &[f64]) -> f64 {
        let mix = |state: u64, p: &f64| fastrand::Rng::with_seed(state ^ p.to_bits()).u64(..);
        fastrand::Rng::with_seed(probabilities.iter().fold(self.seed, mix)).f64()
    }
}

/// The classes from the likeliest down; of equals, the lowest first.
fn ranked(probabilities: &[f64]) -> Vec<usize> {
    let mut classes: Vec<usize> = (0..probabilities.len()).collect();
    classes.sort_by_key(|&class| std::cmp::Reverse(probabilities[class].abs().to_bits()));
    classes
}

/// A fitted maker of conformal sets.
#[derive(Clone, Debug)]
pub struct Conformal {
    plan: ConformalPlan,
    classes: usize,
    class_names: Option<Vec<String>>,
    threshold: ConformalThreshold,
}

/// How conformal sets did on labelled rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConformalSummary {
    /// The number of rows measured.
    pub rows: usize,
    /// The share of sets that hold the label.
    pub coverage: f64,
    /// The mean number of classes in a set.
    pub mean_size: f64,
    /// Whether too few held-out rows made sets hold every class. Tell the user when this is so.
    pub trivial: bool,
}

impl ConformalSummary {
    fn new(sets: &[(usize, bool)], trivial: bool) -> Self {
        let rows = sets.len();
        Self {
            rows,
            coverage: sets.iter().filter(|set| set.1).count() as f64 / rows as f64,
            mean_size: sets.iter().map(|set| set.0).sum::<usize>() as f64 / rows as f64,
            trivial,
        }
    }
}

impl Conformal {
    /// The fitted threshold.
    pub fn threshold(&self) -> ConformalThreshold {
        self.threshold
    }

    /// The number of classes that it was fitted for.
    pub fn classes(&self) -> usize {
        self.classes
    }

    /// The names of those classes, if they had any.
    pub fn class_names(&self) -> Option<&[String]> {
        self.class_names.as_deref()
    }

    /// The set of each of rows × `classes` scores, with the likeliest class first.
    pub fn sets(
        &self,
        kind: ScoreKind,
        scores: impl Into<Scores>,
        classes: usize,
    ) -> Result<Vec<Vec<usize>>> {
        self.sets_of(&Predictions::unlabelled(kind, scores.into(), classes)?)
    }

    /// [`Self::sets`] for predictions. Their labels play no part.
    pub fn sets_of(&self, rows: &Predictions) -> Result<Vec<Vec<usize>>> {
        self.check_classes(rows)?;
        self.plan.map_rows(rows, |scores, probabilities, _| {
            ranked(probabilities)
                .into_iter()
                .filter(self.membership(scores, probabilities))
                .collect()
        })
    }

    /// The coverage and size of the sets of these rows.
    pub fn evaluate(&self, predictions: &Predictions) -> Result<ConformalSummary> {
        Ok(ConformalSummary::new(
            &self.sizes_and_hits(predictions)?,
            self.threshold.is_trivial(),
        ))
    }

    fn sizes_and_hits(&self, predictions: &Predictions) -> Result<Vec<(usize, bool)>> {
        self.check_classes(predictions)?;
        self.plan
            .map_rows(predictions, |scores, probabilities, label| {
                let is_member = self.membership(scores, probabilities);
                (
                    (0..scores.len()).filter(&is_member).count(),
                    is_member(&label),
                )
            })
    }

    fn membership(&self, scores: &[f64], probabilities: &[f64]) -> impl Fn(&usize) -> bool {
        let always =
            (!self.plan.allow_empty).then(|| first_index_of(probabilities, max(probabilities)));
        move |&class| scores[class] <= self.threshold.value || Some(class) == always
    }

    fn check_classes(&self, predictions: &Predictions) -> Result<()> {
        check_lengths(
            (self.classes, "classes in the held-out rows"),
            (predictions.classes(), "in the predictions"),
        )
    }
}
