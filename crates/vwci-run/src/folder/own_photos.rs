//! Knowing a run's own photos again by their contents, wherever they lie.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// No larger image file is decoded, so none is worth hashing.
const MOST_BYTES: u64 = 1 << 30;

/// What tells a file's contents from any others.
pub type ContentKey = [u8; 16];

/// `None` for a file that can't be read, which decoding it will explain.
pub fn content_key(file: &Path) -> Option<ContentKey> {
    fs::metadata(file)
        .ok()
        .filter(|found| found.is_file() && found.len() <= MOST_BYTES)?;
    Sha256::digest(fs::read(file).ok()?).first_chunk().copied()
}

/// The same for a row of features.
pub fn features_key(row: &[f32]) -> ContentKey {
    let bytes: Vec<_> = row.iter().flat_map(|value| value.to_le_bytes()).collect();
    Sha256::digest(bytes)
        .first_chunk()
        .copied()
        .unwrap_or_default()
}

/// The photos, or the rows of features, that a run has seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OwnPhotos {
    trained: BTreeSet<String>,
    measured: BTreeSet<String>,
}

/// What a photo was to a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// The model was trained on it.
    Trained,
    /// It was only predicted.
    Measured,
}

impl OwnPhotos {
    /// Reads each file.
    pub(crate) fn of_files(files: &[(&Path, Role)]) -> Self {
        let keys = files
            .par_iter()
            .filter_map(|&(file, role)| Some((content_key(file)?, role)));
        keys.collect::<Vec<_>>().into_iter().collect()
    }

    pub(crate) fn role(&self, key: ContentKey) -> Option<Role> {
        let key = spell(key);
        if self.trained.contains(&key) {
            return Some(Role::Trained);
        }
        self.measured.contains(&key).then_some(Role::Measured)
    }
}

impl FromIterator<(ContentKey, Role)> for OwnPhotos {
    fn from_iter<I: IntoIterator<Item = (ContentKey, Role)>>(photos: I) -> Self {
        let mut own = Self::default();
        for (key, role) in photos {
            match role {
                Role::Trained => own.trained.insert(spell(key)),
                Role::Measured => own.measured.insert(spell(key)),
            };
        }
        own
    }
}

/// Half of it is enough among any number of photos that a run can have.
fn spell(key: ContentKey) -> String {
    format!("{:016x}", u128::from_be_bytes(key) >> 64)
}
