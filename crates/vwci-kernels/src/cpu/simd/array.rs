//! A vector in plain Rust.

use std::array::from_fn;

use super::vector::Vector;

#[derive(Clone, Copy)]
pub struct Array<const N: usize>([f32; N]);

impl<const N: usize> Vector for Array<N> {
    const LANES: usize = N;
    const TILE_ROWS: usize = if N == 16 { 8 } else { 4 };

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        Self([value; N])
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for `N` values.
        Self(unsafe { *from.cast() })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller vouches for `N` values.
        unsafe { *to.cast() = self.0 }
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] + other.0[lane]))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] - other.0[lane]))
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] * other.0[lane]))
    }

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] / other.0[lane]))
    }

    #[inline(always)]
    fn bits_as_exponent(self) -> Self {
        Self(from_fn(|lane| f32::from_bits(self.0[lane].to_bits() << 23)))
    }

    // Not fused: without the instruction, `f32::mul_add` is a library call. The tests'
    // stand-in for AVX-512 pays that, to get its very bits.
    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        if N == 16 {
            return Self(from_fn(|lane| {
                self.0[lane].mul_add(factor.0[lane], term.0[lane])
            }));
        }
        self.mul(factor).add(term)
    }

    #[inline(always)]
    fn if_greater(self, other: Self, yes: Self, no: Self) -> Self {
        Self(from_fn(|lane| {
            if self.0[lane] > other.0[lane] {
                yes.0[lane]
            } else {
                no.0[lane]
            }
        }))
    }
}
