//! Files of pretrained weights that serve as backbones.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use candle_core::Device;
use vwci_models::{Backbone, Precision};

use super::files::OpenFile;
use super::manifest::BackboneRecord;
use super::preprocessing::BACKBONE_SIDE;
use super::tensors::TensorFile;
use crate::{Error, Result};

/// A safetensors file with a [`Backbone`]'s weights.
#[derive(Clone, Debug, PartialEq)]
pub struct BackboneFile {
    name: String,
    crc32: u32,
    path: PathBuf,
}

impl BackboneFile {
    /// The side of the images that every backbone is given.
    pub const SIDE: usize = BACKBONE_SIDE;

    /// The file at `path`, which was asked for by `name`.
    pub fn new(name: &str, path: PathBuf) -> Result<Self> {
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

    /// The network on `device`, at a precision that [`Backbone::load`] takes.
    pub fn load(&self, device: &Device, precision: Precision) -> Result<Backbone> {
        load_checked(&OpenFile::open(&self.path)?, self.crc32, device, precision)
    }

    /// A run is shipped with this, so a path keeps only its last part.
    pub(super) fn record(&self) -> BackboneRecord {
        let given = Path::new(&self.name);
        let name = match given.file_name() {
            Some(last) if given.exists() => last.to_string_lossy().into_owned(),
            _ => self.name.clone(),
        };
        let crc32 = self.crc32;
        BackboneRecord { name, crc32 }
    }
}

pub(super) fn load_checked(
    file: &OpenFile,
    crc32: u32,
    device: &Device,
    precision: Precision,
) -> Result<Backbone> {
    let stored = TensorFile::of(file)?;
    if stored.crc32() != crc32 {
        return Err(Error::damaged(&file.path)("its checksum does not match"));
    }
    Backbone::load(stored.tensors()?, BACKBONE_SIDE, device, precision)
        .map_err(Error::weights(&file.path))
}

fn checksum(path: &Path) -> io::Result<u32> {
    let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
    let mut hasher = crc32fast::Hasher::new();
    while let read @ [_, ..] = file.fill_buf()? {
        hasher.update(read);
        let length = read.len();
        file.consume(length);
    }
    Ok(hasher.finalize())
}
