//! Layer arithmetic for small image classifiers, on candle tensors.
//!
//! Describe layers once as a [`Graph`], and an [`Engine`] runs them forward and backward on any
//! [`Path`]. The portable path is made of candle's own operations and is the reference in tests.
//! The others are tuned for CPUs or, with the feature `cudnn`, for NVIDIA's GPUs: see [`device`].
//! [`ops`] offers single layers that take part in candle's autograd:
//!
//! ```
//! use candle_core::{DType, Device, Tensor, Var};
//! use vwci_kernels::{Path, ops};
//!
//! let images = Tensor::ones((2, 1, 4, 4), DType::F32, &Device::Cpu)?;
//! let weight = Var::ones((8, 1, 3, 3), DType::F32, &Device::Cpu)?;
//! let features = ops::conv2d(Path::fastest(), &images, &weight, 1)?;
//! assert_eq!(features.dims(), [2, 8, 4, 4]);
//!
//! // The centre tap sees all 16 pixels of both images.
//! let gradients = features.sum_all()?.backward()?;
//! let taps = gradients.get(&weight).unwrap().flatten_all()?.to_vec1::<f32>()?;
//! assert!((taps[4] - 32.0).abs() < 1e-3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod check;
#[allow(unsafe_code)]
mod cpu;
pub mod device;
mod engine;
mod error;
#[allow(unsafe_code)]
mod gpu;
mod graph;
mod int8;
mod names;
mod noise;
pub mod ops;
mod path;
mod portable;
mod precision;
mod profile;
mod sgd;
mod storage;
#[cfg(test)]
mod tests;
#[allow(unsafe_code)]
mod threads;
mod tokens;
mod transformer;
mod weights;

pub use cpu::{Nearest, Points, fma_peak_gflops};
pub use device::DeviceChoice;
pub use engine::{Engine, Forward, Frozen};
pub use error::{Error, Result};
pub use graph::{Builder, Conv, Graph, LayerKind, LayerView, Node, Role, Slot};
pub use int8::Int8Affine;
pub use noise::{Draw, Mode};
pub use path::Path;
pub use precision::Precision;
pub use sgd::sgd_step;
pub use storage::transposed;
pub use threads::stop_candle_threads;
pub use tokens::{Affine, Map, TokenLayer, Transformer};
pub use transformer::TransformerEngine;
pub use weights::{SgdStep, Weights};
