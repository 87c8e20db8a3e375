//! The choice between implementations.

use std::fmt;

use crate::Precision;

/// One implementation of the layers. All give the same results up to rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    /// candle's own tensor operations: slow, and independent of the device.
    Portable,
    /// The tuned algorithms in plain Rust, for any CPU.
    Scalar,
    /// 64-bit Arm.
    Neon,
    /// x86-64 with AVX2 and FMA.
    Avx2,
    /// x86-64 with AVX-512F.
    Avx512,
    /// cuDNN and our own kernels, on an NVIDIA GPU. It needs the feature `cudnn`.
    Cudnn,
}

/// Slowest first.
pub(crate) const NAMES: [(Path, &str); 6] = [
    (Path::Portable, "portable"),
    (Path::Scalar, "scalar"),
    (Path::Neon, "neon"),
    (Path::Avx2, "avx2"),
    (Path::Avx512, "avx512"),
    (Path::Cudnn, "cudnn"),
];

impl Path {
    /// The paths that this CPU can run, slowest first.
    pub fn available() -> Vec<Self> {
        let paths = NAMES.into_iter().map(|(path, _)| path);
        paths.filter(|&path| path.is_available()).collect()
    }

    /// The fastest path that this CPU can run.
    pub fn fastest() -> Self {
        Self::available().pop().unwrap_or(Self::Scalar)
    }

    /// Whether it computes at `precision`. On a CPU, only `avx512` has bf16, and only with AVX-512 BF16.
    pub fn has_precision(self, precision: Precision) -> bool {
        match (self, precision) {
            (Self::Cudnn, _) | (_, Precision::F32) => true,
            #[cfg(target_arch = "x86_64")]
            (Self::Avx512, Precision::Bf16) => {
                is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("avx512vl")
            }
            _ => false,
        }
    }

    /// Whether this CPU has the path's instructions. Calling them is sound only if it has.
    pub(crate) fn is_available(self) -> bool {
        match self {
            Self::Portable | Self::Scalar => true,
            #[cfg(target_arch = "aarch64")]
            Self::Neon => std::arch::is_aarch64_feature_detected!("neon"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => is_x86_feature_detected!("avx512f"),
            _ => false,
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(NAMES[*self as usize].1)
    }
}
