use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// The folder that holds downloaded data sets, each in a folder of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataDir(PathBuf);

impl DataDir {
    /// Exactly this folder, which need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// `chosen`, else `VWCI_DATA_DIR`, else `vwci` in the user's cache folder.
    pub fn resolve(chosen: Option<&Path>) -> Result<Self> {
        let from_environment =
            || std::env::var_os("VWCI_DATA_DIR").filter(|value| !value.is_empty());
        (chosen.map(Self::new))
            .or_else(|| from_environment().map(Self::new))
            .or_else(|| Some(Self(dirs::cache_dir()?.join("vwci"))))
            .ok_or_else(|| {
                Error::Invalid(
                    "this user has no cache folder; set --data-dir or VWCI_DATA_DIR".into(),
                )
            })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.0
    }
}
