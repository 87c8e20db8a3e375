//! Matrices that lie row after row, with faer's arithmetic.

use candle_core::{Device, Tensor};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, MatRef, Par, Side};
use rayon::prelude::*;
use vwci_models::{Nearest, Points};

use crate::{Error, Result};

/// The rows of a product that one thread takes at a time. It is fixed, so no sum depends on the threads.
const TASK_ROWS: usize = 384;

#[derive(Clone, Debug)]
pub(crate) struct Matrix {
    pub values: Vec<f32>,
    pub width: usize,
}

impl Matrix {
    pub fn from_fn(rows: usize, width: usize, mut value: impl FnMut(usize, usize) -> f32) -> Self {
        let mut values = Vec::with_capacity(rows * width);
        for row in 0..rows {
            values.extend((0..width).map(|column| value(row, column)));
        }
        Self { values, width }
    }

    pub fn zeros(rows: usize, width: usize) -> Self {
        Self {
            values: vec![0.0; rows * width],
            width,
        }
    }

    pub fn identity(size: usize) -> Self {
        Self::from_fn(size, size, |row, column| f32::from(row == column))
    }

    pub fn of(tensor: &Tensor) -> Result<Self> {
        Ok(Self {
            values: tensor.flatten_all()?.to_vec1()?,
            width: tensor.dim(1)?,
        })
    }

    pub fn into_tensor(self) -> Result<Tensor> {
        let shape = (self.len(), self.width);
        Ok(Tensor::from_vec(self.values, shape, &Device::Cpu)?)
    }

    pub fn len(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.width..][..self.width]
    }

    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks(self.width)
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.values.chunks_mut(self.width)
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            values: rows
                .iter()
                .map(|&row| self.row(row))
                .collect::<Vec<_>>()
                .concat(),
            width: self.width,
        }
    }

    pub fn view(&self) -> MatRef<'_, f32> {
        MatRef::from_row_major_slice(&self.values, self.len(), self.width)
    }

    pub fn t(&self) -> MatRef<'_, f32> {
        self.view().transpose()
    }

    pub fn scaled(mut self, factor: f32) -> Self {
        self.values.iter_mut().for_each(|value| *value *= factor);
        self
    }

    /// The mean over the rows of their squared length.
    pub fn mean_square(&self) -> f32 {
        (self.rows().map(|row| f64::from(square(row))).sum::<f64>() / self.len() as f64) as f32
    }

    /// `selfᵀ · self`, of which only half needs working out.
    pub fn gram(&self) -> Self {
        let mut lower = Self::zeros(self.width, self.width);
        triangular::matmul(
            MatMut::from_row_major_slice_mut(&mut lower.values, self.width, self.width),
            BlockStructure::TriangularLower,
            Accum::Replace,
            self.t(),
            BlockStructure::Rectangular,
            self.view(),
            BlockStructure::Rectangular,
            1.0,
            Par::Seq,
        );
        Self::from_fn(self.width, self.width, |row, column| {
            lower.row(row.max(column))[row.min(column)]
        })
    }

    /// Orthonormal columns that span these.
    pub fn orthonormal(&self) -> Self {
        let basis = self.view().qr().compute_thin_Q();
        Self::from_fn(basis.nrows(), basis.ncols(), |row, column| {
            basis[(row, column)]
        })
    }

    /// The `W` for which `Wᵀ (self + ridge × I) W = I`, given a covariance.
    pub fn whitener(&self, ridge: f32) -> Result<Self> {
        let size = self.width;
        let shrunk = Self::from_fn(size, size, |row, column| {
            self.row(row)[column] + ridge * f32::from(row == column)
        });
        let factor = shrunk.view().llt(Side::Lower);
        let factor =
            factor.map_err(|_| Error::Invalid("the features have no usable covariance".into()))?;
        let mut inverse = Self::identity(size);
        factor
            .L()
            .solve_lower_triangular_in_place(MatMut::from_column_major_slice_mut(
                &mut inverse.values,
                size,
                size,
            ));
        Ok(inverse)
    }
}

pub(crate) fn product(left: MatRef<'_, f32>, right: MatRef<'_, f32>) -> Matrix {
    let mut out = Matrix::zeros(left.nrows(), right.ncols());
    let width = right.ncols();
    out.values
        .par_chunks_mut(TASK_ROWS * width)
        .enumerate()
        .for_each(|(task, out)| {
            let rows = out.len() / width;
            let out = MatMut::from_row_major_slice_mut(out, rows, width);
            matmul(
                out,
                Accum::Replace,
                left.subrows(task * TASK_ROWS, rows),
                right,
                1.0,
                Par::Seq,
            );
        });
    out
}

/// The nearest of `others` to each of `rows`.
pub(crate) fn nearest(rows: &Matrix, others: &Matrix) -> Result<Vec<Nearest>> {
    let found = Points::new(others.values.clone(), others.width)
        .and_then(|points| points.nearest(&rows.values));
    Ok(found.map_err(vwci_models::Error::from)?)
}

pub(crate) fn distance(first: &[f32], second: &[f32]) -> f32 {
    let gaps = first.iter().zip(second).map(|(a, b)| (a - b) * (a - b));
    gaps.sum::<f32>().sqrt()
}

/// rows × others. The product rounds them by about a ten-millionth of the rows' squared length.
pub(crate) fn squared_distances(rows: &Matrix, others: &Matrix) -> Matrix {
    let lengths: Vec<f32> = others.rows().map(square).collect();
    let mut squares = product(rows.view(), others.t());
    for (row, own) in squares.rows_mut().zip(rows.rows().map(square)) {
        for (value, other) in row.iter_mut().zip(&lengths) {
            *value = (own + other - 2.0 * *value).max(0.0);
        }
    }
    squares
}

pub(crate) fn square(row: &[f32]) -> f32 {
    row.iter().map(|value| value * value).sum()
}

pub(crate) fn add_scaled(to: &mut [f32], factor: f32, terms: &[f32]) {
    to.iter_mut()
        .zip(terms)
        .for_each(|(value, term)| *value += factor * term);
}

/// At most `most` of the `items`, evenly spaced.
pub(crate) fn spaced<T: Clone>(items: &[T], most: usize) -> Vec<T> {
    let count = most.min(items.len());
    (0..count)
        .map(|place| items[place * items.len() / count].clone())
        .collect()
}

/// Each class's mean, and the rows less their class's.
pub(crate) fn residuals(rows: &Matrix, labels: &[u32], classes: usize) -> (Matrix, Matrix) {
    let mut means = Matrix::zeros(classes, rows.width);
    let mut counts = vec![0.0f32; classes];
    labels
        .iter()
        .for_each(|&label| counts[label as usize] += 1.0);
    for (row, &label) in rows.rows().zip(labels) {
        add_scaled(
            &mut means.values[label as usize * rows.width..],
            counts[label as usize].recip(),
            row,
        );
    }
    let mut residuals = rows.clone();
    for (row, &label) in residuals.rows_mut().zip(labels) {
        add_scaled(row, -1.0, means.row(label as usize));
    }
    (means, residuals)
}
