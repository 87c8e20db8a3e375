//! One vector interface, and the choice of instruction set at run time.
//!
//! A kernel is written once, generic over [`Vector`] and always inlined. [`dispatch!`] compiles it
//! for each instruction set. Closures don't inherit target features, so kernels use plain loops.

mod array;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(super) use array::Array;
#[cfg(target_arch = "aarch64")]
pub(super) use neon::Neon;
#[cfg(target_arch = "x86_64")]
pub(super) use x86::{Avx2, Avx512};

use crate::{Error, Path, Result};

/// The most lanes that any vector has.
pub(super) const MOST_LANES: usize = 16;

/// An instruction set that this CPU is known to have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Isa(Kind);

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Scalar,
    #[cfg(test)]
    Wide,
    #[cfg(target_arch = "aarch64")]
    Neon,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Isa {
    /// AVX-512's lane count and tile shapes in plain Rust, so that every machine tests them.
    #[cfg(test)]
    pub const WIDE: Self = Self(Kind::Wide);

    /// The instruction set of `path`; `None` for the portable one.
    pub fn of(path: Path) -> Result<Option<Self>> {
        Ok(Some(Self(match path {
            Path::Portable => return Ok(None),
            Path::Scalar => Kind::Scalar,
            #[cfg(target_arch = "aarch64")]
            Path::Neon if std::arch::is_aarch64_feature_detected!("neon") => Kind::Neon,
            #[cfg(target_arch = "x86_64")]
            Path::Avx2 if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") => {
                Kind::Avx2
            }
            #[cfg(target_arch = "x86_64")]
            Path::Avx512 if is_x86_feature_detected!("avx512f") => Kind::Avx512,
            _ => return Err(Error::UnsupportedPath(path)),
        })))
    }

    /// The instructions for a stage with this many channels. Vectors that would stay half empty
    /// only double the memory that it stages.
    pub(super) fn for_channels(self, channels: usize) -> Self {
        match self.0 {
            // AVX-512F implies AVX2 and FMA.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 if channels <= Avx2::LANES => Self(Kind::Avx2),
            // So that every machine tests stages with different lanes side by side.
            #[cfg(test)]
            Kind::Wide if channels <= Array::<4>::LANES => Self(Kind::Scalar),
            _ => self,
        }
    }

    pub(super) fn kind(self) -> Kind {
        self.0
    }

    pub(super) fn lanes(self) -> usize {
        match self.0 {
            Kind::Scalar => Array::<4>::LANES,
            #[cfg(test)]
            Kind::Wide => Array::<16>::LANES,
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => Neon::LANES,
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => Avx2::LANES,
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => Avx512::LANES,
        }
    }

    /// The columns of a matrix product's register tile.
    pub(super) fn panel(self) -> usize {
        2 * self.lanes()
    }

    /// `count` rounded up to whole vectors.
    pub(super) fn padded(self, count: usize) -> usize {
        let spare = self.lanes() - 1;
        (count + spare) & !spare
    }

    /// A row stride for `count` values: whole vectors, and no large power of two, which would put
    /// all rows in the same few cache sets.
    pub(super) fn stride(self, count: usize) -> usize {
        let padded = self.padded(count);
        padded + if padded.is_multiple_of(64) { 16 } else { 0 }
    }
}

/// A SIMD register of f32.
///
/// # Safety
/// The functions that make a vector need the CPU to have its instructions, so holding one proves
/// that it has. Pointers must be valid for the lanes that are read or written.
pub(super) trait Vector: Copy {
    const LANES: usize;
    /// The rows of a matrix product's register tile.
    const TILE_ROWS: usize;

    unsafe fn splat(value: f32) -> Self;
    unsafe fn load(from: *const f32) -> Self;
    unsafe fn store(self, to: *mut f32);
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// `self × factor + term`.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// `if self > other { yes } else { no }` in each lane.
    fn if_greater(self, other: Self, yes: Self, no: Self) -> Self;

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

/// Defines `name(isa, arguments…)`, which runs `generic::<V>(arguments…)` with the vector of `isa`.
/// It is as unsafe as `generic`, except that the instruction set is taken care of.
macro_rules! dispatch {
    ($visibility:vis $name:ident = $generic:ident($($argument:ident: $type:ty),*) $(-> $output:ty)?) => {
        $visibility unsafe fn $name(isa: $crate::cpu::Isa, $($argument: $type),*) $(-> $output)? {
            use $crate::cpu::simd::{self, Kind};

            #[inline(never)]
            unsafe fn plain<V: simd::Vector>($($argument: $type),*) $(-> $output)? {
                unsafe { $generic::<V>($($argument),*) }
            }
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma")]
            unsafe fn avx2($($argument: $type),*) $(-> $output)? {
                unsafe { $generic::<simd::Avx2>($($argument),*) }
            }
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx512f")]
            unsafe fn avx512($($argument: $type),*) $(-> $output)? {
                unsafe { $generic::<simd::Avx512>($($argument),*) }
            }
            // SAFETY: an `Isa` is made only after its features were detected.
            unsafe {
                match isa.kind() {
                    Kind::Scalar => plain::<simd::Array<4>>($($argument),*),
                    #[cfg(test)]
                    Kind::Wide => plain::<simd::Array<16>>($($argument),*),
                    #[cfg(target_arch = "aarch64")]
                    Kind::Neon => plain::<simd::Neon>($($argument),*),
                    #[cfg(target_arch = "x86_64")]
                    Kind::Avx2 => avx2($($argument),*),
                    #[cfg(target_arch = "x86_64")]
                    Kind::Avx512 => avx512($($argument),*),
                }
            }
        }
    };
}
pub(super) use dispatch;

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
use binary;
