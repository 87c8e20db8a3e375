//! Where a network computes, and with which kernels.

use candle_core::Device;
use vwci_kernels::{Precision, device};
use vwci_models::{Network, Path, Spec};

use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Compute {
    pub device: Device,
    pub kernels: Path,
    pub precision: Precision,
}

impl Compute {
    /// Without `kernels`, takes those that [`device::select`] gives.
    pub fn new(device: &Device, kernels: Option<Path>, precision: Precision) -> Result<Self> {
        let kernels = match kernels {
            Some(kernels) => kernels,
            None => device::select(device, precision)?.path,
        };
        Ok(Self {
            device: device.clone(),
            kernels,
            precision,
        })
    }

    pub fn network(&self, spec: &Spec, seed: u64) -> Result<Network> {
        let Self {
            device,
            kernels,
            precision,
        } = self;
        Ok(Network::with_kernels(
            spec, seed, device, *kernels, *precision,
        )?)
    }

    /// Whether a step makes its batch and its figures with tensor operations, so that it needn't
    /// wait for the device. The portable kernels do so on the CPU too, which tests that code.
    pub fn stays_on_device(&self) -> bool {
        !self.device.is_cpu() || self.kernels == Path::Portable
    }
}

/// Runs `work` on one of rayon's threads, from where a parallel layer starts without waking and
/// waiting for another thread.
pub(crate) fn on_worker<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::scope(|_| work())
}

/// Turns a GPU's refusal to allocate into advice.
pub(crate) fn explain_memory(device: &Device, batch: usize) -> impl Fn(Error) -> Error {
    move |error| {
        if device::is_out_of_memory(&error) {
            Error::DeviceMemory {
                device: device::name(device),
                batch,
            }
        } else {
            error
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lack_of_device_memory_suggests_a_batch() {
        let explained = |batch, cause: &str| {
            let cause = candle_core::Error::Cuda(cause.into());
            let wrapped = vwci_models::Error::from(vwci_kernels::Error::from(cause));
            explain_memory(&Device::Cpu, batch)(wrapped.into()).to_string()
        };
        let full = "DriverError(CUDA_ERROR_OUT_OF_MEMORY, \"out of memory\")";
        assert!(explained(256, full).contains("at batch 256; try --batch 128"));
        assert!(explained(3, full).contains("at batch 3; lower width"));
        assert_eq!(explained(256, "another fault"), "another fault");
    }
}
