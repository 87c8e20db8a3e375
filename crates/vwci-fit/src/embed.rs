//! Photos to features, each made once.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::slice;
use std::time::Instant;

use candle_core::Device;
use rayon::prelude::*;
use vwci_data::{DataDir, Framing};
use vwci_eval::number::{count, counted};
use vwci_models::{Backbone, Precision};
use vwci_run::folder::{ContentKey, content_key};
use vwci_run::{BackboneFile, Embedder, Preprocessing};

use crate::cache::Cache;
use crate::error::require;
use crate::event::Observer;
use crate::{Error, Event, Result, backbones};

/// The backbones that are used where none is named. Two unlike networks err on different photos.
pub const DEFAULT_BACKBONES: [&str; 2] = ["hf:facebook/dinov2-small", "hf:timm/resnet18.a1_in1k"];

/// How photos become features. They are cached in the data folder, by the photo's contents.
#[derive(Clone, Debug)]
pub struct Embed {
    /// Each is `hf:OWNER/MODEL`, a file, or a folder with a `model.safetensors`. With none, they are the [`DEFAULT_BACKBONES`].
    pub backbones: Vec<String>,
    /// Goes on without the photos that can't be read.
    pub skip_unreadable: bool,
    /// The folder for the cache, in place of the usual one.
    pub data_dir: Option<PathBuf>,
    /// Where the backbones run.
    pub device: Device,
    /// Their arithmetic: f32, or bf16 on a CPU that has it.
    pub precision: Precision,
}

impl Default for Embed {
    fn default() -> Self {
        Self {
            backbones: Vec::new(),
            skip_unreadable: false,
            data_dir: None,
            device: Device::Cpu,
            precision: Precision::F32,
        }
    }
}

/// The features of some photos.
#[derive(Debug)]
pub struct Embedding {
    /// The places of the photos that could be read, in order.
    pub kept: Vec<usize>,
    /// A row for each of those.
    pub values: Vec<f32>,
    /// The contents of each of those.
    pub(crate) keys: Vec<Option<ContentKey>>,
    /// For each backbone, its [`blocks`](Backbone::blocks). They lie side by side in a row.
    pub blocks: Vec<Vec<Vec<usize>>>,
    /// The backbones.
    pub backbones: Vec<BackboneFile>,
    /// How many of the photos were not yet in the cache.
    pub new: usize,
}

impl Embedding {
    /// The length of a row.
    pub fn width(&self) -> usize {
        self.blocks.iter().flatten().flatten().sum()
    }
}

/// One backbone's columns, and the rows that still lack them.
struct Columns<'a> {
    embedder: Embedder<'a>,
    range: Range<usize>,
    cache: Cache,
    is_missing: Vec<bool>,
}

impl Embed {
    /// The features of `files`. `levels` are the [`Framing::levels_of`] the whole collection.
    pub fn run(
        &self,
        files: &[PathBuf],
        levels: Option<[u16; 2]>,
        mut observer: impl FnMut(Event<'_>) -> ControlFlow<()> + Send,
    ) -> Result<Embedding> {
        self.observed(files, levels, &mut Observer(&mut observer))
    }

    /// The backbones' names, which are never none.
    pub(crate) fn names(&self) -> Vec<&str> {
        if self.backbones.is_empty() {
            return DEFAULT_BACKBONES.to_vec();
        }
        self.backbones.iter().map(String::as_str).collect()
    }

    fn find(&self, name: &str, observer: &mut Observer<'_>) -> Result<BackboneFile> {
        backbones::find(name, &DataDir::resolve(self.data_dir.as_deref())?, observer)
    }

    fn load(&self, file: &BackboneFile) -> Result<Backbone> {
        require(
            self.precision == Precision::F32 || self.device.is_cpu(),
            || "on a GPU the backbones run in f32 alone; use --precision f32".to_owned(),
        )?;
        Ok(file.load(&self.device, self.precision)?)
    }

    pub(crate) fn observed(
        &self,
        files: &[PathBuf],
        levels: Option<[u16; 2]>,
        observer: &mut Observer<'_>,
    ) -> Result<Embedding> {
        let names = self.names();
        let found = names
            .iter()
            .map(|name| self.find(name, observer))
            .collect::<Result<Vec<_>>>()?;
        let backbones = found
            .iter()
            .map(|file| self.load(file))
            .collect::<Result<Vec<_>>>()?;
        let width: usize = backbones.iter().map(Backbone::features).sum();
        let needed = (files.len() * width * size_of::<f32>()) as u64;
        require(
            vwci_files::memory_capacity().is_none_or(|memory| needed < memory / 4 * 3),
            || {
                let photos = count(files.len());
                let gigabytes = needed as f64 / 1e9;
                format!(
                    "the features of {photos} photos take {gigabytes:.1} GB, which is too much for this machine; give fewer"
                )
            },
        )?;

        let mut values = vec![0.0; files.len() * width];
        let mut all = Vec::<Columns<'_>>::new();
        let keys: Vec<_> = files.par_iter().map(|file| content_key(file)).collect();
        let mut rows_of = HashMap::<ContentKey, Vec<usize>>::new();
        for (row, key) in keys
            .iter()
            .enumerate()
            .filter_map(|(row, key)| Some((row, (*key)?)))
        {
            rows_of.entry(key).or_default().push(row);
        }
        let data_dir = DataDir::resolve(self.data_dir.as_deref())?;
        for (file, backbone) in found.iter().zip(&backbones) {
            let start = all.last().map_or(0, |last| last.range.end);
            let cache = Cache::new(&data_dir, file, backbone.features(), levels, self.precision);
            let mut is_missing = vec![true; files.len()];
            cache.read(
                |key| rows_of.contains_key(key),
                |key, features| {
                    for &row in &rows_of[key] {
                        values[row * width + start..][..features.len()].copy_from_slice(features);
                        is_missing[row] = false;
                    }
                },
            );
            let embedder = Embedder::new(slice::from_ref(backbone))?;
            all.push(Columns {
                embedder,
                range: start..start + backbone.features(),
                cache,
                is_missing,
            });
        }

        let new: Vec<_> = (0..files.len())
            .filter(|&row| all.iter().any(|columns| columns.is_missing[row]))
            .collect();
        observer.note(&format!(
            "features by {}: {} to do, and {} from the cache",
            names.join(" and "),
            counted(new.len(), "photo"),
            count(files.len() - new.len())
        ));
        let framing = Preprocessing::of_backbones(levels).framing();
        let mut unreadable = Vec::new();
        for (batch, rows) in new.chunks(Embedder::batch()).enumerate() {
            observer.progress("features", batch * Embedder::batch(), new.len())?;
            let mut pictures = Vec::new();
            for (&row, picture) in rows
                .iter()
                .zip(decode(&framing, rows.iter().map(|&row| &*files[row])))
            {
                match picture {
                    Ok(pixels) => pictures.push((row, pixels)),
                    Err(error) => {
                        observer.warn(&error.to_string());
                        unreadable.push(row);
                    }
                }
            }
            for (columns, name) in all.iter_mut().zip(&names) {
                for (row, features) in columns.make(&pictures)? {
                    let is_finite = features.iter().all(|value| value.is_finite());
                    require(is_finite, || {
                        format!(
                            "the backbone {name} gives features that aren't finite, so its weights are damaged"
                        )
                    })?;
                    values[row * width..][columns.range.clone()].copy_from_slice(&features);
                    if let Some(Err(cause)) =
                        keys[row].map(|key| columns.cache.append(&key, &features))
                    {
                        observer.warn(&format!(
                            "{cause}, so the next fit will make these features again"
                        ));
                    }
                }
            }
        }
        observer.progress("features", new.len(), new.len())?;
        if let (Some(&first), false) = (unreadable.first(), self.skip_unreadable) {
            let count = unreadable.len();
            let total = files.len();
            let first = files[first].display().to_string();
            return Err(Error::Unreadable {
                count,
                total,
                first,
            });
        }

        let kept: Vec<_> = (0..files.len())
            .filter(|row| unreadable.binary_search(row).is_err())
            .collect();
        for (place, &row) in kept.iter().enumerate() {
            values.copy_within(row * width..(row + 1) * width, place * width);
        }
        values.truncate(kept.len() * width);
        let blocks = backbones.iter().map(Backbone::blocks).collect();
        Ok(Embedding {
            keys: kept.iter().map(|&row| keys[row]).collect(),
            kept,
            values,
            blocks,
            backbones: found,
            new: new.len() - unreadable.len(),
        })
    }

    /// How many random pictures a second the backbones take, in `steps` batches after an untimed one.
    pub fn images_per_second(&self, batch: usize, steps: usize) -> Result<f64> {
        let observer = &mut Observer(&mut |_| ControlFlow::Continue(()));
        let load = |name: &String| self.load(&self.find(name, observer)?);
        let backbones = self
            .backbones
            .iter()
            .map(load)
            .collect::<Result<Vec<_>>>()?;
        let embedder = Embedder::new(&backbones)?;
        let mut random = fastrand::Rng::with_seed(0);
        let mut pixels = vec![0; batch * 3 * BackboneFile::SIDE.pow(2)];
        random.fill(&mut pixels);
        embedder.features(pixels.clone())?;
        let start = Instant::now();
        (0..steps).try_for_each(|_| embedder.features(pixels.clone()).map(drop))?;
        Ok((batch * steps) as f64 / start.elapsed().as_secs_f64())
    }
}

impl Columns<'_> {
    fn make(&self, pictures: &[(usize, Vec<u8>)]) -> Result<Vec<(usize, Vec<f32>)>> {
        let missing = pictures.iter().filter(|(row, _)| self.is_missing[*row]);
        let (rows, pixels): (Vec<usize>, Vec<&[u8]>) =
            missing.map(|(row, pixels)| (*row, &pixels[..])).unzip();
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        Ok(rows
            .into_iter()
            .zip(self.embedder.features(pixels.concat())?.to_vec2()?)
            .collect())
    }
}

fn decode<'a>(
    framing: &Framing,
    files: impl Iterator<Item = &'a Path>,
) -> Vec<vwci_data::Result<Vec<u8>>> {
    files
        .collect::<Vec<_>>()
        .into_par_iter()
        .map(|file| framing.read(file))
        .collect()
}
