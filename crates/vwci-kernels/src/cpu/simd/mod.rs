//! One vector interface, and the choice of instruction set at run time.
//!
//! A kernel is written once, generic over [`Vector`] and always inlined. [`dispatch!`] compiles it
//! for each instruction set. Closures don't inherit target features, so kernels use plain loops.

mod array;
#[cfg(target_arch = "aarch64")]
mod neon;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(super) use array::Array;
#[cfg(target_arch = "aarch64")]
pub(super) use neon::Neon;
pub(super) use vector::{MOST_LANES, Vector};
#[cfg(target_arch = "x86_64")]
pub(super) use x86::{Avx2, Avx512};

use crate::{Error, Path, Precision, Result};

/// A stage with no more channels than this may run on narrower vectors, which have no bf16.
pub(super) const NARROW_CHANNELS: usize = 8;

/// An instruction set that this CPU is known to have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Isa {
    kind: Kind,
    /// Whether matrix products round their operands to bf16.
    bf16: bool,
}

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
    pub const WIDE: Self = Self::new(Kind::Wide);
    /// The same with bf16, whose instruction it imitates.
    #[cfg(test)]
    pub const WIDE_BF16: Self = Self {
        bf16: true,
        ..Self::WIDE
    };

    const fn new(kind: Kind) -> Self {
        Self { kind, bf16: false }
    }

    /// The instruction set of `path`; `None` for the portable one.
    pub fn of(path: Path) -> Result<Option<Self>> {
        Ok(Some(Self::new(match path {
            Path::Portable => return Ok(None),
            _ if !path.is_available() => return Err(Error::UnsupportedPath(path)),
            Path::Scalar => Kind::Scalar,
            #[cfg(target_arch = "aarch64")]
            Path::Neon => Kind::Neon,
            #[cfg(target_arch = "x86_64")]
            Path::Avx2 => Kind::Avx2,
            #[cfg(target_arch = "x86_64")]
            Path::Avx512 => Kind::Avx512,
            _ => return Err(Error::UnsupportedPath(path)),
        })))
    }

    /// Like [`Isa::of`], at a precision that `path` has on this CPU.
    pub fn with_precision(path: Path, precision: Precision) -> Result<Option<Self>> {
        let isa = Self::of(path)?;
        let bf16 = precision == Precision::Bf16;
        path.check_precision(precision)?;
        Ok(isa.map(|isa| Self { bf16, ..isa }))
    }

    pub(super) fn has_bf16(self) -> bool {
        self.bf16
    }

    /// Whether skipping a ReLU's zeros is known to pay. It was timed on Zen 3 and Zen 5.
    pub(super) fn skips_zeros(self) -> bool {
        match self.kind {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => true,
            // The feature marks Zen 5, whose L1 has room for a block of weights in these wider vectors.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => !self.bf16 && is_x86_feature_detected!("avx512vp2intersect"),
            // So that every machine tests it.
            #[cfg(test)]
            Kind::Scalar => true,
            _ => false,
        }
    }

    /// The instructions for a stage with this many channels. Vectors that would stay half empty
    /// only double the memory that it stages.
    pub(super) fn for_channels(self, channels: usize) -> Self {
        match self.kind {
            // AVX-512F implies AVX2 and FMA.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 if channels <= NARROW_CHANNELS => Self::new(Kind::Avx2),
            // So that every machine tests stages with different lanes side by side.
            #[cfg(test)]
            Kind::Wide if channels <= Array::<4>::LANES => Self::new(Kind::Scalar),
            _ => self,
        }
    }

    pub(super) fn kind(self) -> Kind {
        self.kind
    }

    pub(super) fn lanes(self) -> usize {
        match self.kind {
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

/// Defines `name(isa, arguments…)`, which runs `generic::<V>(arguments…)` with the vector of `isa`.
/// It is as unsafe as `generic`, except that the instruction set is taken care of.
macro_rules! dispatch {
    ($visibility:vis $name:ident = $generic:ident$(::<V, $element:ty>)?($($argument:ident: $type:ty),*) $(-> $output:ty)?) => {
        $visibility unsafe fn $name(isa: $crate::cpu::Isa, $($argument: $type),*) $(-> $output)? {
            use $crate::cpu::simd::{self, Kind};

            #[inline(never)]
            unsafe fn plain<V: simd::Vector>($($argument: $type),*) $(-> $output)? {
                unsafe { $generic::<V $(, $element)?>($($argument),*) }
            }
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma")]
            unsafe fn avx2($($argument: $type),*) $(-> $output)? {
                unsafe { $generic::<simd::Avx2 $(, $element)?>($($argument),*) }
            }
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx512f")]
            unsafe fn avx512($($argument: $type),*) $(-> $output)? {
                unsafe { $generic::<simd::Avx512 $(, $element)?>($($argument),*) }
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
