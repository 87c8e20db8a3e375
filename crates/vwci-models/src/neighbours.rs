//! How far a row lies from what a probe was fitted on.

use std::collections::HashMap;
use std::sync::Arc;

use candle_core::{Device, Tensor};
use vwci_kernels::Points;

use crate::summaries::{LEAST_ROWS, group_means, group_rows};
use crate::{Error, Result};

/// The rows that are multiplied at once.
const BLOCK_ROWS: usize = 64;
/// The most values in all the summaries, and the bounds on their number. Both bound a row's time.
const MOST_VALUES: usize = 1 << 21;
const MOST_SUMMARIES: [usize; 2] = [256, 2048];
/// The rows on which a limit is carried over to summaries.
const SAMPLE: usize = 1024;

/// Points among the [scaled](crate::Scaler::scale) training rows, to measure new rows from.
#[derive(Clone, Debug)]
pub struct Neighbours {
    /// points × features, or points × directions.
    points: Tensor,
    /// The same, to search among.
    searched: Arc<Points>,
    /// A probe of format 1 has the training rows themselves, along these: features × directions.
    directions: Option<Tensor>,
    /// The unit of distance. A row that is further from every point is a stranger.
    limit: f32,
}

impl Neighbours {
    /// The limit lies this much beyond [`COVERED`](Self::COVERED) of the distances of held-out rows.
    pub const MARGIN: f32 = 1.15;
    /// That share.
    pub const COVERED: f64 = 0.99;

    /// Takes summaries × features: the means of groups of scaled rows.
    pub fn new(summaries: Tensor, limit: f32) -> Result<Self> {
        let values = summaries.flatten_all()?.to_vec1()?;
        Ok(Self {
            searched: Arc::new(Points::new(values, summaries.dim(1)?)?),
            points: summaries,
            directions: None,
            limit,
        })
    }

    /// The fewest rows in each summary of so many rows of features.
    pub fn group_size(rows: usize, features: usize) -> usize {
        let most = (MOST_VALUES / features).clamp(MOST_SUMMARIES[0], MOST_SUMMARIES[1]);
        rows.div_ceil(most).max(LEAST_ROWS)
    }

    /// Each scaled row's distance from the nearest point, in units of the limit.
    pub fn distances(&self, scaled: &Tensor) -> Result<Vec<f32>> {
        let mut along = scaled.clone();
        let mut beside = vec![0.0; scaled.dim(0)?];
        if let Some(directions) = &self.directions {
            along = in_blocks(scaled, |rows| rows.matmul(directions))?;
            beside = (scaled.sqr()?.sum(1)? - along.sqr()?.sum(1)?)?
                .relu()?
                .to_vec1()?;
        }
        let rows: Vec<f32> = along.flatten_all()?.to_vec1()?;
        let mut distances = Vec::new();
        for (nearest, beside) in self.searched.nearest(&rows)?.into_iter().zip(beside) {
            let distance = nearest.distance.hypot(f32::sqrt(beside));
            // A row so large that its square overflows is as far as can be.
            distances.push((distance / self.limit).min(f32::MAX));
        }
        Ok(distances)
    }

    /// Summaries × features and their limit, which is all that may be saved or exported.
    pub(crate) fn summaries(&self) -> Result<(Tensor, f32)> {
        let Some(directions) = &self.directions else {
            return Ok((self.points.clone(), self.limit));
        };
        let (rows, width) = self.points.dims2()?;
        let values = self.points.flatten_all()?.to_vec1::<f32>()?;
        let row = |at: usize| &values[at * width..][..width];
        let groups = group_rows(&values, width, Self::group_size(rows, directions.dim(0)?));
        let means = group_means(&groups, width, row);

        // A mean lies further from a new row than the nearest row does. Rows of other groups show by how much.
        let mut owners = vec![0; rows];
        for (owner, group) in groups.iter().enumerate() {
            for &at in group {
                owners[at] = owner;
            }
        }
        let means = Tensor::from_vec(means, (groups.len(), width), &Device::Cpu)?;
        let sample: Vec<usize> = (0..rows).step_by(rows.div_ceil(SAMPLE)).collect();
        let to_rows = self.covering_square(&sample, &self.points, |at, other| {
            owners[at] != owners[other]
        })?;
        let to_means = self.covering_square(&sample, &means, |at, owner| {
            owners[at] != owner || groups.len() == 1
        })?;
        let square = self.limit.powi(2) + Self::MARGIN.powi(2) * (to_means - to_rows);
        let limit = square.max(self.limit.powi(2) / 4.0).sqrt();
        Ok((means.matmul(&directions.t()?)?, limit))
    }

    /// The squared distance within which most of the `sample` of our points have one of the `others` that `counts`.
    fn covering_square(
        &self,
        sample: &[usize],
        others: &Tensor,
        counts: impl Fn(usize, usize) -> bool,
    ) -> Result<f32> {
        let lengths = others.sqr()?.sum(1)?;
        let mut nearest = Vec::new();
        for block in sample.chunks(BLOCK_ROWS) {
            let places = Tensor::from_iter(block.iter().map(|&at| at as u32), &Device::Cpu)?;
            let ours = self.points.index_select(&places, 0)?;
            let squares = (ours.matmul(&others.t()?)? * -2.0)?
                .broadcast_add(&lengths)?
                .broadcast_add(&ours.sqr()?.sum_keepdim(1)?)?;
            for (&at, squares) in block.iter().zip(squares.to_vec2::<f32>()?) {
                let counted = (0..squares.len()).filter(|&other| counts(at, other));
                nearest.extend(counted.map(|other| squares[other]).reduce(f32::min));
            }
        }
        Ok(quantile(nearest, Self::COVERED))
    }

    pub(crate) fn tensors(&self) -> Result<[(&'static str, Tensor); 2]> {
        let (summaries, limit) = self.summaries()?;
        Ok([
            ("neighbours.summaries", summaries),
            ("neighbours.limit", Tensor::new(limit, &Device::Cpu)?),
        ])
    }

    pub(crate) fn load(tensors: &HashMap<String, Tensor>) -> Result<Self> {
        let directions = tensors.get("neighbours.directions").cloned();
        let points = match directions {
            Some(_) => "neighbours.rows",
            None => "neighbours.summaries",
        };
        let limit = named(tensors, "neighbours.limit")?.to_scalar()?;
        Ok(Self {
            directions,
            ..Self::new(named(tensors, points)?, limit)?
        })
    }
}

/// The value that this share of the `values` lie below, or 0 if there are none.
pub fn quantile(mut values: Vec<f32>, share: f64) -> f32 {
    values.sort_unstable_by(f32::total_cmp);
    let place = (share * values.len() as f64) as usize;
    values.get(place).copied().unwrap_or(0.0)
}

pub(crate) fn named(tensors: &HashMap<String, Tensor>, name: &str) -> Result<Tensor> {
    let tensor = tensors.get(name).cloned();
    tensor.ok_or_else(|| Error::MissingTensor(name.to_owned()))
}

/// Maps `rows` in blocks of one size, padding the last. A matrix product rounds differently at each
/// size, and a row's result must not depend on its company.
pub(crate) fn in_blocks(
    rows: &Tensor,
    map: impl Fn(&Tensor) -> candle_core::Result<Tensor>,
) -> Result<Tensor> {
    let count = rows.dim(0)?;
    let mut parts = Vec::new();
    for start in (0..count.max(1)).step_by(BLOCK_ROWS) {
        let len = BLOCK_ROWS.min(count - start);
        let padded = rows
            .narrow(0, start, len)?
            .pad_with_zeros(0, 0, BLOCK_ROWS - len)?;
        parts.push(map(&padded)?.narrow(0, 0, len)?);
    }
    Ok(Tensor::cat(&parts, 0)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_rows_measure_as_they_did_and_leave_as_summaries() -> Result<()> {
        let cpu = &Device::Cpu;
        // Along the first of two features: 0 to 9, and 20 to 29.
        let rows = (0..10).chain(20..30).map(|at| at as f32);
        let stored = [
            (
                "neighbours.rows",
                Tensor::from_iter(rows, cpu)?.unsqueeze(1)?,
            ),
            ("neighbours.directions", Tensor::new(&[[1f32], [0.0]], cpu)?),
            ("neighbours.limit", Tensor::new(2f32, cpu)?),
        ];
        let stored = Neighbours::load(
            &stored
                .map(|(name, tensor)| (name.to_owned(), tensor))
                .into(),
        )?;
        assert_eq!(
            stored.distances(&Tensor::new(&[[12f32, 4.0]], cpu)?)?,
            [2.5]
        );

        let (summaries, limit) = stored.summaries()?;
        let mut summaries = summaries.to_vec2::<f32>()?;
        summaries.sort_by(|a, b| a[0].total_cmp(&b[0]));
        assert_eq!(summaries, [[4.5, 0.0], [24.5, 0.0]]);
        // The row 0 is 20 from the other group's nearest row, and 24.5 from its mean.
        let want = (4.0 + 1.15f32.powi(2) * (24.5 * 24.5 - 400.0)).sqrt();
        assert!((limit - want).abs() < 1e-3, "{limit}");
        Ok(())
    }
}
