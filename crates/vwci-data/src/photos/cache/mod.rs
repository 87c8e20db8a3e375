//! Decoding each picture once, into a file that later runs map.
//!
//! A record is found by its file's path, size and times. When some files change, the others' records
//! are copied to the new cache file. Unreadable files have no record, and are tried on every load.

mod folder;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::time::UNIX_EPOCH;

use rayon::prelude::*;

use self::folder::Folder;
use super::progress::{Observer, Progress};
use crate::picture::{self, Axis, Levels, Picture};
use crate::store::{Cache, Keys, Summary, Writer};
use crate::{DataDir, Error, Framing, Result, Shape};

/// A file's record in the cache, or why it can't be read.
type Outcome = Result<usize, String>;

/// The most by which a stored picture's longer side exceeds its shorter one.
const MAX_ASPECT: usize = 3;
/// The most bytes of records that wait to be written.
const WAITING_BYTES: usize = 64 << 20;
const FILES_PER_THREAD: usize = 16;

/// For each file, the number of its record or why it can't be read.
pub(super) type Outcomes = Vec<Outcome>;

/// The files to decode, and all that their pixels depend on.
pub(super) struct Request<'a> {
    /// The folder or table that lists them.
    pub source: &'a Path,
    pub files: &'a [&'a Path],
    pub side: usize,
    pub crop_fraction: f64,
    pub levels: Option<Levels>,
}

pub(super) fn load(
    request: Request<'_>,
    data_dir: &DataDir,
    observer: &mut Observer<'_>,
) -> Result<(Cache, Outcomes)> {
    let Request {
        source,
        files,
        side,
        crop_fraction,
        levels,
    } = request;
    let stretched = levels.map_or(String::new(), |[low, high]| format!("-{low}-{high}"));
    let job = Job {
        files,
        keys: files.par_iter().map(|path| key(path)).collect(),
        framing: Framing::centre_crop(side, crop_fraction),
        levels,
        geometry: format!("{side}-{crop_fraction}{stretched}"),
        folder: Folder::of(source, data_dir),
    };
    let cannot_write = |cause| Error::Cache {
        path: job.folder.0.clone(),
        cause,
    };
    // Before the lock, so that a data folder that is up to date may be read-only.
    let mut old = match job.open() {
        Found::Current(cache, outcomes) => return Ok((cache, outcomes)),
        Found::Stale(old) => old,
    };
    let mut waited = false;
    let lock = job.folder.lock(|| {
        waited = true;
        let _ = observer(Progress::Waiting);
    });
    let _lock = lock.map_err(cannot_write)?;
    if waited {
        old = match job.open() {
            Found::Current(cache, outcomes) => return Ok((cache, outcomes)),
            Found::Stale(old) => old,
        };
    }
    let mut problems = None;
    let saved = vwci_files::save(job.folder.file(&job.geometry), |out| {
        job.write(out, old, observer).map(|found| problems = found)
    });
    saved
        .and_then(|()| job.folder.prune(&job.geometry))
        .map_err(cannot_write)?;
    let mut problems = problems.ok_or(Error::Stopped)?;
    // Without locks, another writer's file may be there by now.
    let replaced = || cannot_write(io::Error::other("another process replaced them"));
    let (cache, known) = job.read().ok_or_else(replaced)?;
    let outcome = |(file, key)| {
        problems
            .remove(&file)
            .map(Err)
            .or_else(|| known.get(key).copied().map(Ok))
    };
    let outcomes = job
        .keys
        .iter()
        .enumerate()
        .map(outcome)
        .collect::<Option<_>>();
    Ok((cache, outcomes.ok_or_else(replaced)?))
}

/// What tells a file from the others, and changes when it does.
fn key(path: &Path) -> Vec<u8> {
    let mut key = Vec::new();
    if let Ok(metadata) = path.metadata() {
        let modified = metadata.modified().unwrap_or(UNIX_EPOCH);
        let modified = modified.duration_since(UNIX_EPOCH).unwrap_or_default();
        key.extend(metadata.len().to_le_bytes());
        key.extend(modified.as_nanos().to_le_bytes());
        // Files from one archive may share size and time, and then swap names.
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            key.extend(metadata.ctime().to_le_bytes());
            key.extend(metadata.ctime_nsec().to_le_bytes());
        }
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    key.extend(path.as_os_str().as_encoded_bytes());
    key
}

struct Job<'a> {
    files: &'a [&'a Path],
    keys: Vec<Vec<u8>>,
    framing: Framing,
    levels: Option<Levels>,
    geometry: String,
    folder: Folder,
}

enum Found {
    Current(Cache, Outcomes),
    Stale(Option<(Cache, Keys)>),
}

struct Decoded {
    framed: Vec<u8>,
    whole_shape: Shape,
    whole: Vec<u8>,
    summary: Summary,
}

impl Job<'_> {
    fn read(&self) -> Option<(Cache, Keys)> {
        Cache::open(
            &self.folder.file(&self.geometry),
            &self.geometry,
            self.framing.shape(),
        )
    }

    fn open(&self) -> Found {
        let Some((cache, known)) = self.read() else {
            return Found::Stale(None);
        };
        let outcome = |(path, key): (&&Path, &Vec<u8>)| match known.get(key) {
            Some(&record) => Some(Ok(record)),
            None => picture::read(path, None, |_, _| ()).err().map(Err),
        };
        let outcomes: Option<Outcomes> =
            self.files.par_iter().zip(&self.keys).map(outcome).collect();
        // The pictures of deleted files are not kept.
        match outcomes.filter(|outcomes| outcomes.iter().flatten().count() == known.len()) {
            Some(outcomes) => Found::Current(cache, outcomes),
            None => Found::Stale(Some((cache, known))),
        }
    }

    /// Gives the problem of each file that can't be read, or `None` if the observer stops it. What
    /// is decoded by then is saved.
    fn write(
        &self,
        out: &mut dyn Write,
        old: Option<(Cache, Keys)>,
        observer: &mut Observer<'_>,
    ) -> io::Result<Option<HashMap<usize, String>>> {
        let mut writer = Writer::new(out, &self.geometry)?;
        let mut new = Vec::new();
        let mut problems = HashMap::new();
        for (file, key) in self.keys.iter().enumerate() {
            match old
                .as_ref()
                .and_then(|(cache, known)| Some((cache, *known.get(key)?)))
            {
                Some((cache, record)) => {
                    let (shape, whole) = cache.whole(record);
                    writer.add(
                        key,
                        &cache.framed(record),
                        &whole,
                        shape,
                        cache.summary(record),
                    )?;
                }
                None => new.push(file),
            }
        }
        let largest = self.framing.shape().values() + 3 * MAX_ASPECT * self.whole_side().pow(2);
        let at_once =
            (WAITING_BYTES / largest).clamp(1, FILES_PER_THREAD * rayon::current_num_threads());
        let mut done = 0;
        let total = new.len();
        let mut chunks = new.chunks(at_once);
        while observer(Progress::Working {
            work: "decoding",
            done,
            total,
        })
        .is_continue()
            && let Some(chunk) = chunks.next()
        {
            let decoded: Vec<_> = chunk.par_iter().map(|&file| self.decode(file)).collect();
            for (&file, decoded) in chunk.iter().zip(decoded) {
                match decoded {
                    Ok(photo) => {
                        writer.add(
                            &self.keys[file],
                            &photo.framed,
                            &photo.whole,
                            photo.whole_shape,
                            photo.summary,
                        )?;
                    }
                    Err(problem) => drop(problems.insert(file, problem)),
                }
            }
            done += chunk.len();
        }
        writer.finish()?;
        Ok((done == total).then_some(problems))
    }

    /// With a quarter more than the framed side, half of a 4:3 photo still has a framed image's pixels.
    fn whole_side(&self) -> usize {
        (self.framing.shape().height * 5).div_ceil(4)
    }

    fn decode(&self, file: usize) -> Result<Decoded, String> {
        picture::read(self.files[file], self.levels, |picture, levels| {
            let (whole_shape, whole) = shrink(picture, self.whole_side());
            Decoded {
                framed: self.framing.frame(picture),
                whole_shape,
                whole,
                summary: Summary {
                    digest: digest(picture),
                    levels,
                },
            }
        })
    }
}

/// Two checksums, since among 100,000 photos some would share one by chance.
fn digest(picture: Picture<'_>) -> [u32; 2] {
    let mut hashers = [picture.shape.height, picture.shape.width]
        .map(|side| crc32fast::Hasher::new_with_initial(side as u32));
    // Alternate rows, so that a blank half of a picture leaves neither sum blank.
    for (index, row) in picture.bytes.chunks(3 * picture.shape.width).enumerate() {
        hashers[index % 2].update(row);
    }
    hashers.map(crc32fast::Hasher::finalize)
}

/// Scales the shorter side down to at most `side`, and keeps the middle of a very long picture.
fn shrink(picture: Picture<'_>, side: usize) -> (Shape, Vec<u8>) {
    let Shape { height, width, .. } = picture.shape;
    let shorter = height.min(width);
    let side = side.min(shorter);
    let axis = |length: usize| {
        let scaled = length * side / shorter;
        let kept = scaled.min(MAX_ASPECT * side);
        (kept, Axis::middle(length, scaled, kept))
    };
    let (height, down) = axis(height);
    let (width, across) = axis(width);
    (Shape::new(height, width, 3), picture.resample(down, across))
}
