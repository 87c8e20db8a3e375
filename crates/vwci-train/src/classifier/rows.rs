//! A finished run's own images, read again.

use std::ops::ControlFlow;
use std::path::Path;

use rayon::prelude::*;
use vwci_data::{DataDir, ImageSet};

use crate::folder::Split;
use crate::run::{Data, DataKind, DataSettings};
use crate::{Error, Result, RunFolder};

/// A part of a run's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rows {
    /// Those that it was fitted on, without augmentation.
    Train,
    /// Those held out of training.
    Validation,
    /// Those that it is reported on.
    Test,
}

impl Rows {
    /// What messages call one of them.
    pub(super) fn noun(self, is_photo: bool) -> &'static str {
        let nouns = match self {
            Self::Test => ["test row", "test photo"],
            Self::Validation => ["validation row", "validation photo"],
            Self::Train => ["training row", "training photo"],
        };
        nouns[usize::from(is_photo)]
    }
}

impl RunFolder {
    /// Reads the run's images again, at the network's size. They must not have changed.
    pub fn images(&self, rows: Rows, data_dir: &DataDir) -> Result<ImageSet> {
        if self.is_probe() {
            let names = self
                .row_names(rows)
                .filter(|_| rows == Rows::Test && self.has_test_rows() && self.is_on_photos());
            let what = "stored photos that it wasn't fitted on; give new ones with --data";
            let names = names.ok_or_else(|| Error::Fitted {
                folder: self.path().into(),
                what,
            })?;
            let labels = self
                .arrays(Split::Test)?
                .1
                .into_iter()
                .map(|label| label as u32);
            return self.decode(names, labels.collect());
        }
        let settings = self.data_settings()?;
        let normalization = Some(self.preprocessing().normalization.clone());
        let data = Data::load(&settings, data_dir, normalization, &mut |_| {
            ControlFlow::Continue(())
        })?;
        if data.stamp() != self.manifest.data {
            if let DataKind::Photos { .. } = settings.kind {
                let advice = "undo that, or train again in another folder";
                return Err(data.changed_since(&self.manifest, self.path(), advice));
            }
            return Err(Error::DataChanged {
                data: settings.source.to_string(),
                folder: self.path().into(),
            });
        }
        match rows {
            Rows::Train => Ok(data.train),
            Rows::Validation => data.validation.ok_or_else(|| self.no_validation()),
            Rows::Test => Ok(data.test),
        }
    }

    /// The files or other names that a probe has stored for its rows.
    pub(crate) fn row_names(&self, rows: Rows) -> Option<&[String]> {
        let split = match rows {
            Rows::Test => Split::Test,
            Rows::Validation => Split::Validation,
            Rows::Train => return None,
        };
        Some(&self.fit.as_ref()?.rows(split).names)
    }

    /// Labelled files as images of the network's size.
    pub(crate) fn decode(
        &self,
        files: &[impl AsRef<Path> + Sync],
        labels: Vec<u32>,
    ) -> Result<ImageSet> {
        let framing = self.preprocessing().framing();
        let size = framing.shape().values();
        // Corrupting them makes a second copy.
        let needed = 2 * size as u64 * files.len() as u64;
        if let Some(available) =
            vwci_files::memory_capacity().filter(|&available| available < needed)
        {
            let (what, advice) = (
                format!("{} decoded photos", files.len()),
                "give fewer".to_owned(),
            );
            return Err(Error::Memory {
                what,
                advice,
                needed,
                available,
            });
        }
        let mut pixels = vec![0; size * files.len()];
        let read = |(image, file): (&mut [u8], _)| {
            framing
                .read(AsRef::as_ref(file))
                .map(|read| image.copy_from_slice(&read))
        };
        pixels.par_chunks_mut(size).zip(files).try_for_each(read)?;
        Ok(ImageSet::new(
            framing.shape(),
            pixels,
            labels,
            self.class_names().to_vec(),
        )?)
    }

    pub(crate) fn data_settings(&self) -> Result<DataSettings> {
        self.check_trained("unseen classes")?;
        Ok(DataSettings::new(&self.recipe().resolved()?)?.like_run(&self.manifest, self.path()))
    }

    pub(crate) fn no_validation(&self) -> Error {
        Error::NoRows {
            folder: self.path().into(),
            what: "validation rows",
            advice: "train with --val-fraction 0.1",
        }
    }
}
