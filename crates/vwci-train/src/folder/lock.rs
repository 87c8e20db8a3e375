//! Keeping two processes out of one run folder.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// The operating system's lock, which ends with the process however that ends.
pub(crate) struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    /// Creates the folder if need be, and locks it.
    pub fn acquire(folder: &Path) -> Result<Self> {
        Self::acquire_by(folder, File::try_lock)
    }

    fn acquire_by(folder: &Path, lock: fn(&File) -> Result<(), TryLockError>) -> Result<Self> {
        fs::create_dir_all(folder).map_err(Error::io("create the folder", folder))?;
        let path = folder.join(".lock");
        let file = File::create(&path).map_err(Error::io("write", &path))?;
        match lock(&file) {
            Err(TryLockError::WouldBlock) => Err(Error::Locked {
                folder: folder.into(),
            }),
            // Some cluster file systems have no locks, such as Lustre by default.
            Err(TryLockError::Error(_)) => Ok(Self { path, _file: file }),
            Ok(()) => {
                // What a killed process left is now known to be nobody's.
                let _ = vwci_files::remove_partial_files(folder);
                Ok(Self { path, _file: file })
            }
        }
    }

    /// Only for a finished run: while there is work to do, all must lock the very same file.
    pub fn remove(self) {
        let _ = fs::remove_file(&self.path);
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
}
