//! Rows that are never answered: those unlike anything in training, and those taken for "none of these".

use super::Predictions;
use crate::Result;
use crate::error::{check_lengths, check_setting};

impl Predictions {
    /// Gives each row's distance from the model's training rows, in a unit that makes a row beyond 1 a
    /// *stranger*. No [`Rule`](crate::Rule) answers a stranger, and a [`Shift`](crate::Shift) compares
    /// the distances too. The other figures stay as they are.
    pub fn with_distances(mut self, distances: &[f32]) -> Result<Self> {
        check_lengths(distances.len(), "distances", self.rows(), "rows")?;
        for &distance in distances {
            check_setting(distance >= 0.0, "a distance", distance.into(), "at least 0")?;
        }
        self.distances = Some(distances.into());
        Ok(self)
    }

    /// Those distances, if they were given.
    pub fn distances(&self) -> Option<&[f32]> {
        self.distances.as_deref()
    }

    /// Whether there is such a row, and its distance is beyond 1.
    pub fn is_stranger(&self, row: usize) -> bool {
        let distance = self.distances().and_then(|all| all.get(row));
        distance.is_some_and(|&distance| distance > 1.0)
    }

    /// Says which class stands for "none of these". No [`Rule`](crate::Rule) answers a row that is taken for it.
    #[must_use]
    pub fn with_other_class(mut self, class: Option<usize>) -> Self {
        self.other_class = class;
        self
    }

    /// Whether a row that is sure enough would be answered.
    pub(crate) fn is_answerable(&self, row: usize) -> bool {
        !self.is_stranger(row) && Some(self.outcomes[row].predicted()) != self.other_class
    }

    /// How many rows are strangers, if their distances were given.
    pub fn strangers(&self) -> Option<usize> {
        let rows = 0..self.distances()?.len();
        Some(rows.filter(|&row| self.is_stranger(row)).count())
    }
}
