//! A finished run at work on new images.

mod ensemble;
mod export;
mod members;
mod monte_carlo;
mod prediction;
mod rows;
mod sets;
mod single;
mod stream;
mod unfamiliar;

pub use ensemble::ensemble_predictions;
pub use monte_carlo::MonteCarlo;
pub use prediction::Prediction;
pub use rows::Rows;
pub use single::Classifier;
pub use unfamiliar::Unfamiliar;
