//! Dealing rows into folds, with those that belong together in one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

const FOLDS: usize = 5;

/// Each row's fold. The rows of a class that would lie in one fold have none, and are always trained on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Folds(pub Vec<Option<u8>>);

impl Folds {
    /// Keeps each of `joins` in one fold, and spreads each class as evenly as that allows.
    pub(super) fn deal(
        labels: &[u32],
        classes: usize,
        joins: impl Iterator<Item = [usize; 2]>,
    ) -> Self {
        let mut leaders: Vec<_> = (0..labels.len()).collect();
        for pair in joins {
            let [first, second] = pair.map(|row| leader(&mut leaders, row));
            leaders[first] = second;
        }
        let mut units = BTreeMap::<usize, Vec<usize>>::new();
        (0..labels.len()).for_each(|row| {
            units
                .entry(leader(&mut leaders, row))
                .or_default()
                .push(row)
        });
        let mut units: Vec<_> = units.into_values().collect();
        fastrand::Rng::with_seed(0).shuffle(&mut units);
        units.sort_by_key(|unit| Reverse(unit.len()));

        let mut counts = vec![[0usize; FOLDS]; classes];
        let mut sizes = [0; FOLDS];
        let mut folds = vec![None; labels.len()];
        for unit in units {
            let crowding = |fold: usize| {
                unit.iter()
                    .map(|&row| counts[labels[row] as usize][fold])
                    .sum::<usize>()
            };
            let fold = (0..FOLDS)
                .min_by_key(|&fold| (crowding(fold), sizes[fold]))
                .unwrap_or(0);
            sizes[fold] += unit.len();
            for row in unit {
                counts[labels[row] as usize][fold] += 1;
                folds[row] = Some(fold as u8);
            }
        }
        for (fold, &label) in folds.iter_mut().zip(labels) {
            fold.take_if(|_| {
                counts[label as usize]
                    .iter()
                    .filter(|&&count| count > 0)
                    .count()
                    < 2
            });
        }
        Self(folds)
    }

    /// The rows that have a fold, in order.
    pub fn held_out(&self) -> Vec<usize> {
        (0..self.0.len())
            .filter(|&row| self.0[row].is_some())
            .collect()
    }

    /// For each fold that has rows: the rows outside it, and its own.
    pub fn splits(&self) -> Vec<(Vec<usize>, Vec<usize>)> {
        let split = |fold| (0..self.0.len()).partition(|&row| self.0[row] != Some(fold));
        (0..FOLDS as u8)
            .map(split)
            .filter(|(_, own): &(_, Vec<_>)| !own.is_empty())
            .collect()
    }
}

fn leader(leaders: &mut [usize], mut row: usize) -> usize {
    while leaders[row] != row {
        leaders[row] = leaders[leaders[row]];
        row = leaders[row];
    }
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_rows_share_a_fold_and_a_lone_class_has_none() {
        let labels = [[0; 10].as_slice(), &[1; 5], &[2; 2], &[3]].concat();
        let joins = [[0, 1], [2, 3], [4, 5], [6, 7], [8, 9], [9, 10], [15, 16]];
        let Folds(folds) = Folds::deal(&labels, 4, joins.into_iter());
        assert!(joins.iter().all(|&[a, b]| folds[a] == folds[b]));
        assert_eq!(folds[15..], [None; 3]);
        for fold in (0..5).map(Some) {
            let count = |rows: &[Option<u8>]| rows.iter().filter(|&&found| found == fold).count();
            assert_eq!([count(&folds[..10]), count(&folds[10..15])], [2, 1]);
        }
    }
}
