//! How a picture becomes a run's input.

use serde::{Deserialize, Serialize};
use vwci_data::{Framing, Normalization, Shape};
use vwci_models::Pretrained;

pub(super) const BACKBONE_SIDE: usize = 224;

/// The images that a run's network expects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Preprocessing {
    /// The image's height in pixels.
    pub height: usize,
    /// The image's width in pixels.
    pub width: usize,
    /// For a run on your own images: the share of a picture's shorter side in its centre crop.
    pub crop_fraction: Option<f64>,
    /// For a run on a benchmark set: the height and width of its images before they were resized.
    pub source_size: Option<[usize; 2]>,
    /// For a run on 16-bit photos that use a narrow range: the values that become 0 and 255.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub levels: Option<[u16; 2]>,
    /// Each channel's statistics over the training rows, or those that the first weights expect.
    #[serde(flatten)]
    pub normalization: Normalization,
}

impl Preprocessing {
    /// How a picture is prepared for a backbone.
    pub fn of_backbones(levels: Option<[u16; 2]>) -> Self {
        Self {
            height: BACKBONE_SIDE,
            width: BACKBONE_SIDE,
            crop_fraction: Some(1.0),
            source_size: None,
            levels,
            normalization: Normalization::new(Pretrained::MEAN.into(), Pretrained::SD.into()),
        }
    }

    /// What makes a picture of any size look as this run's test rows did, before normalisation.
    pub fn framing(&self) -> Framing {
        if let Some(fraction) = self.crop_fraction {
            return Framing::centre_crop(self.height, fraction).levels(self.levels);
        }
        let channels = self.normalization.mean.len();
        // Where the size isn't stored: every grey set with a name is 32×32.
        let likely = if channels == 1 {
            [32; 2]
        } else {
            [self.height, self.width]
        };
        let [height, width] = self.source_size.unwrap_or(likely);
        Framing::like_set(Shape::new(height, width, channels), self.height, self.width)
    }
}
