//! Image classifiers with random masks: ResNet with stochastic depth, and VGG, WideResNet and
//! DenseNet with dropout. A [`Spec`] can add other kinds of noise, and several heads.
//!
//! ```
//! use candle_core::{DType, Device, Tensor};
//! use vwci_models::{Draw, Mode, Network, Spec};
//!
//! let spec = Spec::new("vgg16".parse()?, 10).width(0.125);
//! let mut network = Network::new(&spec, 0, &Device::Cpu)?;
//! let images = Tensor::randn(0f32, 1.0, (4, 3, 32, 32), &Device::Cpu)?;
//!
//! // Five passes, each with its own masks, and the gradient of the logits' sum.
//! let forward = network.forward(&images, Mode::Train, Draw { seed: 0, step: 0, passes: 5 })?;
//! assert_eq!(forward.logits().dims(), [5, 4, 10]);
//! let by_logits = forward.logits().ones_like()?;
//! let gradient = network.backward(forward, &by_logits)?;
//! assert_eq!(gradient.dims(), [network.parameter_count()]);
//!
//! // The single-shot prediction.
//! assert_eq!(network.predictor()?.logits(&images)?.dims(), [4, 10]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod architectures;
mod backbone;
mod dinov2;
mod error;
mod heads;
mod init;
mod masks;
mod neighbours;
mod network;
mod noise;
mod onnx;
mod part;
mod pretrained;
mod probe;
mod spec;
mod stem;
mod summaries;
mod trunk;

pub use architectures::Architecture;
pub use backbone::{Backbone, Extractor};
pub use error::{Error, Result};
pub use heads::CLASSIFIER_PREFIX;
pub use heads::mean_logits;
pub use masks::MasksFrom;
pub use neighbours::{Neighbours, quantile};
pub use network::{Forward, Network, Predictor};
pub use onnx::Onnx;
pub use pretrained::Pretrained;
pub use probe::{Probe, Scaler};
pub use spec::Spec;
pub use stem::Stem;
pub use summaries::{group_means, group_rows};
pub use vwci_kernels::{Affine, Draw, Mode, Nearest, Path, Points, Precision};
