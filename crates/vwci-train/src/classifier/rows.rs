//! A finished run's own images, read again.

use std::ops::ControlFlow;

use vwci_data::{DataDir, ImageSet};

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

    pub(crate) fn data_settings(&self) -> Result<DataSettings> {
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
