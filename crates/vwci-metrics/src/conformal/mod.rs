//! Split conformal prediction: sets of classes that hold the label with a chosen probability.
//!
//! Each class of a row gets a score, and the set holds the classes whose score is at most a
//! threshold: the ⌈(N + 1)(1 − miscoverage)⌉-th smallest score of the true classes of N held-out
//! rows. If those and a new row are exchangeable, its set misses with at most that probability.
//! With a threshold for each class, from that class's rows alone, the same holds within each class.
//! Where rows come in groups, the 1 becomes the size of a group (Lee, Barber and Willett, 2023).

mod coverage;
mod json;
mod method;
mod threshold;

pub use self::coverage::{ClassCoverage, ConformalSummary};
use self::coverage::{Measured, summarise};
pub use self::method::ConformalMethod;
pub use self::threshold::ConformalThreshold;
use crate::error::{check_lengths, check_setting};
use crate::evidence::Evidence;
use crate::math::{first_index_of, max};
use crate::{Calibrator, Predictions, Result, ScoreKind, Scores};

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
    per_class: bool,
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
            per_class: false,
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

    /// Whether the coverage is to hold for each class, and not only on average. A class with too few
    /// rows for that is in every set.
    pub fn per_class(self, per_class: bool) -> Self {
        Self { per_class, ..self }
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
        let mut by_class = Vec::new();
        if self.per_class {
            by_class.resize(held_out.classes(), Vec::new());
            for (row, outcome) in held_out.outcomes().iter().enumerate() {
                by_class[outcome.label()].push(row);
            }
        }
        let quantile = |rows: Vec<usize>| {
            let own = rows.iter().map(|&row| scores[row]).collect();
            let pieces = Evidence::of(held_out, rows).pieces();
            ConformalThreshold::from_evidence(own, pieces, self.miscoverage)
        };
        Ok(Conformal {
            plan: *self,
            classes: held_out.classes(),
            class_names: held_out.class_names().map(<[String]>::to_vec),
            threshold: quantile((0..held_out.rows()).collect())?,
            class_thresholds: by_class.into_iter().map(quantile).collect::<Result<_>>()?,
            calibrator: None,
        })
    }

    /// [`Self::fit`] on the scores after `calibrator`, which becomes part of the predictor. That
    /// still takes the model's own scores.
    pub fn fit_calibrated(
        &self,
        held_out: &Predictions,
        calibrator: Calibrator,
    ) -> Result<Conformal> {
        Ok(self.fit(&calibrator.apply(held_out)?)?.after(calibrator))
    }

    /// Fits on each half of the rows and measures the sets of the other half, as
    /// [`Conformal::evaluate`] does.
    pub fn cross_validate(
        &self,
        held_out: &Predictions,
    ) -> Result<(ConformalSummary, Vec<ClassCoverage>)> {
        let order = held_out.rows_for_folds(self.seed)?;
        let mut is_first = vec![false; order.len()];
        if held_out.group_of_row().is_some() {
            let (folds, _) = held_out.folds(2, self.seed)?;
            is_first = folds.into_iter().map(|fold| fold == 0).collect();
        } else {
            for &row in &order[..order.len() / 2] {
                is_first[row] = true;
            }
        }
        // Each half keeps the rows' own order, in which their scores lie in memory.
        let half =
            |wanted| held_out.select((0..order.len()).filter(|&row| is_first[row] == wanted));
        let first = &half(true)?;
        let second = &half(false)?;
        let mut sets = Vec::new();
        let mut trivial = false;
        for (fitted, measured) in [(first, second), (second, first)] {
            let conformal = self.fit(fitted)?;
            sets.extend(conformal.sizes_and_hits(measured)?);
            trivial |= conformal.threshold.is_trivial();
        }
        Ok(summarise(&sets, trivial))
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
    /// Where there are any, they take the place of `threshold`.
    class_thresholds: Vec<ConformalThreshold>,
    calibrator: Option<Calibrator>,
}

impl Conformal {
    /// For a predictor that was fitted on calibrated rows: takes the model's own scores through that calibrator.
    #[must_use]
    pub fn after(self, calibrator: Calibrator) -> Self {
        let calibrator = Some(calibrator);
        Self { calibrator, ..self }
    }

    /// The fitted threshold.
    pub fn threshold(&self) -> ConformalThreshold {
        self.threshold
    }

    /// Each class's own threshold, or none if the coverage holds only on average.
    pub fn class_thresholds(&self) -> &[ConformalThreshold] {
        &self.class_thresholds
    }

    /// The calibrator that scores go through before their sets are made.
    pub fn calibrator(&self) -> Option<&Calibrator> {
        self.calibrator.as_ref()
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
        self.plan
            .map_rows(&self.calibrated(rows)?, |scores, probabilities, _| {
                ranked(probabilities)
                    .into_iter()
                    .filter(self.membership(scores, probabilities))
                    .collect()
            })
    }

    /// The coverage and size of the sets of these rows: of all, and of each class that occurs as a label.
    pub fn evaluate(
        &self,
        predictions: &Predictions,
    ) -> Result<(ConformalSummary, Vec<ClassCoverage>)> {
        Ok(summarise(
            &self.sizes_and_hits(predictions)?,
            self.threshold.is_trivial(),
        ))
    }

    fn sizes_and_hits(&self, predictions: &Predictions) -> Result<Vec<Measured>> {
        self.plan.map_rows(
            &self.calibrated(predictions)?,
            |scores, probabilities, label| {
                let is_member = self.membership(scores, probabilities);
                Measured {
                    label,
                    size: (0..scores.len()).filter(&is_member).count(),
                    holds_label: is_member(&label),
                }
            },
        )
    }

    fn membership(&self, scores: &[f64], probabilities: &[f64]) -> impl Fn(&usize) -> bool {
        let always =
            (!self.plan.allow_empty).then(|| first_index_of(probabilities, max(probabilities)));
        move |&class| {
            let threshold = self.class_thresholds.get(class).unwrap_or(&self.threshold);
            scores[class] <= threshold.value || Some(class) == always
        }
    }

    fn calibrated(&self, predictions: &Predictions) -> Result<Predictions> {
        check_lengths(
            self.classes,
            "classes in the held-out rows",
            predictions.classes(),
            "in the predictions",
        )?;
        match &self.calibrator {
            Some(calibrator) => calibrator.apply(predictions),
            None => Ok(predictions.clone()),
        }
    }
}
