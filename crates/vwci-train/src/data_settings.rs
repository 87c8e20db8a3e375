//! The part of a recipe that says which images to use, and how to prepare them.

use std::ops::Bound;

use vwci_data::{Augmentation, Photos, Source};

use crate::settings::within;
use crate::{Recipe, Result, temperature};

const MAX_IMAGE_SIZE: usize = 1024;
/// Milder than ImageNet's 0.08, which needs hundreds of epochs to pay off.
const CROP_SCALE: f64 = 0.5;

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
    /// Removes the keys that belong to the other kind of data.
    pub fn resolve(recipe: &mut Recipe) -> Result<Self> {
        let source = parse_source(recipe.data.as_deref().unwrap_or("sample"))?;
        recipe.data = Some(source.to_string());
        let image_size = *recipe.image_size.get_or_insert(32);
        within("image-size", image_size, 1..=MAX_IMAGE_SIZE)?;
        if let Some(fraction) = recipe.val_fraction {
            within("val-fraction", fraction, 0.0..1.0)?;
        }
        let augmentation = Augmentation::default().flip(*recipe.flip.get_or_insert(true));
        let (kind, augmentation) = match &source {
            Source::Folder(path) if source.is_photos() => {
                recipe.crop_padding = None;
                let crop_fraction = *recipe.crop_fraction.get_or_insert(1.0);
                let photos = Photos::new(path, image_size)
                    .crop_fraction(within("crop-fraction", crop_fraction, 0.1..=1.0)?)
                    .val_fraction(recipe.val_fraction)
                    .skip_unreadable(*recipe.skip_unreadable.get_or_insert(false));
                let scale = *recipe.crop_scale.get_or_insert(CROP_SCALE);
                let scales = (Bound::Excluded(0.0), Bound::Included(1.0));
                (
                    Kind::Photos {
                        photos,
                        crop_fraction,
                    },
                    augmentation.crop_scale(within("crop-scale", scale, scales)?),
                )
            }
            _ => {
                (recipe.crop_scale, recipe.crop_fraction) = (None, None);
                recipe.skip_unreadable = None;
                let needed = temperature::val_fraction(recipe);
                let val_fraction = *recipe.val_fraction.get_or_insert(needed);
                let padding = *recipe.crop_padding.get_or_insert(image_size / 8);
                (
                    Kind::Benchmark { val_fraction },
                    augmentation.crop_padding(within("crop-padding", padding, 0..image_size)?),
                )
            }
        };
        let at_least = |key, count: Option<usize>, least| {
            count.map(|count| within(key, count, least..)).transpose()
        };
        Ok(Self {
            source,
            kind,
            classes: at_least("classes", recipe.classes, 2)?,
            train_size: at_least("train-size", recipe.train_size, 2)?,
            test_size: at_least("test-size", recipe.test_size, 1)?,
            image_size,
            augmentation,
        })
    }
}

pub(crate) fn parse_source(name: &str) -> Result<Source> {
    Ok(match name.parse()? {
        Source::Folder(path) => Source::Folder(path.components().collect()),
        named => named,
    })
}
