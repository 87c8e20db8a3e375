//! Clusters of look-alikes within each class, by Ward's method.

use rayon::prelude::*;

use crate::matrix::Matrix;

/// A larger class is first cut into slabs, since its distances take memory by the square.
const SLAB: usize = 2048;
/// Clusters are uneven, so with fewer a fold can take most of a class. Its heads then fail for lack of
/// photos, and the classifier ends underconfident.
const LEAST_CLUSTERS: usize = 4;

/// The joins that make each class one cluster, closest first.
pub(super) struct Trees(Vec<Vec<Join>>);

/// A row of each of two clusters, and how far apart those were.
type Join = ([usize; 2], f32);

impl Trees {
    pub fn new(points: &Matrix, labels: &[u32]) -> Self {
        let mut rows: Vec<_> = (0..labels.len()).collect();
        rows.sort_by(|&a, &b| {
            labels[a]
                .cmp(&labels[b])
                .then(points.row(a)[0].total_cmp(&points.row(b)[0]))
        });
        let classes = rows.chunk_by(|&a, &b| labels[a] == labels[b]);
        let slabs = classes
            .flat_map(|class| class.chunks(class.len().div_ceil(class.len().div_ceil(SLAB))));
        Self(
            slabs
                .collect::<Vec<_>>()
                .into_par_iter()
                .map(|rows| joins(points, rows))
                .collect(),
        )
    }

    /// The cluster size from which on nothing more is joined.
    pub fn largest_size(&self) -> f64 {
        self.0
            .iter()
            .map(|joins| joins.len() + 1)
            .max()
            .unwrap_or(1) as f64
            / LEAST_CLUSTERS as f64
    }

    /// The joins that make clusters of this mean size, and all those between copies.
    pub fn joins(&self, size: f64, copy_distance: f32) -> impl Iterator<Item = [usize; 2]> {
        self.0.iter().flat_map(move |joins| {
            let rows = joins.len() + 1;
            let wanted =
                rows.saturating_sub(((rows as f64 / size).round() as usize).max(LEAST_CLUSTERS));
            let made = joins
                .iter()
                .enumerate()
                .take_while(move |(made, join)| *made < wanted || join.1 <= copy_distance);
            made.map(|(_, join)| join.0)
        })
    }
}

fn joins(points: &Matrix, rows: &[usize]) -> Vec<Join> {
    let distance = |a: usize, b: usize| {
        let gaps = points
            .row(a)
            .iter()
            .zip(points.row(b))
            .map(|(a, b)| (a - b) * (a - b));
        gaps.sum::<f32>().sqrt()
    };
    let pairs = (0..rows.len()).flat_map(|first| {
        rows[first + 1..]
            .iter()
            .map(move |&second| distance(rows[first], second))
    });
    let tree = kodama::linkage(
        &mut pairs.collect::<Vec<_>>(),
        rows.len(),
        kodama::Method::Ward,
    );
    // Clusters are numbered on from the rows, in the order of their making.
    let mut members = rows.to_vec();
    let join = |step: &kodama::Step<f32>| {
        members.push(members[step.cluster1]);
        (
            [members[step.cluster1], members[step.cluster2]],
            step.dissimilarity,
        )
    };
    tree.steps().iter().map(join).collect()
}
