//! The part of a recipe that says which images to use, and how to prepare them.

use vwci_data::{Augmentation, Photos, Source};

use crate::error::within;
use crate::recipe::parse_source;
use crate::{Recipe, Result};

#[derive(Clone, Debug)]
pub(crate) struct DataSettings {
    pub source: Source,
    pub kind: Kind,
    pub classes: Option<usize>,
    pub train_size: Option<usize>,
    pub test_size: Option<usize>,
    pub image_size: usize,
    pub augmentation: Augmentation,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Benchmark { val_fraction: f64 },
    Photos { photos: Photos, crop_fraction: f64 },
}

impl DataSettings {
    /// Takes a resolved recipe.
    pub fn new(recipe: &Recipe) -> Result<Self> {
        let (source, image_size) = (parse_source(&recipe.data())?, recipe.image_size());
        let augmentation = Augmentation::default().flip(recipe.flip());
        let (kind, augmentation) = match &source {
            Source::Folder(path) if source.is_photos() => {
                let crop_fraction = recipe.crop_fraction();
                let photos = Photos::new(path, image_size)
                    .crop_fraction(crop_fraction)
                    .val_fraction(recipe.val_fraction)
                    .skip_unreadable(recipe.skip_unreadable())
                    .file_column(recipe.file_column.clone())
                    .label_column(recipe.label_column.clone())
                    .split_column(recipe.split_column.clone());
                (
                    Kind::Photos {
                        photos,
                        crop_fraction,
                    },
                    augmentation.crop_scale(recipe.crop_scale()),
                )
            }
            _ => {
                let padding = within("crop-padding", recipe.crop_padding(), 0..image_size)?;
                let val_fraction = recipe.val_fraction();
                (
                    Kind::Benchmark { val_fraction },
                    augmentation.crop_padding(padding),
                )
            }
        };
        Ok(Self {
            source,
            kind,
            classes: recipe.classes,
            train_size: recipe.train_size,
            test_size: recipe.test_size,
            image_size,
            augmentation,
        })
    }
}
