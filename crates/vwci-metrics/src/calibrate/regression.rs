//! The penalised likelihood that every affine calibrator is fitted by.
//!
//! The logits are (β + t) s + c + V x, where s is the log-probabilities, β is a given slope and x is
//! s centred and scaled. The parameters are one flat vector: t, then c, then V. Each has a Gaussian
//! prior about 0, without which an absent or separable class would leave no optimum.

use std::sync::Arc;

use super::affine::{Affine, LOWEST_FLOOR, LogSoftmax, add_product, raise};
use super::lbfgs;
use super::weights::effective_rows;
use crate::math::{add_scaled, dot, softmax, sum_by, vectorised};
use crate::predictions::{RowSource, Table};
use crate::{Predictions, Result, ScoreKind, Scores};

/// Up to this many log-probabilities (64 MiB) are kept between steps instead of being recomputed.
const MAX_CACHED: usize = 1 << 23;

/// Which entries of V are fitted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Empty,
    Diagonal,
    Full,
}

/// What a parameter does. Those of one role share a prior.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Slope,
    Bias,
    Diagonal,
    OffDiagonal,
}

impl Shape {
    /// The role of each parameter.
    pub fn roles(self, classes: usize) -> Vec<Role> {
        let mut roles = vec![Role::Slope];
        roles.resize(1 + classes, Role::Bias);
        let full = |index| match index % (classes + 1) {
            0 => Role::Diagonal,
            _ => Role::OffDiagonal,
        };
        match self {
            Self::Empty => {}
            Self::Diagonal => roles.resize(1 + 2 * classes, Role::Diagonal),
            Self::Full => roles.extend((0..classes * classes).map(full)),
        }
        roles
    }
}

struct LogProbabilities(Table, Vec<LogSoftmax>);

impl RowSource for LogProbabilities {
    fn fill(&self, row: usize, out: &mut [f64]) {
        self.1[row].fill(&self.0, row, out);
    }
}

/// The rows to fit, as log-probabilities.
#[derive(Clone)]
pub(super) struct Rows<'a> {
    held_out: &'a Predictions,
    pub table: Table,
    /// The least that a log-probability counts as.
    pub floor: f64,
    /// The effective number of rows. The weights are scaled to this sum, so that a few heavy rows do
    /// not outweigh the prior as many rows would.
    pub count: f64,
    weight_scale: f64,
}

impl<'a> Rows<'a> {
    pub fn new(held_out: &'a Predictions, table: &Table) -> Self {
        let rows = held_out.rows();
        let classes = table.classes;
        let mut scratch = vec![0.0; classes];
        let shifts: Vec<_> = (0..rows)
            .map(|row| LogSoftmax::of(table, row, &mut scratch))
            .collect();
        let mut table = Table {
            source: Arc::new(LogProbabilities(table.clone(), shifts)),
            kind: ScoreKind::Logits,
            classes,
        };
        if rows * classes <= MAX_CACHED {
            let mut cache = vec![0.0; rows * classes];
            for (row, out) in cache.chunks_exact_mut(classes).enumerate() {
                table.logits(row, out);
            }
            table.source = Arc::new(Scores::F64(cache));
        }
        let count = effective_rows(held_out);
        Self {
            held_out,
            table,
            floor: LOWEST_FLOOR,
            count,
            weight_scale: count / held_out.total_weight(),
        }
    }

    /// Sums what `visit(sums, scratch, log-probabilities, label, weight)` adds for every row.
    /// `scratch` has room for two rows.
    fn sum(
        &self,
        length: usize,
        visit: impl Fn(&mut [f64], &mut [f64], &mut [f64], usize, f64) + Sync,
    ) -> Vec<f64> {
        let outcomes = self.held_out.outcomes();
        let (sums, _) = self.table.fold_rows(
            outcomes.len(),
            || (vec![0.0; length], vec![0.0; 2 * self.table.classes]),
            |(sums, scratch), row, values| {
                self.table.logits(row, values);
                let weight = outcomes[row].weight * self.weight_scale;
                vectorised(
                    #[inline(always)]
                    || {
                        raise(values, self.floor);
                        visit(sums, scratch, values, outcomes[row].label(), weight);
                    },
                );
            },
            |(sums, _), (more, _)| add_scaled(sums, 1.0, &more),
        );
        sums
    }

    /// Each class's mean of `term(class, log-probability)`.
    pub fn means(&self, term: impl Fn(usize, f64) -> f64 + Sync) -> Vec<f64> {
        self.sum(self.table.classes, |means, _, values, _, weight| {
            for (class, mean) in means.iter_mut().enumerate() {
                *mean += weight * term(class, values[class]) / self.count;
            }
        })
    }

    /// The root of the mean variance within a row.
    pub fn spread(&self) -> f64 {
        let squares = self.sum(1, |sums, _, values, _, weight| {
            let middle = mean(values);
            sums[0] += weight * sum_by(values, |value| (value - middle).powi(2));
        });
        (squares[0] / self.count / self.table.classes as f64).sqrt()
    }
}

fn mean(values: &[f64]) -> f64 {
    sum_by(values, |value| value) / values.len() as f64
}

/// The model and its prior. The number of `precisions` decides the shape of V.
#[derive(Clone)]
pub(super) struct Regression<'a> {
    pub rows: Rows<'a>,
    /// β.
    pub slope: f64,
    /// Whether t is fitted, or stays 0.
    pub fits_slope: bool,
    /// x is s less `means`, less this share of the row's mean, times `scales`. It needs a full V.
    pub centring: f64,
    pub means: Vec<f64>,
    pub scales: Vec<f64>,
    /// Classes that are left out of the softmax, so that the fit says nothing about them.
    pub left_out: &'a [usize],
    /// The inverse variance of each parameter's prior.
    pub precisions: Vec<f64>,
}

impl Regression<'_> {
    /// The optimum, searched from `start` until a step promises less than `tolerance` for each row,
    /// and the penalised NLL there, summed over the rows.
    pub fn solve(
        &self,
        start: &[f64],
        curvatures: &[f64],
        tolerance: f64,
    ) -> Result<(Vec<f64>, f64)> {
        let diagonal = curvatures.iter().zip(&self.precisions);
        let diagonal: Vec<_> = diagonal.map(|(a, b)| (a + b) / self.rows.count).collect();
        let objective = |point: &[f64]| self.objective(point);
        let (optimum, loss) = lbfgs::minimise(start, &diagonal, tolerance, objective)?;
        Ok((optimum, loss * self.rows.count))
    }

    /// Writes x and the logits of one row.
    #[inline(always)]
    fn forward(&self, point: &[f64], values: &[f64], input: &mut [f64], logits: &mut [f64]) {
        let (biases, weights) = point[1..].split_at(values.len());
        logits.copy_from_slice(biases);
        add_scaled(logits, self.slope + point[0], values);
        if !weights.is_empty() {
            for ((input, value), mean) in input.iter_mut().zip(values).zip(&self.means) {
                *input = value - mean;
            }
            let middle = self.centring * mean(input);
            for (input, scale) in input.iter_mut().zip(&self.scales) {
                *input = (*input - middle) * scale;
            }
            add_product(logits, weights, input);
        }
        for &class in self.left_out {
            logits[class] = f64::NEG_INFINITY;
        }
    }

    /// The penalised NLL for each row, and its gradient.
    fn objective(&self, point: &[f64]) -> (f64, Vec<f64>) {
        let size = point.len();
        let mut sums = self.rows.sum(
            size + 1,
            #[inline(always)]
            |sums, scratch, values, label, weight| {
                let (input, logits) = scratch.split_at_mut(values.len());
                self.forward(point, values, input, logits);
                let logit = logits[label];
                sums[size] += weight * (softmax(logits) - logit);
                logits[label] -= 1.0;
                logits.iter_mut().for_each(|error| *error *= weight);
                if self.fits_slope {
                    sums[0] += dot(logits, values);
                }
                add_outer_product(&mut sums[1..size], logits, input);
            },
        );
        let mut loss = sums.remove(size);
        for ((slope, value), precision) in sums.iter_mut().zip(point).zip(&self.precisions) {
            loss += 0.5 * precision * value * value;
            *slope = (*slope + precision * value) / self.rows.count;
        }
        (loss / self.rows.count, sums)
    }

    /// The diagonal of the Hessian of the summed NLL, without the prior.
    pub fn curvatures(&self, point: &[f64]) -> Vec<f64> {
        self.rows.sum(
            point.len(),
            #[inline(always)]
            |sums, scratch, values, _, weight| {
                let (input, shares) = scratch.split_at_mut(values.len());
                self.forward(point, values, input, shares);
                softmax(shares);
                let expected = dot(shares, values);
                values
                    .iter_mut()
                    .for_each(|value| *value = (*value - expected).powi(2));
                sums[0] += weight * dot(shares, values);
                shares
                    .iter_mut()
                    .for_each(|share| *share *= weight * (1.0 - *share));
                input.iter_mut().for_each(|input| *input *= *input);
                add_outer_product(&mut sums[1..], shares, input);
            },
        )
    }

    /// The same logits as W s + b.
    pub fn affine(&self, point: &[f64]) -> Affine {
        let classes = self.means.len();
        let (biases, weights) = point[1..].split_at(classes);
        let scaled = weights.iter().zip(self.scales.iter().cycle());
        let mut weights: Vec<_> = scaled.map(|(weight, scale)| weight * scale).collect();
        weights.resize(weights.len().max(classes), 0.0);
        for row in weights.chunks_exact_mut(classes) {
            let middle = self.centring * mean(row);
            row.iter_mut().for_each(|weight| *weight -= middle);
        }
        let mut biases = biases.to_vec();
        let shift: Vec<_> = self.means.iter().map(|mean| -mean).collect();
        add_product(&mut biases, &weights, &shift);
        let stride = if weights.len() == classes {
            1
        } else {
            classes + 1
        };
        for weight in weights.iter_mut().step_by(stride) {
            *weight += self.slope + point[0];
        }
        Affine {
            weights,
            biases,
            floor: Some(self.rows.floor).filter(|&floor| floor > LOWEST_FLOOR),
            top_label: false,
        }
    }
}

/// The transpose of `x ↦ V x + c` as a function of its parameters (c, V), added to `sums`.
#[inline(always)]
fn add_outer_product(sums: &mut [f64], output: &[f64], input: &[f64]) {
    let (biases, weights) = sums.split_at_mut(input.len());
    add_scaled(biases, 1.0, output);
    if weights.len() == input.len() {
        add_product(weights, output, input);
    } else {
        for (row, &output) in weights.chunks_exact_mut(input.len()).zip(output) {
            add_scaled(row, output, input);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Regression, Rows, Shape};
    use crate::Predictions;

    /// Calls `check(regression, point)` for each shape, with weights, a floor and a class left out.
    fn for_each_shape(check: impl Fn(&Regression, &[f64])) {
        let logits: Vec<_> = (0..48)
            .map(|index| 3.0 * f64::from(index * index).sin())
            .collect();
        let held_out = Predictions::from_logits(logits, 4, &[0, 1, 3].repeat(4)).unwrap();
        let held_out = held_out
            .with_weights(&[1.0, 0.5, 3.0, 2.0].repeat(3))
            .unwrap();
        let mut rows = Rows::new(&held_out, held_out.table("").unwrap());
        rows.floor = -3.0;
        for (shape, centring) in [
            (Shape::Empty, 0.0),
            (Shape::Diagonal, 0.0),
            (Shape::Full, 0.7),
        ] {
            let size = shape.roles(4).len();
            let regression = Regression {
                rows: rows.clone(),
                slope: 0.4,
                fits_slope: true,
                centring,
                means: rows.means(|_, value| value),
                scales: vec![0.5, 0.6, 0.7, 0.8],
                left_out: &[2],
                precisions: (1..=size).map(|index| 0.1 * index as f64).collect(),
            };
            check(
                &regression,
                &(0..size)
                    .map(|index| (index as f64).cos())
                    .collect::<Vec<_>>(),
            );
        }
    }

    #[test]
    fn the_gradient_and_the_curvatures_match_finite_differences() {
        for_each_shape(|regression, point| {
            let gradient = regression.objective(point).1;
            let curvatures = regression.curvatures(point);
            for index in 0..point.len() {
                let [below, above] = [-1e-6, 1e-6].map(|by| {
                    let mut point = point.to_vec();
                    point[index] += by;
                    regression.objective(&point)
                });
                assert!(((above.0 - below.0) / 2e-6 - gradient[index]).abs() < 1e-8);
                let curvature =
                    (curvatures[index] + regression.precisions[index]) / regression.rows.count;
                assert!(((above.1[index] - below.1[index]) / 2e-6 - curvature).abs() < 1e-8);
            }
        });
    }

    #[test]
    fn the_stored_map_gives_the_fitted_logits() {
        for_each_shape(|regression, point| {
            let [mut values, mut input, mut fitted, mut stored] = [[0.0; 4]; 4];
            let table = &regression.rows.table;
            table.logits(1, &mut values);
            assert!(values.iter().any(|&value| value < -3.0));
            regression.forward(
                point,
                &values.map(|value| value.max(-3.0)),
                &mut input,
                &mut fitted,
            );
            regression.affine(point).fill(table, 1, &mut stored);
            for class in [0, 1, 3] {
                assert!((fitted[class] - stored[class]).abs() < 1e-12);
            }
        });
    }
}
