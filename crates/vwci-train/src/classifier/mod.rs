//! A finished run at work on new images.

mod embedder;
mod ensemble;
mod export;
mod layout;
mod members;
mod monte_carlo;
mod prediction;
mod rows;
mod runs;
mod sets;
mod single;
mod stream;
mod unfamiliar;

pub use embedder::Embedder;
pub use ensemble::ensemble_predictions;
pub use layout::{PredictionLayout, PredictionRow};
pub use monte_carlo::MonteCarlo;
pub use prediction::Prediction;
pub use rows::Rows;
pub use runs::{Moments, NetworkRequest, Runs, RunsError, Sampling};
pub use single::Classifier;
pub use unfamiliar::Unfamiliar;
