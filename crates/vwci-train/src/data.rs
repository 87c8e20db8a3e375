//! The rows that a recipe asks for, and the order in which steps visit them.

use std::path::Path;

use candle_core::{Device, Tensor};
use vwci_data::{Batch, DataDir, DataSet, ImageSet, Normalization, Shape, epoch_order};

use crate::data_settings::{DataSettings, Kind};
use crate::folder::manifest::{DataStamp, Manifest};
use crate::photo_list::{PHOTO_LIST, PhotoList};
use crate::training::Observer;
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
                crate::memory::check_images(images.len(), side, shape.channels)?;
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

/// The rows of each step. Every batch is full: the last of a round through the rows is topped up with its first,
/// since batch norm's statistics over a few leftover rows would be noise, and over one undefined.
pub(crate) struct Order {
    rows: usize,
    seed: u64,
    pub batch: usize,
    pub steps_per_epoch: usize,
    steps_per_round: usize,
    round: Option<usize>,
    shuffled: Vec<usize>,
}

impl Order {
    pub fn new(rows: usize, batch: usize, repeats: usize, seed: u64) -> Self {
        let batch = batch.min(rows);
        let steps_per_round = rows.div_ceil(batch);
        Self {
            rows,
            seed,
            batch,
            steps_per_epoch: steps_per_round * repeats,
            steps_per_round,
            round: None,
            shuffled: Vec::new(),
        }
    }

    pub fn rows(&mut self, step: usize) -> &[usize] {
        let round = step / self.steps_per_round;
        if self.round.replace(round) != Some(round) {
            self.shuffled = epoch_order(self.rows, self.seed, round as u64);
            self.shuffled.extend_from_within(..self.batch);
        }
        &self.shuffled[step % self.steps_per_round * self.batch..][..self.batch]
    }
}

/// The images as batch × channels × height × width, without a copy, and their labels.
pub(crate) fn to_tensor(batch: Batch) -> Result<(Tensor, Vec<u32>)> {
    let dims = batch.dims();
    let images = Tensor::from_vec(batch.pixels, &dims, &Device::Cpu)?;
    Ok((images.permute((0, 3, 1, 2))?, batch.labels))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_repeat_has_the_rows_of_a_further_epoch() {
        let [mut once, mut thrice] = [1, 3].map(|repeats| Order::new(9, 4, repeats, 0));
        assert_eq!(thrice.steps_per_epoch, 9);
        for step in 0..20 {
            assert_eq!(once.rows(step), thrice.rows(step));
        }
    }

    #[test]
    fn an_epoch_visits_every_row_in_full_batches_of_distinct_rows() {
        for (rows, batch, want_batch, want_steps) in [(9, 4, 4, 3), (8, 4, 4, 2), (3, 64, 3, 1)] {
            let mut order = Order::new(rows, batch, 1, 0);
            assert_eq!(order.steps_per_epoch, want_steps);
            let mut seen = BTreeSet::new();
            for step in want_steps..2 * want_steps {
                let batch: BTreeSet<usize> = order.rows(step).iter().copied().collect();
                assert_eq!(batch.len(), want_batch);
                seen.extend(batch);
            }
            assert!(seen.into_iter().eq(0..rows));
        }
    }

    #[test]
    fn each_epoch_has_its_own_order() {
        let mut order = Order::new(50, 50, 1, 0);
        let first = order.rows(0).to_vec();
        assert_ne!(order.rows(1), first);
        assert_eq!(order.rows(0), first);
    }
}
