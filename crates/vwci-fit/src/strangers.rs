//! Summaries of the training rows, and how far from them a row may lie before it is a stranger.

use rayon::prelude::*;
use vwci_models::{Neighbours, group_means, group_rows, quantile};

use crate::Result;
use crate::folds::{Fold, Folds};
use crate::matrix::Matrix;
use crate::space::Space;
use crate::training::{Training, pick};

/// The directions in which rows are compared, to group them and to find copies.
pub(crate) const DIRECTIONS: usize = 128;

/// The summaries with their limit, and the distance of each held-out row of `folds` from the other folds. The
/// limit comes from the `unfamiliar` folds.
pub(crate) fn fit(
    training: &Training<'_>,
    folds: &Folds,
    unfamiliar: &Folds,
) -> Result<(Neighbours, Vec<f32>)> {
    let all: Vec<usize> = (0..training.rows.len()).collect();
    let is_same = folds == unfamiliar;
    let (far, (near, summaries)) = rayon::join(
        || held_out_distances(training, unfamiliar),
        || {
            let near = (!is_same).then(|| held_out_distances(training, folds));
            (near, summaries(training, training.space, &all))
        },
    );
    let far = far?;
    let covered = unfamiliar.covered(training.labels);
    let mut by_class = vec![Vec::new(); training.classes];
    for &place in &covered {
        by_class[training.labels[place] as usize].push(far[place]);
    }
    // A rare class that is spread wide must not consist of strangers.
    let medians = by_class.into_iter().map(|class| quantile(class, 0.5));
    let least = 0.1 * training.points.mean_square().sqrt();
    let covering = quantile(pick(&far, &covered), Neighbours::COVERED).max(least);
    let limit = Neighbours::MARGIN * medians.fold(covering, f32::max);

    let distances = near.transpose()?.unwrap_or(far);
    let relative = folds
        .held_out()
        .into_iter()
        .map(|place| distances[place] / limit);
    let summaries = summaries?.into_tensor()?;
    Ok((Neighbours::new(summaries, limit)?, relative.collect()))
}

/// The scaled means of groups of the rows at `places`.
fn summaries(training: &Training<'_>, space: &Space<'_>, places: &[usize]) -> Result<Matrix> {
    let Training { rows, points, .. } = training;
    let width = space.width();
    // A fold's groups are smaller, so that it has as many as the whole.
    let least = Neighbours::group_size(rows.len(), width) * places.len() / rows.len();
    let groups = group_rows(&points.select(places).values, points.width, least);
    let values = group_means(&groups, width, |at| space.features.row(rows[places[at]]));
    let means = Matrix { values, width }.into_tensor()?;
    Matrix::of(&space.scaler.scale(&means)?)
}

/// For every row, with 0 for one that has no fold.
fn held_out_distances(training: &Training<'_>, folds: &Folds) -> Result<Vec<f32>> {
    let each = folds.each();
    let measure = |Fold { own, rest }: &Fold| {
        let space = training.space.of_part(&pick(training.rows, rest))?;
        let summaries = summaries(training, &space, rest)?.into_tensor()?;
        let neighbours = Neighbours::new(summaries, 1.0)?;
        space.map(&pick(training.rows, own), |piece| {
            let values = neighbours.distances(&piece)?;
            Ok(Matrix { values, width: 1 })
        })
    };
    let found: Vec<Matrix> = each.par_iter().map(measure).collect::<Result<_>>()?;
    let mut distances = vec![0.0; training.rows.len()];
    for (fold, found) in each.iter().zip(found) {
        for (&place, distance) in fold.own.iter().zip(found.values) {
            distances[place] = distance;
        }
    }
    Ok(distances)
}
