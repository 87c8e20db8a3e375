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
//!
//! [`trainer`] has the same loop for a model and data of your own, and [`sweep`] trains a grid of
//! recipes.

mod error;
mod event;
mod history;
mod recipe;
mod run;
pub mod sweep;
pub mod trainer;

pub use error::{Error, Result};
pub use event::Event;
pub use history::Epoch;
pub use recipe::{Inherited, Kind, Recipe, Setting};
pub use run::{Bench, Settings, Timing, Training, check_networks};
// What a training gives, and what puts it to work.
pub use vwci_run::{
    Calibrator, Classifier, Conformal, Device, NetworkRequest, Prediction, Rule, RunFolder, Runs,
    Sampling, Split as Rows,
};
