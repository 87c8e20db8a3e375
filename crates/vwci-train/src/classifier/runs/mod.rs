//! Finished runs as inputs to the questions of `vwci-eval`, and the figures that take their networks.

mod describe;
mod error;
mod evaluate;
mod moments;
mod open;
mod photos;
mod rule;

pub use error::RunsError;
pub use evaluate::NetworkRequest;
pub use moments::Moments;
pub use open::{Runs, Sampling};
