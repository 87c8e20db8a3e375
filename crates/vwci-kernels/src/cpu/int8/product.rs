//! The product of rounded inputs and rounded weights, in register tiles.

use super::lanes::{Lanes, Plain};
use crate::cpu::Isa;
use crate::cpu::rows::RowsMut;
use crate::cpu::simd::{Kind, Vector};
use crate::int8::{PANEL, QUAD, STEP};

/// The bytes in a cache line.
const LINE: usize = 64;

/// Some of a layer's inputs, with all rows and outputs.
pub struct Block<'a> {
    pub depth: usize,
    /// `depth` bytes for each of `row_steps`.
    pub left: &'a [u8],
    pub row_steps: &'a [f32],
    /// The panels, each from the block's first input on.
    pub right: &'a [u8],
    pub panel_stride: usize,
    /// What each output's sum starts from.
    pub offsets: &'a [i32],
    pub steps: &'a [f32],
    pub bias: Option<&'a [f32]>,
    pub output: RowsMut<'a>,
    /// Whether the output keeps what it holds.
    pub add: bool,
}

impl Block<'_> {
    pub fn run(&self, isa: Isa) {
        let rows = self.row_steps.len();
        let columns = self.steps.len();
        assert!(self.depth.is_multiple_of(STEP) && columns.is_multiple_of(PANEL));
        assert!(self.left.len() == rows * self.depth && self.offsets.len() == columns);
        assert!(self.right.len() >= (columns / PANEL - 1) * self.panel_stride + self.depth * PANEL);
        assert!(self.bias.is_none_or(|bias| bias.len() == columns));
        // SAFETY: the bounds are checked, and an `Isa` is made only after its features were detected.
        unsafe {
            match isa.kind() {
                #[cfg(target_arch = "x86_64")]
                Kind::Avx512 if is_x86_feature_detected!("avx512vnni") => self.with_vnni(),
                // AVX-512F implies AVX2.
                #[cfg(target_arch = "x86_64")]
                Kind::Avx2 | Kind::Avx512 => self.with_avx2(),
                // VNNI's tile, so that every machine tests it.
                #[cfg(test)]
                Kind::Wide => self.tiles::<Plain, 8, 2>(),
                _ => self.tiles::<Plain, 1, 1>(),
            }
        }
    }

    /// 16 sums, 8 vectors of weights and 4 of inputs take 28 of the 32 registers.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f,avx512vnni")]
    unsafe fn with_vnni(&self) {
        // SAFETY: the caller's.
        unsafe { self.tiles::<super::lanes::x86::VnniLanes, 8, 2>() }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn with_avx2(&self) {
        // SAFETY: the caller's.
        unsafe { self.tiles::<super::lanes::x86::Avx2Lanes, 1, 4>() }
    }

    #[inline(always)]
    unsafe fn tiles<L: Lanes, const ROWS: usize, const VECTORS: usize>(&self) {
        let rows = self.row_steps.len();
        let columns = self.steps.len();
        let output = self.output.checked(rows, columns);
        let lines = (self.depth * PANEL / LINE).div_ceil(rows) * ROWS;
        for column in (0..columns).step_by(VECTORS * L::Floats::LANES) {
            // The weights come from memory, so each tile fetches a share of the next panel.
            let next = (column / PANEL + 1) * self.panel_stride;
            let mut ahead = self.right.as_ptr().wrapping_add(next);
            let mut row = 0;
            // SAFETY: the caller's, and each tile lies within the rows.
            unsafe {
                while row + ROWS <= rows {
                    for _ in 0..lines {
                        L::Floats::prefetch(ahead.cast());
                        ahead = ahead.wrapping_add(LINE);
                    }
                    self.tile::<L, ROWS, VECTORS>(output, row, column);
                    row += ROWS;
                }
                for row in row..rows {
                    self.tile::<L, 1, VECTORS>(output, row, column);
                }
            }
        }
    }

    // Constant index loops unroll into registers.
    #[allow(clippy::needless_range_loop)]
    #[inline(always)]
    unsafe fn tile<L: Lanes, const ROWS: usize, const VECTORS: usize>(
        &self,
        output: *mut f32,
        top: usize,
        column: usize,
    ) {
        let lanes = L::Floats::LANES;
        // SAFETY: the caller's.
        unsafe {
            let output = output.add(top * self.output.stride + column);
            let mut left = self.left.as_ptr().add(top * self.depth);
            let start = column / PANEL * self.panel_stride + column % PANEL * QUAD;
            let mut right = self.right.as_ptr().add(start);
            let mut sums = [[L::splat(0); VECTORS]; ROWS];
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let at = vector * lanes;
                    sums[row][vector] = L::load(self.offsets.as_ptr().add(column + at).cast());
                    L::Floats::prefetch(output.add(row * self.output.stride + at));
                }
            }
            for _ in 0..self.depth / STEP {
                for row in 0..ROWS {
                    let mut inputs = [L::splat(0); 4];
                    for quad in 0..4 {
                        let bytes = left.add(row * self.depth + quad * QUAD);
                        inputs[quad] = L::splat(bytes.cast::<i32>().read_unaligned());
                    }
                    for vector in 0..VECTORS {
                        let mut weights = [L::splat(0); 4];
                        for quad in 0..4 {
                            weights[quad] =
                                L::load(right.add((quad * PANEL + vector * lanes) * QUAD));
                        }
                        sums[row][vector] = sums[row][vector].add_products(inputs, weights);
                    }
                }
                left = left.add(STEP);
                right = right.add(STEP * PANEL);
            }
            for row in 0..ROWS {
                let row_step = L::Floats::splat(self.row_steps[top + row]);
                for vector in 0..VECTORS {
                    let at = vector * lanes;
                    let steps = L::Floats::load(self.steps.as_ptr().add(column + at));
                    let mut value = sums[row][vector].to_floats().mul(row_step).mul(steps);
                    if let Some(bias) = self.bias {
                        value = value.add(L::Floats::load(bias.as_ptr().add(column + at)));
                    }
                    let to = output.add(row * self.output.stride + at);
                    if self.add {
                        value = value.add(L::Floats::load(to));
                    }
                    value.store(to);
                }
            }
        }
    }
}
