//! Keeping two writers out of one folder.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::{Error, Result};

/// The operating system's lock on the folder's `.lock`, which ends with the process however that ends.
pub struct Lock {
    path: PathBuf,
    file: Handle,
}

impl Lock {
    /// Creates the folder if need be, and locks it.
    pub fn acquire(folder: &Path) -> Result<Self> {
        Self::acquire_by(folder, File::try_lock)
    }

    fn acquire_by(folder: &Path, lock: fn(&File) -> Result<(), TryLockError>) -> Result<Self> {
        fs::create_dir_all(folder).map_err(Error::io("create the folder", folder))?;
        let path = folder.join(".lock");
        let opened = File::options().create(true).append(true).open(&path);
        let file = opened
            .and_then(Handle::from_file)
            .map_err(Error::io("write", &path))?;
        match lock(file.as_file()) {
            // Some cluster file systems have no locks, such as Lustre by default.
            Err(TryLockError::Error(_)) => Ok(Self { path, file }),
            // The last holder may have removed the file since it was opened.
            Ok(()) if Handle::from_path(&path).is_ok_and(|named| named == file) => {
                // What a killed process left is now known to be nobody's.
                let _ = vwci_files::remove_partial_files(folder);
                Ok(Self { path, file })
            }
            _ => Err(Error::Locked {
                folder: folder.into(),
            }),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Ours is never written to, so one with contents is someone else's.
        if self
            .file
            .as_file()
            .metadata()
            .is_ok_and(|found| found.len() == 0)
        {
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;

    use super::*;

    #[test]
    fn only_a_lock_that_another_holds_is_an_obstacle() {
        let folder = tempfile::tempdir().unwrap();
        let unsupported = |_: &File| Err(TryLockError::Error(ErrorKind::Unsupported.into()));
        assert!(Lock::acquire_by(folder.path(), unsupported).is_ok());
        let _held = Lock::acquire(folder.path()).unwrap();
        assert!(matches!(
            Lock::acquire(folder.path()),
            Err(Error::Locked { .. })
        ));
    }

    #[test]
    fn only_our_own_file_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(".lock");
        drop(Lock::acquire(folder.path()).unwrap());
        assert!(!path.exists());
        fs::write(&path, "mine").unwrap();
        drop(Lock::acquire(folder.path()).unwrap());
        assert_eq!(fs::read_to_string(path).unwrap(), "mine");
    }
}
