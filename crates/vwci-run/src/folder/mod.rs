//! The run folder: its files, opening a finished one, and replacing a fit.

mod arrays;
mod backbone;
mod current;
mod files;
mod findings;
mod lock;
mod manifest;
mod network;
mod own_photos;
mod precision;
mod preprocessing;
mod pretrained;
mod refit;
mod rows;
mod run;
mod tensors;

pub use arrays::write_predictions;
pub use backbone::BackboneFile;
pub use files::{
    CHECKPOINT, HISTORY, MANIFEST, METRICS, MODEL, PHOTO_LIST, check_vacant, locate,
    write_atomically, write_metrics,
};
pub use findings::Findings;
pub use lock::Lock;
pub use manifest::{BackboneRecord, DataStamp, Manifest, Model, ProbeRecord};
pub use network::NetworkSettings;
pub use own_photos::{ContentKey, OwnPhotos, Role, content_key, features_key};
pub use precision::BackbonePrecision;
pub(crate) use precision::kernels;
pub use preprocessing::Preprocessing;
pub use pretrained::{
    check_backbone, file_beside, normalization_beside, recognise, stated_normalization,
};
pub use refit::{FitFolder, FittedProbe, PredictedRows};
pub use run::RunFolder;
pub use tensors::{Snapshot, TensorFile};

pub(crate) use current::is_run;
