//! A user's own images: class folders or a table of paths, decoded into a mapped cache.

mod cache;
mod copies;
mod folders;
mod listing;
mod progress;
mod split;
mod table;
mod walk;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::listing::Entry;
pub use self::listing::{Listing, Photo, Split};
pub use self::progress::Progress;
use self::progress::{Observer, warn_through};
pub use self::walk::image_files;
use crate::picture::{Levels, narrow_range};
use crate::store::{Cache, Store};
use crate::{DataDir, DataSet, Error, Framing, ImageSet, Result};

/// Labelled image files of any size, in `PATH/{train,val,test}/CLASS/`, in `PATH/CLASS/`, or listed
/// in a CSV. Sets that aren't given are split from the training images, 70/10/20 if both are missing.
///
/// ```no_run
/// use vwci_data::{DataDir, Photos};
///
/// let data = Photos::new("flowers", 128).load(&DataDir::resolve(None)?)?;
/// println!("{:?}", data.train.class_names());
/// # Ok::<(), vwci_data::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Photos {
    path: PathBuf,
    side: usize,
    crop_fraction: f64,
    val_fraction: Option<f64>,
    skip_unreadable: bool,
    roles: table::Roles,
    keep_copies_together: bool,
    /// `None` until they are fixed.
    levels: Option<Option<Levels>>,
}

impl Photos {
    /// The images in a folder or a CSV, for a network that takes `side` × `side` RGB.
    pub fn new(path: impl Into<PathBuf>, side: usize) -> Self {
        Self {
            path: path.into(),
            side,
            crop_fraction: 1.0,
            val_fraction: None,
            skip_unreadable: false,
            roles: table::Roles::default(),
            keep_copies_together: true,
            levels: None,
        }
    }

    /// The share of a picture's shorter side that its centre crop covers. Default: 1.
    pub fn crop_fraction(mut self, fraction: f64) -> Self {
        self.crop_fraction = fraction;
        self
    }

    /// The share of the training images to hold out, where no validation images are given.
    /// Default: an eighth, which is a tenth of all images once a fifth is the test set.
    pub fn val_fraction(mut self, fraction: impl Into<Option<f64>>) -> Self {
        self.val_fraction = fraction.into();
        self
    }

    /// Whether to go on without images that can't be read. Default: no.
    pub fn skip_unreadable(mut self, skip: bool) -> Self {
        self.skip_unreadable = skip;
        self
    }

    /// The column of a table that names the files: a heading, or a number from 1. Default: the one
    /// whose files exist.
    pub fn file_column(mut self, column: impl Into<Option<String>>) -> Self {
        self.roles.file = column.into();
        self
    }

    /// The column of a table that holds the classes. Default: found by its heading or its values.
    pub fn label_column(mut self, column: impl Into<Option<String>>) -> Self {
        self.roles.label = column.into();
        self
    }

    /// The column of a table that says `train`, `val` or `test`; `"none"` takes no column.
    /// Default: found by its heading or its values.
    pub fn split_column(mut self, column: impl Into<Option<String>>) -> Self {
        self.roles.split = column.into();
        self
    }

    /// Whether photos with the same pixels go into the same set. Default: yes.
    pub fn keep_copies_together(mut self, together: bool) -> Self {
        self.keep_copies_together = together;
        self
    }

    /// Fixes the 16-bit values that become 0 and 255; `None` is the whole range. Default: the range
    /// that the photos use, if it is narrow.
    pub fn levels(mut self, levels: Option<[u16; 2]>) -> Self {
        self.levels = Some(levels);
        self
    }

    /// What makes a new picture look as a test image does. Add the [`DataSet::levels`] that loading finds.
    pub fn framing(&self) -> Framing {
        Framing::centre_crop(self.side, self.crop_fraction).levels(self.levels.flatten())
    }

    /// Lists, decodes and splits the images. The cache is kept in `data_dir`.
    pub fn load(&self, data_dir: &DataDir) -> Result<DataSet> {
        self.load_with(data_dir, |_| ControlFlow::Continue(()))
    }

    /// Loads, telling `observer` how it goes. If that answers [`Progress::Working`] with `Break`,
    /// the images decoded so far are saved, and it ends with [`Error::Stopped`].
    pub fn load_with(
        &self,
        data_dir: &DataDir,
        mut observer: impl FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<DataSet> {
        self.load_observed(data_dir, &mut observer)
    }

    fn load_observed(&self, data_dir: &DataDir, observer: &mut Observer<'_>) -> Result<DataSet> {
        self.framing().check()?;
        if let Some(fraction) = self.val_fraction.filter(|x| !(0.0..1.0).contains(x)) {
            return Err(Error::Invalid(format!(
                "the validation fraction is {fraction}; it must be at least 0 and below 1"
            )));
        }
        let Listing { classes, photos } = self.list(observer)?;
        let (cache, outcomes, levels) = self.decode(&photos, data_dir, observer)?;
        let (mut photos, records) = self.keep_readable(photos, outcomes, observer)?;
        let warn = &mut warn_through(observer);
        let copies = copies::groups(records.iter().map(|&record| cache.summary(record).digest));
        let together = if self.keep_copies_together {
            &copies[..]
        } else {
            &[]
        };
        split::complete(&mut photos, &classes, together, self.val_fraction, warn)
            .map_err(|problem| Error::format(&self.path, problem))?;
        copies::warn_of(&copies, &photos, warn);

        let mut files = vec![PathBuf::new(); cache.len()];
        for (photo, &record) in photos.iter().zip(&records) {
            files[record].clone_from(&photo.path);
        }
        let store = Arc::new(Store::Cache(cache, files));
        let set = |split: Split| {
            let rows = photos.iter().zip(&records);
            let (indices, labels) = (rows.filter(|(photo, _)| photo.split == split))
                .map(|(photo, &record)| (record, photo.label))
                .unzip();
            let shape = self.framing().shape();
            ImageSet::view(shape, store.clone(), indices, labels, classes.clone())
        };
        let mut data = DataSet::new(set(Split::Train)?, set(Split::Test)?)?;
        data.levels = levels;
        if photos.iter().any(|photo| photo.split == Split::Validation) {
            return data.with_validation(set(Split::Validation)?);
        }
        Ok(data)
    }

    /// Decodes the photos, and does so once more if that shows that their levels need stretching.
    fn decode(
        &self,
        photos: &[Photo],
        data_dir: &DataDir,
        observer: &mut Observer<'_>,
    ) -> Result<(Cache, cache::Outcomes, Option<Levels>)> {
        let files: Vec<&Path> = photos.iter().map(|photo| &*photo.path).collect();
        let request = |levels| cache::Request {
            source: &self.path,
            files: &files,
            side: self.side,
            crop_fraction: self.crop_fraction,
            levels,
        };
        let fixed = self.levels.flatten();
        let (cache, outcomes) = cache::load(request(fixed), data_dir, observer)?;
        let used = (0..cache.len()).filter_map(|record| cache.summary(record).levels);
        let Some([low, high]) = narrow_range(used).filter(|_| self.levels.is_none()) else {
            return Ok((cache, outcomes, fixed));
        };
        warn_through(observer)(format!(
            "the 16-bit photos use only the values from {low} to {high} of 65535, so that range is stretched \
             from black to white"
        ));
        let (cache, outcomes) = cache::load(request(Some([low, high])), data_dir, observer)?;
        Ok((cache, outcomes, Some([low, high])))
    }

    /// Lists the photos that a finished model is to be scored on, each with its place among `classes`,
    /// without decoding them. If some are marked as the test set, it lists only those.
    pub fn labelled_files(
        &self,
        classes: &[String],
        mut observer: impl FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Vec<(PathBuf, u32)>> {
        let mut entries = self.entries(&mut observer)?;
        if entries.iter().any(|entry| entry.split == Split::Test) {
            let _ = observer(Progress::Note("took only the test photos"));
            entries.retain(|entry| entry.split == Split::Test);
        }
        let listing = Listing::new(entries, Some(classes), &mut warn_through(&mut observer));
        let photos = listing
            .map_err(|problem| Error::format(&self.path, problem))?
            .photos;
        Ok(photos
            .into_iter()
            .map(|photo| (photo.path, photo.label))
            .collect())
    }

    /// Lists the photos as they are given, without decoding them or holding any out.
    pub fn files(
        &self,
        mut observer: impl FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Listing> {
        self.list(&mut observer)
    }

    fn list(&self, observer: &mut Observer<'_>) -> Result<Listing> {
        Listing::new(self.entries(observer)?, None, &mut warn_through(observer))
            .map_err(|problem| Error::format(&self.path, problem))
    }

    fn entries(&self, observer: &mut Observer<'_>) -> Result<Vec<Entry>> {
        if !self.path.try_exists().map_err(Error::io(&self.path))? {
            return Err(Error::unknown_source(self.path.display()));
        }
        if !self.path.is_dir() {
            return self.table_entries(&self.path, None, observer);
        }
        let tree = walk::Tree::read(&self.path)?;
        let Some(sets) = folders::tables_of_sets(&self.path, &tree) else {
            return folders::list(&self.path, &tree, &mut warn_through(observer));
        };
        let mut entries = Vec::new();
        for set in sets {
            match set.table {
                Some(table) => {
                    entries.extend(self.table_entries(table, Some(set.split), observer)?)
                }
                None => warn_through(observer)(format!(
                    "{:?} has no single table of labels, so its photos are left out",
                    set.folder
                )),
            }
        }
        Ok(entries)
    }

    fn table_entries(
        &self,
        path: &Path,
        split: Option<Split>,
        observer: &mut Observer<'_>,
    ) -> Result<Vec<Entry>> {
        let (entries, note) = table::list(path, &self.roles, split, &mut warn_through(observer))?;
        let _ = observer(Progress::Note(&note));
        Ok(entries)
    }

    /// The photos that have records, and those records.
    fn keep_readable(
        &self,
        photos: Vec<Photo>,
        outcomes: cache::Outcomes,
        observer: &mut Observer<'_>,
    ) -> Result<(Vec<Photo>, Vec<usize>)> {
        let total = photos.len();
        let mut kept = Vec::new();
        let mut records = Vec::new();
        let mut first = None;
        for (photo, outcome) in photos.into_iter().zip(outcomes) {
            match outcome {
                Ok(record) => {
                    kept.push(photo);
                    records.push(record);
                }
                Err(problem) => {
                    let _ = observer(Progress::Unreadable {
                        path: &photo.path,
                        problem: &problem,
                    });
                    first.get_or_insert((photo.path, problem));
                }
            }
        }
        let count = total - kept.len();
        match first {
            Some((path, problem)) if !self.skip_unreadable => {
                return Err(Error::Unreadable {
                    count,
                    total,
                    path,
                    problem,
                });
            }
            Some(_) => warn_through(observer)(format!(
                "going on without the {count} of {total} photos that can't be read"
            )),
            None => {}
        }
        Ok((kept, records))
    }
}
