//! A finished run's own images, read again.

use std::ops::ControlFlow;
use std::path::PathBuf;

use rayon::prelude::*;
use vwci_data::{DataDir, ImageSet, Source, Split};

use super::data::Data;
use super::photo_list::PhotoList;
use super::settings::DataSettings;
use crate::folder::{Model, OwnPhotos, Role, RunFolder};
use crate::{Error, Result, memory};

impl RunFolder {
    /// Reads the run's images again, at the model's size. They must not have changed.
    pub fn images(&self, split: Split, data_dir: &DataDir) -> Result<ImageSet> {
        match self.manifest().model {
            Model::Network(_) => self.images_of_recipe(split, data_dir),
            Model::Probe(_) => self.listed_photos(split),
        }
    }

    fn images_of_recipe(&self, split: Split, data_dir: &DataDir) -> Result<ImageSet> {
        let settings = self.data_settings()?;
        if let Source::Folder(path) = &settings.source
            && path.is_relative()
            && !path.exists()
        {
            return Err(Error::ImagesElsewhere {
                run: self.path().into(),
                data: settings.source.to_string(),
            });
        }
        let normalization = Some(self.preprocessing().normalization.clone());
        let data = Data::load(&settings, data_dir, normalization, |_| {
            ControlFlow::Continue(())
        })?;
        let advice = "undo that, or train again in another folder";
        data.check_unchanged(self.manifest(), self.path(), advice)?;
        match split {
            Split::Train => Ok(data.train),
            Split::Validation => data.validation.ok_or_else(|| self.no_validation()),
            Split::Test => Ok(data.test),
        }
    }

    fn listed_photos(&self, split: Split) -> Result<ImageSet> {
        if split != Split::Test || !self.has_test_rows() || !self.is_on_photos() {
            let what = "stored photos that it wasn't fitted on; give new ones with --data";
            return Err(self.probe_has_no(what));
        }
        let labels = self.labels(split)?.into_iter().map(|label| label as u32);
        self.decode(&self.row_names(split)?.paths(), labels.collect())
    }

    /// The photos that it has seen. Where it stored no digests, they are those in its folder of photos now.
    pub(crate) fn own_photos(&self) -> OwnPhotos {
        let stored = self.stored_contents();
        if let Some(stored) = stored.or_else(|| PhotoList::read(self.path())?.contents) {
            return stored;
        }
        let Some(folder) = self.data_path().filter(|_| self.is_on_photos()) else {
            return OwnPhotos::default();
        };
        let files = vwci_data::image_files(&folder).unwrap_or_default();
        let role = |file: &PathBuf| {
            let set = file
                .strip_prefix(&folder)
                .ok()
                .and_then(|rest| rest.iter().next());
            match set.and_then(|set| Split::named(&set.to_string_lossy())) {
                Some(Split::Test) => Role::Measured,
                _ => Role::Trained,
            }
        };
        let files: Vec<_> = files
            .iter()
            .map(|file| (file.as_path(), role(file)))
            .collect();
        OwnPhotos::of_files(&files)
    }

    /// Labelled files as images of the model's size.
    pub(crate) fn decode(&self, files: &[PathBuf], labels: Vec<u32>) -> Result<ImageSet> {
        let framing = self.preprocessing().framing();
        let size = framing.shape().values();
        // Corrupting them makes a second copy.
        let needed = 2 * size as u64 * files.len() as u64;
        memory::check(
            needed,
            format!("{} decoded photos", files.len()),
            "give fewer",
        )?;
        let mut pixels = vec![0; size * files.len()];
        let images = pixels.par_chunks_mut(size).zip(files);
        images.try_for_each(|(image, file)| {
            framing.read(file).map(|read| image.copy_from_slice(&read))
        })?;
        let names = self.class_names().to_vec();
        Ok(ImageSet::new(framing.shape(), pixels, labels, names)?)
    }

    pub(super) fn data_settings(&self) -> Result<DataSettings> {
        let settings: DataSettings = self.settings("unseen classes")?;
        Ok(settings.like_run(self.manifest(), self.path()))
    }
}
