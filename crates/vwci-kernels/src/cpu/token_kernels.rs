//! A transformer's work on single rows: layer norm, GELU and softmax. Rows are whole vectors.
//!
//! Sums run in [`MOST_LANES`] lanes on any CPU. In int8, a difference in the last bit would grow to a rounding step.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::Isa;
use super::simd::{MOST_LANES, Vector, dispatch};
use crate::Transformer;

/// The narrowest vectors that make up [`MOST_LANES`].
const PARTS: usize = 4;

/// Scales `from` to mean 0 and variance 1, into `to`.
pub fn standardise(isa: Isa, from: &[f32], to: &mut [f32]) {
    assert!(from.len() == to.len() && from.len().is_multiple_of(MOST_LANES));
    // SAFETY: both are the same whole vectors.
    unsafe { standardise_on(isa, from, to) }
}

pub fn gelu(isa: Isa, row: &mut [f32]) {
    // SAFETY: it touches only whole vectors of `row`.
    unsafe { gelu_on(isa, row) }
}

/// Replaces each score by its exponential, relative to the highest, and gives their sum.
pub fn exponentiate(isa: Isa, row: &mut [f32]) -> f32 {
    // SAFETY: it touches only whole vectors of `row`.
    unsafe { exponentiate_on(isa, row) }
}

dispatch!(standardise_on = standardise_with(from: &[f32], to: &mut [f32]));
dispatch!(gelu_on = gelu_with(row: &mut [f32]));
dispatch!(exponentiate_on = exponentiate_with(row: &mut [f32]) -> f32);

#[inline(always)]
unsafe fn standardise_with<V: Vector>(from: &[f32], to: &mut [f32]) {
    let count = from.len() as f32;
    // SAFETY: each chunk is one vector.
    unsafe {
        let mut sums = [V::splat(0.0); PARTS];
        let mut squares = sums;
        for lanes in from.chunks_exact(MOST_LANES) {
            for (sum, chunk) in sums.iter_mut().zip(lanes.chunks_exact(V::LANES)) {
                *sum = sum.add(V::load(chunk.as_ptr()));
            }
        }
        let mean = V::splat(total(sums) / count);
        for lanes in from.chunks_exact(MOST_LANES) {
            for (sum, chunk) in squares.iter_mut().zip(lanes.chunks_exact(V::LANES)) {
                let centred = V::load(chunk.as_ptr()).sub(mean);
                *sum = centred.mul_add(centred, *sum);
            }
        }
        let factor = V::splat(
            (total(squares) / count + Transformer::EPSILON)
                .sqrt()
                .recip(),
        );
        for (from, to) in from
            .chunks_exact(V::LANES)
            .zip(to.chunks_exact_mut(V::LANES))
        {
            V::load(from.as_ptr())
                .sub(mean)
                .mul(factor)
                .store(to.as_mut_ptr());
        }
    }
}

/// x Φ(x) = max(x, 0) − |x| Φ(−|x|), with the tail from Abramowitz and Stegun's 7.1.26, to 1e-7.
#[inline(always)]
unsafe fn gelu_with<V: Vector>(row: &mut [f32]) {
    const TAIL: [f32; 5] = [
        0.530_702_7,
        -0.726_576,
        0.710_706_9,
        -0.142_248_37,
        0.127_414_8,
    ];
    // SAFETY: each chunk is one vector.
    unsafe {
        let zero = V::splat(0.0);
        let one = V::splat(1.0);
        for chunk in row.chunks_exact_mut(V::LANES) {
            let x = V::load(chunk.as_ptr());
            let size = x.at_least(zero.sub(x));
            let t = one.div(size.mul_add(V::splat(0.327_591_1 * FRAC_1_SQRT_2), one));
            let tail = polynomial(t, TAIL)
                .mul(t.mul(size))
                .mul(exp(x.mul(x).mul(V::splat(-0.5))));
            x.at_least(zero).sub(tail).store(chunk.as_mut_ptr());
        }
    }
}

#[inline(always)]
unsafe fn exponentiate_with<V: Vector>(row: &mut [f32]) -> f32 {
    // SAFETY: each chunk is one vector.
    unsafe {
        let mut highest = V::splat(f32::NEG_INFINITY);
        let mut sums = [V::splat(0.0); PARTS];
        for chunk in row.chunks_exact(V::LANES) {
            highest = highest.at_least(V::load(chunk.as_ptr()));
        }
        let top = V::splat(highest.highest());
        for lanes in row.chunks_exact_mut(MOST_LANES) {
            for (sum, chunk) in sums.iter_mut().zip(lanes.chunks_exact_mut(V::LANES)) {
                let weights = exp(V::load(chunk.as_ptr()).sub(top));
                weights.store(chunk.as_mut_ptr());
                *sum = sum.add(weights);
            }
        }
        total(sums)
    }
}

/// eˣ for x up to 0, to a few parts in ten million. It stops at e⁻⁴⁰, so that no product of it is
/// subnormal, which would be slow.
#[inline(always)]
unsafe fn exp<V: Vector>(x: V) -> V {
    // Adding it rounds to a whole number, and leaves that plus the exponent's bias in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    const TAYLOR: [f32; 7] = [
        1.0 / 720.0,
        1.0 / 120.0,
        1.0 / 24.0,
        1.0 / 6.0,
        0.5,
        1.0,
        1.0,
    ];
    // SAFETY: holding `x` proves the instructions.
    unsafe {
        let x = x.at_least(V::splat(-40.0));
        let rounded = x.mul_add(V::splat(LOG2_E), V::splat(ROUNDER));
        let rest = rounded.sub(V::splat(ROUNDER)).mul_add(V::splat(-LN_2), x);
        polynomial(rest, TAYLOR).mul(rounded.bits_as_exponent())
    }
}

/// The coefficients run from the highest power down.
#[inline(always)]
unsafe fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    // SAFETY: holding `x` proves the instructions.
    unsafe {
        let mut sum = V::splat(coefficients[0]);
        for &coefficient in &coefficients[1..] {
            sum = sum.mul_add(x, V::splat(coefficient));
        }
        sum
    }
}

#[inline(always)]
fn total<V: Vector>(parts: [V; PARTS]) -> f32 {
    let mut lanes = [0.0; MOST_LANES];
    for (part, chunk) in parts.iter().zip(lanes.chunks_exact_mut(V::LANES)) {
        // SAFETY: each chunk is one vector.
        unsafe { part.store(chunk.as_mut_ptr()) };
    }
    for gap in [8, 4, 2, 1] {
        for lane in 0..gap {
            lanes[lane] += lanes[lane + gap];
        }
    }
    lanes[0]
}
