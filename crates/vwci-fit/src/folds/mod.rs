//! Folds that are as unfamiliar as the rows to come.
//!
//! People photograph one thing many times, so a row that is held out at random has look-alikes left in
//! training, and a new row has none. Whole clusters are held out instead, of the size at which the median
//! distance to the nearest training row is that of some new rows. Spatial statistics calls this
//! nearest-neighbour distance matching.

mod clusters;
mod deal;

use std::collections::HashMap;

use vwci_eval::HoldingOut;
use vwci_models::quantile;

use self::clusters::Trees;
pub(crate) use self::deal::Folds;
use crate::Result;
use crate::error::require;
use crate::matrix::{Matrix, product, residuals, spaced, square};
use crate::space::Space;

/// The most rows that a median distance is taken over.
pub(crate) const SAMPLE: usize = 512;
/// The most distances that are held.
const MOST_DISTANCES: usize = 1 << 25;
/// The factor between the cluster sizes that are tried.
const SIZE_STEP: f64 = 1.25;
/// Where random folds are nearer than this share of what chance allows, rows have look-alikes.
const LOOK_ALIKES: f32 = 0.85;
/// Folds that are nearer than this share of the new rows' distance don't match them. Another
/// camera or light adds a little to every distance.
const MATCHED: f32 = 0.85;

/// The labelled rows, and what ties some of them together.
pub(crate) struct Dealing<'a> {
    /// Their places among the features.
    pub rows: &'a [usize],
    pub labels: &'a [u32],
    pub classes: usize,
    pub groups: Option<&'a [String]>,
    /// Their scaled features, in few dimensions.
    pub points: &'a Matrix,
    /// Points that are this near are copies.
    pub copy_distance: f32,
}

impl Dealing<'_> {
    /// The folds to use, and the most unfamiliar ones. `new_distance` is a [`median_distance`].
    pub fn folds(
        &self,
        space: &Space<'_>,
        new_distance: Option<f32>,
    ) -> Result<(HoldingOut, [Folds; 2])> {
        let trees = Trees::new(self.points, self.labels);
        let mut firsts = HashMap::new();
        let groups = self.groups.into_iter().flatten().zip(0..);
        let grouped: Vec<_> = groups
            .map(|(group, row)| [*firsts.entry(group).or_insert(row), row])
            .collect();
        let deal = |size| {
            let joins = trees
                .joins(size, self.copy_distance)
                .chain(grouped.iter().copied());
            Folds::deal(self.labels, self.classes, joins)
        };
        let random = deal(1.0);
        let held_out = random.held_out();
        require(!held_out.is_empty(), || {
            "nothing can be held out, so no confidence can be calibrated; a class needs two examples that are no copies, \
             and in different groups".into()
        })?;
        let sample = spaced(
            &held_out,
            (MOST_DISTANCES / self.rows.len()).clamp(32, SAMPLE),
        );
        let distances = space.distances(
            self.rows,
            &sample.iter().map(|&row| self.rows[row]).collect::<Vec<_>>(),
        )?;
        let measure = |Folds(folds): &Folds| {
            median_nearest(&distances, |row, place| {
                folds[sample[place]].is_some_and(|own| folds[row] != Some(own))
            })
        };

        let mut tried = vec![(1.0, measure(&random))];
        let sizes = (1..)
            .map(|power| SIZE_STEP.powi(power))
            .take_while(|&size| size < SIZE_STEP * trees.largest_size());
        for (size, folds) in sizes.map(|size| (size, deal(size))) {
            // Clusters can chain groups together, until a fold leaves little to train on.
            let is_even = folds
                .splits()
                .iter()
                .all(|(rest, own)| rest.len() >= own.len());
            if is_even && 10 * folds.held_out().len() >= 9 * held_out.len() {
                tried.push((size, measure(&folds)));
            }
        }
        let furthest =
            tried.iter().copied().fold(
                tried[0],
                |most, next| if next.1 > most.1 { next } else { most },
            );
        let enough = tried
            .iter()
            .copied()
            .find(|&(_, distance)| new_distance.is_none_or(|new| distance >= new));
        let (cluster_size, distance) = enough.unwrap_or(furthest);
        // Independent rows also move apart when clusters are held out, and the more so in few dimensions.
        let by_chance = (furthest.0 as f32).powf(-self.dimensions().recip());
        let found = HoldingOut {
            cluster_size,
            distance,
            random_distance: tried[0].1,
            furthest_distance: furthest.1,
            new_distance,
            optimistic: distance
                < new_distance.map_or(LOOK_ALIKES * by_chance * furthest.1, |new| MATCHED * new),
        };
        Ok((found, [deal(cluster_size), deal(furthest.0)]))
    }

    /// The participation ratio of the spread within classes: about how many directions share it.
    fn dimensions(&self) -> f32 {
        let within = residuals(self.points, self.labels, self.classes).1;
        let covariance = product(within.t(), within.view()).scaled(1.0 / within.len() as f32);
        (within.mean_square().powi(2) / square(&covariance.values)).max(1.0)
    }
}

/// From `new` rows to the nearest of the `trained` ones.
pub(crate) fn median_distance(space: &Space<'_>, trained: &[usize], new: &[usize]) -> Result<f32> {
    let sample = spaced(new, (MOST_DISTANCES / trained.len()).clamp(32, SAMPLE));
    Ok(median_nearest(
        &space.distances(trained, &sample)?,
        |_, _| true,
    ))
}

/// The median over the columns of the least distance in a row that `counts`.
fn median_nearest(distances: &Matrix, counts: impl Fn(usize, usize) -> bool) -> f32 {
    let mut nearest = vec![f32::INFINITY; distances.width];
    for (row, distances) in distances.rows().enumerate() {
        for (column, (least, &distance)) in nearest.iter_mut().zip(distances).enumerate() {
            if distance < *least && counts(row, column) {
                *least = distance;
            }
        }
    }
    nearest.retain(|distance| distance.is_finite());
    quantile(nearest, 0.5)
}
