//! Dealing rows into folds, with those that belong together in one.

use std::cmp::Reverse;

use super::sets::members;

const FOLDS: usize = 5;
/// The fold after those.
const VALIDATION: u8 = FOLDS as u8;

/// Each row's fold. A row without one is always trained on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Folds {
    of_row: Vec<Option<u8>>,
    /// Whether each class has rows outside every fold. The held-out rows of any other class can't be right.
    pub is_covered: Vec<bool>,
    /// The mean number of rows that were dealt together.
    pub unit_size: f64,
}

/// One fold's rows, and the rest.
pub(crate) struct Fold {
    pub own: Vec<usize>,
    pub rest: Vec<usize>,
}

impl Folds {
    /// Keeps each of the `units` in one fold, and spreads each class as evenly as that allows.
    pub fn deal(labels: &[u32], classes: usize, units: &[u32]) -> Self {
        let mut units = members(units);
        units.retain(|unit| !unit.is_empty());
        fastrand::Rng::with_seed(0).shuffle(&mut units);
        units.sort_by_key(|unit| Reverse(unit.len()));

        let mut counts = vec![[0usize; FOLDS]; classes];
        let mut sizes = [0; FOLDS];
        let mut of_row = vec![None; labels.len()];
        for unit in &units {
            let crowding = |fold: usize| {
                unit.iter()
                    .map(|&row| counts[labels[row] as usize][fold])
                    .sum::<usize>()
            };
            let fold = (0..FOLDS)
                .min_by_key(|&fold| (crowding(fold), sizes[fold]))
                .unwrap_or(0);
            sizes[fold] += unit.len();
            for &row in unit {
                counts[labels[row] as usize][fold] += 1;
                of_row[row] = Some(fold as u8);
            }
        }
        Self::new(
            of_row,
            labels,
            classes,
            labels.len() as f64 / units.len() as f64,
        )
    }

    /// One fold, of these rows.
    pub fn holding_out(labels: &[u32], classes: usize, rows: &[usize]) -> Self {
        let mut of_row = vec![None; labels.len()];
        rows.iter().for_each(|&row| of_row[row] = Some(0));
        Self::new(of_row, labels, classes, rows.len() as f64)
    }

    /// These folds, with the rows of `validation` moved to one of their own.
    pub fn beside(&self, validation: &Self, labels: &[u32]) -> Self {
        let mut of_row = self.of_row.clone();
        for row in validation.held_out() {
            of_row[row] = Some(VALIDATION);
        }
        Self::new(of_row, labels, self.is_covered.len(), self.unit_size)
    }

    /// Whether a row is in that fold.
    pub fn is_validation(&self, row: usize) -> bool {
        self.of_row[row] == Some(VALIDATION)
    }

    fn new(of_row: Vec<Option<u8>>, labels: &[u32], classes: usize, unit_size: f64) -> Self {
        let mut first_folds = vec![None; classes];
        let mut is_covered = vec![false; classes];
        for (&fold, &label) in of_row.iter().zip(labels) {
            let first = *first_folds[label as usize].get_or_insert(fold);
            is_covered[label as usize] |= fold.is_none() || fold != first;
        }
        Self {
            of_row,
            is_covered,
            unit_size,
        }
    }

    /// The rows that have a fold, in order.
    pub fn held_out(&self) -> Vec<usize> {
        (0..self.of_row.len())
            .filter(|&row| self.of_row[row].is_some())
            .collect()
    }

    /// Those of them whose class is covered.
    pub fn covered(&self, labels: &[u32]) -> Vec<usize> {
        let mut rows = self.held_out();
        rows.retain(|&row| self.is_covered[labels[row] as usize]);
        rows
    }

    /// Each fold that has rows.
    pub fn each(&self) -> Vec<Fold> {
        let split = |fold: u8| {
            let (own, rest) =
                (0..self.of_row.len()).partition(|&row| self.of_row[row] == Some(fold));
            Fold { own, rest }
        };
        let all = (0..=VALIDATION).map(split);
        all.filter(|fold| !fold.own.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_shares_a_fold_and_a_class_in_one_unit_is_not_covered() {
        let labels = [[0; 10].as_slice(), &[1; 5], &[2; 2], &[3]].concat();
        let units = [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 4, 5, 6, 7, 8, 9, 9, 10];
        let folds = Folds::deal(&labels, 4, &units);
        for pair in (1..18).filter(|&row| units[row] == units[row - 1]) {
            assert_eq!(folds.of_row[pair], folds.of_row[pair - 1]);
        }
        assert_eq!(folds.is_covered, [true, true, false, false]);
        for Fold { own, .. } in folds.each() {
            let count = |class| own.iter().filter(|&&row| labels[row] == class).count();
            assert_eq!([count(0), count(1)], [2, 1]);
        }
    }
}
