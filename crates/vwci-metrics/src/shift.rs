//! Rows without labels: have they shifted from labelled ones, and how many of them are right?

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::bins::Z_95;
use crate::sum::total;
use crate::{Calibrator, Method, Predictions, Result};

/// The level of each test, so that each adds at most 1% of false alarms.
const SIGNIFICANCE: f64 = 0.01;
const PERMUTATIONS: usize = 199;

/// How two sets of rows differ. Their labels play no part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shift {
    /// The test of the confidences, by Kolmogorov and Smirnov. Its distance is the widest gap
    /// between the shares of rows that a threshold answers.
    pub confidence_shift: ShiftTest,
    /// The test of the predicted classes, by permuting a χ² statistic. Its distance is the share of
    /// rows that would have to predict another class.
    pub class_shift: ShiftTest,
    /// Where both sets have [distances](Predictions::with_distances): Kolmogorov and Smirnov's
    /// one-sided test of whether the new rows lie further from the training rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distance_shift: Option<ShiftTest>,
}

/// One test for a shift.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShiftTest {
    /// How far apart the two sets are, from 0 to 1.
    pub distance: f64,
    /// The chance that two sets of like rows differ as much.
    pub p_value: f64,
}

impl ShiftTest {
    /// Whether the difference stands out from noise.
    pub fn is_significant(&self) -> bool {
        self.p_value <= SIGNIFICANCE
    }
}

impl Shift {
    /// Compares `new` rows with `reference` ones. `seed` decides the permutations.
    pub fn between(reference: &Predictions, new: &Predictions, seed: u64) -> Self {
        Self::beyond(0.0, reference, new, seed)
    }

    /// The same for models that differ a little: the confidences and the predicted classes have shifted only
    /// as far as their distance exceeds the `margin`.
    pub fn beyond(margin: f64, reference: &Predictions, new: &Predictions, seed: u64) -> Self {
        let reference = &reference.thinned();
        let new = &new.thinned();
        // In f32, the same scores are still equal after another CPU's rounding.
        let confidences = |rows: &Predictions| {
            rows.outcomes()
                .iter()
                .map(|row| row.confidence as f32)
                .collect::<Vec<_>>()
        };
        let distances = reference.distances().zip(new.distances());
        Self {
            confidence_shift: widest_gap(&confidences(reference), &confidences(new), true, margin),
            distance_shift: distances
                .map(|(reference, new)| widest_gap(reference, new, false, 0.0)),
            class_shift: predicted_classes(reference, new, seed, margin),
        }
    }

    /// Whether any test finds a shift. Like rows are accused at most 2% of the time, or 3% with distances.
    pub fn is_significant(&self) -> bool {
        let mut tests = [self.confidence_shift, self.class_shift]
            .into_iter()
            .chain(self.distance_shift);
        tests.any(|test| test.is_significant())
    }
}

/// Unless it is `two_sided`, only new values that are higher count.
fn widest_gap(reference: &[f32], new: &[f32], two_sided: bool, margin: f64) -> ShiftTest {
    let ours = reference.len() as f64;
    let theirs = new.len() as f64;
    let sides = [(reference, 1.0 / ours), (new, -1.0 / theirs)];
    let steps = sides
        .iter()
        .flat_map(|&(values, step)| values.iter().map(move |&value| (value, step)));
    let mut steps: Vec<_> = steps.collect();
    steps.sort_unstable_by_key(|step| step.0.to_bits());
    let mut gap = 0.0;
    let mut distance = 0.0f64;
    for tied in steps.chunk_by(|a, b| a.0 == b.0) {
        gap += total(tied.iter().map(|step| step.1));
        distance = distance.max(if two_sided { gap.abs() } else { gap });
    }
    let excess = (distance - margin).max(0.0);
    let exponent = -2.0 * excess * excess * ours * theirs / (ours + theirs);
    ShiftTest {
        distance,
        p_value: (if two_sided { 2.0 } else { 1.0 } * exponent.exp()).min(1.0),
    }
}

fn predicted_classes(
    reference: &Predictions,
    new: &Predictions,
    seed: u64,
    margin: f64,
) -> ShiftTest {
    let (few, many) = if reference.rows() < new.rows() {
        (reference, new)
    } else {
        (new, reference)
    };
    let mut pooled: Vec<_> = few
        .outcomes()
        .iter()
        .chain(many.outcomes())
        .map(|row| row.predicted)
        .collect();
    let classes = few.classes().max(many.classes());
    let count = |rows: &[u32]| {
        let mut counts = vec![0.0; classes];
        rows.iter().for_each(|&class| counts[class as usize] += 1.0);
        counts
    };
    let totals = count(&pooled);
    let ours = count(&pooled[..few.rows()]);
    let share = few.rows() as f64 / pooled.len() as f64;
    let statistic = |counts: &[f64]| {
        let terms = counts
            .iter()
            .zip(&totals)
            .map(|(own, all)| (own - share * all).powi(2) / all.max(1.0));
        terms.sum::<f64>()
    };
    let gap = |(own, all): (&f64, &f64)| {
        (own / few.rows() as f64 - (all - own) / many.rows() as f64).abs()
    };
    let distance = ours.iter().zip(&totals).map(gap).sum::<f64>() / 2.0;
    // Each class's gap shrinks by the same factor.
    let factor = if distance > margin {
        1.0 - margin / distance
    } else {
        0.0
    };
    let observed = statistic(&ours) * factor * factor * (1.0 - 1e-12);
    pooled.sort_unstable();
    let mut parent = fastrand::Rng::with_seed(seed);
    let streams: Vec<_> = (0..PERMUTATIONS).map(|_| parent.fork()).collect();
    let reaches = |mut rng: fastrand::Rng| {
        // Takes each row with the chance that leaves exactly as many as the smaller set has.
        let mut counts = vec![0.0; classes];
        let mut wanted = few.rows();
        for (seen, &class) in pooled.iter().enumerate() {
            let is_taken = rng.usize(..pooled.len() - seen) < wanted;
            counts[class as usize] += f64::from(is_taken);
            wanted -= usize::from(is_taken);
        }
        usize::from(statistic(&counts) >= observed)
    };
    let reached: usize = streams.into_par_iter().map(reaches).sum();
    ShiftTest {
        distance,
        p_value: (reached + 1) as f64 / (PERMUTATIONS + 1) as f64,
    }
}

impl Predictions {
    /// The accuracy of `new` rows, whose labels play no part, with a 95% interval. Each new row is
    /// taken to be right as often as these labelled rows are at its confidence, by isotonic regression.
    /// The interval covers the noise of both sets of rows, and no change in that relation.
    pub fn estimate_accuracy(&self, new: &Self) -> Result<(f64, (f64, f64))> {
        let top_label = |rows: &Self| rows.with_confidences(|_, confidence| confidence);
        let curve = Calibrator::fit(Method::Isotonic, &top_label(self))?;
        let chances = curve.apply(&top_label(new))?;
        let chances = chances.outcomes().iter().map(|row| row.confidence);
        let ours = self.pieces_of_evidence() as f64;
        let theirs = new.pieces_of_evidence() as f64;
        let rows = new.rows() as f64;
        let estimate = total(chances.clone()) / rows;
        // The curve fits its own rows too well, most of all where they are few.
        let spread = total(chances.map(|chance| chance * (1.0 - chance))) / rows + 2.0 / ours;
        let reach = Z_95 * (spread * (1.0 / ours + 1.0 / theirs)).sqrt();
        Ok((
            estimate,
            ((estimate - reach).max(0.0), (estimate + reach).min(1.0)),
        ))
    }
}
