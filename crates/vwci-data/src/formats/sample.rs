//! The embedded part of Fashion-MNIST. `sample/README.md` has its credit and licence.

use std::path::Path;

use super::idx;
use crate::{DataSet, Result};

macro_rules! embedded {
    ($name:literal) => {
        idx::File {
            path: Path::new($name),
            bytes: include_bytes!(concat!("../../sample/", $name)),
        }
    };
}

pub(crate) fn load() -> Result<DataSet> {
    let files = [
        embedded!("train-images-idx3-ubyte.gz"),
        embedded!("train-labels-idx1-ubyte.gz"),
        embedded!("t10k-images-idx3-ubyte.gz"),
        embedded!("t10k-labels-idx1-ubyte.gz"),
    ];
    idx::decode(files, Some(idx::fashion_classes()))
}
