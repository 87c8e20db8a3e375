//! From a file's bytes to upright 8-bit RGB, in bounded memory.
//!
//! Each function lends the picture to `keep`, so that it counts against the budget for as long as
//! it exists. `stretch` is the range of 16-bit values that becomes 0 to 255, and `keep` is also told
//! the range that a 16-bit picture uses. An error is the problem in a few words, without the file's name.

use std::fs;
use std::io::{Cursor, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};

use super::budget::{Budget, Share};
use super::levels::{self, Levels};
use super::resample::Picture;
use super::{format, heic, orientation, tiff};
use crate::Shape;

/// Above the largest phone cameras' 200 million.
const MAX_PIXELS: u64 = 250_000_000;
const MAX_FILE_BYTES: u64 = 1 << 30;

// Always taken in this order, so no two threads wait for each other.
static FILES: Budget = Budget::new(192 << 20);
static PIXELS: Budget = Budget::new(576 << 20);

pub(crate) fn read<T>(
    path: &Path,
    stretch: Option<Levels>,
    keep: impl FnOnce(Picture<'_>, Option<Levels>) -> T,
) -> Result<T, String> {
    let metadata = fs::metadata(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound if path.is_symlink() => "the link is broken".to_owned(),
        ErrorKind::NotFound => "there is no such file".to_owned(),
        _ => error.to_string(),
    })?;
    if !metadata.is_file() {
        return Err("not a file".into());
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err("larger than the 1 GiB that an image file may be".into());
    }
    format::refuse_camera_raw(path)?;
    // The JPEG decoder makes a copy.
    let _share = FILES.take(2 * metadata.len());
    decode(
        &fs::read(path).map_err(|error| error.to_string())?,
        stretch,
        keep,
    )
}

pub(crate) fn decode<T>(
    bytes: &[u8],
    stretch: Option<Levels>,
    keep: impl FnOnce(Picture<'_>, Option<Levels>) -> T,
) -> Result<T, String> {
    let _share;
    let mut image = if format::is_heic(bytes) {
        let needed = pixel_count(heic::dimensions(bytes)?)? * heic::PIXEL_BYTES;
        _share = reserve(needed)?;
        heic::upright(bytes)?
    } else {
        let format = format::check(bytes)?;
        let reader = ImageReader::with_format(Cursor::new(bytes), format);
        let decoder = guarded(format, bytes, || reader.into_decoder())?;
        // The picture as RGB, the decoder's output, and its workings or a rotated copy.
        let needed = 3 * pixel_count(decoder.dimensions())? + 2 * decoder.total_bytes();
        _share = reserve(needed)?;
        guarded(format, bytes, || upright(decoder, format, bytes, needed))?
    };
    let used = levels::used_by(&image);
    if let Some(range) = stretch {
        levels::stretch(&mut image, range);
    }
    let (shape, bytes) = into_rgb(image);
    Ok(keep(
        Picture {
            shape,
            bytes: &bytes,
        },
        used,
    ))
}

fn pixel_count((width, height): (u32, u32)) -> Result<u64, String> {
    let pixels = u64::from(width) * u64::from(height);
    if !(1..=MAX_PIXELS).contains(&pixels) {
        return Err(format!(
            "it claims {width} × {height} pixels; the limit is 250 million, and the least is 1"
        ));
    }
    Ok(pixels)
}

fn reserve(bytes: u64) -> Result<Share<'static>, String> {
    let share = PIXELS.take(bytes);
    // The decoders abort where an allocation fails.
    let mut room = Vec::<u8>::new();
    if room
        .try_reserve_exact(usize::try_from(bytes).unwrap_or(usize::MAX))
        .is_err()
    {
        let megabytes = bytes.div_ceil(1_000_000);
        return Err(format!(
            "it claims so many pixels that there is not the {megabytes} MB of memory to decode them"
        ));
    }
    drop(std::hint::black_box(room));
    Ok(share)
}

fn upright(
    mut decoder: impl ImageDecoder,
    format: ImageFormat,
    file: &[u8],
    needed: u64,
) -> Result<DynamicImage, ImageError> {
    let mut limits = Limits::default();
    limits.max_alloc = limits.max_alloc.max(Some(needed));
    decoder.set_limits(limits)?;
    let orientation = orientation::of(&mut decoder, format, file);
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

fn into_rgb(image: DynamicImage) -> (Shape, Vec<u8>) {
    let shape = Shape::new(image.height() as usize, image.width() as usize, 3);
    if !image.color().has_alpha() {
        return (shape, image.into_rgb8().into_raw());
    }
    // Without its alpha, a black drawing on a clear ground would be black all over.
    let mut bytes = Vec::with_capacity(shape.values());
    for &[red, green, blue, alpha] in image.into_rgba8().as_chunks().0 {
        bytes.extend([red, green, blue].map(|value| over_white(value, alpha)));
    }
    (shape, bytes)
}

fn over_white(value: u8, alpha: u8) -> u8 {
    255 - ((u32::from(255 - value) * u32::from(alpha) + 127) / 255) as u8
}

/// One bad file among thousands must be named, even if it makes a decoder panic.
fn guarded<T>(
    format: ImageFormat,
    file: &[u8],
    step: impl FnOnce() -> Result<T, ImageError>,
) -> Result<T, String> {
    let cause = match catch_unwind(AssertUnwindSafe(step)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(ImageError::IoError(error))) if error.kind() == ErrorKind::UnexpectedEof => {
            return Err(format::truncated(format));
        }
        Ok(Err(ImageError::Unsupported(_))) if format == ImageFormat::Tiff => {
            return Err(tiff::why_unsupported(file));
        }
        Ok(Err(error)) => error.to_string().replace(char::is_control, " "),
        Err(_) => "the decoder failed".to_owned(),
    };
    let name = format::name(format);
    Err(format!("not a readable {name} ({})", cause.trim()))
}
