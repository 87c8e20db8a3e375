//! One resample: what is drawn, and its figures.

use fastrand::Rng;

use crate::bins::bin_index;
use crate::{Outcome, Predictions};

/// Accuracy, ECE, MCE, overconfidence, NLL and Brier; not finite where unavailable.
pub(super) type Figures = [f64; 6];

/// What a resample draws: rows, or groups.
pub(super) struct Units {
    count: usize,
    /// The group at each place in the order of the rows; empty without groups.
    group_at: Vec<u32>,
}

impl Units {
    pub fn new(predictions: &Predictions, order: &[usize]) -> Self {
        let groups = predictions.groups();
        if groups.is_empty() {
            return Self {
                count: order.len(),
                group_at: Vec::new(),
            };
        }
        let count = groups.len();
        let mut of_row = vec![0; order.len()];
        for (group, (_, rows)) in (0..).zip(groups) {
            rows.into_iter().for_each(|row| of_row[row] = group);
        }
        let group_at = order.iter().map(|&row| of_row[row]).collect();
        Self { count, group_at }
    }

    /// A few groups may happen to agree, and would then give an interval narrower than the rows allow.
    pub fn are_few(&self) -> bool {
        !self.group_at.is_empty() && self.count < 30
    }

    pub fn draw(&self, rng: &mut Rng) -> Vec<u8> {
        let counts = draw_counts(rng, self.count);
        if self.group_at.is_empty() {
            counts
        } else {
            self.group_at
                .iter()
                .map(|&group| counts[group as usize])
                .collect()
        }
    }
}

/// How often each row is drawn. Counts let the rows be read in order, which is much faster.
fn draw_counts(rng: &mut Rng, rows: usize) -> Vec<u8> {
    let mut counts = vec![0u8; rows];
    for _ in 0..rows {
        let count = &mut counts[rng.u64(..rows as u64) as usize];
        *count = count.saturating_add(1);
    }
    counts
}

/// One model's rows, grouped by bin so that a resample is summed in registers.
pub(super) struct Rows {
    outcomes: Vec<Outcome>,
    /// For each of `outcomes`, its place in the order that draws refer to.
    places: Vec<usize>,
    bin_sizes: Vec<usize>,
}

impl Rows {
    pub fn new(predictions: &Predictions, order: &[usize], bins: usize) -> Self {
        let outcome = |place: usize| predictions.outcomes()[order[place]];
        let mut by_bin = vec![Vec::new(); bins];
        (0..order.len())
            .for_each(|place| by_bin[bin_index(outcome(place).confidence, bins)].push(place));
        let places = by_bin.concat();
        Self {
            outcomes: places.iter().map(|&place| outcome(place)).collect(),
            places,
            bin_sizes: by_bin
                .iter()
                .map(Vec::len)
                .filter(|&size| size > 0)
                .collect(),
        }
    }

    pub fn bins(&self) -> impl Iterator<Item = &[Outcome]> {
        let mut rest = self.outcomes.as_slice();
        self.bin_sizes
            .iter()
            .filter_map(move |&size| rest.split_off(..size))
    }

    pub fn figures(&self, counts: &[u8]) -> Figures {
        let [
            mut right,
            mut gaps,
            mut widest,
            mut excess,
            mut nll,
            mut brier,
            mut rows,
        ] = [0.0f64; 7];
        let mut places = self.places.iter();
        for bin in self.bins() {
            let [mut drawn, mut correct, mut confidence] = [0.0; 3];
            for (outcome, &place) in bin.iter().zip(&mut places) {
                let count = f64::from(counts[place]) * outcome.weight;
                drawn += count;
                correct += count * f64::from(outcome.is_correct());
                confidence += count * outcome.confidence;
                nll += f64::from(counts[place]) * outcome.weighted_nll();
                brier += count * outcome.brier;
            }
            let gap = confidence - correct;
            right += correct;
            excess += gap;
            gaps += gap.abs();
            widest = widest.max(gap.abs() / drawn);
            rows += drawn;
        }
        [
            right / rows,
            gaps / rows,
            widest,
            excess / rows,
            nll / rows,
            brier / rows,
        ]
    }
}
