//! Each row's nearest point, by a matrix product whose results never leave the cache.

use std::fmt;

use rayon::prelude::*;

use super::buffer::{self, Pool};
use super::packed::Packed;
use super::product::{Left, Panels, Product};
use super::rows::Rows;
use super::simd::{MOST_LANES, Vector, dispatch};
use super::{Context, Isa, pieces};
use crate::{Error, Path, Result};

/// The rows and the points whose products are held at once.
const ROWS: usize = 48;
const POINTS: usize = 256;

/// Points that are packed once, to measure any number of rows against.
pub struct Points {
    isa: Isa,
    memory: Pool,
    width: usize,
    values: Vec<f32>,
    /// A column for each point.
    packed: Packed,
    /// Half of each point's squared length.
    halves: Vec<f32>,
}

/// The point that is nearest to a row.
#[derive(Clone, Copy, Debug)]
pub struct Nearest {
    /// Its place among the points.
    pub place: usize,
    /// How far it is.
    pub distance: f32,
}

impl fmt::Debug for Points {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} points", self.values.len() / self.width)
    }
}

impl Points {
    /// Takes one or more points of `width` values, one after another.
    pub fn new(values: Vec<f32>, width: usize) -> Result<Self> {
        if values.is_empty() || !values.len().is_multiple_of(width) {
            let expected = format!("rows of {width}");
            return Err(Error::argument("points", values.len(), expected));
        }
        let path = Path::fastest();
        let isa = Isa::of(path)?.ok_or(Error::UnsupportedPath(path))?;
        let count = (values.len() / width).next_multiple_of(MOST_LANES);
        let mut columns = vec![0.0; width * count];
        // No row is near the padding.
        let mut halves = vec![f32::INFINITY; count];
        for (place, point) in values.chunks(width).enumerate() {
            halves[place] = point.iter().map(|value| value * value).sum::<f32>() / 2.0;
            for (row, &value) in point.iter().enumerate() {
                columns[row * count + place] = value;
            }
        }
        let memory = Pool::default();
        let context = Context::on_one_thread(isa, &memory);
        let packed = buffer::unless_out_of_memory(|| Packed::of_matrix(context, &columns, count))?;
        Ok(Self {
            isa,
            memory,
            width,
            values,
            packed,
            halves,
        })
    }

    /// For each of `rows`, the nearest point, up to the rounding of their product. It doesn't
    /// depend on the other rows.
    pub fn nearest(&self, rows: &[f32]) -> Result<Vec<Nearest>> {
        let tasks = rows.par_chunks(ROWS * self.width);
        buffer::unless_out_of_memory(|| tasks.flat_map_iter(|rows| self.of_few(rows)).collect())
    }

    fn of_few(&self, rows: &[f32]) -> Vec<Nearest> {
        let count = rows.len() / self.width;
        let stride = self.isa.stride(POINTS);
        let mut products = self.memory.take(count * stride);
        let mut best = vec![(f32::NEG_INFINITY, 0); count];
        for part in pieces(0..self.halves.len(), POINTS) {
            let product = Product {
                rows: count,
                columns: part.len(),
                depth: self.width,
                left: Left::Plain(Rows::new(rows, self.width)),
                right: self.packed.window().starting_at(part.start).position(0),
                out: Panels::of(self.isa, products.rows_mut(stride)),
                add: false,
            };
            product.run(Context::on_one_thread(self.isa, &self.memory));
            let halves = &self.halves[part.clone()];
            // SAFETY: it touches only whole vectors of its slices.
            unsafe { improve_on(self.isa, &products, stride, halves, part.start, &mut best) };
        }
        let measure = |(row, (_, place)): (&[f32], (f32, usize))| {
            let point = &self.values[place * self.width..];
            let squares = row.iter().zip(point).map(|(a, b)| (a - b) * (a - b));
            let distance = squares.sum::<f32>().sqrt();
            Nearest { place, distance }
        };
        rows.chunks(self.width).zip(best).map(measure).collect()
    }
}

dispatch!(improve_on = improve(products: &[f32], stride: usize, halves: &[f32], first: usize, best: &mut [(f32, usize)]));

/// The nearest point has the highest product less half its squared length.
#[inline(always)]
unsafe fn improve<V: Vector>(
    products: &[f32],
    stride: usize,
    halves: &[f32],
    first: usize,
    best: &mut [(f32, usize)],
) {
    const PLACES: [f32; MOST_LANES] = [
        0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 15.0,
    ];
    for (row, best) in products.chunks(stride).zip(best) {
        let pairs = row
            .chunks_exact(V::LANES)
            .zip(halves.chunks_exact(V::LANES));
        // SAFETY: each chunk is one vector, and `PLACES` holds any.
        unsafe {
            let mut highest = V::splat(f32::NEG_INFINITY);
            for (products, halves) in pairs.clone() {
                let scores = V::load(products.as_ptr()).sub(V::load(halves.as_ptr()));
                highest = highest.at_least(scores);
            }
            let top = highest.highest();
            if top <= best.0 {
                continue;
            }
            let below = V::splat(top.next_down());
            let mut places = V::load(PLACES.as_ptr());
            let mut found = V::splat(0.0);
            for (products, halves) in pairs {
                let scores = V::load(products.as_ptr()).sub(V::load(halves.as_ptr()));
                found = scores.if_greater(below, places, found);
                places = places.add(V::splat(V::LANES as f32));
            }
            *best = (top, first + found.highest() as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_point_is_that_of_a_plain_search() {
        let waves = |count: usize| -> Vec<f32> {
            (0..count)
                .map(|at| ((at * at % 9973 + count) as f32).sin())
                .collect()
        };
        for (points, rows, width) in [(1, 1, 1), (17, 49, 3), (256, 5, 16), (600, 100, 400)] {
            let points = waves(points * width);
            let rows = waves(rows * width + width)[width..].to_vec();
            let found = Points::new(points.clone(), width)
                .unwrap()
                .nearest(&rows)
                .unwrap();
            assert_eq!(found.len() * width, rows.len());
            for (row, Nearest { place, distance }) in rows.chunks(width).zip(found) {
                let square = |point: &[f32]| -> f32 {
                    point.iter().zip(row).map(|(a, b)| (a - b).powi(2)).sum()
                };
                let least = points.chunks(width).map(square).fold(f32::MAX, f32::min);
                assert!(square(&points[place * width..][..width]) <= least * 1.0001 + 1e-5);
                assert!((distance - least.sqrt()).abs() < 1e-2);
            }
        }
    }
}
