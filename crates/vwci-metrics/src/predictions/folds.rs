//! Giving rows their groups, and folds that keep each group together.

use std::collections::BTreeMap;

use super::Predictions;
use super::groups::Groups;
use crate::Result;
use crate::error::{check_lengths, check_setting};

impl Predictions {
    /// Names each row's group. Cross-validation and the bootstrap then keep a group's rows together, and
    /// rules, conformal sets and tests for a shift count them as one piece of evidence.
    pub fn with_groups(mut self, groups: &[impl AsRef<str>]) -> Result<Self> {
        check_lengths(groups.len(), "rows of groups", self.rows(), "rows")?;
        self.groups = Some(Groups::new(groups));
        Ok(self)
    }

    /// Like [`Self::with_groups`], for groups that were found and so have only numbers.
    pub fn with_clumps(self, clumps: &[u32]) -> Result<Self> {
        let numbers: Vec<String> = clumps.iter().map(u32::to_string).collect();
        let mut grouped = self.with_groups(&numbers)?;
        if let Some(groups) = &mut grouped.groups {
            groups.names = [].into();
        }
        Ok(grouped)
    }

    /// Whether the rows have groups with names.
    pub fn has_named_groups(&self) -> bool {
        let groups = self.groups.as_ref();
        groups.is_some_and(|groups| !groups.names.is_empty())
    }

    pub(crate) fn group_of_row(&self) -> Option<&[u32]> {
        self.groups.as_ref().map(|groups| &*groups.of_row)
    }

    /// The same rows as if each stood alone.
    pub fn without_groups(mut self) -> Self {
        self.groups = None;
        self
    }

    /// The name and the rows of each group, in the order of the names. It is empty without groups.
    pub fn groups(&self) -> Vec<(&str, Vec<usize>)> {
        self.groups.as_ref().map_or_else(Vec::new, Groups::members)
    }

    /// The fold of each row, and the number of folds: `wanted`, which is at most 256, or fewer if
    /// there are fewer rows or groups. Without groups, every fold has its share of each label.
    pub(crate) fn folds(&self, wanted: usize, seed: u64) -> Result<(Vec<u8>, usize)> {
        let mut fold_of_row = vec![0; self.rows()];
        let mut groups = self.groups();
        if groups.is_empty() {
            let labels: Vec<_> = self.outcomes.iter().map(|row| row.label).collect();
            let mut by_label = BTreeMap::<u32, Vec<usize>>::new();
            for row in self.rows_for_folds(seed)? {
                by_label.entry(labels[row]).or_default().push(row);
            }
            let folds = wanted.min(self.rows());
            for (place, row) in by_label.into_values().flatten().enumerate() {
                fold_of_row[row] = (place % folds) as u8;
            }
            return Ok((fold_of_row, folds));
        }
        let enough = "at least 2 to cross-validate";
        check_setting(groups.len() >= 2, "the number of groups", 1.0, enough)?;
        fastrand::Rng::with_seed(seed).shuffle(&mut groups);
        // Large groups go first, each to the emptiest fold, so that the folds end up even.
        groups.sort_by_key(|(_, rows)| std::cmp::Reverse(rows.len()));
        let mut sizes = vec![0; wanted.min(groups.len())];
        for (_, rows) in groups {
            let fold = (0..sizes.len())
                .min_by_key(|&fold| sizes[fold])
                .unwrap_or(0);
            sizes[fold] += rows.len();
            rows.into_iter()
                .for_each(|row| fold_of_row[row] = fold as u8);
        }
        Ok((fold_of_row, sizes.len()))
    }
}
