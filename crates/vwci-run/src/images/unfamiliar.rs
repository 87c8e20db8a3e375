//! Images that a run has never seen the like of.

use std::convert::Infallible;
use std::fmt;
use std::ops::ControlFlow;
use std::str::FromStr;

use rayon::prelude::*;
use vwci_data::{DataDir, ImageSet, Source};

use super::settings::parse_source;
use crate::folder::RunFolder;
use crate::{Error, Result};

/// Images that belong to none of a run's classes. Parses from `unseen-classes`, `noise` or any
/// other name or path.
#[derive(Clone, Debug, PartialEq, Eq)]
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
        let test = settings
            .load_whole(data_dir, |_| ControlFlow::Continue(()))?
            .test;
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
        let framing = self.preprocessing().framing();
        let count = most.min(files.len());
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
}
