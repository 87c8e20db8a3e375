//! Register-blocked matrix products on operands that their callers have already laid out.

use super::Isa;
use super::rows::Rows;
use super::simd::{Vector, dispatch};

/// How much of the inner dimension a tile takes at once, so that its panel stays in L1.
const DEPTH_BLOCK: usize = 256;
/// The same where `out` is in no near cache, so that visiting it less often is worth more.
const COLD_DEPTH_BLOCK: usize = 384;
/// The values in a cache line.
const LINE: usize = 16;

/// The left operand, which is read a value at a time, so either orientation serves.
#[derive(Clone, Copy)]
pub enum Left<'a> {
    Plain(Rows<'a>),
    Transposed(Rows<'a>),
}

/// A matrix cut into panels of [`Isa::panel`] columns, each row of which is contiguous.
/// Columns are padded to whole vectors; what the padding holds reaches only padding.
#[derive(Clone, Copy)]
pub struct Panels<'a, const WRITABLE: bool = false> {
    pub first: Rows<'a, WRITABLE>,
    pub panel_stride: usize,
}

impl<'a, const WRITABLE: bool> Panels<'a, WRITABLE> {
    /// An ordinary row-major matrix, whose panels lie side by side.
    pub fn of(isa: Isa, first: Rows<'a, WRITABLE>) -> Self {
        Self {
            first,
            panel_stride: isa.panel(),
        }
    }

    #[inline(always)]
    fn checked(self, index: usize, rows: usize, columns: usize) -> *mut f32 {
        self.first
            .at(0, index * self.panel_stride)
            .checked(rows, columns)
    }
}

/// `out` (`rows` × `columns`) = `left` (`rows` × `depth`) · `right`, plus `out` if `add`.
pub struct Product<'a> {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub left: Left<'a>,
    pub right: Panels<'a>,
    pub out: Panels<'a, true>,
    pub add: bool,
}

impl Product<'_> {
    pub fn run(&self, isa: Isa) {
        // SAFETY: `multiply_with` checks every bound.
        unsafe { multiply(isa, self, false) }
    }

    /// For a `right` with contiguous panels and an `out` that are too large for the near caches. Each
    /// tile fetches its part of `out`, and a share of the next panel, while it multiplies.
    pub fn run_cold(&self, isa: Isa) {
        // SAFETY: as above.
        unsafe { multiply(isa, self, true) }
    }
}

/// One panel's operands, moved down as its tiles are done.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    left: *const f32,
    left_row: usize,
    /// The multiples of `left_row`.
    left_rows: &'a [usize; 8],
    left_step: usize,
    right: *const f32,
    right_step: usize,
    out: *mut f32,
    out_row: usize,
    depth: usize,
    add: bool,
    /// The next panel, which is only prefetched, and how many of its lines each tile fetches.
    ahead: *const f32,
    lines_ahead: usize,
}

dispatch!(multiply = multiply_with(product: &Product<'_>, is_cold: bool));

#[inline(always)]
unsafe fn multiply_with<V: Vector>(product: &Product<'_>, is_cold: bool) {
    let &Product {
        rows,
        columns,
        depth,
        left,
        right,
        out,
        add,
    } = product;
    let (left, left_row, left_step) = match left {
        Left::Plain(left) => (left.checked(rows, depth), left.stride, 1),
        Left::Transposed(left) => (left.checked(depth, rows), 1, left.stride),
    };
    // Opaque, or the optimiser finds each row's address from the last: a chain slower than the FMAs.
    let left_rows = std::hint::black_box(std::array::from_fn(|row| row * left_row));
    let vectors = columns.div_ceil(V::LANES);
    let (block, lines_ahead) = match is_cold {
        true => (
            COLD_DEPTH_BLOCK,
            (COLD_DEPTH_BLOCK * 2 * V::LANES * V::TILE_ROWS).div_ceil(LINE * rows),
        ),
        false => (DEPTH_BLOCK, 0),
    };
    for start in (0..depth).step_by(block) {
        for panel in 0..vectors.div_ceil(2) {
            let width = (vectors - 2 * panel).min(2) * V::LANES;
            // SAFETY: all three operands are checked for this panel's whole extent.
            unsafe {
                let first = right
                    .checked(panel, depth, width)
                    .add(start * right.first.stride);
                let cursor = Cursor {
                    left: left.add(start * left_step),
                    left_row,
                    left_rows: &left_rows,
                    left_step,
                    right: first,
                    right_step: right.first.stride,
                    out: out.checked(panel, rows, width),
                    out_row: out.first.stride,
                    depth: block.min(depth - start),
                    add: add || start > 0,
                    ahead: first.wrapping_add(right.panel_stride),
                    lines_ahead,
                };
                match width > V::LANES {
                    true => tiles::<V, 2>(cursor, rows, V::TILE_ROWS),
                    false => tiles::<V, 1>(cursor, rows, 8),
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn tiles<V: Vector, const VECTORS: usize>(
    mut cursor: Cursor<'_>,
    mut rows: usize,
    tallest: usize,
) {
    while rows > 0 {
        // A tile of one or two rows waits on FMA latency, so 6 + 2 rows run as 4 + 4.
        let height = match rows {
            7 | 8 if tallest == 6 => 4,
            _ if rows >= tallest => tallest,
            7 => 4,
            _ => rows,
        };
        if cursor.lines_ahead > 0 {
            for row in 0..height {
                V::prefetch(cursor.out.wrapping_add(row * cursor.out_row));
            }
            for _ in 0..cursor.lines_ahead {
                V::prefetch(cursor.ahead);
                cursor.ahead = cursor.ahead.wrapping_add(LINE);
            }
        }
        // SAFETY: `height` rows remain.
        unsafe {
            match height {
                1 => tile::<V, 1, VECTORS>(cursor),
                2 => tile::<V, 2, VECTORS>(cursor),
                3 => tile::<V, 3, VECTORS>(cursor),
                4 => tile::<V, 4, VECTORS>(cursor),
                5 => tile::<V, 5, VECTORS>(cursor),
                6 => tile::<V, 6, VECTORS>(cursor),
                _ => tile::<V, 8, VECTORS>(cursor),
            }
        }
        cursor.left = cursor.left.wrapping_add(height * cursor.left_row);
        cursor.out = cursor.out.wrapping_add(height * cursor.out_row);
        rows -= height;
    }
}

// Constant index loops unroll into registers.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize>(cursor: Cursor<'_>) {
    let Cursor {
        mut left,
        mut right,
        ..
    } = cursor;
    // SAFETY: the caller's.
    unsafe {
        let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
        for _ in 0..cursor.depth {
            let mut columns = [V::splat(0.0); VECTORS];
            for vector in 0..VECTORS {
                columns[vector] = V::load(right.add(vector * V::LANES));
            }
            for row in 0..ROWS {
                let factor = V::splat(*left.add(cursor.left_rows[row]));
                for vector in 0..VECTORS {
                    sums[row][vector] = factor.mul_add(columns[vector], sums[row][vector]);
                }
            }
            left = left.wrapping_add(cursor.left_step);
            right = right.wrapping_add(cursor.right_step);
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                let out = cursor.out.add(row * cursor.out_row + vector * V::LANES);
                let sum = sums[row][vector];
                if cursor.add {
                    sum.add(V::load(out))
                } else {
                    sum
                }
                .store(out);
            }
        }
    }
}
