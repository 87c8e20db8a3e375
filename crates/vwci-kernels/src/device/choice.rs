//! Naming, listing and opening devices.

use std::{fmt, str::FromStr};

use candle_core::{Device, DeviceLocation};

use super::Gpu;
#[cfg(feature = "cuda")]
use super::cuda;
use crate::{Error, Result};

/// Where to compute, as `auto`, `cpu`, `cuda` or `cuda:N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The first GPU if this build can see one, else the CPU. A driver that fails is an error.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The NVIDIA GPU with this number, or else the first.
    Cuda(Option<usize>),
}

impl DeviceChoice {
    /// Opens the device. A GPU is opened once, on one stream that all threads share. Prefer this to
    /// candle's `Device::new_cuda`, which doesn't order the work of different threads.
    pub fn open(self) -> Result<Device> {
        match self.ordinals()?.first() {
            None => Ok(Device::Cpu),
            #[cfg(feature = "cuda")]
            Some(&ordinal) => cuda::open(ordinal),
            #[cfg(not(feature = "cuda"))]
            Some(_) => Err(Error::NoCuda),
        }
    }

    /// The numbers of all the GPUs that the choice allows, none of which is opened. It is empty for
    /// the CPU.
    pub fn ordinals(self) -> Result<Vec<usize>> {
        self.resolve(gpus)
    }

    fn resolve(self, gpus: impl FnOnce() -> Result<Vec<Gpu>>) -> Result<Vec<usize>> {
        match self {
            Self::Cpu => Ok(Vec::new()),
            Self::Auto => match gpus() {
                Err(Error::NoCuda) => Ok(Vec::new()),
                found => Ok((0..found?.len()).collect()),
            },
            Self::Cuda(named) => match (named.unwrap_or(0), gpus()?.len()) {
                (ordinal, count) if ordinal >= count => Err(Error::NoSuchGpu { ordinal, count }),
                (ordinal, _) if named.is_some() => Ok(vec![ordinal]),
                (_, count) => Ok((0..count).collect()),
            },
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(None)),
            other => (other.strip_prefix("cuda:"))
                .and_then(|ordinal| ordinal.parse().ok())
                .map(|ordinal| Self::Cuda(Some(ordinal)))
                .ok_or_else(|| Error::UnknownDevice(text.to_owned())),
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => formatter.write_str("auto"),
            Self::Cpu => formatter.write_str("cpu"),
            Self::Cuda(None) => formatter.write_str("cuda"),
            Self::Cuda(Some(ordinal)) => write!(formatter, "cuda:{ordinal}"),
        }
    }
}

/// The GPUs that the driver offers. The error says why there are none to ask about.
pub fn gpus() -> Result<Vec<Gpu>> {
    #[cfg(feature = "cuda")]
    return cuda::gpus();
    #[cfg(not(feature = "cuda"))]
    Err(Error::NoCuda)
}

/// The bytes that are free on a GPU, and `None` for the CPU.
pub fn free_memory(device: &Device) -> Result<Option<u64>> {
    match device {
        #[cfg(feature = "cuda")]
        Device::Cuda(gpu) => cuda::free_memory(gpu).map(Some),
        _ => Ok(None),
    }
}

/// `cpu` or `cuda:N`.
pub fn name(device: &Device) -> String {
    match device.location() {
        DeviceLocation::Cpu => "cpu".to_owned(),
        DeviceLocation::Cuda { gpu_id } => format!("cuda:{gpu_id}"),
        DeviceLocation::Metal { gpu_id } => format!("metal:{gpu_id}"),
    }
}

/// Whether an error, however it is wrapped, says that a step is too large for its GPU.
pub fn is_out_of_memory(error: &(dyn std::error::Error + 'static)) -> bool {
    // candle boxes the driver's and cuBLAS's errors, so their names are all that is left of them.
    const SIGNS: [&str; 4] = [
        "CUDA_ERROR_OUT_OF_MEMORY",
        "CUBLAS_STATUS_ALLOC_FAILED",
        "_ALLOCATION_FAILED",
        "more than a GPU can index",
    ];
    std::iter::successors(Some(error), |error| error.source())
        .map(ToString::to_string)
        .any(|text| SIGNS.iter().any(|sign| text.contains(sign)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_is_resolved_against_the_gpus_that_there_are() {
        let gpu = |ordinal| Gpu {
            ordinal,
            name: String::new(),
            memory_bytes: 0,
            capability: (9, 0),
        };
        let resolve = |text: &str, count: Option<usize>| {
            let gpus = || {
                count
                    .map(|count| (0..count).map(gpu).collect())
                    .ok_or(Error::NoCuda)
            };
            let choice: DeviceChoice = text.parse().unwrap();
            choice.resolve(gpus).map_err(|error| error.to_string())
        };
        assert_eq!(resolve("auto", Some(2)), Ok(vec![0, 1]));
        assert_eq!(resolve("cuda", Some(2)), Ok(vec![0, 1]));
        assert_eq!(resolve("auto", Some(0)), Ok(vec![]));
        assert_eq!(resolve("auto", None), Ok(vec![]));
        assert_eq!(resolve("CPU", Some(2)), Ok(vec![]));
        assert_eq!(resolve("cuda:1", Some(2)), Ok(vec![1]));
        assert!(resolve("cuda:2", Some(2)).unwrap_err().contains("finds 2"));
        assert!(
            resolve("cuda", None)
                .unwrap_err()
                .contains("--features cudnn")
        );
        assert!(resolve("cuda", Some(0)).unwrap_err().contains("finds 0"));
        let broken = DeviceChoice::Auto.resolve(|| Err(Error::Gpu("no driver".into())));
        assert_eq!(broken.unwrap_err().to_string(), "no driver");
        assert!("cuda:-1".parse::<DeviceChoice>().is_err());
    }

    #[test]
    fn a_lack_of_memory_is_told_from_other_errors() {
        let driver = |name: &str| {
            Error::from(candle_core::Error::Cuda(
                format!("DriverError({name})").into(),
            ))
        };
        assert!(is_out_of_memory(&driver("CUDA_ERROR_OUT_OF_MEMORY")));
        assert!(is_out_of_memory(&Error::MapTooLarge(1 << 31)));
        assert!(!is_out_of_memory(&driver("CUDA_ERROR_ILLEGAL_ADDRESS")));
    }
}
