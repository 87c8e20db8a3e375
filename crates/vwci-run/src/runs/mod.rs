//! Finished runs as inputs to the questions of `vwci-eval`, and the figures that take their networks.

mod attach;
mod describe;
mod ensemble;
mod evaluate;
mod moments;
mod new_rows;
mod open;
mod photos;
mod predictions;

pub use attach::Attachments;
pub use evaluate::NetworkRequest;
pub use moments::Moments;
pub use new_rows::{NewFeatures, Purpose};
pub use open::Runs;
pub use predictions::Sampling;
