//! Inputs from files of predictions, and probabilities and sets as files.

mod read;
mod write;

pub use read::PredictionFile;
pub use write::{write_probabilities_csv, write_probabilities_npy, write_sets_csv};
