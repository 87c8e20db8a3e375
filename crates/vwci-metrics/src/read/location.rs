//! `PATH` or `PATH:KEY`.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub(super) struct Location {
    pub path: PathBuf,
    pub key: Option<String>,
}

impl Location {
    /// `key` stands in where none is given.
    pub fn parse(given: &Path, key: Option<&str>) -> Self {
        let (path, own_key) = given
            .to_str()
            .map_or((given.to_owned(), None), vwci_files::locate);
        let key = own_key.or(key).map(str::to_owned);
        Self { path, key }
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.path == other.path
            || matches!((self.path.canonicalize(), other.path.canonicalize()), (Ok(a), Ok(b)) if a == b)
    }
}
