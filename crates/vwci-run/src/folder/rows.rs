//! `run-fit.json`: the names of a probe's stored rows, their distances and clumps, and digests of its photos.
//! Predicting doesn't read it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::{Deserialize, Serialize};
use vwci_data::Split;

use super::files::{OpenFile, ROWS, write_atomically};
use super::own_photos::OwnPhotos;
use crate::{Error, Result};

const FORMAT: u64 = 2;

#[derive(Serialize, Deserialize)]
pub(super) struct RowsFile {
    format: u64,
    /// The folder or table of photos, from the run's folder. Format 1 has whole paths as names instead.
    pub photos: Option<PathBuf>,
    /// The folder that the names start from, likewise.
    pub photo_folder: Option<PathBuf>,
    held_out: Rows,
    test: Option<Rows>,
    #[serde(default)]
    pub contents: Option<OwnPhotos>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Rows {
    pub names: Vec<String>,
    pub distances: Vec<f32>,
    /// Rows with one number are one piece of evidence. It is empty if all stand alone.
    #[serde(default)]
    pub clumps: Vec<u32>,
}

/// What some stored rows are called.
pub(crate) struct RowNames {
    /// Where the names start from, if they are files.
    pub folder: PathBuf,
    pub names: Vec<String>,
}

impl RowNames {
    /// Each as a path from the working folder.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.names
            .iter()
            .map(|name| self.folder.join(name))
            .collect()
    }
}

impl RowsFile {
    /// With `photos`, the rows' names are files as they were listed from it.
    pub fn new(
        run: &Path,
        photos: Option<&Path>,
        held_out: Rows,
        test: Option<Rows>,
    ) -> Result<Self> {
        let mut file = Self {
            format: FORMAT,
            photos: None,
            photo_folder: None,
            held_out,
            test,
            contents: None,
        };
        let Some(photos) = photos else {
            return Ok(file);
        };
        let listed_from = if photos.is_dir() {
            photos
        } else {
            photos.parent().unwrap_or(Path::new(""))
        };
        let run = real(run)?;
        let folder = real(listed_from)?;
        for rows in file.test.iter_mut().chain([&mut file.held_out]) {
            for name in &mut rows.names {
                let path = Path::new(name);
                let relative = match path.strip_prefix(listed_from) {
                    Ok(rest) if rest.is_relative() => rest.to_owned(),
                    _ => from(&folder, &real(path)?),
                };
                *name = relative.to_string_lossy().into_owned();
            }
        }
        let as_text = |path: PathBuf| PathBuf::from(&*path.to_string_lossy());
        file.photos = Some(as_text(from(&run, &real(photos)?)));
        file.photo_folder = Some(as_text(from(&run, &folder)));
        Ok(file)
    }

    pub fn read(file: &OpenFile) -> Result<Self> {
        file.json(FORMAT)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(ROWS);
        let json = serde_json::to_vec(self).map_err(Error::unwritable(&path))?;
        write_atomically(&path, json)
    }

    /// Without test rows, the held-out ones stand in for them.
    pub fn into_rows(self, split: Split) -> Rows {
        match (split, self.test) {
            (Split::Test, Some(test)) => test,
            _ => self.held_out,
        }
    }
}

fn real(path: &Path) -> Result<PathBuf> {
    fs::canonicalize(Path::new(".").join(path)).map_err(Error::io("find", path))
}

/// The way from `base` to `path`. There is none between two drives.
fn from(base: &Path, path: &Path) -> PathBuf {
    pathdiff::diff_paths(path, base).unwrap_or_else(|| path.to_owned())
}

/// A path that was stored from the folder `run`, as a user would give it from the working folder.
pub(super) fn from_working_folder(run: &Path, stored: &Path) -> PathBuf {
    let path = run.join(stored);
    let Ok(path) = fs::canonicalize(&path) else {
        return path;
    };
    let working = env::current_dir().and_then(fs::canonicalize);
    let below = working
        .ok()
        .and_then(|working| path.strip_prefix(working).ok());
    below.unwrap_or(&path).to_owned()
}
