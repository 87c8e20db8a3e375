//! The VWCI loss with its baselines and rivals, for any candle model.
//!
//! Run your network several times on one batch with its dropout on, stack the logits as
//! `passes × rows × classes`, and hand them to an [`Objective`]:
//!
//! ```
//! use candle_core::{Device, Tensor, Var};
//! use candle_nn::{Linear, Module, ops::dropout};
//! use vwci_loss::{AlphaRule, Objective, Vwci};
//!
//! let device = Device::Cpu;
//! let weight = Var::randn(0f32, 1., (3, 8), &device)?;
//! let head = Linear::new(weight.as_tensor().clone(), None);
//! let features = Tensor::randn(0f32, 1., (4, 8), &device)?;
//! let labels = Tensor::new(&[0u32, 2, 1, 1], &device)?;
//!
//! let passes = (0..5)
//!     .map(|_| head.forward(&dropout(&features, 0.5)?))
//!     .collect::<Result<Vec<_>, _>>()?;
//! let loss = Vwci::new(AlphaRule::Hellinger).loss(&Tensor::stack(&passes, 0)?, &labels)?;
//! assert!(loss.backward()?.get(&weight).is_some());
//! # Ok::<(), vwci_loss::Error>(())
//! ```
//!
//! That is the authors' form. [`GuidedVwci`] has our default rule, which needs some held-out rows.
//!
//! Below, `p_j` is the softmax of pass `j` of `T`, `y` the label, and `U` the uniform distribution
//! over the `C` classes, so that `KL(U‖p) = −ln C − (1/C) Σ_c ln p_c`. Every loss is a mean over
//! the rows. A class with a logit of −∞ is left out of `U`.

mod alpha;
mod confidence_integrated;
mod confidence_penalty;
mod cross_entropy;
mod error;
mod focal;
mod fused;
mod guide;
mod guided;
mod importance_weighted;
mod label_smoothing;
mod margin_smoothing;
mod mixed_labels;
mod mixup;
mod objective;
mod past;
mod pulled;
pub mod running_mean;
mod terms;
mod vwci;

pub use alpha::AlphaRule;
pub use confidence_integrated::ConfidenceIntegrated;
pub use confidence_penalty::ConfidencePenalty;
pub use cross_entropy::CrossEntropy;
pub use error::{Error, Result};
pub use focal::Focal;
pub use guide::Guide;
pub use guided::{GuidedVwci, held_out_temperature};
pub use importance_weighted::ImportanceWeighted;
pub use label_smoothing::LabelSmoothing;
pub use margin_smoothing::MarginSmoothing;
pub use mixed_labels::MixedLabels;
pub use mixup::Mixup;
pub use objective::{DeviceEvaluation, Evaluation, Objective};
pub use past::PastPredictions;
pub use vwci::Vwci;
