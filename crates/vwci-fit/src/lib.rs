//! From photos or features to a calibrated classifier that abstains, with no settings.
//!
//! [`Fit::photos`] takes features from frozen pretrained networks, and [`Fit::features`] takes your own.
//! Either writes a run folder, which [`Classifier`](vwci_run::Classifier) opens.
//!
//! ```
//! use std::ops::ControlFlow;
//! use vwci_fit::{Features, Fit, Labelled};
//! use vwci_run::Classifier;
//!
//! // The weight and the length of 200 animals.
//! let animals = (0..200).map(|n| (["cat", "dog"][n % 2], [[4.0, 46.0], [20.0, 80.0]][n % 2], n as f32 / 100.0));
//! let values = animals.clone().flat_map(|(_, [weight, length], more)| [weight + more, length - more]);
//! let rows = Labelled::new(Features::new(values.collect(), 2)?, animals.map(|animal| animal.0));
//!
//! let run = tempfile::tempdir()?;
//! let fit = Fit { max_error: Some(0.05), ..Fit::default() };
//! fit.features(rows, &run, |_| ControlFlow::Continue(()))?;
//!
//! let found = Classifier::open(&run)?.predict_features(&[5.0, 45.0, 600.0, 240.0], 2)?;
//! assert!(found[0].is_answered() && found[0].class_name() == "cat");
//! assert!(found[1].is_stranger(), "that is a horse");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backbones;
mod collection;
mod embed;
mod error;
mod event;
mod features;
mod folds;
mod groups;
mod heads;
mod labelled;
mod ladder;
mod matrix;
mod outcome;
mod probe;
mod request;
mod shard;
mod space;
mod strangers;
mod training;

pub use collection::Collection;
pub use embed::{DEFAULT_BACKBONES, Embed, Embedding};
pub use error::{Error, Result};
pub use event::Event;
pub use features::Features;
pub use labelled::{FeatureFiles, Labelled};
pub use request::Fit;
pub use shard::Shard;
pub use vwci_eval::FitResult;
