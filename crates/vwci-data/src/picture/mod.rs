//! Single pictures of any size, from the files that cameras and editors save.

mod budget;
mod decode;
mod format;
mod heic;
mod levels;
mod orientation;
mod resample;
mod tiff;

pub(crate) use decode::{decode, read};
pub(crate) use format::{has_image_extension, is_image};
pub(crate) use levels::{Levels, has_16_bits, narrow_range};
pub(crate) use resample::{Axis, Picture};
