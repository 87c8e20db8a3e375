//! How far from the training rows a row may lie before it is a stranger.

use vwci_models::Neighbours;

use crate::Result;
use crate::folds::{Folds, quantile};
use crate::matrix::{Matrix, spaced};
use crate::space::Space;

/// The directions that a training row is kept in.
pub(crate) const DIRECTIONS: usize = 128;
/// The most training rows that are kept.
const MOST_ROWS: usize = 1 << 15;
/// The limit is this much beyond all but a hundredth of the distances in the most unfamiliar folds.
const MARGIN: f32 = 1.15;

/// The training rows to measure from, and the distance of each held-out row of `folds` from the other folds.
pub(crate) fn fit(
    space: &Space<'_>,
    (rows, labels): (&[usize], &[u32]),
    [directions, points]: [Matrix; 2],
    [folds, furthest]: &[Folds; 2],
) -> Result<(Neighbours, Vec<f32>)> {
    let directions = directions.into_tensor()?;
    let among = |places: &[usize], limit| -> Result<Neighbours> {
        Ok(Neighbours {
            directions: directions.clone(),
            rows: points.select(&spaced(places, MOST_ROWS)).into_tensor()?,
            limit,
        })
    };
    let held_out = |folds: &Folds, limit| -> Result<Vec<(u32, f32)>> {
        let mut distances = vec![0.0; rows.len()];
        for (rest, own) in folds.splits() {
            let (neighbours, places) = (
                among(&rest, limit)?,
                Vec::from_iter(own.iter().map(|&place| rows[place])),
            );
            let found = space.map(&places, |piece| {
                Ok(Matrix {
                    values: neighbours.distances(&piece)?,
                    width: 1,
                })
            })?;
            own.iter()
                .zip(found.values)
                .for_each(|(&place, distance)| distances[place] = distance);
        }
        Ok(folds
            .held_out()
            .into_iter()
            .map(|place| (labels[place], distances[place]))
            .collect())
    };
    let plain = |found: &[(u32, f32)]| Vec::from_iter(found.iter().map(|pair| pair.1));

    let mut found = held_out(furthest, 1.0)?;
    found.sort_by_key(|pair| pair.0);
    // A rare class that is spread wide must not consist of strangers.
    let medians = found
        .chunk_by(|a, b| a.0 == b.0)
        .map(|class| quantile(plain(class), 0.5));
    let least = 0.1 * points.mean_square().sqrt();
    let limit = MARGIN * medians.fold(quantile(plain(&found), 0.99).max(least), f32::max);
    Ok((
        among(&Vec::from_iter(0..rows.len()), limit)?,
        plain(&held_out(folds, limit)?),
    ))
}
