//! Clusters of look-alikes, by Ward's method.
//!
//! They are cut across the classes. A cluster of one class would leave its look-alikes of other classes in
//! training, where they mislead more than new rows are ever misled.

use std::collections::BTreeMap;

use super::sets::{Sets, members};
use crate::Result;
use crate::matrix::{Matrix, nearest, residuals, spaced, squared_distances};

/// The bounds on the units that are clustered, whose distances take memory by the square. Each other unit goes
/// with the nearest of them.
const SAMPLE: [usize; 2] = [2048, 8192];
const SAMPLE_OF_EACH_CLASS: usize = 32;
/// No cluster takes more than this share of a class, or its heads would fail for lack of that class.
const MOST_OF_A_CLASS: f32 = 0.8;

/// The joins that make all units one cluster.
pub(crate) struct Tree {
    /// Each row's leaf.
    leaves: Vec<usize>,
    leaf_count: usize,
    /// Closest first, with a leaf of each side.
    joins: Vec<[usize; 2]>,
    /// Whether each of them leaves enough of every class.
    is_allowed: Vec<bool>,
}

impl Tree {
    /// The rows of one of the `units` are never parted.
    pub fn new(points: &Matrix, labels: &[u32], units: &[u32]) -> Result<Self> {
        let class_sizes: Vec<usize> = members(labels).iter().map(Vec::len).collect();
        let all: Vec<usize> = (0..members(units).len()).collect();
        let means = residuals(points, units, all.len()).0;
        let most = (SAMPLE_OF_EACH_CLASS * class_sizes.len()).clamp(SAMPLE[0], SAMPLE[1]);
        let sample = means.select(&spaced(&all, most));
        let leaf_of_unit = if all.len() <= most {
            all
        } else {
            nearest(&means, &sample)?
                .iter()
                .map(|found| found.place)
                .collect()
        };
        let leaves: Vec<usize> = units
            .iter()
            .map(|&unit| leaf_of_unit[unit as usize])
            .collect();

        let leaf_count = sample.len();
        let mut pairs = Vec::with_capacity(leaf_count * leaf_count / 2);
        for (leaf, squares) in squared_distances(&sample, &sample).rows().enumerate() {
            pairs.extend(squares[leaf + 1..].iter().map(|square| square.sqrt()));
        }
        let dendrogram = kodama::linkage(&mut pairs, leaf_count, kodama::Method::Ward);

        // Clusters are numbered on from the leaves, in the order of their making.
        let mut first_leaves: Vec<usize> = (0..leaf_count).collect();
        let mut counts = vec![BTreeMap::<u32, usize>::new(); leaf_count];
        for (&leaf, &label) in leaves.iter().zip(labels) {
            *counts[leaf].entry(label).or_default() += 1;
        }
        let mut joins = Vec::new();
        let mut is_allowed = Vec::new();
        for step in dendrogram.steps() {
            let sides = [step.cluster1, step.cluster2];
            let mut joined = std::mem::take(&mut counts[sides[0]]);
            let mut fits = sides
                .iter()
                .all(|&side| side < leaf_count || is_allowed[side - leaf_count]);
            for (label, count) in std::mem::take(&mut counts[sides[1]]) {
                let sum = joined.entry(label).or_default();
                let limit = MOST_OF_A_CLASS * class_sizes[label as usize] as f32;
                fits &= *sum == 0 || (*sum + count) as f32 <= limit;
                *sum += count;
            }
            joins.push(sides.map(|side| first_leaves[side]));
            is_allowed.push(fits);
            first_leaves.push(first_leaves[sides[0]]);
            counts.push(joined);
        }
        Ok(Self {
            leaves,
            leaf_count,
            joins,
            is_allowed,
        })
    }

    /// Each row's cluster, of about so many. There are none if most would be single units.
    pub fn cut(&self, clusters: usize) -> Option<Vec<u32>> {
        if 3 * clusters > 2 * self.leaf_count {
            return None;
        }
        let mut sets = Sets::of_one_each(self.leaf_count);
        let made = self.joins.iter().zip(&self.is_allowed);
        for (&[first, second], &is_allowed) in made.take(self.leaf_count - clusters) {
            if is_allowed {
                sets.join(first, second);
            }
        }
        let numbers = sets.numbers();
        Some(self.leaves.iter().map(|&leaf| numbers[leaf]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clusters_cross_the_classes_and_leave_some_of_each() {
        let values = vec![0.0, 1.0, 10.0, 11.0, 30.0, 31.0, 50.0, 50.5];
        let labels = [0, 1, 0, 1, 0, 1, 2, 2];
        let units: Vec<u32> = (0..8).collect();
        let tree = Tree::new(&Matrix { values, width: 1 }, &labels, &units).unwrap();
        assert_eq!(tree.cut(4), Some(vec![0, 0, 1, 1, 2, 2, 3, 4]));
        assert_eq!(tree.cut(6), None);
    }
}
