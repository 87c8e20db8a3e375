//! The first layers of a ResNet.

use std::{fmt, str::FromStr};

use crate::{Error, Result};

/// How a ResNet meets the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stem {
    /// `small`: one 3×3 convolution at full resolution, for images of about 32 pixels.
    Small,
    /// `imagenet`: a 7×7 convolution and a max pool, which leave a quarter of each side.
    ImageNet,
}

impl FromStr for Stem {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Small, Self::ImageNet]
            .into_iter()
            .find(|stem| stem.to_string().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| Error::UnknownStem(text.to_owned()))
    }
}

impl fmt::Display for Stem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Small => "small",
            Self::ImageNet => "imagenet",
        })
    }
}
