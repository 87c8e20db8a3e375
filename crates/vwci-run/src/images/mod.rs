//! The images of a run: those that its recipe names, and new ones.

mod data;
mod files;
mod of_run;
mod photo_list;
mod settings;
mod tensor;
mod unfamiliar;

pub use data::Data;
pub use files::image_files;
pub use settings::{DataSettings, parse_source};
pub use tensor::to_tensor;
pub use unfamiliar::Unfamiliar;

pub(crate) use tensor::unlabelled;
