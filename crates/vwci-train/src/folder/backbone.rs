//! Files of pretrained weights that serve as backbones.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use candle_core::Device;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use vwci_kernels::Precision;
use vwci_models::Backbone;

use super::tensors;
use crate::{Error, Result};

/// A safetensors file with a [`Backbone`]'s weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackboneFile {
    name: String,
    crc32: u32,
    #[serde(skip)]
    pub(super) path: PathBuf,
}

impl BackboneFile {
    /// The side of the images that every backbone is given.
    pub const SIDE: usize = 224;

    pub(crate) fn new(name: &str, path: PathBuf) -> Result<Self> {
        Ok(Self {
            name: name.to_owned(),
            crc32: checksum(&path).map_err(Error::io("read", &path))?,
            path,
        })
    }

    /// The hub name or path that it was asked for by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A checksum of the file's contents.
    pub fn crc32(&self) -> u32 {
        self.crc32
    }

    /// The network, on `device`.
    pub fn load(&self, device: &Device) -> Result<Backbone> {
        self.load_at(device, Precision::F32)
    }

    /// The same at another precision, as [`Backbone::load`] takes it.
    pub fn load_at(&self, device: &Device, precision: Precision) -> Result<Backbone> {
        let (weights, _) = tensors::read::<IgnoredAny>(&self.path)?;
        if checksum(&self.path).map_err(Error::io("read", &self.path))? != self.crc32 {
            return Err(Error::damaged(&self.path)("its checksum does not match"));
        }
        Backbone::load(weights, Self::SIDE, device, precision)
            .map_err(Error::weights(&self.path))
    }
}

fn checksum(path: &Path) -> io::Result<u32> {
    let (mut file, mut hasher) = (
        BufReader::with_capacity(1 << 20, File::open(path)?),
        crc32fast::Hasher::new(),
    );
    while let read @ [_, ..] = file.fill_buf()? {
        hasher.update(read);
        let length = read.len();
        file.consume(length);
    }
    Ok(hasher.finalize())
}
