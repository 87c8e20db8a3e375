//! The training loop, for any [`Model`] and any source of [`Batches`], with checkpoints, resuming
//! and a history. [`Training`](crate::Training) runs the built-in networks through it.
//!
//! ```
//! use candle_core::{DType, Device, Tensor, Var};
//! use vwci_train::Recipe;
//! use vwci_train::trainer::{CandleModel, Features, Trainer};
//!
//! let weights = Var::zeros((2, 2), DType::F32, &Device::Cpu)?;
//! let model = CandleModel::new([("weights".to_owned(), weights.clone())], |inputs, masks| {
//!     masks.dropout(inputs, 0.2)?.matmul(&weights)
//! })?;
//! let mut rows = Features::new(Tensor::eye(2, DType::F32, &Device::Cpu)?, vec![0, 1], 2)?;
//!
//! let recipe = Recipe::from_toml("loss = 'vwci'\nepochs = 5")?;
//! let mut trainer = Trainer::new(model, rows.clone().shuffled(0), &recipe)?;
//! let history = trainer.run(tempfile::tempdir()?)?;
//! assert_eq!(history.len(), 5);
//! assert_eq!(trainer.predict(&mut rows)?.summary(15)?.accuracy, 1.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `examples/resume_own_model.rs` also validates, stops and resumes.

mod batches;
mod candle_model;
mod features;
mod model;
mod order;
mod progress;
mod session;
mod steering;
mod step;
mod step_metrics;

pub(crate) use batches::Mixed;
pub use batches::{Batch, Batches};
pub use candle_model::{CandleModel, Masks};
pub use features::Features;
pub use model::{Model, Predictor, Step};
pub(crate) use order::Order;
pub(crate) use steering::remove_rule_state;
pub use step::Trainer;
