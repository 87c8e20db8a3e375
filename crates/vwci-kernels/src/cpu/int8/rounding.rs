//! Turning a layer's inputs, and rounding them to bytes.

use super::{DEPTH, ZERO};
use crate::cpu::Isa;
use crate::cpu::rows::Rows;
use crate::cpu::simd::{Vector, dispatch};
use crate::int8::SPAN;

/// Fills `bytes` with a row for each of `steps`, as wide as `factors`.
pub fn round(isa: Isa, input: Rows<'_>, factors: &[f32], bytes: &mut [u8], steps: &mut [f32]) {
    assert!(factors.len().is_multiple_of(SPAN) && factors.len() <= DEPTH);
    assert_eq!(bytes.len(), steps.len() * factors.len());
    // SAFETY: the rows are whole spans, and `round_with` checks the input's bounds.
    unsafe { round_on(isa, input, factors, bytes, steps) }
}

dispatch!(round_on = round_with(input: Rows<'_>, factors: &[f32], bytes: &mut [u8], steps: &mut [f32]));

#[inline(always)]
unsafe fn round_with<V: Vector>(
    input: Rows<'_>,
    factors: &[f32],
    bytes: &mut [u8],
    steps: &mut [f32],
) {
    // Adding it leaves the nearest whole number in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0 + ZERO as f32;
    let width = factors.len();
    let first = input.checked(steps.len(), width);
    let mut turned = [0.0; DEPTH];
    for (row, (step, bytes)) in steps.iter_mut().zip(bytes.chunks_mut(width)).enumerate() {
        // SAFETY: each of the rows has `width` values, which are whole spans.
        unsafe {
            let mut largest = V::splat(1e-30);
            for start in (0..width).step_by(SPAN) {
                let from = first.add(row * input.stride + start);
                let to = turned.as_mut_ptr().add(start);
                largest = turn::<V>(from, factors.as_ptr().add(start), to).at_least(largest);
            }
            *step = largest.highest() / 127.0;
            let scale = V::splat(step.recip());
            for start in (0..width).step_by(V::LANES) {
                let scaled = V::load(turned.as_ptr().add(start)).mul(scale);
                let rounded = scaled.add(V::splat(ROUNDER));
                rounded.store_low_bytes(bytes.as_mut_ptr().add(start));
            }
        }
    }
}

/// Scales and turns one span, and gives sizes among which is its largest.
// Constant index loops unroll into registers.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
unsafe fn turn<V: Vector>(from: *const f32, factors: *const f32, to: *mut f32) -> V {
    let count = SPAN / V::LANES;
    // SAFETY: the caller vouches for a span at each pointer.
    unsafe {
        let zero = V::splat(0.0);
        let mut vectors = [zero; SPAN / 4];
        for index in 0..count {
            let at = index * V::LANES;
            let scaled = V::load(from.add(at)).mul(V::load(factors.add(at)));
            vectors[index] = scaled.hadamard();
        }
        for level in 0..count.ilog2() {
            let gap = 1 << level;
            for index in 0..count {
                if index & gap == 0 {
                    let first = vectors[index];
                    vectors[index] = first.add(vectors[index + gap]);
                    vectors[index + gap] = first.sub(vectors[index + gap]);
                }
            }
        }
        let mut highest = zero;
        let mut lowest = zero;
        for index in 0..count {
            vectors[index].store(to.add(index * V::LANES));
            highest = vectors[index].at_least(highest);
            lowest = zero.sub(vectors[index]).at_least(lowest);
        }
        highest.at_least(lowest)
    }
}
