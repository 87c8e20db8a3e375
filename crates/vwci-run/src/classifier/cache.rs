//! Features that were made before, found by the contents of their photo.
//!
//! Each process appends to a file of its own, so that many can share the folder without locks. A
//! record is a key, the features and a checksum. One that a kill cut short is passed over.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use vwci_data::DataDir;

use crate::folder::{BackbonePrecision, ContentKey};
use crate::{Error, Result};

/// Raised when the records, or the features themselves, change.
const FORMAT: u32 = 1;

/// What decides a photo's features.
pub(super) struct Maker {
    /// Of the backbone's file.
    pub crc32: u32,
    pub width: usize,
    pub levels: Option<[u16; 2]>,
    pub precision: BackbonePrecision,
    /// Those kernels have no FMA, and in int8 a last bit grows to a rounding step.
    pub is_scalar: bool,
}

/// One backbone's features.
pub(super) struct Cache {
    folder: PathBuf,
    width: usize,
    /// The file and the offset of each record that was there at the start.
    places: HashMap<ContentKey, Vec<(Arc<Path>, u64)>>,
    own: Option<File>,
    has_failed: bool,
}

impl Cache {
    /// Reads the keys.
    pub fn open(data_dir: &DataDir, maker: &Maker) -> Self {
        let Maker { crc32, width, .. } = *maker;
        let mut name = format!("v{FORMAT}-{crc32:08x}-{width}");
        if let Some([low, high]) = maker.levels {
            name += &format!("-{low}-{high}");
        }
        if maker.precision != BackbonePrecision::F32 {
            name += &format!("-{}", maker.precision);
        }
        if maker.is_scalar {
            name += "-scalar";
        }
        let mut cache = Self {
            folder: data_dir.path().join("features").join(name),
            width,
            places: HashMap::new(),
            own: None,
            has_failed: false,
        };
        for entry in fs::read_dir(&cache.folder).into_iter().flatten().flatten() {
            // What can't be read is made again.
            _ = cache.list(entry.path().into());
        }
        cache
    }

    fn list(&mut self, path: Arc<Path>) -> io::Result<()> {
        let mut file = File::open(&path)?;
        let length = (size_of::<ContentKey>() + size_of::<f32>() * self.width + 4) as u64;
        for record in 0..file.metadata()?.len() / length {
            let mut key = ContentKey::default();
            file.seek(SeekFrom::Start(record * length))?;
            file.read_exact(&mut key)?;
            let place = (Arc::clone(&path), record * length + key.len() as u64);
            self.places.entry(key).or_default().push(place);
        }
        Ok(())
    }

    /// Whether it has a record, which may yet prove damaged.
    pub fn has(&self, key: &ContentKey) -> bool {
        self.places.contains_key(key)
    }

    pub fn get(&self, key: &ContentKey) -> Option<Vec<f32>> {
        self.places.get(key)?.iter().find_map(|(path, offset)| {
            let mut values = vec![0f32; self.width];
            let mut stored = [0; 4];
            let mut file = File::open(path).ok()?;
            file.seek(SeekFrom::Start(*offset)).ok()?;
            file.read_exact(bytemuck::cast_slice_mut(&mut values))
                .ok()?;
            file.read_exact(&mut stored).ok()?;
            (stored == checksum(key, &values)).then_some(values)
        })
    }

    /// After one failure, such as a full disk, it does nothing.
    pub fn append(&mut self, key: &ContentKey, values: &[f32]) -> Result<()> {
        if self.has_failed {
            return Ok(());
        }
        let record = [key, bytemuck::cast_slice(values), &checksum(key, values)].concat();
        let mut write = || {
            let file = match &mut self.own {
                Some(file) => file,
                none => {
                    fs::create_dir_all(&self.folder)?;
                    none.insert(File::create_new(self.folder.join(format!(
                        "{:016x}.bin",
                        RandomState::new().hash_one(std::process::id())
                    )))?)
                }
            };
            file.write_all(&record)
        };
        let written = write();
        self.has_failed = written.is_err();
        written.map_err(Error::io("write", &self.folder))
    }
}

fn checksum(key: &ContentKey, values: &[f32]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(bytemuck::cast_slice(values));
    hasher.finalize().to_le_bytes()
}
