//! How many bits the layers compute with.

use std::fmt;

use candle_core::DType;

/// The arithmetic of the layers. Weights, their updates, statistics and losses are always f32.
/// [`Path::has_precision`](crate::Path::has_precision) tells which kernels have which.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// f32 throughout.
    #[default]
    F32,
    /// Convolutions round their operands to 11 significant bits.
    Tf32,
    /// Convolutions round their operands to 8 significant bits. Maps are stored so too, on a CPU only in training.
    Bf16,
}

impl Precision {
    /// Every precision, the highest first.
    pub fn all() -> &'static [Self] {
        &[Self::F32, Self::Tf32, Self::Bf16]
    }

    /// The type of maps.
    #[cfg_attr(not(feature = "cudnn"), allow(dead_code))]
    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::F32 | Self::Tf32 => DType::F32,
            Self::Bf16 => DType::BF16,
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::F32 => "f32",
            Self::Tf32 => "tf32",
            Self::Bf16 => "bf16",
        })
    }
}
