//! Register-blocked matrix products on operands that their callers have already laid out.

use std::ops::Range;

use super::product::{LINE, Left, Product, depth_block};
use super::simd::{Vector, dispatch};

/// The rows of a tile that spans two panels.
const PAIRED_ROWS: usize = 6;
/// The steps that share one round of counting and prefetching. A core whose other thread is busy
/// runs out of instruction slots before it runs out of multipliers.
const UNROLL: usize = 4;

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

impl Cursor<'_> {
    #[inline(always)]
    fn out<V: Vector>(&self, row: usize, vector: usize) -> *mut f32 {
        self.out
            .wrapping_add(row * self.out_row + column::<V>(vector, self.out_panel))
    }
}

dispatch!(pub multiply = multiply_f32(product: &Product<'_>, next: Option<usize>));

#[inline(always)]
unsafe fn multiply_f32<V: Vector>(product: &Product<'_>, next: Option<usize>) {
    // SAFETY: the caller's.
    unsafe { multiply_with::<V, false>(product, next) }
}

/// With `BF16`, each value of `left` and `right` is a pair, as for [`Vector::dot_add`].
///
/// # Safety
/// The CPU has the instructions. Every bound is checked.
#[inline(always)]
pub unsafe fn multiply_with<V: Vector, const BF16: bool>(
    product: &Product<'_>,
    next: Option<usize>,
) {
    let &Product {
        rows,
        columns,
        depth,
        left,
        right,
        out,
        add,
    } = product;
    let (left, left_row, left_step, is_plain) = match left {
        Left::Plain(left) => (left.checked(rows, depth), left.stride, 1, true),
        Left::Transposed(left) => (left.checked(depth, rows), 1, left.stride, false),
        _ => unreachable!("a rounded operand comes here as pairs"),
    };
    assert!(!is_plain || right.first.stride == 2 * V::LANES);
    // Opaque, or the optimiser finds each row's address from the last: a chain slower than the FMAs.
    let left_rows = std::hint::black_box(std::array::from_fn(|row| row * left_row));
    let vectors = columns.div_ceil(V::LANES);
    let panels = vectors.div_ceil(2);
    let block = depth_block(depth);
    let ahead_step = |tallest: usize| {
        let share =
            |_| (UNROLL as u32 * 2 * size_of::<V>() as u32).div_ceil(rows.div_ceil(tallest) as u32);
        next.map_or(0, share) as usize
    };
    let ahead_steps = [ahead_step(V::TILE_ROWS), ahead_step(PAIRED_ROWS)];
    let mut start = 0;
    while start < depth {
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
                match (is_pair, width > V::LANES, is_plain) {
                    (true, _, true) => tiles::<V, BF16, 4, true>(cursor, rows, PAIRED_ROWS),
                    (true, _, false) => tiles::<V, BF16, 4, false>(cursor, rows, PAIRED_ROWS),
                    (false, true, true) => tiles::<V, BF16, 2, true>(cursor, rows, V::TILE_ROWS),
                    (false, true, false) => tiles::<V, BF16, 2, false>(cursor, rows, V::TILE_ROWS),
                    (false, false, true) => tiles::<V, BF16, 1, true>(cursor, rows, 8),
                    (false, false, false) => tiles::<V, BF16, 1, false>(cursor, rows, 8),
                }
            }
            panel = last + 1;
        }
        start += block;
    }
}

/// Where a tile's `vector` starts, among panels that lie `panel_stride` apart.
#[inline(always)]
fn column<V: Vector>(vector: usize, panel_stride: usize) -> usize {
    vector / 2 * panel_stride + vector % 2 * V::LANES
}

#[inline(always)]
unsafe fn tiles<V: Vector, const BF16: bool, const VECTORS: usize, const PLAIN: bool>(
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
        if PLAIN && cursor.ahead_step > 0 {
            for row in 0..height {
                for vector in (0..VECTORS).filter(|vector| vector * V::LANES % LINE == 0) {
                    V::prefetch(cursor.out::<V>(row, vector));
                }
            }
        }
        // SAFETY: `height` rows remain.
        unsafe {
            match height {
                1 => tile::<V, BF16, 1, VECTORS, PLAIN>(cursor),
                2 => tile::<V, BF16, 2, VECTORS, PLAIN>(cursor),
                3 => tile::<V, BF16, 3, VECTORS, PLAIN>(cursor),
                4 => tile::<V, BF16, 4, VECTORS, PLAIN>(cursor),
                5 => tile::<V, BF16, 5, VECTORS, PLAIN>(cursor),
                6 => tile::<V, BF16, 6, VECTORS, PLAIN>(cursor),
                _ => tile::<V, BF16, 8, VECTORS, PLAIN>(cursor),
            }
        }
        cursor.left = cursor.left.wrapping_add(height * cursor.left_row);
        cursor.out = cursor.out.wrapping_add(height * cursor.out_row);
        cursor.ahead = cursor
            .ahead
            .wrapping_byte_add(cursor.depth / UNROLL * cursor.ahead_step);
        rows -= height;
    }
}

// Constant index loops unroll into registers.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
unsafe fn tile<
    V: Vector,
    const BF16: bool,
    const ROWS: usize,
    const VECTORS: usize,
    const PLAIN: bool,
>(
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
        for _ in 0..cursor.depth / UNROLL {
            if PLAIN {
                fetch::<V, VECTORS>(&cursor, ahead, 0..1);
                if cursor.ahead_step > 2 * size_of::<V>() {
                    fetch::<V, VECTORS>(&cursor, ahead, 1..UNROLL);
                }
                ahead = ahead.wrapping_byte_add(cursor.ahead_step);
            }
            step::<V, BF16, ROWS, VECTORS, PLAIN>(&cursor, &mut left, &mut right, &mut sums);
            step::<V, BF16, ROWS, VECTORS, PLAIN>(&cursor, &mut left, &mut right, &mut sums);
            step::<V, BF16, ROWS, VECTORS, PLAIN>(&cursor, &mut left, &mut right, &mut sums);
            step::<V, BF16, ROWS, VECTORS, PLAIN>(&cursor, &mut left, &mut right, &mut sums);
        }
        for _ in 0..cursor.depth % UNROLL {
            step::<V, BF16, ROWS, VECTORS, PLAIN>(&cursor, &mut left, &mut right, &mut sums);
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                let out = cursor.out::<V>(row, vector);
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

/// Adds the products at one depth, and moves on to the next.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
unsafe fn step<
    V: Vector,
    const BF16: bool,
    const ROWS: usize,
    const VECTORS: usize,
    const PLAIN: bool,
>(
    cursor: &Cursor<'_>,
    left: &mut *const f32,
    right: &mut *const f32,
    sums: &mut [[V; VECTORS]; ROWS],
) {
    // SAFETY: the caller's.
    unsafe {
        let mut columns = [V::splat(0.0); VECTORS];
        for vector in 0..VECTORS {
            columns[vector] = V::load(right.add(column::<V>(vector, cursor.right_panel)));
        }
        for row in 0..ROWS {
            // Where it can see that the factors lie side by side, the optimiser loads them early and spills.
            let offset = if (PLAIN || BF16) && row > 0 {
                cursor.left_rows[row]
            } else {
                row
            };
            let factor = V::splat(*left.add(offset));
            for vector in 0..VECTORS {
                sums[row][vector] = if BF16 {
                    factor.dot_add(columns[vector], sums[row][vector])
                } else {
                    factor.mul_add(columns[vector], sums[row][vector])
                };
            }
        }
    }
    *left = left.wrapping_add(if PLAIN { 1 } else { cursor.left_step });
    *right = right.wrapping_add(if PLAIN {
        2 * V::LANES
    } else {
        cursor.right_step
    });
}

/// Prefetches some `rows` of the panels from `first` on.
#[inline(always)]
fn fetch<V: Vector, const VECTORS: usize>(
    cursor: &Cursor<'_>,
    first: *const f32,
    rows: Range<usize>,
) {
    for row in rows {
        for panel in 0..VECTORS / 2 {
            V::prefetch(first.wrapping_add(panel * cursor.right_panel + row * 2 * V::LANES));
        }
    }
}
