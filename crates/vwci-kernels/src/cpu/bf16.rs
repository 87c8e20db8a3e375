//! Matrix products in bf16: the operands are rounded, and the sums stay f32.
//!
//! The instruction multiplies pairs of neighbours along the inner dimension, and a pair takes the room of
//! one f32. So the operands are repacked at half their depth, and then go through the usual tiles.
//! Weights, and the tiles that Winograd's method reads many times, are rounded as they are written.

use std::mem::MaybeUninit;

use super::elementwise::each_vector;
use super::product::{Left, Panels, Product, Right};
use super::rows::{Rows, RowsMut};
use super::simd::{MOST_LANES, Vector};
use super::tiles::multiply_with;
use super::{Context, Isa, pieces};

/// The most of the inner dimension that `right` is repacked at once, so that it stays near. It is even.
const DEPTH_BLOCK: usize = 512;
/// A small product repacks on the stack, as asking the pool would take as long as multiplying.
const STACK_VALUES: usize = 1 << 13;

#[repr(align(64))]
struct Stack(MaybeUninit<[f32; STACK_VALUES]>);

/// Like `dispatch!`, for the instruction sets that have bf16. `generic` must check every bound.
macro_rules! with_bf16 {
    ($isa:expr, $generic:ident$(::<V, $element:ty>)?($($argument:ident: $type:ty),*)) => {{
        use $crate::cpu::simd::{self, Kind};

        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx512f,avx512vl,avx512bf16")]
        unsafe fn avx512($($argument: $type),*) {
            unsafe { $generic::<simd::Avx512 $(, $element)?>($($argument),*) }
        }
        match $isa.kind() {
            // SAFETY: an `Isa` has bf16 only after the feature was detected.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 if $isa.has_bf16() => unsafe { avx512($($argument),*) },
            // SAFETY: it is plain Rust.
            #[cfg(test)]
            Kind::Wide => unsafe { $generic::<simd::Array<16> $(, $element)?>($($argument),*) },
            _ => unreachable!("no other instruction set has bf16"),
        }
    }};
}
pub(super) use with_bf16;

pub fn multiply(context: Context<'_>, product: &Product<'_>, holds: Right) {
    with_bf16!(context.isa, repack_and_multiply(context: Context<'_>, product: &Product<'_>, holds: Right))
}

/// Writes a matrix of this `shape` as a right operand, with half as many rows.
pub fn round_rows(isa: Isa, from: Rows<'_>, shape: [usize; 2], to: RowsMut<'_>) {
    with_bf16!(isa, pair_rows(from: Rows<'_>, shape: [usize; 2], to: RowsMut<'_>))
}

#[inline(always)]
unsafe fn repack_and_multiply<V: Vector>(
    context: Context<'_>,
    product: &Product<'_>,
    holds: Right,
) {
    let &Product {
        rows,
        columns,
        depth,
        out,
        ..
    } = product;
    let pairs = depth.div_ceil(2);
    let width = 2 * V::LANES;
    let (count, stride) = match product.left {
        Left::Plain(_) => (rows, context.isa.stride(pairs)),
        Left::Rounded(_) => (0, 0),
        Left::Transposed(_) | Left::RoundedTransposed(_) => (pairs, context.isa.stride(rows)),
    };
    let (deepest, widest, panel_stride) = match holds {
        Right::Values => (DEPTH_BLOCK, 2 * width, pairs.min(DEPTH_BLOCK / 2) * width),
        Right::Weights(_) => (depth, columns, 0),
    };
    let len = 2 * panel_stride + count * stride;
    let mut stack = Stack(MaybeUninit::uninit());
    let mut pooled = None;
    let rights = if len <= STACK_VALUES {
        // SAFETY: the stack holds so many values, and each is written before it is read.
        unsafe { RowsMut::from_raw(stack.0.as_mut_ptr().cast(), len, width) }
    } else {
        pooled.insert(context.memory.take(len)).rows_mut(width)
    };
    let lefts = rights.at(0, 2 * panel_stride).with_stride(stride);
    // SAFETY: the caller's.
    unsafe {
        match product.left {
            Left::Plain(left) => pair_columns::<V>(left, [rows, depth], lefts),
            Left::Transposed(left) => pair_rows::<V>(left, [depth, rows], lefts),
            Left::Rounded(_) => {}
            Left::RoundedTransposed(left) => pair_rounded_rows::<V>(left, [depth, rows], lefts),
        }
    }
    let lefts = lefts.read_only();
    for part in pieces(0..depth, deepest) {
        for columns in pieces(0..columns, widest) {
            let mut right = product.right;
            if let Right::Values = holds {
                for (index, panel) in pieces(columns.clone(), width).enumerate() {
                    let from =
                        (right.first).at(part.start, panel.start / width * right.panel_stride);
                    let to = rights.at(0, index * panel_stride);
                    // SAFETY: the caller's.
                    unsafe { pair_rows::<V>(from, [part.len(), panel.len()], to) };
                }
                right = Panels {
                    first: rights.read_only(),
                    panel_stride,
                };
            }
            let paired = Product {
                rows,
                columns: columns.len(),
                depth: part.len().div_ceil(2),
                left: match product.left {
                    Left::Plain(_) => Left::Plain(lefts.at(0, part.start / 2)),
                    Left::Rounded(left) => Left::Plain(left.at(0, part.start / 2)),
                    _ => Left::Transposed(lefts.at(part.start / 2, 0)),
                },
                right,
                out: Panels {
                    first: out.first.at(0, columns.start / width * out.panel_stride),
                    ..out
                },
                add: product.add || part.start > 0,
            };
            // SAFETY: the caller's.
            unsafe { multiply_with::<V, true>(&paired, holds.next()) };
        }
    }
}

/// Pairs each even column with the next, or the last with zero.
#[inline(always)]
unsafe fn pair_columns<V: Vector>(from: Rows<'_>, [rows, columns]: [usize; 2], to: RowsMut<'_>) {
    let whole = columns / (2 * V::LANES);
    let rest = columns % (2 * V::LANES);
    let source = from.checked(rows, columns);
    let target = to.checked(rows, columns.div_ceil(2 * V::LANES) * V::LANES);
    for row in 0..rows {
        // SAFETY: both extents are checked.
        unsafe {
            let mut from = source.add(row * from.stride);
            let mut to = target.add(row * to.stride);
            for _ in 0..whole {
                V::load(from)
                    .pair_neighbours(V::load(from.add(V::LANES)))
                    .store(to);
                from = from.add(2 * V::LANES);
                to = to.add(V::LANES);
            }
            if rest >= V::LANES {
                let next = V::load_part(from.add(V::LANES), rest - V::LANES);
                V::load(from).pair_neighbours(next).store(to);
            } else if rest > 0 {
                V::load_part(from, rest)
                    .pair_neighbours(V::splat(0.0))
                    .store(to);
            }
        }
    }
}

/// The same for rows.
#[inline(always)]
unsafe fn pair_rows<V: Vector>(from: Rows<'_>, [rows, columns]: [usize; 2], to: RowsMut<'_>) {
    let source = from.checked(rows, columns);
    let target = to.checked(rows.div_ceil(2), columns.next_multiple_of(V::LANES));
    for row in (0..rows).step_by(2) {
        // SAFETY: both extents are checked.
        unsafe {
            let first = source.add(row * from.stride);
            let to = target.add(row / 2 * to.stride);
            let next = (row + 1 < rows).then_some(from.stride);
            each_vector!(columns, pair_vectors::<V>(first, next, to));
        }
    }
}

/// The same for rows that are rounded already.
#[inline(always)]
unsafe fn pair_rounded_rows<V: Vector>(
    from: Rows<'_>,
    [rows, columns]: [usize; 2],
    to: RowsMut<'_>,
) {
    static ZEROS: [f32; MOST_LANES] = [0.0; MOST_LANES];
    let columns = columns.next_multiple_of(V::LANES);
    let source = from.checked(rows, columns / 2);
    let target = to.checked(rows.div_ceil(2), columns);
    for row in (0..rows).step_by(2) {
        for at in (0..columns).step_by(V::LANES) {
            // SAFETY: both extents are checked.
            unsafe {
                let first = source.add(row * from.stride + at / 2);
                let next = if row + 1 < rows {
                    first.add(from.stride)
                } else {
                    ZEROS.as_ptr()
                };
                V::load_paired(first, next).store(target.add(row / 2 * to.stride + at));
            }
        }
    }
}

#[inline(always)]
unsafe fn pair_vectors<V: Vector, const WHOLE: bool>(
    at: usize,
    count: usize,
    first: *const f32,
    next: Option<usize>,
    to: *mut f32,
) {
    // SAFETY: the caller's.
    unsafe {
        let next = match next {
            Some(next) => V::get::<WHOLE>(first.add(next + at), count),
            None => V::splat(0.0),
        };
        (V::get::<WHOLE>(first.add(at), count).pair_with(next)).store(to.add(at));
    }
}
