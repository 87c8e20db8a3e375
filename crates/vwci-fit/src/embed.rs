//! Photos to features, each made once.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use candle_core::Device;
use rayon::prelude::*;
use vwci_data::DataDir;
use vwci_eval::number::{count, counted};
use vwci_models::Backbone;
use vwci_run::folder::{ContentKey, content_key};
use vwci_run::{BackboneFile, BackbonePrecision, Embedder, FileEmbedder};

use crate::error::require;
use crate::event::Observer;
use crate::{Error, Event, Result, backbones};

/// The backbones that are used where none is named. Two unlike networks err on different photos.
pub const DEFAULT_BACKBONES: [&str; 2] = ["hf:facebook/dinov2-base", "hf:timm/resnet18.a1_in1k"];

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
    /// Their arithmetic. By default it is the [fastest](BackbonePrecision::fastest).
    pub precision: Option<BackbonePrecision>,
}

impl Default for Embed {
    fn default() -> Self {
        Self {
            backbones: Vec::new(),
            skip_unreadable: false,
            data_dir: None,
            device: Device::Cpu,
            precision: None,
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

impl Embed {
    /// The features of `files`. `levels` are the [`levels_of`](vwci_data::Framing::levels_of) the whole collection.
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
        let data_dir = DataDir::resolve(self.data_dir.as_deref())?;
        let file = backbones::find(name, &data_dir, self.chosen_precision()?, observer)?;
        let is_rounded = file.precision() == BackbonePrecision::Int8;
        let is_as_asked = self.precision.is_none_or(|asked| asked == file.precision());
        require(is_as_asked || !is_rounded, || {
            format!("{name} holds only int8 weights; leave out --precision, or give the original")
        })?;
        Ok(file)
    }

    fn load(&self, file: &BackboneFile) -> Result<Backbone> {
        Ok(file.load(&self.device)?)
    }

    /// The precision that was asked for, if the device has it, or else the default.
    pub fn chosen_precision(&self) -> Result<BackbonePrecision> {
        let Some(precision) = self.precision else {
            return Ok(BackbonePrecision::fastest(&self.device)?);
        };
        require(precision.on(&self.device)? == precision, || {
            let need = match precision {
                _ if !self.device.is_cpu() => "the CPU",
                BackbonePrecision::Bf16 => "the avx512 kernels on a CPU that has avx512_bf16",
                _ => "other kernels than the portable ones",
            };
            format!("backbones in {precision} need {need}; use --precision f32")
        })?;
        Ok(precision)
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

        let records: Vec<_> = found.iter().map(BackboneFile::record).collect();
        let data_dir = DataDir::resolve(self.data_dir.as_deref())?;
        let mut embedder =
            FileEmbedder::new(&backbones, &records, &self.device, levels, &data_dir)?;
        let keys: Vec<_> = files.par_iter().map(|file| content_key(file)).collect();
        let (known, new): (Vec<_>, Vec<_>) =
            (0..files.len()).partition(|&row| keys[row].is_some_and(|key| embedder.has(&key)));
        let each = found
            .iter()
            .map(|file| format!("{} in {}", file.name(), file.precision()));
        observer.note(&format!(
            "features by {}: {} to do, and {} from the cache",
            each.collect::<Vec<_>>().join(" and "),
            counted(new.len(), "photo"),
            count(known.len())
        ));

        let mut values = vec![0.0; files.len() * width];
        let mut unreadable = Vec::new();
        let mut fill = |rows: &[usize], observer: &mut Observer<'_>| -> Result<()> {
            let photos: Vec<_> = rows.iter().map(|&row| (&*files[row], keys[row])).collect();
            for (&row, features) in rows.iter().zip(embedder.features(&photos)?) {
                match features {
                    Ok(features) => values[row * width..][..width].copy_from_slice(&features),
                    Err(error) => {
                        observer.warn(&error.to_string());
                        unreadable.push(row);
                    }
                }
            }
            if let Some(cause) = embedder.take_failure() {
                observer.warn(&format!(
                    "{cause}, so the next fit will make these features again"
                ));
            }
            Ok(())
        };
        for rows in known.chunks(Embedder::batch()) {
            fill(rows, observer)?;
        }
        let start = Instant::now();
        for (batch, rows) in new.chunks(Embedder::batch()).enumerate() {
            observer.progress("features", batch * Embedder::batch(), new.len())?;
            fill(rows, observer)?;
            if batch == 0 {
                let batches = new.len() as f64 / rows.len() as f64;
                self.foretell(start.elapsed().mul_f64(batches), observer);
            }
        }
        observer.progress("features", new.len(), new.len())?;
        unreadable.sort_unstable();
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
            new: new.len().saturating_sub(unreadable.len()),
        })
    }

    fn foretell(&self, time: Duration, observer: &mut Observer<'_>) {
        let minutes = (time.as_secs() as usize + 30) / 60;
        if minutes < 2 {
            return;
        }
        let mut note = format!("they will take about {}", counted(minutes, "minute"));
        if self.backbones.is_empty() {
            note +=
                "; --backbone hf:facebook/dinov2-small takes a third of that, and is less accurate";
        }
        observer.note(&note);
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
