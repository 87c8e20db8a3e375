//! Inputs from files of predictions, and probabilities, sets and mistakes as files.

mod read;
mod write;

pub use read::PredictionFile;
pub use write::{
    write_mistakes_csv, write_probabilities_csv, write_probabilities_npy, write_sets_csv,
};
