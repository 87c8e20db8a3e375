//! Clumps of near-copies, and how much nearer the other rows lie than independent ones would.
//!
//! The yardstick is a made-up set of independent rows with the same classes and the same spread within them.

use std::collections::HashMap;
use std::ops::Range;

use vwci_models::quantile;

use super::sets::{Sets, members};
use crate::matrix::{Matrix, add_scaled, distance, residuals, spaced, square, squared_distances};

/// Near-copies lie within this share of the made-up rows' median distance from their nearest.
const NEAR: f32 = 0.5;
/// They are also nearer than all but this share of those, since in few dimensions many are near by chance.
const BY_CHANCE: f64 = 0.01;
/// Copies lie within this share of that last distance.
const COPY: f32 = 0.15;
/// A clump of over this share of the rows is a crowded region, unless all other rows keep this many
/// times the distance of near-copies from it.
const CROWD: f32 = 0.05;
const CLEARANCE: f32 = 1.25;
/// A class that is tighter than the others has its distances judged by its own spread, down to this share.
const TIGHTEST: f32 = 0.6;
/// A made-up row sums so many real deviations from a class's mean.
const DEVIATIONS: usize = 16;
/// In the order of their first coordinate, a class's rows are compared with a block or two on each side.
const BLOCK: usize = 768;
/// The rows of each block whose nearest neighbour is measured.
const SAMPLE: usize = 128;

pub(crate) struct Clumps {
    /// Each row's clump, or its group where groups were given. Each is one piece of evidence.
    pub units: Vec<u32>,
    /// The same where only copies and groups are joined.
    pub copies: Vec<u32>,
    /// The typical distance to the nearest row of the same class and another unit, over that of independent rows.
    pub nearness: f32,
}

/// Points by class, and in each class by their first coordinate.
struct Sorted<'a> {
    points: &'a Matrix,
    classes: Vec<Vec<usize>>,
}

/// A row, and its distance from the nearest one that counts.
type Nearest = (usize, f32);

impl Clumps {
    /// The distance within which photos are copies, perhaps saved anew or resized.
    pub fn resaved_distance(points: &Matrix, labels: &[u32]) -> f32 {
        let independent = made_up(points, labels).0;
        let nearest = Sorted::new(&independent, labels).nearest(|_, _| true);
        COPY * quantile(
            nearest.into_iter().map(|found| found.1).collect(),
            BY_CHANCE,
        )
    }

    /// Points within `copy_distance` are copies.
    pub fn find(
        points: &Matrix,
        labels: &[u32],
        groups: Option<&[String]>,
        copy_distance: f32,
    ) -> Self {
        let (independent, spreads) = made_up(points, labels);
        let relative = |(row, distance): Nearest| distance / spreads[labels[row] as usize];
        let expected = Sorted::new(&independent, labels).nearest(|_, _| true);
        let expected: Vec<f32> = expected.into_iter().map(relative).collect();
        let near =
            (NEAR * quantile(expected.clone(), 0.5)).min(quantile(expected.clone(), BY_CHANCE));

        let sorted = Sorted::new(points, labels);
        let mut copies = Sets::of_one_each(labels.len());
        let mut firsts = HashMap::new();
        for (row, group) in groups.into_iter().flatten().enumerate() {
            copies.join(row, *firsts.entry(group).or_insert(row));
        }
        let mut clumps = copies.clone();
        let reach = |row: usize| match groups {
            Some(_) => copy_distance,
            None => copy_distance.max(near * spreads[labels[row] as usize]),
        };
        sorted.pairs_within(reach, |first, second| {
            if copies.are_joined(first, second) {
                return;
            }
            let apart = distance(points.row(first), points.row(second));
            if apart <= copy_distance {
                copies.join(first, second);
            }
            if apart <= reach(first) {
                clumps.join(first, second);
            }
        });

        let mut units = clumps.numbers();
        let mut found = sorted.nearest(|first, second| units[first] != units[second]);
        let clumps = members(&units);
        let mut is_crowd = vec![false; clumps.len()];
        for &(row, distance) in &found {
            let unit = units[row] as usize;
            let is_large = clumps[unit].len() as f32 > CROWD * labels.len() as f32;
            is_crowd[unit] |= is_large && distance < CLEARANCE * reach(row);
        }
        if is_crowd.contains(&true) {
            let mut kept = copies.clone();
            for (rows, _) in clumps
                .iter()
                .zip(is_crowd)
                .filter(|(_, is_crowd)| !is_crowd)
            {
                rows.iter().for_each(|&row| kept.join(row, rows[0]));
            }
            units = kept.numbers();
            found = sorted.nearest(|first, second| units[first] != units[second]);
        }
        let found: Vec<f32> = found.into_iter().map(relative).collect();
        let nearness = geometric_mean(&found) / geometric_mean(&expected);
        Self {
            units,
            copies: copies.numbers(),
            nearness: if nearness.is_finite() { nearness } else { 1.0 },
        }
    }
}

fn geometric_mean(values: &[f32]) -> f32 {
    (values.iter().map(|value| value.ln()).sum::<f32>() / values.len() as f32).exp()
}

/// Independent rows with the same labels, and each class's spread as a share of that of all.
fn made_up(points: &Matrix, labels: &[u32]) -> (Matrix, Vec<f32>) {
    let classes = members(labels);
    let (means, deviations) = residuals(points, labels, classes.len());
    let present = classes.iter().filter(|rows| !rows.is_empty()).count();
    let freedom = (labels.len() - present).max(1) as f32 / labels.len() as f32;
    let variance = (deviations.mean_square() / freedom).max(f32::MIN_POSITIVE);
    let spread = |rows: &Vec<usize>| {
        let squares: f32 = rows.iter().map(|&row| square(deviations.row(row))).sum();
        let own = squares / (rows.len().max(2) - 1) as f32;
        (own / variance).sqrt().max(TIGHTEST)
    };
    let spreads: Vec<f32> = classes.iter().map(spread).collect();

    let mut random = fastrand::Rng::with_seed(0);
    let mut rows = Matrix::zeros(labels.len(), points.width);
    for (row, &label) in rows.rows_mut().zip(labels) {
        row.copy_from_slice(means.row(label as usize));
        // A uniform weight from −1 to 1 has a variance of a third.
        let scale = spreads[label as usize] * (3.0 / freedom / DEVIATIONS as f32).sqrt();
        for _ in 0..DEVIATIONS {
            let weight = scale * (2.0 * random.f32() - 1.0);
            add_scaled(row, weight, deviations.row(random.usize(..labels.len())));
        }
    }
    (rows, spreads)
}

impl<'a> Sorted<'a> {
    fn new(points: &'a Matrix, labels: &[u32]) -> Self {
        let mut classes = members(labels);
        for rows in &mut classes {
            rows.sort_by(|&a, &b| points.row(a)[0].total_cmp(&points.row(b)[0]));
        }
        Self { points, classes }
    }

    /// Each class's rows, with each block of them.
    fn blocks(&self) -> impl Iterator<Item = (&[usize], Range<usize>)> {
        self.classes.iter().flat_map(|rows| {
            let starts = (0..rows.len()).step_by(BLOCK);
            starts.map(|start| (&rows[..], start..rows.len().min(start + BLOCK)))
        })
    }

    /// Visits each pair that may lie within the `reach` of its rows, given the rounding of a matrix product.
    fn pairs_within(&self, reach: impl Fn(usize) -> f32, mut visit: impl FnMut(usize, usize)) {
        for (rows, block) in self.blocks() {
            let others = &rows[block.start..rows.len().min(block.end + BLOCK)];
            let own = self.points.select(&rows[block.clone()]);
            let squares = squared_distances(&own, &self.points.select(others));
            for (place, squares) in squares.rows().enumerate() {
                let row = others[place];
                let limit = reach(row).powi(2) + 1e-6 * square(own.row(place));
                for (&other, &found) in others.iter().zip(squares).skip(place + 1) {
                    if found <= limit {
                        visit(row, other);
                    }
                }
            }
        }
    }

    /// For a sample of the rows, the nearest other one of their class that `counts`, if any does.
    fn nearest(&self, counts: impl Fn(usize, usize) -> bool) -> Vec<Nearest> {
        let mut found = Vec::new();
        for (rows, block) in self.blocks() {
            let others =
                &rows[block.start.saturating_sub(BLOCK)..rows.len().min(block.end + BLOCK)];
            let sample = spaced(&rows[block], SAMPLE);
            let squares =
                squared_distances(&self.points.select(&sample), &self.points.select(others));
            for (&row, squares) in sample.iter().zip(squares.rows()) {
                let mut least = (f32::INFINITY, row);
                for (&other, &square) in others.iter().zip(squares) {
                    if square < least.0 && other != row && counts(row, other) {
                        least = (square, other);
                    }
                }
                if least.1 != row {
                    found.push((
                        row,
                        distance(self.points.row(row), self.points.row(least.1)),
                    ));
                }
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clumps(things: usize, shots: usize, width: usize) -> Clumps {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = || (0..12).map(|_| random.f32()).sum::<f32>() - 6.0;
        let centres = Matrix::from_fn(things, width, |_, _| draw());
        let points = Matrix::from_fn(things * shots, width, |row, column| {
            centres.row(row / shots)[column] + 0.1 * draw()
        });
        let labels: Vec<u32> = (0..things * shots)
            .map(|row| (row / shots % 2) as u32)
            .collect();
        Clumps::find(&points, &labels, None, 0.0)
    }

    #[test]
    fn the_shots_of_one_thing_are_one_unit() {
        let found = clumps(300, 8, 32);
        assert!((0..2400).all(|row| found.units[row] as usize == row / 8));
        assert!(found.nearness > 1.0, "{}", found.nearness);
    }

    #[test]
    fn independent_rows_stand_alone_in_any_dimensions() {
        for width in [1, 2, 8, 128] {
            let found = clumps(2000, 1, width);
            assert!(members(&found.units).len() > 1950, "{width}");
            assert!(
                (found.nearness - 1.0).abs() < 0.15,
                "{width}: {}",
                found.nearness
            );
        }
    }
}
