//! A classifier's checked outputs: the input of every metric and calibrator.

mod builder;
mod folds;
mod groups;
mod outcome;
mod source;
mod strangers;
mod weights;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use rayon::prelude::*;

pub use builder::PredictionsBuilder;
use groups::Groups;
pub use outcome::Outcome;
pub(crate) use source::{RowSource, Table};
pub use source::{ScoreKind, Scores};

use crate::error::{check_lengths, check_setting};
use crate::{Error, Result};

/// A classifier's outputs with the true labels: checked, and never empty. Cloning is cheap.
#[derive(Clone)]
pub struct Predictions {
    /// Absent where only the top label's confidence is known.
    table: Option<Table>,
    classes: usize,
    outcomes: Arc<Vec<Outcome>>,
    class_names: Option<Arc<[String]>>,
    ignored_rows: usize,
    groups: Option<Groups>,
    distances: Option<Arc<[f32]>>,
    other_class: Option<usize>,
}

impl Predictions {
    /// Names the classes, in the order of the scores. Top-label predictions may be given more
    /// names than they have used.
    pub fn with_class_names(mut self, names: Vec<String>) -> Result<Self> {
        if self.table.is_none() {
            self.classes = self.classes.max(names.len());
        }
        check_lengths(names.len(), "class names", self.classes, "classes")?;
        self.class_names = Some(names.into());
        Ok(self)
    }

    /// Has `watch` called every few dozen rows, on whichever thread reads the scores. A program can
    /// unwind from it to abandon a long fit.
    pub fn watched(mut self, watch: fn()) -> Self {
        if let Some(table) = &mut self.table {
            let inner = table.source.clone();
            table.source = Arc::new(source::Watched { inner, watch });
        }
        self
    }

    /// The number of rows, without the ignored ones.
    pub fn rows(&self) -> usize {
        self.outcomes.len()
    }

    /// The number of rows left out for having the ignored label.
    pub fn ignored_rows(&self) -> usize {
        self.ignored_rows
    }

    /// The number of classes. For unnamed top-label predictions, one more than the highest seen.
    pub fn classes(&self) -> usize {
        self.classes
    }

    /// The names of the classes, if they were given.
    pub fn class_names(&self) -> Option<&[String]> {
        self.class_names.as_deref()
    }

    /// The name of a class, or else its index as text.
    pub fn class_name(&self, class: usize) -> Cow<'_, str> {
        match self.class_names().and_then(|names| names.get(class)) {
            Some(name) => Cow::Borrowed(name),
            None => Cow::Owned(class.to_string()),
        }
    }

    /// Refuses classes that are not the `expected` ones in their order. Headings vary, so a name may
    /// differ in letter case or by a prefix or suffix, and numbered columns stand for any class.
    pub fn check_class_names(&self, expected: &[String]) -> Result<()> {
        let given = self.class_names().unwrap_or_default();
        let places: HashMap<&String, usize> = expected.iter().zip(0..).collect();
        let differing = || {
            (given.iter().zip(expected).enumerate()).filter(|(_, (ours, theirs))| ours != theirs)
        };
        if let Some((found, name, &expected)) =
            differing().find_map(|(at, (name, _))| Some((at, name, places.get(name)?)))
        {
            let name = name.clone();
            return Err(Error::ClassOrder {
                name,
                expected,
                found,
            });
        }
        let is_numbered = |names: &[String]| {
            let number = |name: &String| {
                name.trim_matches(|c: char| !c.is_ascii_digit())
                    .parse()
                    .ok()
            };
            [0usize, 1].iter().any(|&first| {
                names
                    .iter()
                    .zip(first..)
                    .all(|(name, place)| number(name) == Some(place))
            })
        };
        let is_other = |ours: &str, theirs: &str| {
            let ours = ours.to_lowercase();
            let theirs = theirs.to_lowercase();
            !ours.contains(&theirs) && !theirs.contains(&ours)
        };
        match differing().find(|(_, (ours, theirs))| is_other(ours, theirs)) {
            Some((_, (found, wanted))) if !is_numbered(given) && !is_numbered(expected) => {
                let found = found.clone();
                let expected = wanted.clone();
                Err(Error::OtherClass { found, expected })
            }
            _ => Ok(()),
        }
    }

    /// What the scores are, or `None` where only the top label's confidence is known.
    pub fn score_kind(&self) -> Option<ScoreKind> {
        self.table.as_ref().map(|table| table.kind)
    }

    /// Whether every class has a score, as NLL, Brier and most calibrators need.
    pub fn has_all_scores(&self) -> bool {
        self.table.is_some()
    }

    /// The label, prediction and confidence of each row.
    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }

    /// The probability of every class in one row.
    pub fn probabilities(&self, row: usize) -> Result<Vec<f64>> {
        let table = self.table("a row of probabilities")?;
        self.outcome(row)?;
        let mut probabilities = vec![0.0; self.classes];
        table.probabilities(row, &mut probabilities);
        Ok(probabilities)
    }

    /// The given rows, in the given order, sharing their scores with `self`.
    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Result<Self> {
        let rows: Vec<usize> = rows.into_iter().collect();
        if rows.is_empty() {
            return Err(Error::NoRows);
        }
        let outcomes = rows
            .iter()
            .map(|&row| self.outcome(row))
            .collect::<Result<_>>()?;
        Ok(Self {
            groups: self.groups.as_ref().map(|groups| groups.subset(&rows)),
            distances: (self.distances()).map(|all| rows.iter().map(|&row| all[row]).collect()),
            table: self.table.as_ref().map(|table| table.subset(rows)),
            outcomes: Arc::new(outcomes),
            ignored_rows: 0,
            ..self.clone()
        })
    }

    fn outcome(&self, row: usize) -> Result<Outcome> {
        let rows = self.rows();
        self.outcomes
            .get(row)
            .copied()
            .ok_or(Error::NoSuchRow { row, rows })
    }

    /// The scores, or an error saying that `what` needs them.
    pub(crate) fn table(&self, what: &'static str) -> Result<&Table> {
        self.table.as_ref().ok_or(Error::NeedsAllScores { what })
    }

    /// The same rows and labels with other scores.
    pub(crate) fn with_table(&self, table: Table) -> Result<Self> {
        let mut outcomes = self.outcomes.to_vec();
        measure(&table, &mut outcomes)?;
        Ok(Self {
            table: Some(table),
            outcomes: Arc::new(outcomes),
            ..self.clone()
        })
    }

    /// The same top labels alone, with `confidence(row, old confidence)` for each.
    pub(crate) fn with_confidences(&self, confidence: impl Fn(usize, f64) -> f64) -> Self {
        let outcomes = self
            .outcomes
            .iter()
            .enumerate()
            .map(|(row, outcome)| Outcome {
                confidence: confidence(row, outcome.confidence),
                nll: 0.0,
                brier: 0.0,
                ..*outcome
            });
        Self {
            table: None,
            outcomes: Arc::new(outcomes.collect()),
            ..self.clone()
        }
    }

    /// The same top-label rows with one predicted class for all.
    pub(crate) fn predicting(mut self, class: u32) -> Self {
        Arc::make_mut(&mut self.outcomes)
            .iter_mut()
            .for_each(|row| row.predicted = class);
        self
    }

    /// Each row's confidence and whether it was right, with its weight, from the least confident.
    pub(crate) fn sorted_confidences(&self) -> Vec<(f64, bool, f64)> {
        let mut rows: Vec<_> = self
            .outcomes
            .iter()
            .map(|row| (row.confidence, row.is_correct(), row.weight))
            .collect();
        rows.retain(|row| row.2 > 0.0);
        rows.sort_unstable_by_key(|row| row.0.to_bits());
        rows
    }

    /// The indices of the rows, in an order that depends on their contents alone.
    pub(crate) fn sorted_rows(&self) -> Vec<usize> {
        // Looking up every key would miss the cache, so only rows of equal confidence are looked up.
        let keys = self.outcomes.iter().map(|row| row.confidence.to_bits());
        let mut order: Vec<_> = keys.zip(0..self.rows()).collect();
        order.sort_unstable_by_key(|&(confidence, _)| confidence);
        for tied in order.chunk_by_mut(|a, b| a.0 == b.0) {
            tied.sort_by_cached_key(|&(_, row)| self.outcomes[row].sort_key());
        }
        order.into_iter().map(|(_, row)| row).collect()
    }

    /// The indices of the rows, in a random order that depends on their contents and `seed` alone.
    pub(crate) fn rows_for_folds(&self, seed: u64) -> Result<Vec<usize>> {
        let enough = "at least 2 to cross-validate";
        check_setting(self.rows() >= 2, "the number of rows", 1.0, enough)?;
        let mut order = self.sorted_rows();
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        Ok(order)
    }
}

impl fmt::Debug for Predictions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Predictions")
            .field("rows", &self.rows())
            .field("classes", &self.classes)
            .field("score_kind", &self.score_kind())
            .finish_non_exhaustive()
    }
}

/// Completes outcomes that hold only their labels. Of several faulty rows, the first is reported.
fn measure(table: &Table, outcomes: &mut [Outcome]) -> Result<()> {
    let step = table.least_rows_per_task();
    let fault = outcomes
        .par_chunks_mut(step)
        .enumerate()
        .find_map_first(|(task, outcomes)| match table.classes {
            // With the length known, the compiler drops every loop over the classes.
            2 => measure_rows(table, task * step, outcomes, &mut [0.0; 2]).err(),
            all => measure_rows(table, task * step, outcomes, &mut vec![0.0; all]).err(),
        });
    fault.map_or(Ok(()), Err)
}

#[inline(always)]
fn measure_rows(
    table: &Table,
    first: usize,
    outcomes: &mut [Outcome],
    scratch: &mut [f64],
) -> Result<()> {
    for (row, outcome) in (first..).zip(outcomes) {
        *outcome = outcome.measure(table, row, scratch)?;
    }
    Ok(())
}
