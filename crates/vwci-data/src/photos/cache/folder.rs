//! The folder that holds one source's cache files, a file for each geometry.

use std::cmp::Reverse;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::DataDir;

/// Enough to compare a few image sizes without decoding again.
const FILES_KEPT: usize = 3;
const EXTENSION: &str = "images";

pub(super) struct Folder(pub PathBuf);

impl Folder {
    /// Sources whose names collide only displace each other's files, since keys hold whole paths.
    pub fn of(source: &Path, data_dir: &DataDir) -> Self {
        let source = source.canonicalize().unwrap_or_else(|_| source.to_owned());
        let name = source.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name
            .chars()
            .filter(|c| c.is_alphanumeric())
            .take(40)
            .collect();
        let hash = crc32fast::hash(source.as_os_str().as_encoded_bytes());
        Self(
            data_dir
                .path()
                .join("decoded")
                .join(format!("{name}-{hash:08x}")),
        )
    }

    pub fn file(&self, geometry: &str) -> PathBuf {
        self.0.join(format!("{geometry}.{EXTENSION}"))
    }

    /// Keeps other writers out until the file is dropped, and removes what a killed one left.
    pub fn lock(&self, before_waiting: impl FnOnce()) -> io::Result<File> {
        fs::create_dir_all(&self.0)?;
        let file = File::create(self.0.join("lock"))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                before_waiting();
                file.lock()?;
            }
            // Some network file systems have no locks, so a partial file may be in use.
            Err(TryLockError::Error(_)) => return Ok(file),
        }
        vwci_files::remove_partial_files(&self.0)?;
        Ok(file)
    }

    /// Removes all but the newest files, and never that of `geometry`.
    pub fn prune(&self, geometry: &str) -> io::Result<()> {
        let paths = fs::read_dir(&self.0)?.flatten().map(|entry| entry.path());
        let mut others: Vec<_> = paths
            .filter(|path| path.extension().is_some_and(|found| found == EXTENSION))
            .filter(|path| *path != self.file(geometry))
            .collect();
        others.sort_by_cached_key(|path| Reverse(path.metadata().and_then(|m| m.modified()).ok()));
        for path in others.iter().skip(FILES_KEPT - 1) {
            let _ = fs::remove_file(path);
        }
        Ok(())
    }
}
