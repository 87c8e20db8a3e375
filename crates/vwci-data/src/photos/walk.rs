//! Finding the image files under a folder.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::{Error, Result, picture};

/// What systems leave in folders, besides names that start with a dot.
const JUNK: [&str; 8] = [
    "__MACOSX",
    "Thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "Icon\r",
    "@eaDir",
    "$RECYCLE.BIN",
    "System Volume Information",
];

/// Every image file in `folder` and below it, sorted by path.
///
/// A file is an image by its extension or its first bytes. Formats that can't be read and broken links
/// are included, so that reading them says what is wrong. Hidden names, `Thumbs.db`, `__MACOSX` and
/// the like are passed over. Each link is followed once, unless it leads back to where it is.
pub fn image_files(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(Tree::read(folder)?.images)
}

/// What is under a folder, junk aside. Each list is sorted.
#[derive(Default)]
pub(super) struct Tree {
    pub images: Vec<PathBuf>,
    pub other_files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
    pub loops: Vec<PathBuf>,
}

impl Tree {
    pub fn read(root: &Path) -> Result<Self> {
        root.read_dir().map_err(Error::io(root))?;
        let mut tree = Self::default();
        let walk = WalkDir::new(root).follow_links(true).min_depth(1);
        let mut walk = (walk.sort_by_file_name().into_iter())
            .filter_entry(|entry| !is_junk(entry.file_name()));
        let mut followed = HashSet::new();
        while let Some(entry) = walk.next() {
            let (list, path) = match entry {
                Ok(entry) if is_link_to_folder(&entry) && !may_follow(&entry, &mut followed) => {
                    walk.skip_current_dir();
                    (&mut tree.loops, entry.into_path())
                }
                Ok(entry) if entry.file_type().is_dir() => (&mut tree.folders, entry.into_path()),
                Ok(entry) if entry.file_type().is_file() && picture::is_image(entry.path()) => {
                    (&mut tree.images, entry.into_path())
                }
                Ok(entry) => (&mut tree.other_files, entry.into_path()),
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    if path != root && path.file_name().is_some_and(is_junk) {
                        continue;
                    } else if error.loop_ancestor().is_some() {
                        (&mut tree.loops, path)
                    } else if path.is_symlink() && !path.exists() {
                        (&mut tree.images, path)
                    } else {
                        let cause = error.into_io_error();
                        let cause = cause.unwrap_or_else(|| io::ErrorKind::Other.into());
                        return Err(Error::Io { path, cause });
                    }
                }
            };
            list.push(path);
        }
        tree.images.sort();
        tree.other_files.sort();
        tree.folders.sort();
        tree.loops.sort();
        Ok(tree)
    }
}

fn is_link_to_folder(entry: &DirEntry) -> bool {
    entry.path_is_symlink() && entry.file_type().is_dir()
}

/// Folders that link to each other have more routes through them than could ever be walked.
fn may_follow(entry: &DirEntry, followed: &mut HashSet<PathBuf>) -> bool {
    let link = entry.path();
    let Some(folder) = link.parent().and_then(|folder| folder.canonicalize().ok()) else {
        return true;
    };
    followed.insert(folder.join(entry.file_name()))
        && (entry.depth() == 1 || !leads_to(link, &folder))
}

/// Whether `link`, or any link beyond it, reaches `folder` or one above that. Links that point
/// straight up are never followed, so they don't count.
fn leads_to(link: &Path, folder: &Path) -> bool {
    let mut waiting = vec![link.to_owned()];
    let mut seen = HashSet::new();
    while let Some(link) = waiting.pop() {
        let Some(target) = link.canonicalize().ok().filter(|target| target.is_dir()) else {
            continue;
        };
        if !seen.is_empty() && link.starts_with(&target) {
            continue;
        } else if folder.starts_with(&target) {
            return true;
        } else if seen.insert(target.clone()) {
            let inside = WalkDir::new(target).min_depth(1).into_iter();
            let inside = inside
                .filter_entry(|entry| !is_junk(entry.file_name()))
                .flatten();
            waiting.extend(
                inside
                    .filter(DirEntry::path_is_symlink)
                    .map(DirEntry::into_path),
            );
        }
    }
    false
}

pub(super) fn is_junk(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
        || JUNK.iter().any(|junk| name.eq_ignore_ascii_case(junk))
}
