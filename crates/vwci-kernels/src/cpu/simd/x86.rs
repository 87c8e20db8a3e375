//! AVX2 and AVX-512. Every `unsafe` block rests on the contract of [`Vector`].

use std::arch::x86_64::*;
use std::mem::transmute;

use half::bf16;

use super::vector::{Vector, binary};

#[derive(Clone, Copy)]
pub struct Avx2(pub __m256);

#[derive(Clone, Copy)]
pub struct Avx512(pub __m512);

#[inline(always)]
unsafe fn first_lanes(count: usize) -> __m256i {
    unsafe {
        _mm256_cmpgt_epi32(
            _mm256_set1_epi32(count as i32),
            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
        )
    }
}

impl Vector for Avx2 {
    const LANES: usize = 8;
    // 12 sums, 2 loads and a broadcast fill the 16 registers.
    const TILE_ROWS: usize = 6;

    binary!(
        add = _mm256_add_ps,
        sub = _mm256_sub_ps,
        mul = _mm256_mul_ps,
        div = _mm256_div_ps
    );

    #[inline(always)]
    fn bits_as_exponent(self) -> Self {
        Self(unsafe { _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0))) })
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        Self(unsafe { _mm256_set1_ps(value) })
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        Self(unsafe { _mm256_loadu_ps(from) })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        unsafe { _mm256_storeu_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn load_part(from: *const f32, count: usize) -> Self {
        Self(unsafe { _mm256_maskload_ps(from, first_lanes(count)) })
    }

    // In pieces, because a masked store is microcoded on AMD's CPUs.
    #[inline(always)]
    unsafe fn store_part(self, mut to: *mut f32, count: usize) {
        unsafe {
            let mut rest = _mm256_castps256_ps128(self.0);
            if count & 4 != 0 {
                _mm_storeu_ps(to, rest);
                rest = _mm256_extractf128_ps::<1>(self.0);
                to = to.add(4);
            }
            if count & 2 != 0 {
                _mm_storeu_si64(to.cast(), _mm_castps_si128(rest));
                rest = _mm_movehl_ps(rest, rest);
                to = to.add(2);
            }
            if count & 1 != 0 {
                _mm_store_ss(to, rest);
            }
        }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(unsafe { _mm256_fmadd_ps(self.0, factor.0, term.0) })
    }

    #[inline(always)]
    fn if_greater(self, other: Self, yes: Self, no: Self) -> Self {
        Self(unsafe { _mm256_blendv_ps(no.0, yes.0, _mm256_cmp_ps::<_CMP_GT_OQ>(self.0, other.0)) })
    }

    #[inline(always)]
    fn hadamard(self) -> Self {
        unsafe {
            let next = self.butterfly(Self(_mm256_permute_ps::<0xb1>(self.0)), 0);
            let next = next.butterfly(Self(_mm256_permute_ps::<0x4e>(next.0)), 1);
            next.butterfly(Self(_mm256_permute2f128_ps::<1>(next.0, next.0)), 2)
        }
    }

    #[inline(always)]
    unsafe fn store_low_bytes(self, to: *mut u8) {
        unsafe {
            let lowest = _mm256_set1_epi32(0x0c08_0400);
            let halves = _mm256_shuffle_epi8(_mm256_castps_si256(self.0), lowest);
            let upper = _mm256_extracti128_si256::<1>(halves);
            let bytes = _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), upper);
            _mm_storeu_si64(to, bytes);
        }
    }

    #[inline(always)]
    fn nonzero(self) -> u64 {
        let differs = unsafe { _mm256_cmp_ps::<_CMP_NEQ_UQ>(self.0, _mm256_setzero_ps()) };
        unsafe { _mm256_movemask_ps(differs) as u64 }
    }

    // The instruction gives its second operand if either is NaN.
    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        Self(unsafe { _mm256_max_ps(floor.0, self.0) })
    }

    #[inline(always)]
    unsafe fn transpose8(from: *const f32, from_stride: usize, to: *mut f32, to_stride: usize) {
        unsafe {
            for column in [0, 4] {
                // Rows r and r + 4 share a register, which leaves two 4 × 4 transposes side by side.
                let mut rows = [_mm256_setzero_ps(); 4];
                for (row, pair) in rows.iter_mut().enumerate() {
                    let low = from.add(row * from_stride + column);
                    *pair = _mm256_loadu2_m128(low.add(4 * from_stride), low);
                }
                let left = [
                    _mm256_unpacklo_ps(rows[0], rows[1]),
                    _mm256_unpackhi_ps(rows[0], rows[1]),
                ];
                let right = [
                    _mm256_unpacklo_ps(rows[2], rows[3]),
                    _mm256_unpackhi_ps(rows[2], rows[3]),
                ];
                for half in 0..2 {
                    let to = to.add((column + 2 * half) * to_stride);
                    _mm256_storeu_ps(to, _mm256_shuffle_ps::<0x44>(left[half], right[half]));
                    _mm256_storeu_ps(
                        to.add(to_stride),
                        _mm256_shuffle_ps::<0xee>(left[half], right[half]),
                    );
                }
            }
        }
    }
}

impl Vector for Avx512 {
    const LANES: usize = 16;
    const TILE_ROWS: usize = 8;

    binary!(
        add = _mm512_add_ps,
        sub = _mm512_sub_ps,
        mul = _mm512_mul_ps,
        div = _mm512_div_ps
    );

    #[inline(always)]
    fn bits_as_exponent(self) -> Self {
        Self(unsafe { _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self.0))) })
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        Self(unsafe { _mm512_set1_ps(value) })
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        Self(unsafe { _mm512_loadu_ps(from) })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        unsafe { _mm512_storeu_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn load_part(from: *const f32, count: usize) -> Self {
        Self(unsafe { _mm512_maskz_loadu_ps((1 << count) - 1, from) })
    }

    #[inline(always)]
    unsafe fn store_part(self, to: *mut f32, count: usize) {
        unsafe { _mm512_mask_storeu_ps(to, (1 << count) - 1, self.0) }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(unsafe { _mm512_fmadd_ps(self.0, factor.0, term.0) })
    }

    #[inline(always)]
    unsafe fn dot_add(self, factor: Self, term: Self) -> Self {
        let pairs = transmute::<__m512, __m512bh>;
        Self(unsafe { _mm512_dpbf16_ps(term.0, pairs(self.0), pairs(factor.0)) })
    }

    #[inline(always)]
    unsafe fn pair_neighbours(self, next: Self) -> Self {
        Self(unsafe { transmute::<__m512bh, __m512>(_mm512_cvtne2ps_pbh(next.0, self.0)) })
    }

    #[inline(always)]
    unsafe fn pair_with(self, next: Self) -> Self {
        unsafe { interleave(_mm512_castps_si512(self.pair_neighbours(next).0)) }
    }

    #[inline(always)]
    unsafe fn get_rounded<const WHOLE: bool>(from: *const bf16, count: usize) -> Self {
        unsafe {
            let halves = if WHOLE {
                _mm256_loadu_si256(from.cast())
            } else {
                _mm256_maskz_loadu_epi16((1 << count) - 1, from.cast())
            };
            let bits = _mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(halves));
            Self(_mm512_castsi512_ps(bits))
        }
    }

    #[inline(always)]
    unsafe fn put_rounded<const WHOLE: bool>(self, to: *mut bf16, count: usize) {
        unsafe {
            let halves = transmute::<__m256bh, __m256i>(_mm512_cvtneps_pbh(self.0));
            if WHOLE {
                _mm256_storeu_si256(to.cast(), halves)
            } else {
                _mm256_mask_storeu_epi16(to.cast(), (1 << count) - 1, halves)
            }
        }
    }

    #[inline(always)]
    unsafe fn load_paired(first: *const f32, next: *const f32) -> Self {
        unsafe {
            let low = _mm512_castsi256_si512(_mm256_loadu_si256(first.cast()));
            interleave(_mm512_inserti64x4::<1>(
                low,
                _mm256_loadu_si256(next.cast()),
            ))
        }
    }

    #[inline(always)]
    fn if_greater(self, other: Self, yes: Self, no: Self) -> Self {
        Self(unsafe {
            _mm512_mask_blend_ps(
                _mm512_cmp_ps_mask::<_CMP_GT_OQ>(self.0, other.0),
                no.0,
                yes.0,
            )
        })
    }

    #[inline(always)]
    fn hadamard(self) -> Self {
        unsafe {
            let next = self.butterfly(Self(_mm512_permute_ps::<0xb1>(self.0)), 0);
            let next = next.butterfly(Self(_mm512_permute_ps::<0x4e>(next.0)), 1);
            let next = next.butterfly(Self(_mm512_shuffle_f32x4::<0xb1>(next.0, next.0)), 2);
            next.butterfly(Self(_mm512_shuffle_f32x4::<0x4e>(next.0, next.0)), 3)
        }
    }

    #[inline(always)]
    unsafe fn store_low_bytes(self, to: *mut u8) {
        unsafe { _mm_storeu_si128(to.cast(), _mm512_cvtepi32_epi8(_mm512_castps_si512(self.0))) }
    }

    #[inline(always)]
    fn nonzero(self) -> u64 {
        unsafe { _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(self.0, _mm512_setzero_ps()) }.into()
    }

    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        Self(unsafe { _mm512_max_ps(floor.0, self.0) })
    }

    // AVX-512F implies AVX2.
    #[inline(always)]
    unsafe fn transpose8(from: *const f32, from_stride: usize, to: *mut f32, to_stride: usize) {
        unsafe { Avx2::transpose8(from, from_stride, to, to_stride) }
    }
}

/// Lane i takes the 16-bit values numbered i and 16 + i.
#[inline(always)]
unsafe fn interleave(halves: __m512i) -> Avx512 {
    unsafe {
        let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        let twice = _mm512_mullo_epi32(lanes, _mm512_set1_epi32(1 << 16 | 1));
        let order = _mm512_add_epi32(twice, _mm512_set1_epi32(16 << 16));
        Avx512(_mm512_castsi512_ps(_mm512_permutexvar_epi16(order, halves)))
    }
}
