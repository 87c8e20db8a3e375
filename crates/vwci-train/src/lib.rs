//! Trains a stochastic network from a [`Recipe`] into a [`RunFolder`], which a [`Classifier`] puts
//! to work on new images.
//!
//! ```
//! use vwci_train::{Recipe, Training};
//!
//! let recipe = Recipe::from_toml(
//!     r#"
//!     data = "sample"
//!     train-size = 100
//!     test-size = 50
//!     model = "vgg16"
//!     width = 0.0625
//!     loss = "vwci"
//!     epochs = 1
//!     "#,
//! )?;
//! let folder = tempfile::tempdir()?;
//! let run = Training::new(recipe.check()?, folder.path()).run()?;
//! assert_eq!(run.metrics().test.rows, 50);
//! assert_eq!(run.test_predictions()?.class_name(9), "Ankle boot");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every random draw is a function of the seed and the step. So a run repeats bit for bit on one
//! CPU at one thread count, and so does a run that was killed and resumed. The work runs on
//! rayon's current thread pool.

mod bench;
mod classifier;
mod compute;
mod data;
mod data_settings;
mod ensemble;
mod error;
mod event;
mod export;
mod figures;
mod folder;
mod history;
mod hub_config;
mod init;
mod loss;
mod memory;
mod network_settings;
mod parity;
mod photo_list;
mod plus;
mod recipe;
mod resident;
mod rows;
mod running_mean;
mod schedule;
mod session;
mod settings;
mod steering;
mod step;
pub mod sweep;
mod temperature;
mod training;
mod unfamiliar;
mod views;

pub use bench::{Bench, Timing};
pub use candle_core::Device;
pub use classifier::{Classifier, MonteCarlo, Prediction};
pub use ensemble::ensemble_predictions;
pub use error::{Error, Result};
pub use event::Event;
pub use folder::preprocessing::Preprocessing;
pub use folder::{Metrics, RunFolder};
pub use history::Epoch;
pub use parity::check_networks;
pub use recipe::Recipe;
pub use rows::Rows;
pub use settings::Settings;
pub use training::Training;
pub use unfamiliar::Unfamiliar;
pub use vwci_metrics::{Calibrator, Conformal};
