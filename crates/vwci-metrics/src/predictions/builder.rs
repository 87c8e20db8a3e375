//! Checks scores and labels on their way in.

use std::sync::Arc;

use super::outcome::check_probability;
use super::source::Table;
use super::{Outcome, Predictions, ScoreKind, Scores};
use crate::error::check_lengths;
use crate::{Error, Result};

/// Bounds the labels of top-label predictions, where no row of scores does.
const MAX_UNSCORED_CLASSES: usize = 1 << 24;

/// Makes [`Predictions`] with an ignored label or class names. Labels may be of any integer type.
///
/// ```
/// let predictions = vwci_metrics::Predictions::builder()
///     .ignore_label(-100)
///     .class_names(vec!["cat".to_owned(), "dog".to_owned()])
///     .logits(vec![2.0f32, 0.0, 0.0, 0.0, 0.0, 1.0], 2, &[0, -100, 1])?;
/// assert_eq!((predictions.rows(), predictions.ignored_rows()), (2, 1));
/// # Ok::<(), vwci_metrics::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PredictionsBuilder {
    ignore_label: Option<i64>,
    class_names: Option<Vec<String>>,
}

impl Predictions {
    /// Starts predictions that have an ignored label or class names.
    pub fn builder() -> PredictionsBuilder {
        PredictionsBuilder::default()
    }

    /// [`PredictionsBuilder::logits`] with no options.
    pub fn from_logits<L: Copy + TryInto<i64>>(
        scores: impl Into<Scores>,
        classes: usize,
        labels: &[L],
    ) -> Result<Self> {
        Self::builder().logits(scores, classes, labels)
    }

    /// [`PredictionsBuilder::probabilities`] with no options.
    pub fn from_probabilities<L: Copy + TryInto<i64>>(
        scores: impl Into<Scores>,
        classes: usize,
        labels: &[L],
    ) -> Result<Self> {
        Self::builder().probabilities(scores, classes, labels)
    }

    /// [`PredictionsBuilder::confidences`] with no options.
    pub fn from_confidences<L: Copy + TryInto<i64>>(
        confidences: &[f64],
        predicted: &[L],
        labels: &[L],
    ) -> Result<Self> {
        Self::builder().confidences(confidences, predicted, labels)
    }

    /// Checks scores that have no labels. Nothing that depends on a label may be read from them.
    pub(crate) fn unlabelled(kind: ScoreKind, scores: Scores, classes: usize) -> Result<Self> {
        let labels = vec![0u8; count_rows(scores.len(), classes)?];
        Self::builder().scores(kind, scores, classes, &labels)
    }
}

impl PredictionsBuilder {
    /// Leaves rows with this label out of everything; their scores are not even checked.
    pub fn ignore_label(mut self, label: impl Into<Option<i64>>) -> Self {
        self.ignore_label = label.into();
        self
    }

    /// Names the classes, in the order of the scores.
    pub fn class_names(mut self, names: impl Into<Option<Vec<String>>>) -> Self {
        self.class_names = names.into();
        self
    }

    /// Takes rows × `classes` logits. −∞ rules a class out; NaN and +∞ are refused.
    pub fn logits<L: Copy + TryInto<i64>>(
        self,
        scores: impl Into<Scores>,
        classes: usize,
        labels: &[L],
    ) -> Result<Predictions> {
        self.scores(ScoreKind::Logits, scores, classes, labels)
    }

    /// Takes rows × `classes` probabilities. A row that misses a sum of 1 through rounding is
    /// divided by its sum; any other is refused.
    pub fn probabilities<L: Copy + TryInto<i64>>(
        self,
        scores: impl Into<Scores>,
        classes: usize,
        labels: &[L],
    ) -> Result<Predictions> {
        self.scores(ScoreKind::Probabilities, scores, classes, labels)
    }

    /// Takes rows × `classes` scores of either kind.
    pub fn scores<L: Copy + TryInto<i64>>(
        self,
        kind: ScoreKind,
        scores: impl Into<Scores>,
        classes: usize,
        labels: &[L],
    ) -> Result<Predictions> {
        self.shared_scores(kind, Arc::new(scores.into()), classes, labels)
    }

    /// [`Self::scores`] for a caller that wants the scores back.
    pub(crate) fn shared_scores<L: Copy + TryInto<i64>>(
        self,
        kind: ScoreKind,
        scores: Arc<Scores>,
        classes: usize,
        labels: &[L],
    ) -> Result<Predictions> {
        let rows = count_rows(scores.len(), classes)?;
        check_lengths(rows, "rows of scores", labels.len(), "labels")?;
        let mut outcomes = Vec::with_capacity(rows);
        for row in self.kept_rows(labels) {
            let label = class_index(row, labels[row], classes)?;
            outcomes.push(Outcome {
                label,
                ..Outcome::default()
            });
        }
        self.check_some_left(rows, outcomes.len())?;
        let mut table = Table {
            source: scores,
            kind,
            classes,
        };
        if outcomes.len() < rows {
            table = table.subset(self.kept_rows(labels).collect());
        }
        super::measure(&table, &mut outcomes).map_err(|mut error| {
            if let Some(row) = error.row_mut() {
                *row = self.kept_rows(labels).nth(*row).unwrap_or(*row);
            }
            error
        })?;
        self.finish(Some(table), classes, outcomes, rows)
    }

    /// Takes each row's predicted class and its probability, with no scores for the other classes.
    /// NLL, Brier and whatever else needs those are then unavailable.
    pub fn confidences<L: Copy + TryInto<i64>>(
        self,
        confidences: &[f64],
        predicted: &[L],
        labels: &[L],
    ) -> Result<Predictions> {
        let rows = confidences.len();
        check_lengths(rows, "confidences", labels.len(), "labels")?;
        check_lengths(rows, "confidences", predicted.len(), "predicted labels")?;
        let named = self.class_names.as_ref().map(|names| names.len().max(1));
        let limit = named.unwrap_or(MAX_UNSCORED_CLASSES);
        let mut outcomes = Vec::with_capacity(rows);
        for row in self.kept_rows(labels) {
            check_probability(row, confidences[row])?;
            outcomes.push(Outcome {
                label: class_index(row, labels[row], limit)?,
                predicted: class_index(row, predicted[row], limit)?,
                confidence: confidences[row].min(1.0).abs(),
                ..Outcome::default()
            });
        }
        self.check_some_left(rows, outcomes.len())?;
        let seen = outcomes
            .iter()
            .map(|row| row.label().max(row.predicted()) + 1);
        let classes = named.unwrap_or(seen.fold(2, usize::max));
        self.finish(None, classes, outcomes, rows)
    }

    fn kept_rows<L: Copy + TryInto<i64>>(&self, labels: &[L]) -> impl Iterator<Item = usize> {
        (0..labels.len()).filter(move |&row| Some(widen(labels[row])) != self.ignore_label)
    }

    fn check_some_left(&self, given: usize, kept: usize) -> Result<()> {
        match self.ignore_label {
            _ if kept > 0 => Ok(()),
            Some(label) if given > 0 => Err(Error::AllRowsIgnored { label }),
            _ => Err(Error::NoRows),
        }
    }

    fn finish(
        self,
        table: Option<Table>,
        classes: usize,
        outcomes: Vec<Outcome>,
        given: usize,
    ) -> Result<Predictions> {
        let ignored_rows = given - outcomes.len();
        let predictions = Predictions {
            table,
            classes,
            outcomes: Arc::new(outcomes),
            class_names: None,
            ignored_rows,
            groups: None,
            other_class: None,
            distances: None,
        };
        match self.class_names {
            Some(names) => predictions.with_class_names(names),
            None => Ok(predictions),
        }
    }
}

fn count_rows(scores: usize, classes: usize) -> Result<usize> {
    if classes < 2 {
        return Err(Error::TooFewClasses { classes });
    }
    if !scores.is_multiple_of(classes) {
        return Err(Error::RaggedScores { scores, classes });
    }
    Ok(scores / classes)
}

fn widen(label: impl TryInto<i64>) -> i64 {
    label.try_into().unwrap_or(i64::MAX)
}

#[inline]
fn class_index(row: usize, label: impl TryInto<i64>, classes: usize) -> Result<u32> {
    let label = widen(label);
    let index = u32::try_from(label)
        .ok()
        .filter(|&index| (index as usize) < classes);
    match index {
        Some(index) => Ok(index),
        None => Err(Error::BadLabel {
            row,
            label,
            classes,
        }),
    }
}
