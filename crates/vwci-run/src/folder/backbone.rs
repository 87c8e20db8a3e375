//! Files of pretrained weights that serve as backbones.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use candle_core::{Device, Tensor};
use vwci_models::Backbone;

use super::manifest::BackboneRecord;
use super::precision::BackbonePrecision;
use super::preprocessing::BACKBONE_SIDE;
use super::tensors::TensorFile;
use crate::{Error, Result};

/// A safetensors file with a [`Backbone`]'s weights, as a run stores it.
#[derive(Clone)]
pub struct BackboneFile {
    name: String,
    crc32: u32,
    precision: BackbonePrecision,
    contents: Arc<TensorFile>,
}

impl BackboneFile {
    /// The side of the images that every backbone is given.
    pub const SIDE: usize = BACKBONE_SIDE;

    /// The file at `path`, which was asked for by `name`. For int8, a DINOv2's weights are rounded.
    pub fn new(name: &str, path: PathBuf, mut precision: BackbonePrecision) -> Result<Self> {
        let mut contents = TensorFile::read(&path)?;
        let names = contents.names()?;
        if Backbone::is_rounded(&names) {
            precision = BackbonePrecision::Int8;
        } else if precision == BackbonePrecision::Int8 && Backbone::can_be_rounded(&names) {
            let rounded = Backbone::round(contents.tensors()?, BACKBONE_SIDE);
            contents = TensorFile::in_memory(&path, rounded.map_err(Error::weights(&path))?)?;
        } else if precision == BackbonePrecision::Int8 {
            precision = BackbonePrecision::F32;
        }
        Ok(Self {
            name: name.to_owned(),
            crc32: contents.crc32(),
            precision,
            contents: Arc::new(contents),
        })
    }

    /// The hub name or path that it was asked for by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it computes in.
    pub fn precision(&self) -> BackbonePrecision {
        self.precision
    }

    /// The network on `device`.
    pub fn load(&self, device: &Device) -> Result<Backbone> {
        let tensors = self.contents.copy_tensors()?;
        load(tensors, self.contents.path(), device, self.precision)
    }

    /// A run is shipped with this, so a path keeps only its last part.
    pub fn record(&self) -> BackboneRecord {
        let given = Path::new(&self.name);
        let name = match given.file_name() {
            Some(last) if given.exists() => last.to_string_lossy().into_owned(),
            _ => self.name.clone(),
        };
        BackboneRecord {
            name,
            crc32: self.crc32,
            precision: self.precision,
        }
    }

    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(self.contents.bytes())
    }
}

impl fmt::Debug for BackboneFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.record().fmt(formatter)
    }
}

pub(super) fn load(
    tensors: HashMap<String, Tensor>,
    source: &Path,
    device: &Device,
    precision: BackbonePrecision,
) -> Result<Backbone> {
    let floats = precision.on(device)?.of_floats();
    Backbone::load(tensors, BACKBONE_SIDE, device, floats).map_err(Error::weights(source))
}
