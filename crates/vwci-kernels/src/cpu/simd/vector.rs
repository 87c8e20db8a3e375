//! What a kernel may ask of any instruction set.

use half::bf16;

/// The most lanes that any vector has.
pub const MOST_LANES: usize = 16;

/// A SIMD register of f32.
///
/// # Safety
/// The functions that make a vector need the CPU to have its instructions, so holding one proves
/// that it has. Pointers must be valid for the lanes that are read or written.
pub trait Vector: Copy {
    const LANES: usize;
    /// The rows of a matrix product's register tile.
    const TILE_ROWS: usize;
    /// Whether a tile may span two panels. Its 6 × 4 sums need 32 registers, and read a third less for each FMA.
    const PAIRS_PANELS: bool = Self::LANES == MOST_LANES;

    unsafe fn splat(value: f32) -> Self;
    unsafe fn load(from: *const f32) -> Self;
    unsafe fn store(self, to: *mut f32);
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    /// Shifts each lane's bits left by 23, which makes its lowest eight the exponent of a power of two.
    fn bits_as_exponent(self) -> Self;
    /// `self × factor + term`.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// `if self > other { yes } else { no }` in each lane.
    fn if_greater(self, other: Self, yes: Self, no: Self) -> Self;

    /// Like `mul_add`, where each lane of `self` and `factor` holds two bf16 values and adds both products.
    ///
    /// # Safety
    /// The CPU has the instructions for bf16.
    #[inline(always)]
    unsafe fn dot_add(self, factor: Self, term: Self) -> Self {
        let [mut ours, mut theirs, mut sums] = [[0.0f32; MOST_LANES]; 3];
        // SAFETY: the arrays hold any vector.
        unsafe {
            self.store(ours.as_mut_ptr());
            factor.store(theirs.as_mut_ptr());
            term.store(sums.as_mut_ptr());
            for lane in 0..Self::LANES {
                let ours = ours[lane].to_bits();
                let theirs = theirs[lane].to_bits();
                sums[lane] += f32::from_bits(ours & !0xffff) * f32::from_bits(theirs & !0xffff);
                sums[lane] += f32::from_bits(ours << 16) * f32::from_bits(theirs << 16);
            }
            Self::load(sums.as_ptr())
        }
    }

    /// Rounds the lanes of `self` and then of `next` to bf16, so that each lane holds two neighbours.
    ///
    /// # Safety
    /// The CPU has the instructions for bf16.
    #[inline(always)]
    unsafe fn pair_neighbours(self, next: Self) -> Self {
        // SAFETY: holding a vector proves that the CPU has its instructions.
        unsafe { pair_lanes([self, next], 2, 1) }
    }

    /// The same, but each lane holds the two values that were in it.
    ///
    /// # Safety
    /// The CPU has the instructions for bf16.
    #[inline(always)]
    unsafe fn pair_with(self, next: Self) -> Self {
        // SAFETY: as above.
        unsafe { pair_lanes([self, next], 1, Self::LANES) }
    }

    /// Like [`Vector::get`], from bf16.
    ///
    /// # Safety
    /// The CPU has the instructions for bf16.
    #[inline(always)]
    unsafe fn get_rounded<const WHOLE: bool>(from: *const bf16, count: usize) -> Self {
        let mut lanes = [0.0; MOST_LANES];
        // SAFETY: the caller vouches for `count` values, and `lanes` holds any vector.
        unsafe {
            for (at, lane) in lanes[..count].iter_mut().enumerate() {
                *lane = (*from.add(at)).to_f32();
            }
            Self::load(lanes.as_ptr())
        }
    }

    /// Like [`Vector::put`], as bf16.
    ///
    /// # Safety
    /// The CPU has the instructions for bf16.
    #[inline(always)]
    unsafe fn put_rounded<const WHOLE: bool>(self, to: *mut bf16, count: usize) {
        let mut lanes = [0.0; MOST_LANES];
        // SAFETY: as above.
        unsafe {
            self.store(lanes.as_mut_ptr());
            for (at, &lane) in lanes[..count].iter().enumerate() {
                *to.add(at) = bf16::from_f32(lane);
            }
        }
    }

    /// [`Vector::pair_with`] of two vectors that [`Vector::put_rounded`] wrote.
    ///
    /// # Safety
    /// The CPU has the instructions for bf16.
    #[inline(always)]
    unsafe fn load_paired(first: *const f32, next: *const f32) -> Self {
        let mut pairs = [[0u16; 2]; MOST_LANES];
        // SAFETY: the caller vouches for both halves, and `pairs` holds any vector.
        unsafe {
            for (lane, pair) in pairs[..Self::LANES].iter_mut().enumerate() {
                *pair = [first, next].map(|row| *row.cast::<u16>().add(lane));
            }
            pairs.as_ptr().cast::<Self>().read_unaligned()
        }
    }

    /// The largest lane, passing over any NaN.
    #[inline(always)]
    fn highest(self) -> f32 {
        let mut lanes = [0.0; MOST_LANES];
        // SAFETY: `lanes` holds any vector.
        unsafe { self.store(lanes.as_mut_ptr()) };
        let mut top = f32::NEG_INFINITY;
        for &lane in &lanes[..Self::LANES] {
            top = if lane > top { lane } else { top };
        }
        top
    }

    /// The lanes times Sylvester's Hadamard matrix, by sums and differences from the nearest lanes outwards.
    #[inline(always)]
    fn hadamard(self) -> Self {
        let mut lanes = [0.0; MOST_LANES];
        // SAFETY: `lanes` holds any vector.
        unsafe {
            self.store(lanes.as_mut_ptr());
            for level in 0..Self::LANES.ilog2() {
                let gap = 1 << level;
                for lane in (0..Self::LANES).filter(|lane| lane & gap == 0) {
                    let first = lanes[lane];
                    lanes[lane] = first + lanes[lane + gap];
                    lanes[lane + gap] = first - lanes[lane + gap];
                }
            }
            Self::load(lanes.as_ptr())
        }
    }

    /// One level of that, where `partners` has each lane's partner in its place.
    #[inline(always)]
    fn butterfly(self, partners: Self, level: usize) -> Self {
        let sign = |lane: usize| if lane >> level & 1 == 0 { 1.0 } else { -1.0 };
        let signs: [f32; MOST_LANES] = std::array::from_fn(sign);
        // SAFETY: `signs` holds any vector.
        self.mul_add(unsafe { Self::load(signs.as_ptr()) }, partners)
    }

    /// Stores the lowest byte of each lane's bits.
    #[inline(always)]
    unsafe fn store_low_bytes(self, to: *mut u8) {
        let mut lanes = [0.0; MOST_LANES];
        // SAFETY: `lanes` holds any vector, and the caller vouches for a byte for each lane.
        unsafe {
            self.store(lanes.as_mut_ptr());
            for (at, lane) in lanes[..Self::LANES].iter().enumerate() {
                *to.add(at) = lane.to_bits() as u8;
            }
        }
    }

    /// A bit for each lane, set unless the lane is zero.
    #[inline(always)]
    fn nonzero(self) -> u64 {
        let mut lanes = [0.0; MOST_LANES];
        // SAFETY: `lanes` holds any vector.
        unsafe { self.store(lanes.as_mut_ptr()) };
        (lanes.iter().rev()).fold(0, |bits, &lane| bits << 1 | u64::from(lane != 0.0))
    }

    /// Hints that a cache line will soon be read. Any address will do.
    #[inline(always)]
    fn prefetch(_address: *const f32) {
        // SAFETY: every x86-64 has the instruction, and it never faults.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(_address.cast());
        }
    }

    /// The larger of `self` and `floor`. A NaN stays, so that divergence reaches the loss.
    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        floor.if_greater(self, floor, self)
    }

    /// Loads `count` lanes, fewer than all, and zeroes the rest.
    #[inline(always)]
    unsafe fn load_part(from: *const f32, count: usize) -> Self {
        let mut lanes = [0.0; MOST_LANES];
        // SAFETY: the caller vouches for `count` values, and `lanes` holds any vector.
        unsafe {
            from.copy_to_nonoverlapping(lanes.as_mut_ptr(), count);
            Self::load(lanes.as_ptr())
        }
    }

    /// Stores `count` lanes, fewer than all.
    #[inline(always)]
    unsafe fn store_part(self, to: *mut f32, count: usize) {
        let mut lanes = [0.0; MOST_LANES];
        // SAFETY: as in `load_part`.
        unsafe {
            self.store(lanes.as_mut_ptr());
            to.copy_from_nonoverlapping(lanes.as_ptr(), count);
        }
    }

    /// Loads a whole vector if `WHOLE`, else `count` lanes.
    #[inline(always)]
    unsafe fn get<const WHOLE: bool>(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller's.
        unsafe {
            if WHOLE {
                Self::load(from)
            } else {
                Self::load_part(from, count)
            }
        }
    }

    /// Stores a whole vector if `WHOLE`, else `count` lanes.
    #[inline(always)]
    unsafe fn put<const WHOLE: bool>(self, to: *mut f32, count: usize) {
        // SAFETY: the caller's.
        unsafe {
            if WHOLE {
                self.store(to)
            } else {
                self.store_part(to, count)
            }
        }
    }

    /// Transposes a block of 8 × 8 values.
    #[inline(always)]
    unsafe fn transpose8(from: *const f32, from_stride: usize, to: *mut f32, to_stride: usize) {
        for row in 0..8 {
            for column in 0..8 {
                // SAFETY: the caller vouches for both blocks.
                unsafe {
                    *to.add(column * to_stride + row) = *from.add(row * from_stride + column)
                };
            }
        }
    }
}

/// Of the values of `vectors`, lane i gets those at `step` × i and `gap` further on, as bf16.
#[inline(always)]
unsafe fn pair_lanes<V: Vector>(vectors: [V; 2], step: usize, gap: usize) -> V {
    let mut values = [0.0; 2 * MOST_LANES];
    // SAFETY: the arrays hold any two vectors, and any one.
    unsafe {
        vectors[0].store(values.as_mut_ptr());
        vectors[1].store(values.as_mut_ptr().add(V::LANES));
        let bits = |at: usize| u32::from(bf16::from_f32(values[at]).to_bits());
        let pair = |lane| f32::from_bits(bits(step * lane + gap) << 16 | bits(step * lane));
        V::load(std::array::from_fn::<_, MOST_LANES, _>(pair).as_ptr())
    }
}

/// Implements binary [`Vector`] methods by one intrinsic each.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! binary {
    ($($method:ident = $intrinsic:ident),*) => {$(
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            // SAFETY: holding a vector proves that the CPU has its instructions.
            Self(unsafe { $intrinsic(self.0, other.0) })
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) use binary;
