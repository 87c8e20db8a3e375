//! The run folder: its files, and reading a finished one.

mod backbone;
mod files;
mod finished;
mod fit;
pub(crate) mod lock;
pub(crate) mod manifest;
pub(crate) mod preprocessing;
pub(crate) mod tensors;

pub use backbone::BackboneFile;
pub(crate) use files::{
    CHECKPOINT, FIT, FORMAT, HISTORY, MANIFEST, METRICS, MODEL, RULE, Split, check_vacant,
    write_atomically,
};
pub use finished::{Metrics, RunFolder};
pub use fit::{FitFolder, FittedProbe, PredictedRows};
