//! Labelled images for training: your own photos, official file formats, subsets, augmentation,
//! corruptions and downloads.
//!
//! Images stay bytes, channels last, until a [`Batcher`] turns a few of them into floats.
//!
//! ```
//! use vwci_data::{Augmentation, Batcher, DataDir, Normalization, Source, epoch_order};
//!
//! // The sample is part of the library, so this reads no file.
//! let data = "sample".parse::<Source>()?.load(&DataDir::new("unused"))?;
//! let (train, validation) = data.train.stratified(1000)?.split_validation(0.1)?;
//! assert_eq!((train.len(), validation.len()), (900, 100));
//!
//! let seed = 7;
//! let epoch = 0;
//! let step = 0;
//! let batcher = Batcher::new(&train, &Normalization::fit(&train))?
//!     .augment(Augmentation::default().crop_padding(4).flip(true), seed)?;
//! let order = epoch_order(train.len(), seed, epoch);
//! let batch = batcher.batch(&order[..64], step)?;
//! assert_eq!(batch.dims(), [64, 32, 32, 1]);
//! # Ok::<(), vwci_data::Error>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `fetch` (default) | The `fetch` module, which downloads the official files and pretrained weights |
//! | `hub` | The `hub` module, which takes data sets from `candle-datasets` |

mod augmentation;
mod batch;
mod corruption;
mod data_dir;
mod data_set;
mod distortion;
mod error;
#[cfg(feature = "fetch")]
pub mod fetch;
mod formats;
mod framing;
#[cfg(feature = "hub")]
pub mod hub;
mod image_set;
mod mixing;
mod normalization;
mod photos;
mod picture;
mod random;
mod resize;
mod shape;
mod source;
mod store;
mod subset;

pub use augmentation::{Augmentation, Placement};
pub use batch::{Batch, Batcher};
pub use corruption::Corruption;
pub use data_dir::DataDir;
pub use data_set::DataSet;
pub use distortion::{Distortion, Tint, Warp};
pub use error::{Error, Result};
pub use framing::Framing;
pub use image_set::ImageSet;
pub use mixing::{Mix, Overlay};
pub use normalization::Normalization;
pub use photos::{Listing, Photo, Photos, Progress, Split, image_files};
pub use random::epoch_order;
pub use shape::Shape;
pub use source::Source;
