//! Counting evidence, and not rows.
//!
//! The rows of a group may all be right or wrong together. So rows in groups of the sizes nᵢ count as
//! (Σ nᵢ)² / Σ nᵢ² independent *pieces* (Kish, 1965), which is the number of groups if those are of one size.

use crate::{Predictions, binomial};

/// Some of the rows of one set of predictions.
pub(crate) struct Evidence<'a> {
    group_of_row: Option<&'a [u32]>,
    sizes: Vec<u32>,
    squares: f64,
    pub rows: usize,
    pub errors: usize,
}

impl<'a> Evidence<'a> {
    /// None of them yet.
    pub fn among(all: &'a Predictions) -> Self {
        Self {
            group_of_row: all.group_of_row(),
            sizes: Vec::new(),
            squares: 0.0,
            rows: 0,
            errors: 0,
        }
    }

    pub fn of(all: &'a Predictions, rows: impl IntoIterator<Item = usize>) -> Self {
        let mut evidence = Self::among(all);
        for row in rows {
            evidence.push(row, all.outcomes()[row].is_correct());
        }
        evidence
    }

    pub fn push(&mut self, row: usize, is_right: bool) {
        self.rows += 1;
        self.errors += usize::from(!is_right);
        self.squares += 1.0;
        if let Some(groups) = self.group_of_row {
            let group = groups[row] as usize;
            self.sizes.resize(self.sizes.len().max(group + 1), 0);
            self.squares += 2.0 * f64::from(self.sizes[group]);
            self.sizes[group] += 1;
        }
    }

    pub fn pieces(&self) -> usize {
        let rows = self.rows as f64;
        (rows * (rows / self.squares.max(1.0)) + 1e-9) as usize
    }

    /// The errors, on the scale of the pieces.
    pub fn wrong_pieces(&self) -> f64 {
        self.errors as f64 * (self.pieces() as f64 / self.rows.max(1) as f64)
    }

    /// The chance of so few errors, at this error rate.
    pub fn chance_of_so_few(&self, rate: f64) -> f64 {
        binomial::tail(self.wrong_pieces(), self.pieces(), rate)
    }

    /// The chance of so many.
    pub fn chance_of_so_many(&self, rate: f64) -> f64 {
        let right = self.pieces() as f64 - self.wrong_pieces();
        binomial::tail(right, self.pieces(), 1.0 - rate)
    }

    /// The highest error rate that it leaves a chance of `doubt`.
    pub fn upper_bound(&self, doubt: f64) -> f64 {
        binomial::upper_bound(self.wrong_pieces(), self.pieces(), doubt)
    }
}

impl Predictions {
    /// How many independent rows these are worth, if each group's rows are right or wrong together.
    pub fn pieces_of_evidence(&self) -> usize {
        Evidence::of(self, 0..self.rows()).pieces()
    }

    /// As many of the rows as they are worth, spread evenly over the groups.
    pub(crate) fn thinned(&self) -> Self {
        let Some(groups) = self.group_of_row() else {
            return self.clone();
        };
        let mut rows: Vec<usize> = (0..self.rows()).collect();
        rows.sort_by_key(|&row| groups[row]);
        let pieces = self.pieces_of_evidence();
        let kept = (0..pieces).map(|piece| rows[piece * rows.len() / pieces]);
        self.select(kept).unwrap_or_else(|_| self.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_count_as_worked_by_hand() {
        let labels = [0, 0, 0, 1, 1, 1];
        let rows = Predictions::from_probabilities([0.9, 0.1].repeat(6), 2, &labels).unwrap();
        assert_eq!(rows.pieces_of_evidence(), 6);
        // 36 / (16 + 1 + 1), with half of them wrong.
        let rows = rows.with_groups(&["a", "a", "a", "a", "b", "c"]).unwrap();
        let evidence = Evidence::of(&rows, 0..6);
        assert_eq!((evidence.pieces(), evidence.wrong_pieces()), (2, 1.0));
        assert!((evidence.chance_of_so_few(0.1) - 0.99).abs() < 1e-12);
        assert!((evidence.chance_of_so_many(0.1) - 0.19).abs() < 1e-12);
    }
}
