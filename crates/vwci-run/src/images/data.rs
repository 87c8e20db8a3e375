//! The rows that a recipe asks for.

use std::ops::ControlFlow;
use std::path::Path;

use vwci_data::{DataDir, DataSet, ImageSet, Normalization, Progress, Shape};

use super::photo_list::PhotoList;
use super::settings::{DataSettings, Kind};
use crate::folder::{DataStamp, Manifest, PHOTO_LIST, Preprocessing};
use crate::{Error, Result, memory};

/// A recipe's images, at its network's size.
pub struct Data {
    /// The rows to train on.
    pub train: ImageSet,
    /// The rows to calibrate on.
    pub validation: Option<ImageSet>,
    /// The rows to report on.
    pub test: ImageSet,
    /// What the network expects of them.
    pub normalization: Normalization,
    settings: DataSettings,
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
        observer: impl FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Self> {
        let mut all = settings.load_whole(data_dir, observer)?;
        let source_shape = all.train.shape();
        // A benchmark set would stay in memory.
        let whole = settings.has_photos().then(|| all.clone());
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
            let side = settings.image_size;
            let shape = images.shape();
            if (shape.height, shape.width) != (side, side) {
                let bytes =
                    (images.len() as u64).saturating_mul((side * side * shape.channels) as u64);
                let what = format!("{} images at image-size {side}", images.len());
                memory::check(bytes, what, "lower image-size or train-size")?;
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
            train = rest;
            validation = Some(held_out);
        }
        if train.len() < 2 {
            let expected = "at least 2, for batch norm's statistics";
            return Err(Error::setting(
                "the number of training rows",
                &train.len(),
                expected,
            ));
        }
        let normalization = normalization
            .and_then(|expected| for_channels(expected, train.shape().channels))
            .unwrap_or_else(|| Normalization::fit(&train));
        Ok(Self {
            train,
            validation,
            test,
            normalization,
            settings: settings.clone(),
            whole,
            source_shape,
        })
    }

    /// How a new picture becomes one like them.
    pub fn preprocessing(&self) -> Preprocessing {
        let shape = self.train.shape();
        let Shape { height, width, .. } = self.source_shape;
        let (crop_fraction, source_size) = match self.settings.kind {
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

    /// For photos, saves the list by which [`check_unchanged`](Self::check_unchanged) names a change.
    pub fn write_photo_list(&self, folder: &Path) -> Result<()> {
        self.photo_list().map_or(Ok(()), |list| list.write(folder))
    }

    fn photo_list(&self) -> Option<PhotoList> {
        PhotoList::of(self.whole.as_ref()?, &self.settings.source)
    }

    /// Refuses data that is not what the run in `folder` began with.
    pub fn check_unchanged(
        &self,
        stored: &Manifest,
        folder: &Path,
        advice: &'static str,
    ) -> Result<()> {
        let stamp = self.stamp();
        let was = &stored.class_names;
        let is = self.train.class_names();
        if stamp == stored.data && was == is {
            return Ok(());
        }
        let gone = was.iter().find(|name| !is.contains(name));
        let new = is.iter().find(|name| !was.contains(name));
        let listed = || PhotoList::read(folder)?.change_to(&self.photo_list()?);
        let rows = |stamp: &DataStamp| [stamp.train_rows, stamp.val_rows, stamp.test_rows];
        let rows_then = rows(&stored.data);
        let rows_now = rows(&stamp);
        let mut change = if let Some((gone, new)) = gone.zip(new) {
            format!("the class {gone:?} is gone and {new:?} is new")
        } else if let Some(change) = listed() {
            change
        } else if rows_then == rows_now {
            "their pixels or labels differ".to_owned()
        } else {
            format!("the sizes of the sets were {rows_then:?} and are {rows_now:?}")
        };
        let has_photos = self.settings.has_photos();
        if has_photos && !folder.join(PHOTO_LIST).exists() {
            change += " (if you changed nothing, the release that began it misread the photos' orientation or folders, and only that release can go on)";
        }
        Err(Error::ImagesChanged {
            what: if has_photos { "photos" } else { "images" },
            data: self.settings.source.to_string(),
            folder: folder.into(),
            change,
            advice,
        })
    }

    /// Their sizes and their checksum.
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
