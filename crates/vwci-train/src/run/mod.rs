//! A built-in network on images, through the trainer and into a run folder.

mod assemble;
mod batches;
mod bench;
mod compute;
mod init;
pub(crate) mod last_data;
mod memory;
mod model;
mod on_device;
mod parity;
mod repair;
mod resident;
mod settings;
mod temperature;
mod training;

pub use bench::{Bench, Timing};
pub use parity::check_networks;
pub use settings::Settings;
pub use training::Training;
