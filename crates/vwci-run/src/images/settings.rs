//! The keys of a recipe that say which images to use, and how to prepare them.

use std::path::Path;

use serde::Deserialize;
use vwci_data::{DataDir, DataSet, Photos, Progress, Source};

use crate::Result;
use crate::folder::{Manifest, PHOTO_LIST};

/// A run's own account of its images, which is read from its recipe.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Keys")]
pub struct DataSettings {
    pub(super) source: Source,
    pub(super) kind: Kind,
    pub(super) classes: Option<usize>,
    pub(super) train_size: Option<usize>,
    pub(super) test_size: Option<usize>,
    pub(super) image_size: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    Benchmark { val_fraction: f64 },
    Photos { photos: Photos, crop_fraction: f64 },
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Keys {
    data: String,
    classes: Option<usize>,
    train_size: Option<usize>,
    test_size: Option<usize>,
    val_fraction: Option<f64>,
    image_size: usize,
    crop_fraction: Option<f64>,
    #[serde(default)]
    skip_unreadable: bool,
    file_column: Option<String>,
    label_column: Option<String>,
    split_column: Option<String>,
}

impl TryFrom<Keys> for DataSettings {
    type Error = vwci_data::Error;

    fn try_from(keys: Keys) -> vwci_data::Result<Self> {
        let source = parse_source(&keys.data)?;
        let kind = match &source {
            Source::Folder(path) if source.is_photos() => {
                let crop_fraction = keys.crop_fraction.unwrap_or(1.0);
                let photos = Photos::new(path, keys.image_size)
                    .crop_fraction(crop_fraction)
                    .val_fraction(keys.val_fraction)
                    .skip_unreadable(keys.skip_unreadable)
                    .file_column(keys.file_column)
                    .label_column(keys.label_column)
                    .split_column(keys.split_column);
                Kind::Photos {
                    photos,
                    crop_fraction,
                }
            }
            _ => Kind::Benchmark {
                val_fraction: keys.val_fraction.unwrap_or(0.0),
            },
        };
        Ok(Self {
            source,
            kind,
            classes: keys.classes,
            train_size: keys.train_size,
            test_size: keys.test_size,
            image_size: keys.image_size,
        })
    }
}

impl DataSettings {
    /// Whether the images are a user's own, and not a benchmark set.
    pub fn has_photos(&self) -> bool {
        matches!(self.kind, Kind::Photos { .. })
    }

    /// Reads photos as the run in `folder` first did. One with no list of its photos parted identical ones.
    #[must_use]
    pub fn like_run(mut self, stored: &Manifest, folder: &Path) -> Self {
        if let Kind::Photos { photos, .. } = &mut self.kind {
            *photos = photos
                .clone()
                .levels(stored.preprocessing.levels)
                .keep_copies_together(folder.join(PHOTO_LIST).exists());
        }
        self
    }

    /// Every class and row, at the size that the source has.
    pub(super) fn load_whole(
        &self,
        data_dir: &DataDir,
        observer: impl FnMut(Progress<'_>) -> std::ops::ControlFlow<()>,
    ) -> Result<DataSet> {
        Ok(match &self.kind {
            Kind::Benchmark { .. } => self.source.load(data_dir)?,
            Kind::Photos { photos, .. } => photos.load_with(data_dir, observer)?,
        })
    }
}

/// `photos/` and `photos` are one source.
pub fn parse_source(name: &str) -> vwci_data::Result<Source> {
    Ok(match name.parse()? {
        Source::Folder(path) => Source::Folder(path.components().collect()),
        named => named,
    })
}
