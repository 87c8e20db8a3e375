//! The rows that a recipe asks for.

use std::path::Path;

use vwci_data::{DataDir, DataSet, ImageSet, Normalization, Shape};

use super::data_settings::{DataSettings, Kind};
use super::photo_list::{PHOTO_LIST, PhotoList};
use crate::event::Observer;
use crate::folder::manifest::{DataStamp, Manifest};
use crate::{Error, Event, Preprocessing, Result};

pub(crate) struct Data {
    pub train: ImageSet,
    pub validation: Option<ImageSet>,
    pub test: ImageSet,
    pub normalization: Normalization,
    kind: Kind,
    /// All of the photos, before any subset.
    whole: Option<DataSet>,
    /// Before any resizing.
    source_shape: Shape,
}

impl Data {
    /// Without a `normalization` that suits the images, one is fitted to them.
    pub fn load(
        settings: &DataSettings,
        data_dir: &DataDir,
        normalization: Option<Normalization>,
        observer: &mut Observer<'_>,
    ) -> Result<Self> {
        let mut all = load_whole(settings, data_dir, observer)?;
        let source_shape = all.train.shape();
        // A benchmark set would stay in memory.
        let whole = matches!(settings.kind, Kind::Photos { .. }).then(|| all.clone());
        if let Some(classes) = settings.classes {
            all = all.keep_classes(classes)?;
        }
        let DataSet {
            train,
            mut validation,
            test,
            ..
        } = all;
        let prepare = |key, mut images: ImageSet, size: Option<usize>| -> Result<ImageSet> {
            if let Some(size) = size {
                if size > images.len() {
                    let expected = format!("at most the {} images that there are", images.len());
                    return Err(Error::setting(key, &size, expected));
                }
                images = images.stratified(size)?;
            }
            let (side, shape) = (settings.image_size, images.shape());
            if (shape.height, shape.width) != (side, side) {
                super::memory::check_images(images.len(), side, shape.channels)?;
                images = images.resize(side, side)?;
            }
            Ok(images)
        };
        let mut train = prepare("train-size", train, settings.train_size)?;
        let test = prepare("test-size", test, settings.test_size)?;
        if let Kind::Benchmark { val_fraction } = settings.kind
            && val_fraction > 0.0
        {
            let (rest, held_out) = train.split_validation(val_fraction)?;
            (train, validation) = (rest, Some(held_out));
        }
        if train.len() < 2 {
            let expected = "at least 2, for batch norm's statistics";
            return Err(Error::setting(
                "the number of training rows",
                &train.len(),
                expected,
            ));
        }
        if let Kind::Photos { .. } = settings.kind {
            let _ = observer(Event::Loaded {
                train: &train,
                validation: validation.as_ref(),
                test: &test,
            });
        }
        let normalization = normalization
            .and_then(|expected| for_channels(expected, train.shape().channels))
            .unwrap_or_else(|| Normalization::fit(&train));
        Ok(Self {
            train,
            validation,
            test,
            normalization,
            kind: settings.kind.clone(),
            whole,
            source_shape,
        })
    }

    pub fn preprocessing(&self) -> Preprocessing {
        let shape = self.train.shape();
        let Shape { height, width, .. } = self.source_shape;
        let (crop_fraction, source_size) = match self.kind {
            Kind::Benchmark { .. } => (None, Some([height, width])),
            Kind::Photos { crop_fraction, .. } => (Some(crop_fraction), None),
        };
        Preprocessing {
            height: shape.height,
            width: shape.width,
            crop_fraction,
            source_size,
            levels: self.whole.as_ref().and_then(|whole| whole.levels),
            normalization: self.normalization.clone(),
        }
    }

    pub fn photo_list(&self) -> Option<PhotoList> {
        PhotoList::of(self.whole.as_ref()?)
    }

    /// The error for data that is not what the run in `folder` began with.
    pub fn changed_since(&self, stored: &Manifest, folder: &Path, advice: &'static str) -> Error {
        let (was, is) = (&stored.class_names, self.train.class_names());
        let gone = was.iter().find(|name| !is.contains(name));
        let new = is.iter().find(|name| !was.contains(name));
        let listed = || PhotoList::read(folder)?.change_to(&self.photo_list()?);
        let rows = |stamp: &DataStamp| [stamp.train_rows, stamp.val_rows, stamp.test_rows];
        let (rows_then, rows_now) = (rows(&stored.data), rows(&self.stamp()));
        let mut change = match (gone, new) {
            (Some(gone), Some(new)) => format!("the class {gone:?} is gone and {new:?} is new"),
            _ => listed().unwrap_or_else(|| match rows_then == rows_now {
                true => "their pixels or labels differ".to_owned(),
                false => format!("the sizes of the sets were {rows_then:?} and are {rows_now:?}"),
            }),
        };
        if self.whole.is_some() && !folder.join(PHOTO_LIST).exists() {
            change += " (if you changed nothing, the release that began it misread the photos' orientation or folders, and only that release can go on)";
        }
        Error::ImagesChanged {
            what: if self.whole.is_some() {
                "photos"
            } else {
                "images"
            },
            data: stored.recipe.data.clone().unwrap_or_default(),
            folder: folder.into(),
            change,
            advice,
        }
    }

    pub fn stamp(&self) -> DataStamp {
        let mut hasher = crc32fast::Hasher::new();
        for images in [&self.train, &self.test]
            .into_iter()
            .chain(&self.validation)
        {
            images.images().for_each(|image| hasher.update(&image));
            hasher.update(bytemuck::cast_slice(images.labels()));
        }
        DataStamp {
            train_rows: self.train.len(),
            val_rows: self.validation.as_ref().map_or(0, ImageSet::len),
            test_rows: self.test.len(),
            crc32: hasher.finalize(),
        }
    }
}

/// Filters for colour are summed to read grey, so the channels' statistics are averaged.
fn for_channels(expected: Normalization, channels: usize) -> Option<Normalization> {
    let average = |values: &[f32]| vec![values.iter().sum::<f32>() / 3.0];
    match (expected.mean.len(), channels) {
        (3, 1) => Some(Normalization::new(
            average(&expected.mean),
            average(&expected.sd),
        )),
        (found, _) => (found == channels).then_some(expected),
    }
}

impl DataSettings {
    /// Reads photos as the run in `folder` first did. The first release parted identical photos,
    /// and wrote no list of them.
    pub fn like_run(mut self, stored: &Manifest, folder: &Path) -> Self {
        if let Kind::Photos { photos, .. } = &mut self.kind {
            *photos = (photos.clone().levels(stored.preprocessing.levels))
                .keep_copies_together(folder.join(PHOTO_LIST).exists());
        }
        self
    }
}

/// Every class and row, at the size that the source has.
pub(crate) fn load_whole(
    settings: &DataSettings,
    data_dir: &DataDir,
    observer: &mut Observer<'_>,
) -> Result<DataSet> {
    Ok(match &settings.kind {
        Kind::Benchmark { .. } => settings.source.load(data_dir)?,
        Kind::Photos { photos, .. } => {
            photos.load_with(data_dir, |progress| observer(Event::Loading(progress)))?
        }
    })
}
