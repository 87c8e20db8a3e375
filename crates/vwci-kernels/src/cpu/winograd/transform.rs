//! The transforms of F(2×2, 3×3) and F(4×4, 3×3), on vectors of channels.
//!
//! A tile's output is Aᵀ[(G w Gᵀ) ⊙ (Bᵀ d B)]A (Lavin and Gray, 2016), with the interpolation
//! points 0 and ±1, or for the larger tile 0, ±2/3 and ±3/2. Each transform is one matrix applied to the
//! columns of a small grid and then to its rows.

use crate::cpu::Isa;
use crate::cpu::bf16::with_bf16;
use crate::cpu::rows::Rows;
use crate::cpu::simd::{Vector, dispatch};

/// The side of the largest grid.
pub const MOST: usize = 6;

/// The larger tile's points. They magnify rounding five times, where the usual ±1 and ±2 do so eleven times.
const NEAR: f32 = 2.0 / 3.0;
const FAR: f32 = 1.0 / NEAR;
const NEAR2: f32 = NEAR * NEAR;
const FAR2: f32 = FAR * FAR;
/// The factor that G's rows share. A's columns are scaled so that each of its rows has a coefficient of one.
const GAIN: f32 = 0.5 / (FAR2 - NEAR2);

/// The side of a tile's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tile {
    Two = 2,
    Four = 4,
}

impl Tile {
    pub fn side(self) -> usize {
        self as usize
    }

    /// The side of a tile's input, and of its transformed grid.
    pub fn span(self) -> usize {
        self.side() + 2
    }

    /// How many products a tile takes for each pair of channels.
    pub fn positions(self) -> usize {
        self.span() * self.span()
    }
}

#[derive(Clone, Copy)]
pub enum Transform {
    /// Bᵀ: span → span. In bf16 it rounds what it writes, so a cell takes half the room.
    Input,
    /// Aᵀ: span → side.
    Output,
    /// A: side → span.
    OutputAdjoint,
    /// G: 3 → span.
    Weights,
    /// Gᵀ: span → 3. It adds to its target.
    WeightsAdjoint,
}

/// A series of grids, one to each row of `items`. A cell holds a run of channels, and starts at
/// `rows[y] + columns[x]`.
#[derive(Clone, Copy)]
pub struct Grids<'a, const WRITABLE: bool = false> {
    pub items: Rows<'a, WRITABLE>,
    pub rows: [usize; MOST],
    pub columns: [usize; MOST],
}

impl<'a, const WRITABLE: bool> Grids<'a, WRITABLE> {
    pub fn new(items: Rows<'a, WRITABLE>, row_stride: usize, column_stride: usize) -> Self {
        let steps = |stride| std::array::from_fn(|index| index * stride);
        Self {
            items,
            rows: steps(row_stride),
            columns: steps(column_stride),
        }
    }

    pub fn skip(mut self, grids: usize) -> Self {
        self.items = self.items.at(grids, 0);
        self
    }

    /// The grids of 3 × 3 weights, turned by half a circle.
    pub fn flipped(mut self) -> Self {
        self.rows.swap(0, 2);
        self.columns.swap(0, 2);
        self
    }

    #[inline(always)]
    fn checked(&self, side: usize, count: usize, channels: usize) -> *mut f32 {
        let last = |offsets: &[usize]| offsets[..side].iter().copied().max().unwrap_or(0);
        self.items
            .checked(count, last(&self.rows) + last(&self.columns) + channels)
    }
}

/// One transform of `count` grids of `channels` channels.
pub struct Job<'a> {
    pub from: Grids<'a>,
    pub to: Grids<'a, true>,
    pub count: usize,
    pub channels: usize,
}

impl Job<'_> {
    pub fn run(&self, isa: Isa, tile: Tile, transform: Transform) {
        let job = self;
        match transform {
            Transform::Input if isa.has_bf16() => {
                with_bf16!(isa, round_input(job: &Job<'_>, tile: Tile))
            }
            // SAFETY: `grids` checks every bound.
            _ => unsafe { apply(isa, job, tile, transform) },
        }
    }
}

#[inline(always)]
unsafe fn round_input<V: Vector>(job: &Job<'_>, tile: Tile) {
    // SAFETY: `grids` checks every bound.
    unsafe {
        match tile {
            Tile::Two => grids::<V, true, 4, 4>(job),
            Tile::Four => grids::<V, true, 6, 6>(job),
        }
    }
}

dispatch!(apply = apply_with(job: &Job<'_>, tile: Tile, transform: Transform));

#[inline(always)]
unsafe fn apply_with<V: Vector>(job: &Job<'_>, tile: Tile, transform: Transform) {
    // SAFETY: `grids` checks every bound.
    unsafe {
        match (tile, transform) {
            (Tile::Two, Transform::Input) => grids::<V, false, 4, 4>(job),
            (Tile::Two, Transform::Output) => grids::<V, false, 4, 2>(job),
            (Tile::Two, Transform::OutputAdjoint) => grids::<V, false, 2, 4>(job),
            (Tile::Two, Transform::Weights) => grids::<V, false, 3, 4>(job),
            (Tile::Two, Transform::WeightsAdjoint) => grids::<V, false, 4, 3>(job),
            (Tile::Four, Transform::Input) => grids::<V, false, 6, 6>(job),
            (Tile::Four, Transform::Output) => grids::<V, false, 6, 4>(job),
            (Tile::Four, Transform::OutputAdjoint) => grids::<V, false, 4, 6>(job),
            (Tile::Four, Transform::Weights) => grids::<V, false, 3, 6>(job),
            (Tile::Four, Transform::WeightsAdjoint) => grids::<V, false, 6, 3>(job),
        }
    }
}

#[inline(always)]
unsafe fn grids<V: Vector, const ROUNDED: bool, const FROM: usize, const TO: usize>(job: &Job<'_>) {
    let from = job.from.checked(FROM, job.count, job.channels);
    let (written, shrink) = if ROUNDED {
        (job.channels.next_multiple_of(V::LANES), 2)
    } else {
        (job.channels, 1)
    };
    let to = job.to.checked(TO, job.count, written / shrink);
    let whole = job.channels - job.channels % V::LANES;
    let strides = [job.from.items.stride, job.to.items.stride];
    // SAFETY: both series are checked.
    unsafe {
        // One loop over grids and vectors, so that the cells' addresses are worked out once.
        let mut item = 0;
        let mut at = 0;
        while item < job.count && whole > 0 {
            grid::<V, true, ROUNDED, FROM, TO>(
                item * strides[0] + at,
                item * strides[1] + at / shrink,
                V::LANES,
                job,
                from,
                to,
            );
            let is_last = at + V::LANES == whole;
            item += usize::from(is_last);
            at = std::hint::select_unpredictable(is_last, 0, at + V::LANES);
        }
        for item in (0..job.count).filter(|_| whole < job.channels) {
            grid::<V, false, ROUNDED, FROM, TO>(
                item * strides[0] + whole,
                item * strides[1] + whole / shrink,
                job.channels - whole,
                job,
                from,
                to,
            );
        }
    }
}

// Constant index loops unroll into registers.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
unsafe fn grid<
    V: Vector,
    const WHOLE: bool,
    const ROUNDED: bool,
    const FROM: usize,
    const TO: usize,
>(
    from_at: usize,
    to_at: usize,
    count: usize,
    job: &Job<'_>,
    from: *const f32,
    to: *mut f32,
) {
    // SAFETY: the caller's.
    unsafe {
        let mut half = [[V::splat(0.0); MOST]; MOST];
        for x in 0..FROM {
            let mut column = [V::splat(0.0); MOST];
            let from = from.add(from_at + job.from.columns[x]);
            for y in 0..FROM {
                column[y] = V::get::<WHOLE>(from.add(job.from.rows[y]), count);
            }
            let column = line::<V, FROM, TO>(column);
            for y in 0..TO {
                half[y][x] = column[y];
            }
        }
        for y in 0..TO {
            let row = line::<V, FROM, TO>(half[y]);
            let to = to.add(to_at + job.to.rows[y]);
            for x in 0..TO {
                let cell = to.add(job.to.columns[x]);
                let value = if TO == 3 {
                    row[x].add(V::get::<WHOLE>(cell, count))
                } else {
                    row[x]
                };
                if ROUNDED {
                    value.put_rounded::<true>(cell.cast(), V::LANES)
                } else {
                    value.put::<WHOLE>(cell, count)
                }
            }
        }
    }
}

/// `factor × value + term`.
#[inline(always)]
fn fma<V: Vector>(factor: f32, value: V, term: V) -> V {
    // SAFETY: holding a vector proves that the CPU has its instructions.
    value.mul_add(unsafe { V::splat(factor) }, term)
}

#[inline(always)]
fn times<V: Vector>(factor: f32, value: V) -> V {
    // SAFETY: as in `fma`.
    value.mul(unsafe { V::splat(factor) })
}

/// The matrix that takes `FROM` values to `TO`; no two transforms have the same sizes.
/// Entries past `TO` mean nothing.
#[inline(always)]
fn line<V: Vector, const FROM: usize, const TO: usize>([a, b, c, d, e, f]: [V; MOST]) -> [V; MOST] {
    match (FROM, TO) {
        (4, 4) => [a.sub(c), b.add(c), c.sub(b), b.sub(d), a, a],
        (4, 2) => [a.add(b).add(c), b.sub(c).sub(d), a, a, a, a],
        (2, 4) => [a, a.add(b), a.sub(b), times(-1.0, b), a, a],
        (3, 4) => {
            let even = times(0.5, a.add(c));
            [a, fma(0.5, b, even), fma(-0.5, b, even), c, a, a]
        }
        (4, 3) => {
            let sum = b.add(c);
            [
                fma(0.5, sum, a),
                times(0.5, b.sub(c)),
                fma(0.5, sum, d),
                a,
                a,
                a,
            ]
        }
        (6, 6) => {
            let even1 = fma(-FAR2, c, e);
            let odd1 = fma(-FAR2, b, d);
            let even2 = fma(-NEAR2, c, e);
            let odd2 = fma(-NEAR2, b, d);
            [
                fma(-NEAR2 - FAR2, c, a.add(e)),
                fma(NEAR, odd1, even1),
                fma(-NEAR, odd1, even1),
                fma(FAR, odd2, even2),
                fma(-FAR, odd2, even2),
                fma(-NEAR2 - FAR2, d, b.add(f)),
            ]
        }
        (6, 4) => {
            let even1 = b.add(c);
            let odd1 = b.sub(c);
            let even2 = d.add(e);
            let odd2 = d.sub(e);
            [
                fma(FAR, even1, fma(NEAR2, even2, a)),
                fma(NEAR, odd2, odd1),
                fma(NEAR, even1, even2),
                fma(NEAR2, odd1, fma(FAR, odd2, f)),
                a,
                a,
            ]
        }
        (4, 6) => {
            let even1 = fma(NEAR2, c, a);
            let odd1 = fma(NEAR2, d, b);
            let even2 = fma(NEAR2, a, c);
            let odd2 = fma(NEAR2, b, d);
            [
                a,
                fma(FAR, even1, odd1),
                fma(FAR, even1, times(-1.0, odd1)),
                fma(FAR, odd2, even2),
                fma(-FAR, odd2, even2),
                d,
            ]
        }
        (3, 6) => {
            let even1 = times(-FAR * GAIN, fma(NEAR2, c, a));
            let even2 = times(GAIN, fma(FAR2, c, a));
            [
                a,
                fma(-GAIN, b, even1),
                fma(GAIN, b, even1),
                fma(FAR * GAIN, b, even2),
                fma(-FAR * GAIN, b, even2),
                c,
            ]
        }
        (6, 3) => {
            let even1 = b.add(c);
            let even2 = d.add(e);
            let first = fma(GAIN, fma(-FAR, even1, even2), a);
            let middle = times(GAIN, fma(FAR, d.sub(e), c.sub(b)));
            let last = fma(-NEAR * GAIN, even1, fma(FAR2 * GAIN, even2, f));
            [first, middle, last, a, a, a]
        }
        _ => unreachable!("no transform has these sizes"),
    }
}
