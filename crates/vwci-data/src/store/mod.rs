//! Where the pixels of a set and of all its subsets lie.

mod file;
mod mapping;

use std::path::{Path, PathBuf};

pub(crate) use self::file::{Cache, Keys, Summary, Writer};
use self::mapping::Bytes;
use crate::Shape;

pub(crate) enum Store {
    Memory {
        shape: Shape,
        pixels: Vec<u8>,
    },
    /// With the file that each record came from.
    Cache(Cache, Vec<PathBuf>),
}

impl Store {
    /// Image `index`, in the set's shape.
    pub fn image(&self, index: usize) -> Bytes<'_> {
        match self {
            Self::Memory { shape, pixels } => Bytes {
                bytes: &pixels[index * shape.values()..][..shape.values()],
                mapping: None,
            },
            Self::Cache(cache, _) => cache.framed(index),
        }
    }

    pub fn file(&self, index: usize) -> Option<&Path> {
        match self {
            Self::Memory { .. } => None,
            Self::Cache(_, files) => Some(&files[index]),
        }
    }

    /// The picture from which random crops of image `index` are cut.
    pub fn whole(&self, index: usize) -> (Shape, Bytes<'_>) {
        match self {
            Self::Memory { shape, .. } => (*shape, self.image(index)),
            Self::Cache(cache, _) => cache.whole(index),
        }
    }
}
