//! From a table's cell to the file that it names.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;
use vwci_files::spelling;
use walkdir::WalkDir;

use crate::photos::listing::{Split, file_name, split_of};
use crate::photos::progress::some_of;
use crate::photos::walk::is_junk;
use crate::picture::has_image_extension;

/// Enough for `images/train/train/cat/1.jpg`.
const SEARCH_DEPTH: usize = 5;

pub(super) struct Locator<'a> {
    /// The table's folder.
    base: &'a Path,
    /// The photos below it, relative to it, by their names with and without the ending.
    by_name: Option<HashMap<String, Vec<PathBuf>>>,
}

impl<'a> Locator<'a> {
    /// For cells that are paths.
    pub fn of_paths(base: &'a Path) -> Self {
        Self {
            base,
            by_name: None,
        }
    }

    /// For cells that lack the ending, the folder or both.
    pub fn of_names(base: &'a Path) -> Self {
        let root = Path::new(".").join(base);
        let walk = WalkDir::new(&root)
            .follow_links(true)
            .min_depth(1)
            .max_depth(SEARCH_DEPTH);
        let walk = walk
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| !is_junk(entry.file_name()));
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for entry in walk.flatten().filter(|entry| entry.file_type().is_file()) {
            let path = entry.path().strip_prefix(&root).unwrap_or(entry.path());
            if has_image_extension(path) {
                for name in [file_name(path), file_name(&path.with_extension(""))] {
                    by_name.entry(name).or_default().push(path.to_owned());
                }
            }
        }
        Self {
            base,
            by_name: Some(by_name),
        }
    }

    pub fn searches(&self) -> bool {
        self.by_name.is_some()
    }

    pub fn exists(&self, cell: &str) -> bool {
        !self.matches(cell).is_empty() || self.as_path(cell).is_file()
    }

    pub fn names_a_photo(&self, cell: &str) -> bool {
        has_image_extension(Path::new(cell)) || self.exists(cell)
    }

    /// Of several files with the name, the one in the folder of its split and of its class.
    pub fn find(&self, cell: &str, class: &str, split: Split) -> Result<PathBuf, String> {
        let mut files = self.matches(cell);
        let mut prefer = |fits: &dyn Fn(&OsStr) -> bool| {
            let is_inside = |file: &&PathBuf| file.iter().rev().skip(1).any(fits);
            if files.iter().any(is_inside) {
                files.retain(is_inside);
            }
        };
        prefer(&|folder| split_of(folder) == Some(split));
        prefer(&|folder| spelling::label(&folder.to_string_lossy()) == class);
        match files[..] {
            [] => Ok(self.as_path(cell)),
            [file] => Ok(self.base.join(file)),
            _ => Err(format!(
                "names {cell:?}, which could be {}; write whole paths, or move the table into the folder of its photos",
                some_of(files)
            )),
        }
    }

    fn matches(&self, cell: &str) -> Vec<&PathBuf> {
        let cell = PathBuf::from(spelling::label(cell).replace('\\', "/"));
        let named = self
            .by_name
            .as_ref()
            .and_then(|by_name| by_name.get(&file_name(&cell)));
        let folder = cell.parent().unwrap_or(&cell);
        let folder = folder.strip_prefix(".").unwrap_or(folder);
        let is_in_folder =
            |file: &&PathBuf| file.parent().is_some_and(|found| found.ends_with(folder));
        let named = named.into_iter().flatten();
        let inside: Vec<_> = named.clone().filter(is_in_folder).collect();
        if !inside.is_empty() {
            return inside;
        }
        // A path of another machine ends with the file's own, or else shares the most with it.
        let shared = |file: &PathBuf| {
            let folders = file.iter().rev().skip(1).zip(folder.iter().rev());
            folders.take_while(|(ours, theirs)| ours == theirs).count()
        };
        let is_foreign =
            cell.has_root() || cell.starts_with("..") || cell.to_string_lossy().contains(":/");
        let most = named.clone().map(shared).max();
        let is_end = |file: &&PathBuf| shared(file) + 1 == file.iter().count();
        named
            .filter(|file| Some(shared(file)) == most && (is_foreign || is_end(file)))
            .collect()
    }

    /// The cell may have been written on a system with other slashes or accents.
    fn as_path(&self, cell: &str) -> PathBuf {
        let as_written = self.base.join(cell);
        if (cell.is_ascii() && !cell.contains('\\')) || as_written.exists() {
            return as_written;
        }
        let slashed = cell.replace('\\', "/");
        let spellings = [
            slashed.clone(),
            slashed.nfc().collect(),
            slashed.nfd().collect(),
        ];
        let mut paths = spellings
            .into_iter()
            .map(|spelling| self.base.join(spelling));
        paths
            .find(|path| path.exists())
            .unwrap_or_else(|| self.base.join(slashed))
    }
}
