//! A finished run's images, and others that it has never seen.

use std::convert::Infallible;
use std::fmt;
use std::ops::ControlFlow;
use std::str::FromStr;

use candle_core::{Device, Tensor};
use rayon::prelude::*;
use vwci_data::{DataDir, ImageSet, Source};
use vwci_metrics::Predictions;
use vwci_models::mean_logits;

use crate::data::{Data, load_whole};
use crate::data_settings::{DataSettings, parse_source};
use crate::folder::Split;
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

/// Images that belong to none of a run's classes. Parses from `unseen-classes`, `noise` or any
/// other name or path.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unfamiliar {
    /// The test images of the classes that the recipe's `classes` left out.
    UnseenClasses,
    /// Uniformly random bytes.
    Noise,
    /// A benchmark set's test images, or the image files in a folder.
    Data(String),
}

impl FromStr for Unfamiliar {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text.to_ascii_lowercase().replace('_', "-").as_str() {
            "unseen-classes" => Self::UnseenClasses,
            "noise" => Self::Noise,
            _ => Self::Data(text.to_owned()),
        })
    }
}

impl fmt::Display for Unfamiliar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::UnseenClasses => "unseen-classes",
            Self::Noise => "noise",
            Self::Data(name) => name,
        })
    }
}

impl RunFolder {
    /// Reads the run's images again, at the network's size. They must not have changed.
    pub fn images(&self, rows: Rows, data_dir: &DataDir) -> Result<ImageSet> {
        let settings = self.data_settings()?;
        let normalization = |_| Some(self.preprocessing().normalization.clone());
        let data = Data::load(&settings, data_dir, normalization, &mut |_| {
            ControlFlow::Continue(())
        })?;
        if data.stamp() != self.manifest.data {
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

    /// Up to as many unfamiliar images as there are in `like`, in its shape. Their labels mean nothing.
    pub fn unfamiliar_images(
        &self,
        which: &Unfamiliar,
        like: &ImageSet,
        data_dir: &DataDir,
        seed: u64,
    ) -> Result<ImageSet> {
        let found = match which {
            Unfamiliar::Noise => like.pure_noise(seed)?,
            Unfamiliar::UnseenClasses => self.unseen_classes(data_dir)?,
            Unfamiliar::Data(name) => match parse_source(name)? {
                source if source.is_photos() => self.pictures_in(&source, like.len(), data_dir)?,
                source => source.load(data_dir)?.test,
            },
        };
        let shape = like.shape();
        let found = found.stratified(like.len().min(found.len()))?;
        let found = found
            .with_channels(shape.channels)?
            .resize(shape.height, shape.width)?;
        Ok(ImageSet::new(
            shape,
            found.pixels(),
            vec![0; found.len()],
            self.class_names().to_vec(),
        )?)
    }

    fn unseen_classes(&self, data_dir: &DataDir) -> Result<ImageSet> {
        let settings = self.data_settings()?;
        let test = load_whole(&settings, data_dir, &mut |_| ControlFlow::Continue(()))?.test;
        match settings.classes {
            Some(kept) if kept < test.classes() => Ok(test.other_classes(kept)?),
            _ => Err(Error::NoRows {
                folder: self.path().into(),
                what: "unseen classes",
                advice: "train on fewer with --classes, or name another data set",
            }),
        }
    }

    /// Up to `most` files, evenly spaced through the folder.
    fn pictures_in(&self, source: &Source, most: usize, data_dir: &DataDir) -> Result<ImageSet> {
        let folder = source.location(data_dir).filter(|folder| folder.is_dir());
        let files = folder
            .map(|folder| vwci_data::image_files(&folder))
            .transpose()?;
        let Some(files) = files.filter(|files| !files.is_empty()) else {
            let expected = "unseen-classes, noise, a data set's name or a folder with images";
            return Err(Error::setting("unfamiliar", &source.to_string(), expected));
        };
        let (framing, count) = (self.preprocessing().framing(), most.min(files.len()));
        let read = |index: usize| framing.read(&files[index * files.len() / count]);
        let images: Vec<_> = (0..count)
            .into_par_iter()
            .map(read)
            .collect::<Result<_, _>>()?;
        Ok(ImageSet::new(
            framing.shape(),
            images.concat(),
            vec![0; count],
            vec![String::new()],
        )?)
    }

    fn data_settings(&self) -> Result<DataSettings> {
        DataSettings::resolve(&mut self.recipe().clone())
    }

    fn no_validation(&self) -> Error {
        Error::NoRows {
            folder: self.path().into(),
            what: "validation rows",
            advice: "train with --val-fraction 0.1",
        }
    }

    /// Refuses a partner for an ensemble that has other classes, or fails a further test.
    pub(crate) fn check_alike(
        &self,
        other: &Self,
        (alike, what): (bool, &'static str),
    ) -> Result<()> {
        let checks = [
            (self.class_names() == other.class_names(), "classes"),
            (alike, what),
        ];
        match checks.into_iter().find(|(alike, _)| !alike) {
            Some((_, difference)) => Err(Error::Unlike {
                first: self.path().into(),
                other: other.path().into(),
                difference,
            }),
            None => Ok(()),
        }
    }
}

/// The mean of the stored single-shot predictions of one or more runs: a deep ensemble's. They must
/// have been made on the same validation or test rows; those on the training rows are not stored.
pub fn ensemble_predictions(runs: &[RunFolder], rows: Rows) -> Result<Predictions> {
    let Some(first) = runs.first() else {
        return Err(Error::setting("the number of runs", &0, "at least 1"));
    };
    let (split, what) = match rows {
        Rows::Test => (Split::Test, "test rows"),
        Rows::Validation => (Split::Validation, "validation rows"),
        Rows::Train => {
            return Err(Error::setting(
                "rows",
                &rows,
                "stored ones: validation or test",
            ));
        }
    };
    if let Some(run) = runs
        .iter()
        .find(|run| rows == Rows::Validation && run.manifest.data.val_rows == 0)
    {
        return Err(run.no_validation());
    }
    let (mut logits, labels) = first.arrays(split)?;
    for other in &runs[1..] {
        let (more, its_labels) = other.arrays(split)?;
        let (ours, theirs) = (first.recipe(), other.recipe());
        let same_choice = match rows {
            Rows::Test => ours.test_size == theirs.test_size,
            _ => (ours.train_size, ours.val_fraction) == (theirs.train_size, theirs.val_fraction),
        };
        let same_images =
            first.manifest.data == other.manifest.data || (ours.data == theirs.data && same_choice);
        first.check_alike(other, (same_images && its_labels == labels, what))?;
        logits.extend(more);
    }
    let shape = (runs.len(), labels.len(), first.class_names().len());
    let mean = mean_logits(&Tensor::from_vec(logits, shape, &Device::Cpu)?)?;
    first.labelled(mean.flatten_all()?.to_vec1()?, &labels)
}
