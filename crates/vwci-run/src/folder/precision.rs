//! How many bits a backbone computes with.

use std::fmt;
use std::str::FromStr;

use candle_core::Device;
use serde::{Deserialize, Serialize};
use vwci_models::{Path as Kernels, Precision};

use crate::{Error, Result};

/// The arithmetic of a backbone's layers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BackbonePrecision {
    /// f32 throughout.
    #[default]
    F32,
    /// Products round their operands to bf16. It needs a CPU with AVX-512 BF16.
    Bf16,
    /// A DINOv2's linear layers multiply bytes. A ResNet stays in f32.
    Int8,
}

impl BackbonePrecision {
    /// int8 where it has tuned kernels, which are those for AVX2 and AVX-512, and otherwise f32.
    pub fn fastest(device: &Device) -> Result<Self> {
        Ok(match kernels(device)? {
            Some(Kernels::Avx2 | Kernels::Avx512) => Self::Int8,
            _ => Self::F32,
        })
    }

    /// What a backbone that was stored at this precision computes in on `device`.
    pub fn on(self, device: &Device) -> Result<Self> {
        let is_there = kernels(device)?.is_some_and(|kernels| match self {
            Self::F32 => true,
            Self::Bf16 => kernels.has_precision(Precision::Bf16),
            Self::Int8 => kernels != Kernels::Portable,
        });
        Ok(if is_there { self } else { Self::F32 })
    }

    /// That of the products which are not in int8.
    pub fn of_floats(self) -> Precision {
        match self {
            Self::Bf16 => Precision::Bf16,
            Self::F32 | Self::Int8 => Precision::F32,
        }
    }
}

/// `None` on a GPU.
pub(crate) fn kernels(device: &Device) -> Result<Option<Kernels>> {
    let kernels = device.is_cpu().then(Kernels::from_env).transpose();
    Ok(kernels.map_err(vwci_models::Error::from)?)
}

impl fmt::Display for BackbonePrecision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
            Self::Int8 => "int8",
        })
    }
}

impl FromStr for BackbonePrecision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let mut all = [Self::Int8, Self::Bf16, Self::F32].into_iter();
        all.find(|precision| name.trim().eq_ignore_ascii_case(&precision.to_string()))
            .ok_or_else(|| Error::setting("the precision", &name, "int8, bf16 or f32"))
    }
}
