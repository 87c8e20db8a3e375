//! The current version of a folder's files, and making another current in one step.
//!
//! A new version is written into a draft folder. Renaming that to [`NEXT`] makes it current. Its files
//! then move up beside the user's own, where other programs expect them, and until each has moved,
//! readers find it in `NEXT`. The next writer finishes the moving if this one is killed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::files::{MANIFEST, OpenFile, ROWS};
use super::manifest::Manifest;
use crate::{Error, Result};

pub(super) const DRAFT: &str = ".vwci-draft";
const NEXT: &str = ".vwci-next";

/// Whether `folder` is a run, finished or not.
pub(crate) fn is_run(folder: &Path) -> bool {
    let places = [folder.join(NEXT), folder.to_owned()];
    places.iter().any(|place| place.join(MANIFEST).is_file())
}

/// One version of a run: its manifest, and those of its files that exist.
#[derive(Debug)]
pub(super) struct Contents {
    pub manifest: Manifest,
    pub manifest_text: String,
    pub files: BTreeMap<String, OpenFile>,
}

impl Contents {
    /// `None` if the folder has no manifest.
    pub fn current(folder: &Path) -> Result<Option<Self>> {
        Self::open(folder, &[folder.join(NEXT), folder.to_owned()])
    }

    /// The version that is not current yet.
    pub fn draft(folder: &Path) -> Result<Option<Self>> {
        Self::open(folder, &[folder.join(DRAFT)])
    }

    /// Takes each file from the first of the `places` that has it.
    fn open(folder: &Path, places: &[PathBuf]) -> Result<Option<Self>> {
        let open = |name: &str| open_first(folder, places, name);
        let manifest_text = || open(MANIFEST)?.map(|file| file.text()).transpose();
        let with_files = |text: &String| {
            let manifest = Manifest::parse(&folder.join(MANIFEST), text, open)?;
            let mut files = BTreeMap::new();
            for name in manifest.files() {
                files.extend(open(&name)?.map(|file| (name, file)));
            }
            Ok(Self {
                manifest,
                manifest_text: text.clone(),
                files,
            })
        };
        let mut text = manifest_text()?;
        loop {
            let contents = text.as_ref().map(with_files).transpose();
            // If another version became current meanwhile, the files may be of both.
            let text_now = manifest_text()?;
            if text_now == text {
                return contents;
            }
            text = text_now;
        }
    }
}

impl Manifest {
    /// The manifest of a run, finished or not. `None` if the folder has none.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        Ok(Contents::current(folder)?.map(|contents| contents.manifest))
    }
}

fn open_first(folder: &Path, places: &[PathBuf], name: &str) -> Result<Option<OpenFile>> {
    let path = folder.join(name);
    for place in places {
        match File::open(place.join(name)) {
            Ok(file) => return Ok(Some(OpenFile::new(path, file))),
            Err(error) if is_absent(&error) => {}
            Err(error) => return Err(Error::io("read", &path)(error)),
        }
    }
    Ok(None)
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Treats a file that is gone already as done.
pub(super) fn unless_absent(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if is_absent(&error) => Ok(()),
        other => other,
    }
}

/// Makes the draft current. The caller holds the folder's lock.
pub(super) fn commit(folder: &Path) -> Result<()> {
    let next = folder.join(NEXT);
    fs::rename(folder.join(DRAFT), &next).map_err(Error::io("write", &next))?;
    sync(folder);
    settle(folder)
}

/// Moves the files of the current version up, if any are left to move. The caller holds the lock.
pub(super) fn settle(folder: &Path) -> Result<()> {
    let next = folder.join(NEXT);
    if next.join(MANIFEST).exists() {
        let names = Manifest::read(folder)?.map(|new| new.files());
        let names = names.unwrap_or_default();
        // Once this file has moved, the old version has no description left, and needs none.
        if next.join(ROWS).exists() {
            remove_all_but(folder, &names)?;
        }
        for name in &names {
            if name == MANIFEST {
                sync(folder);
            }
            let path = folder.join(name);
            unless_absent(fs::rename(next.join(name), &path)).map_err(Error::io("write", &path))?;
        }
    }
    unless_absent(fs::remove_dir_all(&next)).map_err(Error::io("remove", &next))
}

/// Removes the files of the old version that the new one has nothing in place of.
fn remove_all_but(folder: &Path, kept: &[String]) -> Result<()> {
    let old = Contents::open(folder, &[folder.to_owned()])?;
    for name in old.map(|old| old.manifest.files()).unwrap_or_default() {
        if !kept.contains(&name) {
            let path = folder.join(name);
            unless_absent(fs::remove_file(&path)).map_err(Error::io("remove", &path))?;
        }
    }
    Ok(())
}

/// Keeps the order of the steps through a power cut. Not every system can sync a folder.
fn sync(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}
