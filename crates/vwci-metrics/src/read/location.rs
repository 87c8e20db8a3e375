//! `PATH` or `PATH:KEY`.

use std::fs;
use std::path::{Path, PathBuf};

use vwci_files::{Origin, Result};

#[derive(Clone, Debug)]
pub(super) struct Location {
    pub path: PathBuf,
    pub key: Option<String>,
}

impl Location {
    /// Paths and keys may both hold colons, so the longest prefix that is a file wins. `key`
    /// stands in where none is given.
    pub fn parse(given: &Path, key: Option<&str>) -> Result<Self> {
        let text = given.to_str().filter(|_| !given.exists()).unwrap_or("");
        let split = |(at, _)| (Path::new(&text[..at]), &text[at + 1..]);
        let found = text
            .rmatch_indices(':')
            .map(split)
            .find(|(path, _)| path.is_file());
        let (path, own_key) = found.unwrap_or((given, ""));
        let origin = Origin::new(path.display());
        match fs::metadata(path).map_err(|cause| origin.io(cause))? {
            found if found.is_dir() => Err(origin.error("this is a folder; give a file")),
            found if !found.is_file() => {
                Err(origin.error("this is a pipe or a device; give a file"))
            }
            _ => Ok(Self {
                path: path.to_owned(),
                key: Some(own_key)
                    .filter(|key| !key.is_empty())
                    .or(key)
                    .map(str::to_owned),
            }),
        }
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.path == other.path
            || matches!((self.path.canonicalize(), other.path.canonicalize()), (Ok(a), Ok(b)) if a == b)
    }
}
