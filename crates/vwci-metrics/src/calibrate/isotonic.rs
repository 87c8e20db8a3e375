//! Isotonic regression (Zadrozny and Elkan, 2002): the rising curve with the least squared error,
//! linear between the fitted probabilities and flat beyond them.
//!
//! Negative rows with no positive row between them always get one value, so they are counted as a
//! block, and only a few are held at a time. Memory is then rows + classes, not rows × classes.

use serde::{Deserialize, Serialize};

use super::curve::{Curve, Curves};
use crate::Predictions;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Knots {
    x: Vec<f64>,
    y: Vec<f64>,
}

impl Curve for Knots {
    fn at(&self, probability: f64) -> f64 {
        let next = self.x.partition_point(|&x| x <= probability);
        if next == 0 || next == self.x.len() {
            return self.y[next.saturating_sub(1)];
        }
        let share = (probability - self.x[next - 1]) / (self.x[next] - self.x[next - 1]);
        self.y[next - 1] + share * (self.y[next] - self.y[next - 1])
    }

    fn is_valid(&self) -> bool {
        !self.x.is_empty()
            && self.x.len() == self.y.len()
            && self.x.is_sorted()
            && self.y.is_sorted()
            && self
                .x
                .iter()
                .chain(&self.y)
                .all(|value| (0.0..=1.0).contains(value))
    }
}

pub(super) fn fit(held_out: &Predictions) -> Curves<Knots> {
    let outcomes = held_out.outcomes();
    let Ok(table) = held_out.table("") else {
        let right = outcomes.iter().filter(|outcome| outcome.is_correct());
        let mut blocks = Blocks::around(
            right
                .map(|outcome| (outcome.confidence, outcome.weight))
                .collect(),
        );
        let wrong = outcomes.iter().filter(|outcome| !outcome.is_correct());
        wrong.for_each(|outcome| blocks.add_negative(outcome.confidence, outcome.weight));
        return Curves::TopLabel(blocks.pool());
    };
    let mut probabilities = vec![0.0; table.classes];
    let mut positives = vec![Vec::new(); table.classes];
    for (row, outcome) in outcomes.iter().enumerate() {
        table.probabilities(row, &mut probabilities);
        positives[outcome.label()].push((probabilities[outcome.label()], outcome.weight));
    }
    let mut classes: Vec<Blocks> = positives.into_iter().map(Blocks::around).collect();
    for (row, outcome) in outcomes.iter().enumerate() {
        table.probabilities(row, &mut probabilities);
        for (class, blocks) in classes.iter_mut().enumerate() {
            if class != outcome.label() {
                blocks.add_negative(probabilities[class], outcome.weight);
            }
        }
    }
    Curves::PerClass(classes.into_iter().map(Blocks::pool).collect())
}

/// A probability and its row's weight.
type Weighted = (f64, f64);

/// Probabilities order as their bits do, once −0 has lost its sign.
fn order((probability, _): &Weighted) -> u64 {
    probability.abs().to_bits()
}

#[derive(Clone, Copy)]
struct Block {
    lowest: f64,
    highest: f64,
    /// This and `positives` are sums of weights.
    rows: f64,
    positives: f64,
}

impl Block {
    const EMPTY: Self = Self {
        lowest: f64::INFINITY,
        highest: f64::NEG_INFINITY,
        rows: 0.0,
        positives: 0.0,
    };

    fn at(probability: f64, rows: f64, positives: f64) -> Self {
        Self {
            lowest: probability,
            highest: probability,
            rows,
            positives,
        }
    }

    fn absorb(&mut self, other: Self) {
        self.lowest = self.lowest.min(other.lowest);
        self.highest = self.highest.max(other.highest);
        self.rows += other.rows;
        self.positives += other.positives;
    }

    fn frequency(&self) -> f64 {
        self.positives / self.rows
    }
}

/// One class's rows: the positives in order, and the negatives counted in the gaps between them.
struct Blocks {
    positives: Vec<Weighted>,
    /// Gap i holds the negatives below `positives[i]` and at or above the one before.
    gaps: Vec<Gap>,
    /// Negatives are sorted in batches and merged, since a search for each would miss the cache.
    waiting: Vec<Weighted>,
}

#[derive(Clone, Copy)]
struct Gap {
    /// The negatives that equal the positive below.
    tied: f64,
    above: Block,
}

impl Blocks {
    fn around(mut positives: Vec<Weighted>) -> Self {
        positives.sort_unstable_by_key(order);
        let empty = Gap {
            tied: 0.0,
            above: Block::EMPTY,
        };
        Self {
            gaps: vec![empty; positives.len() + 1],
            waiting: Vec::new(),
            positives,
        }
    }

    fn add_negative(&mut self, probability: f64, weight: f64) {
        // With many classes, most negatives lie below every positive.
        if self
            .positives
            .first()
            .is_none_or(|&(first, _)| probability < first)
        {
            return self.gaps[0]
                .above
                .absorb(Block::at(probability, weight, 0.0));
        }
        self.waiting.push((probability, weight));
        if self.waiting.len() >= 4 * self.positives.len() {
            self.merge();
        }
    }

    fn merge(&mut self) {
        self.waiting.sort_unstable_by_key(order);
        let mut gap = 1;
        for (probability, weight) in self.waiting.drain(..) {
            while self
                .positives
                .get(gap)
                .is_some_and(|&(next, _)| next <= probability)
            {
                gap += 1;
            }
            if probability == self.positives[gap - 1].0 {
                self.gaps[gap].tied += weight;
            } else {
                self.gaps[gap]
                    .above
                    .absorb(Block::at(probability, weight, 0.0))
            }
        }
    }

    /// Pools adjacent violators.
    fn pool(mut self) -> Knots {
        self.merge();
        let mut seen = 0;
        let rest = self
            .positives
            .chunk_by(|a, b| a.0 == b.0)
            .flat_map(|equal| {
                seen += equal.len();
                let gap = self.gaps[seen];
                let weight = equal.iter().map(|row| row.1).sum::<f64>();
                [Block::at(equal[0].0, weight + gap.tied, weight), gap.above]
            });
        let blocks = [self.gaps[0].above].into_iter().chain(rest);
        let mut pooled: Vec<Block> = Vec::new();
        for mut block in blocks.filter(|block| block.rows > 0.0) {
            while let Some(last) = pooled.pop_if(|last| last.frequency() >= block.frequency()) {
                block.absorb(last);
            }
            pooled.push(block);
        }
        let mut knots = Knots::default();
        for block in pooled {
            knots.x.push(block.lowest);
            if block.highest > block.lowest {
                knots.x.push(block.highest);
            }
            knots.y.resize(knots.x.len(), block.frequency());
        }
        knots
    }
}
