//! Summaries of the training rows, and how far from them a row may lie before it is a stranger.

use rayon::prelude::*;
use vwci_models::{Neighbours, group_means, group_rows, quantile};

use crate::Result;
use crate::folds::Folds;
use crate::matrix::{Matrix, nearest};
use crate::space::Space;

/// The directions in which rows are compared, to group them and to find copies.
pub(crate) const DIRECTIONS: usize = 128;

/// The rows that a probe is fitted on.
pub(crate) struct Familiar<'a> {
    pub space: &'a Space<'a>,
    /// Their places among the features.
    pub rows: &'a [usize],
    pub labels: &'a [u32],
    /// Their scaled features, along the main directions.
    pub points: &'a Matrix,
}

impl Familiar<'_> {
    /// The summaries with their limit, and the distance of each held-out row of `folds` from the other
    /// folds. The limit comes from the `furthest` folds, which are the most unfamiliar.
    pub fn fit(&self, folds: &Folds, furthest: &Folds) -> Result<(Neighbours, Vec<f32>)> {
        let far = self.held_out_distances(furthest)?;
        let mut by_class = vec![
            Vec::new();
            self.labels
                .iter()
                .max()
                .map_or(0, |&last| last as usize + 1)
        ];
        for (place, &distance) in furthest.held_out().into_iter().zip(&far) {
            by_class[self.labels[place] as usize].push(distance);
        }
        // A rare class that is spread wide must not consist of strangers.
        let medians = by_class.into_iter().map(|class| quantile(class, 0.5));
        let least = 0.1 * self.points.mean_square().sqrt();
        let covering = quantile(far.clone(), Neighbours::COVERED).max(least);
        let limit = Neighbours::MARGIN * medians.fold(covering, f32::max);

        let distances = if folds == furthest {
            far
        } else {
            self.held_out_distances(folds)?
        };
        let all: Vec<usize> = (0..self.rows.len()).collect();
        Ok((
            Neighbours::new(self.summaries(&all)?.into_tensor()?, limit),
            distances
                .into_iter()
                .map(|distance| distance / limit)
                .collect(),
        ))
    }

    /// The scaled means of groups of the rows at `places`.
    fn summaries(&self, places: &[usize]) -> Result<Matrix> {
        let width = self.space.width();
        // A fold's groups are smaller, so that it has as many as the whole.
        let least = Neighbours::group_size(self.rows.len(), width) * places.len() / self.rows.len();
        let groups = group_rows(&self.points.select(places).values, self.points.width, least);
        let row = |at: usize| self.space.features.row(self.rows[places[at]]);
        let values = group_means(&groups, width, row);
        let means = Matrix { values, width }.into_tensor()?;
        Matrix::of(&self.space.scaler.scale(&means)?)
    }

    fn held_out_distances(&self, folds: &Folds) -> Result<Vec<f32>> {
        let splits = folds.splits();
        let measure = |(rest, own): &(Vec<usize>, Vec<usize>)| {
            let summaries = self.summaries(rest)?;
            let rows: Vec<usize> = own.iter().map(|&place| self.rows[place]).collect();
            self.space.map(&rows, |piece| {
                let values = nearest(&Matrix::of(&piece)?, &summaries);
                Ok(Matrix { values, width: 1 })
            })
        };
        let found: Vec<Matrix> = splits.par_iter().map(measure).collect::<Result<_>>()?;
        let mut distances = vec![0.0; self.rows.len()];
        for ((_, own), found) in splits.iter().zip(found) {
            for (&place, distance) in own.iter().zip(found.values) {
                distances[place] = distance;
            }
        }
        Ok(folds
            .held_out()
            .into_iter()
            .map(|place| distances[place])
            .collect())
    }
}
