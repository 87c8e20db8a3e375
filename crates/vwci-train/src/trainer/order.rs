//! The rows of each step.

use vwci_data::epoch_order;

#[derive(Clone, Debug)]
pub(crate) struct Order {
    pub batch: usize,
    pub steps_per_epoch: usize,
    rows: usize,
    seed: Option<u64>,
    /// The round through the rows that `visited` is for.
    round: Option<usize>,
    visited: Vec<usize>,
}

impl Order {
    /// Each row once, from first to last. Neither number may be 0.
    pub fn new(rows: usize, batch: usize) -> Self {
        Self {
            batch: batch.min(rows),
            steps_per_epoch: rows.div_ceil(batch),
            rows,
            seed: None,
            round: None,
            visited: (0..rows).collect(),
        }
    }

    /// Makes an epoch so many rounds through the rows, each in a new order. A round's last batch is
    /// topped up with its first, since batch norm's statistics over a few leftover rows would be noise.
    pub fn shuffled(self, seed: u64, rounds: usize) -> Self {
        Self {
            steps_per_epoch: self.rows.div_ceil(self.batch) * rounds,
            seed: Some(seed),
            round: None,
            ..self
        }
    }

    pub fn rows(&mut self, step: usize) -> &[usize] {
        let steps_per_round = self.rows.div_ceil(self.batch);
        let round = step / steps_per_round;
        if let Some(seed) = self.seed
            && self.round.replace(round) != Some(round)
        {
            self.visited = epoch_order(self.rows, seed, round as u64);
            self.visited.extend_from_within(..self.batch);
        }
        let rest = &self.visited[step % steps_per_round * self.batch..];
        &rest[..self.batch.min(rest.len())]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_repeat_has_the_rows_of_a_further_epoch() {
        let [mut once, mut thrice] = [1, 3].map(|repeats| Order::new(9, 4).shuffled(0, repeats));
        assert_eq!(thrice.steps_per_epoch, 9);
        for step in 0..20 {
            assert_eq!(once.rows(step), thrice.rows(step));
        }
    }

    #[test]
    fn an_epoch_visits_every_row_in_full_batches_of_distinct_rows() {
        for (rows, batch, want_batch, want_steps) in [(9, 4, 4, 3), (8, 4, 4, 2), (3, 64, 3, 1)] {
            let mut order = Order::new(rows, batch).shuffled(0, 1);
            assert_eq!(order.steps_per_epoch, want_steps);
            let mut seen = BTreeSet::new();
            for step in want_steps..2 * want_steps {
                let batch: BTreeSet<usize> = order.rows(step).iter().copied().collect();
                assert_eq!(batch.len(), want_batch);
                seen.extend(batch);
            }
            assert!(seen.into_iter().eq(0..rows));
        }
    }

    #[test]
    fn each_epoch_has_its_own_order() {
        let mut order = Order::new(50, 50).shuffled(0, 1);
        let first = order.rows(0).to_vec();
        assert_ne!(order.rows(1), first);
        assert_eq!(order.rows(0), first);
    }
}
