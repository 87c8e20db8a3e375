//! Matrix products that skip the zeros which a ReLU leaves in the left operand.
//!
//! A row is multiplied on its own, so a weight is loaded for one product only, and a product costs more
//! than in a dense tile. Both add in the same order, so the choice between them changes no bit of the result.

use std::ops::Range;

use super::product::{LINE, MASK_DEPTH, Panels, depth_block};
use super::rows::{Rows, RowsMut};
use super::simd::{Vector, dispatch};
use super::{Context, Isa, pieces};

/// The sums of a row that are kept in registers. Fewer would wait on FMA latency.
const VECTORS: usize = 8;
/// The depth that one mask covers. So many rows of weights stay in L1.
const BLOCK: usize = MASK_DEPTH;
/// With a larger share of values that aren't zero, a dense product is faster.
const MOST_DENSITY: f64 = 0.62;
/// With fewer rows, either product waits for the weights to arrive.
const LEAST_ROWS: usize = 8;

/// Whether a product of this size can skip zeros.
pub fn fits(isa: Isa, depth: usize, columns: usize) -> bool {
    isa.skips_zeros() && depth.is_multiple_of(BLOCK) && columns >= VECTORS * isa.lanes()
}

/// The left operand, with a bit set for each value that isn't zero.
pub struct Sparse<'a> {
    values: Rows<'a>,
    rows: usize,
    depth: usize,
    /// By block, then by row.
    masks: Vec<u64>,
}

impl<'a> Sparse<'a> {
    /// `None` if a dense product with so many `columns` would be faster.
    pub fn new(isa: Isa, values: Rows<'a>, [rows, depth, columns]: [usize; 3]) -> Option<Self> {
        if rows < LEAST_ROWS || !fits(isa, depth, columns) {
            return None;
        }
        let mut sparse = Self {
            values,
            rows,
            depth,
            masks: vec![0; depth / BLOCK * rows],
        };
        // SAFETY: `mark_with` checks every bound.
        let nonzero = unsafe { mark(isa, &mut sparse) };
        (nonzero as f64 <= MOST_DENSITY * (rows * depth) as f64).then_some(sparse)
    }

    /// Writes the product's first `columns`, but for a remainder that fills no tile. Returns how many it wrote.
    pub fn multiply(
        &self,
        context: Context<'_>,
        mut right: Panels<'_>,
        columns: usize,
        out: RowsMut<'_>,
    ) -> usize {
        let width = VECTORS * context.isa.lanes();
        let mut partial = context.memory.take(self.rows * width);
        for tile in 0..columns / width {
            let partial = partial.rows_mut(width);
            let out = out.at(0, tile * width);
            // SAFETY: `multiply_with` checks every bound.
            unsafe { multiply(context.isa, self, right, partial, out) };
            right.first = right.first.at(0, VECTORS / 2 * right.panel_stride);
        }
        columns / width * width
    }
}

dispatch!(mark = mark_with(left: &mut Sparse<'_>) -> usize);

/// Fills the masks, and counts their bits.
#[inline(always)]
unsafe fn mark_with<V: Vector>(left: &mut Sparse<'_>) -> usize {
    let mut nonzero = 0;
    for row in 0..left.rows {
        let values = left.values.at(row, 0).checked(1, left.depth);
        for block in 0..left.depth / BLOCK {
            let mut mask = 0;
            for vector in 0..BLOCK / V::LANES {
                let first = vector * V::LANES;
                // SAFETY: the row is checked.
                mask |= unsafe { V::load(values.add(block * BLOCK + first)) }.nonzero() << first;
            }
            left.masks[block * left.rows + row] = mask;
            nonzero += mask.count_ones() as usize;
        }
    }
    nonzero
}

dispatch!(multiply = multiply_with(left: &Sparse<'_>, right: Panels<'_>, partial: RowsMut<'_>, out: RowsMut<'_>));

/// Sums wait in `partial` between blocks, and are added to `out` where a dense product adds them.
#[inline(always)]
unsafe fn multiply_with<V: Vector>(
    left: &Sparse<'_>,
    right: Panels<'_>,
    partial: RowsMut<'_>,
    out: RowsMut<'_>,
) {
    let rows = left.rows;
    let depth = left.depth;
    let panel = 2 * V::LANES;
    assert!(right.first.stride == panel && partial.stride == VECTORS * V::LANES);
    right.checked(VECTORS / 2 - 1, depth, panel);
    for sum in pieces(0..depth, depth_block(depth)) {
        for Range { start, end } in pieces(sum.clone(), BLOCK) {
            let to = if end == sum.end { out } else { partial };
            let block = Block {
                masks: &left.masks[start / BLOCK * rows..][..rows],
                values: left.values.at(0, start).checked(rows, BLOCK),
                values_row: left.values.stride,
                weights: right.first.at(start, 0).checked(BLOCK, panel),
                panel_stride: right.panel_stride,
                // After the last block come the next tile's panels.
                ahead: if end < depth {
                    BLOCK * panel
                } else {
                    VECTORS / 2 * right.panel_stride - start * panel
                },
                partial: partial.checked(rows, partial.stride),
                to: to.checked(rows, partial.stride),
                to_row: to.stride,
            };
            // SAFETY: all four operands are checked.
            unsafe {
                match (start > sum.start, end == sum.end && sum.start > 0) {
                    (false, false) => block.run::<V, false, false>(),
                    (false, true) => block.run::<V, false, true>(),
                    (true, false) => block.run::<V, true, false>(),
                    (true, true) => block.run::<V, true, true>(),
                }
            }
        }
    }
}

/// The operands of one tile of columns, over one block of the depth.
struct Block<'a> {
    masks: &'a [u64],
    values: *const f32,
    values_row: usize,
    weights: *const f32,
    panel_stride: usize,
    /// From `weights` to those of the next block, which are only prefetched.
    ahead: usize,
    partial: *const f32,
    to: *mut f32,
    to_row: usize,
}

impl Block<'_> {
    /// The sums start from `partial` if `RESUME`, and are added to what `to` holds if `ADD`.
    // Constant index loops unroll into registers.
    #[allow(clippy::needless_range_loop)]
    #[inline(always)]
    unsafe fn run<V: Vector, const RESUME: bool, const ADD: bool>(mut self) {
        let panel = 2 * V::LANES;
        let fetched = BLOCK.div_ceil(self.masks.len()) * panel;
        let last = self.ahead + BLOCK * panel;
        // SAFETY: the caller's.
        unsafe {
            let mut panels = [self.weights; VECTORS / 2];
            for index in 0..VECTORS / 2 {
                panels[index] = self.weights.add(index * self.panel_stride);
            }
            for &(mut mask) in self.masks {
                let stop = last.min(self.ahead + fetched);
                while self.ahead < stop {
                    for index in 0..VECTORS / 2 {
                        V::prefetch(panels[index].wrapping_add(self.ahead));
                    }
                    self.ahead += LINE;
                }
                let mut sums = [V::splat(0.0); VECTORS];
                if RESUME {
                    for vector in 0..VECTORS {
                        sums[vector] = V::load(self.partial.add(vector * V::LANES));
                    }
                }
                while mask != 0 {
                    let at = mask.trailing_zeros() as usize;
                    let factor = V::splat(*self.values.add(at));
                    for vector in 0..VECTORS {
                        let weights = panels[vector / 2].add(at * panel + vector % 2 * V::LANES);
                        sums[vector] = factor.mul_add(V::load(weights), sums[vector]);
                    }
                    mask &= mask - 1;
                }
                for vector in 0..VECTORS {
                    let sum = sums[vector];
                    let to = self.to.add(vector * V::LANES);
                    if ADD { sum.add(V::load(to)) } else { sum }.store(to);
                }
                self.values = self.values.wrapping_add(self.values_row);
                self.partial = self.partial.wrapping_add(VECTORS * V::LANES);
                self.to = self.to.wrapping_add(self.to_row);
            }
        }
    }
}
