//! A finished run at work on new images.

mod cache;
mod embedder;
mod export;
mod files;
mod layout;
mod members;
mod monte_carlo;
mod prediction;
mod sets;
mod single;
mod stream;

pub use embedder::Embedder;
pub use files::FileEmbedder;
pub use layout::{PredictionLayout, PredictionRow};
pub use monte_carlo::MonteCarlo;
pub use prediction::Prediction;
pub use single::Classifier;

pub(crate) use members::check_alike;
pub(crate) use monte_carlo::Disagreement;
