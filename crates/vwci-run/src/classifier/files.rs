//! From image files to features, each made once.

use std::path::Path;
use std::slice;

use candle_core::Device;
use rayon::prelude::*;
use vwci_data::{DataDir, Framing};
use vwci_models::{Backbone, Path as Kernels};

use super::cache::{Cache, Maker};
use super::embedder::Embedder;
use crate::folder::{BackboneRecord, ContentKey, kernels};
use crate::{Error, Preprocessing, Result};

/// Backbones with their caches in a data folder.
pub struct FileEmbedder<'a> {
    parts: Vec<Part<'a>>,
    framing: Framing,
    failure: Option<Error>,
}

struct Part<'a> {
    name: String,
    embedder: Embedder<'a>,
    cache: Cache,
}

impl<'a> FileEmbedder<'a> {
    /// Takes `backbones` that were loaded on `device`, with a record for each. `levels` are as in [`Framing`].
    pub fn new(
        backbones: &'a [Backbone],
        records: &[BackboneRecord],
        device: &Device,
        levels: Option<[u16; 2]>,
        data_dir: &DataDir,
    ) -> Result<Self> {
        let mut parts = Vec::new();
        for (backbone, record) in backbones.iter().zip(records) {
            let maker = Maker {
                crc32: record.crc32,
                width: backbone.features(),
                levels,
                precision: record.precision.on(device)?,
                is_scalar: kernels(device)? == Some(Kernels::Scalar),
            };
            parts.push(Part {
                name: record.name.clone(),
                embedder: Embedder::new(slice::from_ref(backbone))?,
                cache: Cache::open(data_dir, &maker),
            });
        }
        Ok(Self {
            parts,
            framing: Preprocessing::of_backbones(levels).framing(),
            failure: None,
        })
    }

    /// Whether every cache had a photo at the start.
    pub fn has(&self, key: &ContentKey) -> bool {
        self.parts.iter().all(|part| part.cache.has(key))
    }

    /// For each file with its [key](crate::folder::content_key): the backbones' features side by side, or
    /// why it can't be read.
    pub fn features(
        &mut self,
        files: &[(&Path, Option<ContentKey>)],
    ) -> Result<Vec<vwci_data::Result<Vec<f32>>>> {
        let find = |&(file, key): &(&Path, Option<ContentKey>)| {
            let parts = self.parts.iter();
            let features: Vec<_> = parts.map(|part| part.cache.get(&key?)).collect();
            let mut pixels = Vec::new();
            if features.contains(&None) {
                pixels = self.framing.read(file)?;
            }
            Ok(Photo {
                key,
                pixels,
                features,
            })
        };
        let mut photos: Vec<vwci_data::Result<Photo>> = files.par_iter().map(find).collect();

        for (place, part) in self.parts.iter_mut().enumerate() {
            let mut new: Vec<&mut Photo> = photos.iter_mut().flatten().collect();
            new.retain(|photo| photo.features[place].is_none());
            let pixels: Vec<&[u8]> = new.iter().map(|photo| &photo.pixels[..]).collect();
            let made = part.make(pixels.concat())?;
            for (photo, features) in new.into_iter().zip(made) {
                if let Some(Err(cause)) = photo.key.map(|key| part.cache.append(&key, &features)) {
                    self.failure = Some(cause);
                }
                photo.features[place] = Some(features);
            }
        }
        let join = |photo: Photo| photo.features.into_iter().flatten().flatten().collect();
        Ok(photos.into_iter().map(|photo| photo.map(join)).collect())
    }

    /// Why a cache can't be written, which only costs time.
    pub fn take_failure(&mut self) -> Option<Error> {
        self.failure.take()
    }
}

struct Photo {
    key: Option<ContentKey>,
    /// None, if the caches had it.
    pixels: Vec<u8>,
    /// By each backbone.
    features: Vec<Option<Vec<f32>>>,
}

impl Part<'_> {
    fn make(&self, pixels: Vec<u8>) -> Result<Vec<Vec<f32>>> {
        if pixels.is_empty() {
            return Ok(Vec::new());
        }
        let rows: Vec<Vec<f32>> = self.embedder.features(pixels)?.to_vec2()?;
        if !rows.iter().flatten().all(|value| value.is_finite()) {
            let problem = "it gives features that aren't finite, so its weights are damaged";
            return Err(Error::weights(Path::new(&self.name))(problem));
        }
        Ok(rows)
    }
}
