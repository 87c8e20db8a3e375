//! A finished model: its folder, and predicting, measuring and exporting with it. The crate knows no
//! trainer and never uses the network, so it is all that a server needs.
//!
//! ```
//! # let run = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/network-1");
//! # let folder = tempfile::tempdir()?;
//! # let photo = folder.path().join("a.jpg");
//! # image::RgbImage::new(64, 48).save(&photo)?;
//! let classifier = vwci_run::Classifier::open(run)?;
//! let prediction = classifier.predict(photo)?;
//! if prediction.is_answered() {
//!     println!("{} ({:.2})", prediction.class_name(), prediction.confidence());
//! }
//! # assert_eq!(prediction.probabilities().len(), 10);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`RunFolder`] holds a network from `vwci train`, or a probe from `vwci fit`. A [`Classifier`] puts
//! it to work, and [`Runs`] gives its predictions to the questions of `vwci-eval`. The modules
//! [`folder`] and [`images`] are for the crates that write runs.

mod classifier;
mod error;
pub mod folder;
pub mod images;
mod memory;
mod runs;

pub use candle_core::Device;
pub use classifier::{
    Classifier, Embedder, FileEmbedder, MonteCarlo, Prediction, PredictionLayout, PredictionRow,
};
pub use error::{Error, Result};
pub use folder::{BackboneFile, BackbonePrecision, Preprocessing, RunFolder};
pub use images::{Unfamiliar, image_files};
pub use runs::{Attachments, Moments, NetworkRequest, NewFeatures, Purpose, Runs, Sampling};
pub use vwci_data::Split;
pub use vwci_eval::RunMetrics;
pub use vwci_metrics::{Calibrator, Conformal, Rule};
