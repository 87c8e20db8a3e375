//! The rows that a probe is fitted on.

use crate::matrix::Matrix;
use crate::space::Space;

pub(crate) struct Training<'a> {
    pub space: &'a Space<'a>,
    /// Their places among the features.
    pub rows: &'a [usize],
    pub labels: &'a [u32],
    pub classes: usize,
    /// Their scaled features, along the main directions.
    pub points: &'a Matrix,
}

pub(crate) fn pick<T: Clone>(all: &[T], places: &[usize]) -> Vec<T> {
    places.iter().map(|&place| all[place].clone()).collect()
}
