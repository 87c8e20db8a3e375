//! Register-blocked matrix products on operands that their callers have already laid out.

use super::Isa;
use super::rows::Rows;
use super::simd::{Vector, dispatch};

/// The most of the inner dimension that a tile takes at once, so that its panel stays in L1.
const DEPTH_BLOCK: usize = 384;
/// With more weights than this, a panel has left the near caches when it is next needed.
const NEAR_WEIGHTS: usize = 1 << 15;
/// The values in a cache line.
const LINE: usize = 16;
/// The rows of a tile that spans two panels.
const PAIRED_ROWS: usize = 6;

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
        unsafe { multiply(isa, self, None) }
    }

    /// For a `right` with contiguous panels, among so many `weights`. If they are many, each tile fetches
    /// a share of the next panel while it multiplies. After the last comes the one that is `next` values
    /// from the first, or else the one beside it.
    pub fn run_on_weights(&self, isa: Isa, weights: usize, next: Option<usize>) {
        let beside = self.columns.div_ceil(isa.panel()) * self.right.panel_stride;
        // SAFETY: as above.
        unsafe {
            multiply(
                isa,
                self,
                (weights > NEAR_WEIGHTS).then(|| next.unwrap_or(beside)),
            )
        }
    }
}

/// The operands of one or two panels, moved down as their tiles are done.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    left: *const f32,
    left_row: usize,
    /// The multiples of `left_row`.
    left_rows: &'a [usize; 8],
    left_step: usize,
    right: *const f32,
    right_step: usize,
    right_panel: usize,
    out: *mut f32,
    out_row: usize,
    out_panel: usize,
    depth: usize,
    add: bool,
    /// The next panel, which is only prefetched, and how many of its bytes each step passes.
    ahead: *const f32,
    ahead_step: usize,
}

dispatch!(multiply = multiply_with(product: &Product<'_>, next: Option<usize>));

#[inline(always)]
unsafe fn multiply_with<V: Vector>(product: &Product<'_>, next: Option<usize>) {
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
    let panels = vectors.div_ceil(2);
    let block = depth.div_ceil(depth.div_ceil(DEPTH_BLOCK));
    let ahead_step = |tallest: usize| (2 * size_of::<V>()).div_ceil(rows.div_ceil(tallest));
    let ahead_steps = [ahead_step(V::TILE_ROWS), ahead_step(PAIRED_ROWS)];
    for start in (0..depth).step_by(block) {
        let mut panel = 0;
        while panel < panels {
            let is_pair = V::PAIRS_PANELS && vectors >= 2 * panel + 4;
            let last = panel + usize::from(is_pair);
            let ahead = match (last + 1 < panels, start + block < depth) {
                (true, _) => (last + 1) * right.panel_stride + start * right.first.stride,
                (false, true) => (start + block) * right.first.stride,
                (false, false) => next.unwrap_or(0),
            };
            let width = (vectors - 2 * panel).min(2) * V::LANES;
            if is_pair {
                right.checked(last, depth, width);
                out.checked(last, rows, width);
            }
            // SAFETY: all three operands are checked for these panels' whole extent.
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
                    right_panel: right.panel_stride,
                    out: out.checked(panel, rows, width),
                    out_row: out.first.stride,
                    out_panel: out.panel_stride,
                    depth: block.min(depth - start),
                    add: add || start > 0,
                    ahead: right.checked(0, 0, 0).wrapping_add(ahead),
                    ahead_step: ahead_steps[usize::from(is_pair)],
                };
                match (is_pair, width > V::LANES, next.is_some()) {
                    (true, _, true) => tiles::<V, 4, true>(cursor, rows, PAIRED_ROWS),
                    (true, _, false) => tiles::<V, 4, false>(cursor, rows, PAIRED_ROWS),
                    (false, true, true) => tiles::<V, 2, true>(cursor, rows, V::TILE_ROWS),
                    (false, true, false) => tiles::<V, 2, false>(cursor, rows, V::TILE_ROWS),
                    (false, false, _) => tiles::<V, 1, false>(cursor, rows, 8),
                }
            }
            panel = last + 1;
        }
    }
}

/// Where a tile's `vector` starts, among panels that lie `panel_stride` apart.
#[inline(always)]
fn column<V: Vector>(vector: usize, panel_stride: usize) -> usize {
    vector / 2 * panel_stride + vector % 2 * V::LANES
}

#[inline(always)]
unsafe fn tiles<V: Vector, const VECTORS: usize, const FETCH: bool>(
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
        if FETCH {
            for row in 0..height {
                let out = cursor.out.wrapping_add(row * cursor.out_row);
                for vector in (0..VECTORS).filter(|vector| vector * V::LANES % LINE == 0) {
                    V::prefetch(out.wrapping_add(column::<V>(vector, cursor.out_panel)));
                }
            }
        }
        // SAFETY: `height` rows remain.
        unsafe {
            match height {
                1 => tile::<V, 1, VECTORS, FETCH>(cursor),
                2 => tile::<V, 2, VECTORS, FETCH>(cursor),
                3 => tile::<V, 3, VECTORS, FETCH>(cursor),
                4 => tile::<V, 4, VECTORS, FETCH>(cursor),
                5 => tile::<V, 5, VECTORS, FETCH>(cursor),
                6 => tile::<V, 6, VECTORS, FETCH>(cursor),
                _ => tile::<V, 8, VECTORS, FETCH>(cursor),
            }
        }
        cursor.left = cursor.left.wrapping_add(height * cursor.left_row);
        cursor.out = cursor.out.wrapping_add(height * cursor.out_row);
        cursor.ahead = cursor
            .ahead
            .wrapping_byte_add(cursor.depth * cursor.ahead_step);
        rows -= height;
    }
}

// Constant index loops unroll into registers.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize, const FETCH: bool>(
    cursor: Cursor<'_>,
) {
    let Cursor {
        mut left,
        mut right,
        mut ahead,
        ..
    } = cursor;
    // SAFETY: the caller's.
    unsafe {
        let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
        for _ in 0..cursor.depth {
            if FETCH {
                for panel in 0..VECTORS / 2 {
                    V::prefetch(ahead.wrapping_add(panel * cursor.right_panel));
                }
                ahead = ahead.wrapping_byte_add(cursor.ahead_step);
            }
            let mut columns = [V::splat(0.0); VECTORS];
            for vector in 0..VECTORS {
                columns[vector] = V::load(right.add(column::<V>(vector, cursor.right_panel)));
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
                let out = cursor
                    .out
                    .add(row * cursor.out_row + column::<V>(vector, cursor.out_panel));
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
