//! A built-in network on images, through the trainer and into a run folder.

mod assemble;
mod backbones;
mod batches;
mod bench;
mod compute;
mod data;
mod data_settings;
mod hub_config;
mod init;
mod memory;
mod model;
mod on_device;
mod parity;
mod photo_list;
mod resident;
mod running_mean;
mod settings;
mod temperature;
mod training;

pub(crate) use batches::to_tensor;
pub use bench::{Bench, Timing};
pub(crate) use data::{Data, load_whole};
pub(crate) use data_settings::{DataSettings, Kind as DataKind};
pub use parity::check_networks;
pub use settings::Settings;
pub use training::Training;
