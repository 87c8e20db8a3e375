//! The run folder: its files, and reading a finished one.

mod files;
mod finished;
pub(crate) mod lock;
pub(crate) mod manifest;
pub(crate) mod preprocessing;
pub(crate) mod tensors;

pub(crate) use files::{
    CHECKPOINT, FORMAT, HISTORY, MANIFEST, METRICS, MODEL, Split, check_vacant, write_atomically,
};
pub use finished::{Metrics, RunFolder};
