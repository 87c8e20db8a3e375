//! Matrix products in bf16: the operands are rounded, and the sums stay f32.
//!
//! The instruction multiplies pairs of neighbours along the inner dimension, and a pair takes the room of
//! one f32. So the operands are repacked at half their depth, and then go through the usual tiles.

use half::bf16;

use super::gemm::{Left, Panels, Product, multiply_with};
use super::rows::Rows;
use super::simd::{self, Kind, Vector, dispatch};
use super::{Context, Isa, pieces};

/// The most of the inner dimension that `right` is repacked at once, so that it stays near. It is even.
const DEPTH_BLOCK: usize = 512;

pub fn multiply(context: Context<'_>, product: &Product<'_>) {
    let Context { isa, memory, .. } = context;
    let &Product {
        rows,
        columns,
        depth,
        right,
        out,
        ..
    } = product;
    let (pairs, width) = (depth.div_ceil(2), isa.panel());
    let (count, stride) = match product.left {
        Left::Plain(_) => (rows, isa.stride(pairs)),
        Left::Transposed(_) => (pairs, isa.stride(rows)),
    };
    let mut lefts = memory.take(count * stride);
    let panel_stride = pairs.min(DEPTH_BLOCK / 2) * width;
    let mut rights = memory.take(2 * panel_stride);
    // SAFETY: both check every bound, and nothing writes the operands meanwhile.
    unsafe {
        match product.left {
            Left::Plain(left) => pair_columns(isa, left, [rows, depth], &mut lefts, stride),
            Left::Transposed(left) => pair_rows(isa, left, [depth, rows], &mut lefts, stride),
        }
    }
    let lefts = Rows::new(&lefts, stride);
    for part in pieces(0..depth, DEPTH_BLOCK) {
        for columns in pieces(0..columns, 2 * width) {
            let panels = pieces(columns.clone(), width);
            for (panel, to) in panels.zip(rights.chunks_mut(panel_stride)) {
                let from = (right.first).at(part.start, panel.start / width * right.panel_stride);
                // SAFETY: as above.
                unsafe { pair_rows(isa, from, [part.len(), isa.padded(panel.len())], to, width) };
            }
            let paired = Product {
                rows,
                columns: columns.len(),
                depth: part.len().div_ceil(2),
                left: match product.left {
                    Left::Plain(_) => Left::Plain(lefts.at(0, part.start / 2)),
                    Left::Transposed(_) => Left::Transposed(lefts.at(part.start / 2, 0)),
                },
                right: Panels {
                    first: Rows::new(&rights, width),
                    panel_stride,
                },
                out: Panels {
                    first: out.first.at(0, columns.start / width * out.panel_stride),
                    ..out
                },
                add: product.add || part.start > 0,
            };
            multiply_pairs(isa, &paired);
        }
    }
}

fn multiply_pairs(isa: Isa, product: &Product<'_>) {
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f,avx512bf16")]
    unsafe fn avx512(product: &Product<'_>) {
        // SAFETY: the caller's.
        unsafe { multiply_with::<simd::Avx512, true>(product, None) }
    }
    match isa.kind() {
        // SAFETY: an `Isa` has bf16 only after the feature was detected.
        #[cfg(target_arch = "x86_64")]
        Kind::Avx512 => unsafe { avx512(product) },
        // SAFETY: it is plain Rust.
        #[cfg(test)]
        Kind::Wide => unsafe { multiply_with::<simd::Array<16>, true>(product, None) },
        _ => unreachable!("no other instruction set has bf16"),
    }
}

#[inline(always)]
fn pair(low: f32, high: f32) -> f32 {
    let [low, high] = [
        bf16::from_f32(low).to_bits(),
        bf16::from_f32(high).to_bits(),
    ];
    f32::from_bits(u32::from(high) << 16 | u32::from(low))
}

/// # Safety
/// Nothing writes the row while the slice is in use.
#[inline(always)]
unsafe fn row(matrix: Rows<'_>, index: usize, len: usize) -> &[f32] {
    // SAFETY: the bounds are checked, and the caller vouches for the rest.
    unsafe { std::slice::from_raw_parts(matrix.at(index, 0).checked(1, len), len) }
}

dispatch!(pair_columns = pair_columns_with(from: Rows<'_>, shape: [usize; 2], to: &mut [f32], stride: usize));

/// Pairs each even column with the next, or the last with zero. The compiler vectorises it.
#[inline(always)]
unsafe fn pair_columns_with<V: Vector>(
    from: Rows<'_>,
    [rows, columns]: [usize; 2],
    to: &mut [f32],
    stride: usize,
) {
    debug_assert!(stride.is_multiple_of(V::LANES));
    for index in 0..rows {
        // SAFETY: the caller's.
        let (pairs, odd) = unsafe { row(from, index, columns) }.as_chunks();
        let to = &mut to[index * stride..];
        for (to, &[low, high]) in to.iter_mut().zip(pairs) {
            *to = pair(low, high);
        }
        if let &[last] = odd {
            to[pairs.len()] = pair(last, 0.0);
        }
    }
}

dispatch!(pair_rows = pair_rows_with(from: Rows<'_>, shape: [usize; 2], to: &mut [f32], stride: usize));

/// The same for rows.
#[inline(always)]
unsafe fn pair_rows_with<V: Vector>(
    from: Rows<'_>,
    [rows, columns]: [usize; 2],
    to: &mut [f32],
    stride: usize,
) {
    debug_assert!(stride.is_multiple_of(V::LANES));
    for index in 0..rows.div_ceil(2) {
        let is_whole = 2 * index + 1 < rows;
        // SAFETY: the caller's.
        let (lows, highs) = unsafe {
            let next = 2 * index + usize::from(is_whole);
            (row(from, 2 * index, columns), row(from, next, columns))
        };
        for ((to, &low), &high) in to[index * stride..].iter_mut().zip(lows).zip(highs) {
            *to = pair(low, if is_whole { high } else { 0.0 });
        }
    }
}
