//! Registers of 32-bit lanes, each a sum or a quad of bytes.

use std::array::from_fn;

use crate::cpu::simd::{Array, Vector};

/// # Safety
/// As for [`Vector`].
pub trait Lanes: Copy {
    /// As many lanes of f32.
    type Floats: Vector;

    unsafe fn splat(value: i32) -> Self;
    unsafe fn load(from: *const u8) -> Self;
    /// Adds 16 products to each lane: of the unsigned bytes of `inputs` and the signed ones of `weights`.
    fn add_products(self, inputs: [Self; 4], weights: [Self; 4]) -> Self;
    fn to_floats(self) -> Self::Floats;
}

/// The reference, which has AVX-512's number of lanes.
#[derive(Clone, Copy)]
pub struct Plain([i32; 16]);

impl Lanes for Plain {
    type Floats = Array<16>;

    #[inline(always)]
    unsafe fn splat(value: i32) -> Self {
        Self([value; 16])
    }

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        // SAFETY: the caller vouches for 64 bytes.
        Self(unsafe { from.cast::<[i32; 16]>().read_unaligned() })
    }

    #[inline(always)]
    fn add_products(mut self, inputs: [Self; 4], weights: [Self; 4]) -> Self {
        for (inputs, weights) in inputs.iter().zip(&weights) {
            for shift in [0, 8, 16, 24] {
                for lane in 0..16 {
                    let input = (inputs.0[lane] >> shift) as u8;
                    let weight = (weights.0[lane] >> shift) as i8;
                    self.0[lane] += i32::from(input) * i32::from(weight);
                }
            }
        }
        self
    }

    #[inline(always)]
    fn to_floats(self) -> Array<16> {
        let floats: [f32; 16] = from_fn(|lane| self.0[lane] as f32);
        // SAFETY: it has 16 values.
        unsafe { Array::load(floats.as_ptr()) }
    }
}

/// Every `unsafe` block rests on the contract of [`Lanes`].
#[cfg(target_arch = "x86_64")]
pub mod x86 {
    use std::arch::x86_64::*;

    use super::Lanes;
    use crate::cpu::simd::{Avx2, Avx512};

    #[derive(Clone, Copy)]
    pub struct Avx2Lanes(__m256i);

    #[derive(Clone, Copy)]
    pub struct VnniLanes(__m512i);

    impl Lanes for Avx2Lanes {
        type Floats = Avx2;

        #[inline(always)]
        unsafe fn splat(value: i32) -> Self {
            Self(unsafe { _mm256_set1_epi32(value) })
        }

        #[inline(always)]
        unsafe fn load(from: *const u8) -> Self {
            Self(unsafe { _mm256_loadu_si256(from.cast()) })
        }

        // Widening takes a multiplier too, so it is done once for four quads. The weights leave room for that.
        #[inline(always)]
        fn add_products(self, inputs: [Self; 4], weights: [Self; 4]) -> Self {
            unsafe {
                let mut halves = _mm256_setzero_si256();
                for quad in 0..4 {
                    let pairs = _mm256_maddubs_epi16(inputs[quad].0, weights[quad].0);
                    halves = _mm256_add_epi16(halves, pairs);
                }
                let sums = _mm256_madd_epi16(halves, _mm256_set1_epi16(1));
                Self(_mm256_add_epi32(self.0, sums))
            }
        }

        #[inline(always)]
        fn to_floats(self) -> Avx2 {
            Avx2(unsafe { _mm256_cvtepi32_ps(self.0) })
        }
    }

    impl Lanes for VnniLanes {
        type Floats = Avx512;

        #[inline(always)]
        unsafe fn splat(value: i32) -> Self {
            Self(unsafe { _mm512_set1_epi32(value) })
        }

        #[inline(always)]
        unsafe fn load(from: *const u8) -> Self {
            Self(unsafe { _mm512_loadu_si512(from.cast()) })
        }

        #[inline(always)]
        fn add_products(mut self, inputs: [Self; 4], weights: [Self; 4]) -> Self {
            for quad in 0..4 {
                self.0 = unsafe { _mm512_dpbusd_epi32(self.0, inputs[quad].0, weights[quad].0) };
            }
            self
        }

        #[inline(always)]
        fn to_floats(self) -> Avx512 {
            Avx512(unsafe { _mm512_cvtepi32_ps(self.0) })
        }
    }
}
