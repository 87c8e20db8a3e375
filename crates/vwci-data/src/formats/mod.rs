//! File layouts. A new one needs a module here and a line in [`loader`].

pub(crate) mod cifar;
pub(crate) mod idx;
pub(crate) mod labels;
pub(crate) mod sample;
pub(crate) mod tiny_imagenet;

use std::path::Path;

use crate::{DataSet, Error, Result};

/// What reads a folder whose file names show the layout of a benchmark set.
pub(crate) fn loader(folder: &Path) -> Option<fn(&Path) -> Result<DataSet>> {
    let has = |name: &str| folder.join(name).is_file();
    if cifar::CIFAR_100.is_in(folder) {
        Some(|folder| cifar::CIFAR_100.load(folder))
    } else if cifar::CIFAR_10.is_in(folder) {
        Some(|folder| cifar::CIFAR_10.load(folder))
    } else if idx::is_in(folder) {
        Some(idx::load)
    } else if tiny_imagenet::is_in(folder) {
        Some(tiny_imagenet::load)
    } else if has("meta") || has("batches.meta") {
        Some(|folder| {
            Err(Error::format(
                folder,
                "this is CIFAR's Python version, made of pickles; `vwci data fetch` gets the binary version",
            ))
        })
    } else {
        None
    }
}
