//! The operands of a matrix product, and the order in which every form of it adds.

use super::Isa;
use super::rows::Rows;

/// The most of the inner dimension that a tile takes at once, so that its panel stays in L1 (in L2
/// with AVX-512).
const DEPTH_BLOCK: usize = 384;
/// Blocks of the inner dimension are multiples of this, so that each takes whole masks of zeros.
pub const MASK_DEPTH: usize = u64::BITS as usize;
/// The values in a cache line.
pub const LINE: usize = 16;

/// The left operand, which is read a value at a time, so either orientation serves.
#[derive(Clone, Copy)]
pub enum Left<'a> {
    /// The rows of the right operand's panels must then follow each other without a gap.
    Plain(Rows<'a>),
    Transposed(Rows<'a>),
    /// In bf16 only: like `Plain`, as `Vector::put_rounded` wrote it, with zeros after the last column.
    Rounded(Rows<'a>),
    /// The same, for `Transposed`.
    RoundedTransposed(Rows<'a>),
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
    pub fn checked(self, index: usize, rows: usize, columns: usize) -> *mut f32 {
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

/// What the right operand holds.
#[derive(Clone, Copy)]
pub enum Right {
    /// Always in f32.
    Values,
    /// At the context's precision, and perhaps with the offset of those to fetch afterwards.
    Weights(Option<usize>),
}

impl Right {
    pub fn next(self) -> Option<usize> {
        match self {
            Self::Values => None,
            Self::Weights(next) => next,
        }
    }
}

/// How many products are summed before the sum is added to the result.
#[inline(always)]
pub fn depth_block(depth: usize) -> usize {
    // Small products are many, so they are spared every division.
    if depth <= DEPTH_BLOCK {
        depth
    } else {
        (depth.div_ceil(depth.div_ceil(DEPTH_BLOCK))).next_multiple_of(MASK_DEPTH)
    }
}
