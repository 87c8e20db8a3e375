//! The features on one scale: their principal subspaces, and the distances between rows.
//!
//! Only the features themselves are held whole. What is derived from them is made a piece at a time.

use candle_core::{Device, Tensor};
use rayon::prelude::*;
use vwci_models::Scaler;

use crate::Result;
use crate::matrix::{Matrix, product, spaced};

/// The rows that are scaled at once.
const PIECE: usize = 256;
/// The pieces that threads share out.
const PIECES: usize = 16;
/// The most rows that directions are found from.
const SAMPLE: usize = 4096;
const POWER_ITERATIONS: usize = 3;

pub(crate) struct Space<'a> {
    pub features: &'a Matrix,
    pub scaler: Scaler,
    blocks: Option<Vec<usize>>,
}

impl<'a> Space<'a> {
    /// Centres the columns on `rows`. Those of a network's layer are scaled only part of the way to
    /// one spread, since their own says something. Other features may be in any units.
    pub fn new(features: &'a Matrix, rows: &[usize], blocks: Option<Vec<usize>>) -> Result<Self> {
        let centre = mean_of(features, rows, &vec![0.0; features.width], |value| value);
        let mut variances = mean_of(features, rows, &centre, |gap| gap * gap);
        let mut start = 0;
        for &width in blocks.iter().flatten() {
            let block = &mut variances[start..start + width];
            let mean = block.iter().sum::<f64>() / width as f64;
            block
                .iter_mut()
                .for_each(|variance| *variance = variance.midpoint(mean));
            start += width;
        }
        // A column that differs only by rounding is left out.
        let factor = |(variance, centre): (&f64, &f64)| match variance.sqrt() {
            spread if spread > (1e-6 * centre.abs()).max(1e-30) => spread.recip() as f32,
            _ => 0.0,
        };
        let factor: Vec<_> = variances.iter().zip(&centre).map(factor).collect();
        let scaler = Scaler {
            centre: Tensor::from_iter(centre.iter().map(|&mean| mean as f32), &Device::Cpu)?,
            factor: Tensor::new(factor, &Device::Cpu)?,
            blocks: blocks.clone().unwrap_or(vec![features.width]),
        };
        Ok(Self {
            features,
            scaler,
            blocks,
        })
    }

    /// The space of these rows alone. In many dimensions, even a scale flatters the rows that it was fitted on.
    pub fn of_part(&self, rows: &[usize]) -> Result<Self> {
        Self::new(self.features, rows, self.blocks.clone())
    }

    pub fn width(&self) -> usize {
        self.features.width
    }

    /// `map` of each piece of the scaled `rows`, one below the other.
    pub fn map(
        &self,
        rows: &[usize],
        map: impl Fn(Tensor) -> Result<Matrix> + Sync,
    ) -> Result<Matrix> {
        let of_piece = |piece: &[usize]| {
            let features = self.features.select(piece).into_tensor()?;
            map(self.scaler.scale(&features)?)
        };
        let mut all = Matrix::zeros(0, 1);
        for round in rows.chunks(PIECE * PIECES) {
            let pieces: Vec<Matrix> = round
                .par_chunks(PIECE)
                .map(of_piece)
                .collect::<Result<_>>()?;
            for mapped in pieces {
                all.width = mapped.width;
                all.values
                    .reserve_exact(rows.len() * all.width - all.values.len());
                all.values.extend(mapped.values);
            }
        }
        Ok(all)
    }

    /// `count` orthonormal directions along which `view` of the rows varies most, and the rows along them.
    pub fn principal(
        &self,
        rows: &[usize],
        count: usize,
        view: impl Fn(Tensor) -> Result<Matrix> + Sync,
    ) -> Result<[Matrix; 2]> {
        if self.width() <= count {
            return Ok([Matrix::identity(self.width()), self.map(rows, view)?]);
        }
        // Randomised subspace iteration (Halko, Martinsson and Tropp, 2011).
        let sample = self.map(&spaced(rows, SAMPLE), &view)?;
        let mut random = fastrand::Rng::with_seed(0);
        let start = Matrix::from_fn(sample.len(), count.min(sample.len()), |_, _| {
            random.f32() - 0.5
        });
        let mut directions = product(sample.t(), start.view()).orthonormal();
        for _ in 0..POWER_ITERATIONS {
            directions =
                product(sample.t(), product(sample.view(), directions.view()).view()).orthonormal();
        }
        let projected = self.map(rows, |piece| {
            Ok(product(view(piece)?.view(), directions.view()))
        })?;
        Ok([directions, projected])
    }
}

/// For each column, the mean `term` of its values less its `origin`.
fn mean_of(
    features: &Matrix,
    rows: &[usize],
    origin: &[f64],
    term: impl Fn(f64) -> f64,
) -> Vec<f64> {
    let mut sums = vec![0.0; features.width];
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            for &row in rows {
                for ((sum, &value), origin) in sums.iter_mut().zip(features.row(row)).zip(origin) {
                    *sum += term(f64::from(value) - origin);
                }
            }
        },
    );
    sums.iter().map(|sum| sum / rows.len() as f64).collect()
}
