//! Finding and opening devices, and choosing the kernels that run on them.
//!
//! ```
//! use vwci_kernels::Precision;
//! use vwci_kernels::device::{self, DeviceChoice};
//!
//! let device = "auto".parse::<DeviceChoice>()?.open()?;
//! let path = device::select(&device, Precision::F32)?.path;
//! println!("{path} kernels on {}", device::name(&device));
//! # Ok::<(), vwci_kernels::Error>(())
//! ```

mod choice;
#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod cuda;
mod gpu;
mod select;
mod self_check;

pub use self::choice::{DeviceChoice, free_memory, gpus, is_out_of_memory, name};
pub use self::gpu::Gpu;
pub use self::select::{Selection, select};
pub use self::self_check::self_check;
pub use crate::check::Check;
