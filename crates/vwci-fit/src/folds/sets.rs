//! Disjoint sets of rows.

use std::collections::HashMap;

#[derive(Clone)]
pub(super) struct Sets {
    leaders: Vec<usize>,
}

impl Sets {
    pub fn of_one_each(rows: usize) -> Self {
        let leaders = (0..rows).collect();
        Self { leaders }
    }

    pub fn leader(&mut self, mut row: usize) -> usize {
        while self.leaders[row] != row {
            self.leaders[row] = self.leaders[self.leaders[row]];
            row = self.leaders[row];
        }
        row
    }

    pub fn join(&mut self, first: usize, second: usize) {
        let first = self.leader(first);
        self.leaders[first] = self.leader(second);
    }

    pub fn are_joined(&mut self, first: usize, second: usize) -> bool {
        self.leader(first) == self.leader(second)
    }

    /// Each row's set, numbered from 0 in the order of their first rows.
    pub fn numbers(&mut self) -> Vec<u32> {
        let mut numbers = HashMap::new();
        let mut of_row = Vec::with_capacity(self.leaders.len());
        for row in 0..self.leaders.len() {
            let next = numbers.len() as u32;
            of_row.push(*numbers.entry(self.leader(row)).or_insert(next));
        }
        of_row
    }
}

/// The rows that have each number.
pub(super) fn members(numbers: &[u32]) -> Vec<Vec<usize>> {
    let count = numbers.iter().max().map_or(0, |&last| last as usize + 1);
    let mut members = vec![Vec::new(); count];
    for (row, &number) in numbers.iter().enumerate() {
        members[number as usize].push(row);
    }
    members
}
