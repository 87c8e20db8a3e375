//! Features that were made before, found by the contents of their photo.
//!
//! Each process appends to a file of its own, so that many can share the folder without locks. A
//! record is a key, the features and a checksum. One that a kill cut short is passed over.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufReader, Read, Write};
use std::path::PathBuf;

use vwci_data::DataDir;
use vwci_models::Precision;
use vwci_run::BackboneFile;
use vwci_run::folder::ContentKey;

use crate::{Error, Result};

/// Raised when the records, or the features themselves, change.
const FORMAT: u32 = 1;

/// One backbone's features.
pub(crate) struct Cache {
    folder: PathBuf,
    width: usize,
    own: Option<File>,
    has_failed: bool,
}

impl Cache {
    pub fn new(
        data_dir: &DataDir,
        backbone: &BackboneFile,
        width: usize,
        levels: Option<[u16; 2]>,
        precision: Precision,
    ) -> Self {
        let stretched = levels.map_or(String::new(), |[low, high]| format!("-{low}-{high}"));
        let rounded = match precision {
            Precision::F32 => String::new(),
            other => format!("-{other}"),
        };
        let name = format!(
            "v{FORMAT}-{:08x}-{width}{stretched}{rounded}",
            backbone.crc32()
        );
        Self {
            folder: data_dir.path().join("features").join(name),
            width,
            own: None,
            has_failed: false,
        }
    }

    /// Hands `each` every whole record whose key is `wanted`.
    pub fn read(
        &self,
        wanted: impl Fn(&ContentKey) -> bool,
        mut each: impl FnMut(&ContentKey, &[f32]),
    ) {
        let mut key = ContentKey::default();
        let mut values = vec![0f32; self.width];
        let mut stored = [0; 4];
        let mut read = |path: PathBuf| -> io::Result<()> {
            let mut file = BufReader::new(File::open(path)?);
            loop {
                file.read_exact(&mut key)?;
                if !wanted(&key) {
                    file.seek_relative((size_of_val(&values[..]) + stored.len()) as i64)?;
                    continue;
                }
                file.read_exact(bytemuck::cast_slice_mut(&mut values))?;
                file.read_exact(&mut stored)?;
                if stored == checksum(&key, &values) {
                    each(&key, &values);
                }
            }
        };
        // What can't be read is made again.
        fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|entry| _ = read(entry.path()));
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
        written.map_err(Error::write(&self.folder))
    }
}

fn checksum(key: &ContentKey, values: &[f32]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(bytemuck::cast_slice(values));
    hasher.finalize().to_le_bytes()
}
