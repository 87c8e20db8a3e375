//! `run.toml`: what a run is.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::files::{MANIFEST, Version, write_atomically};
use crate::recipe::locate;
use crate::{Error, Preprocessing, Recipe, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Manifest {
    pub format: u64,
    pub written_by: String,
    pub class_names: Vec<String>,
    pub recipe: Recipe,
    pub preprocessing: Preprocessing,
    pub data: DataStamp,
}

/// Enough to notice that the files behind a data set's name have changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct DataStamp {
    pub train_rows: usize,
    pub val_rows: usize,
    pub test_rows: usize,
    pub crc32: u32,
}

impl Manifest {
    /// `None` if the folder has no manifest.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(MANIFEST);
        let text = match fs::read(&path) {
            Ok(bytes) => String::from_utf8(bytes).map_err(Error::damaged(&path))?,
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(Error::io("read", &path)(error)),
        };
        let damaged = |error: toml::de::Error| {
            // A missing key has no line.
            Error::damaged(&path)(match error.message() {
                missing if missing.starts_with("missing field") => missing.to_owned(),
                problem => locate(&text, &error, problem),
            })
        };
        // The version first: a later format may have any other shape.
        toml::from_str::<Version>(&text)
            .map_err(damaged)?
            .check(&path)?;
        toml::from_str(&text).map(Some).map_err(damaged)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(MANIFEST);
        write_atomically(
            &path,
            toml::to_string(self).map_err(Error::unwritable(&path))?,
        )
    }

    /// Refuses a recipe that is not this run's, naming each difference.
    pub fn check_recipe(&self, folder: &Path, wanted: &Recipe) -> Result<()> {
        match self.recipe.difference_from(wanted) {
            None => Ok(()),
            Some(difference) => Err(Error::OtherRun {
                folder: folder.into(),
                difference,
            }),
        }
    }
}
