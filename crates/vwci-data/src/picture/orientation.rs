//! Which way up a picture is, looked for where Pillow's `exif_transpose` looks.
//!
//! Viewers show a picture whose metadata is damaged, so no failure here is an error.

use std::io::Cursor;

use exif::{In, Tag};
use image::metadata::Orientation;
use image::{ImageDecoder, ImageFormat};

/// Under this keyword ImageMagick and GIMP keep a PNG's EXIF, in hexadecimal.
const RAW_PROFILE: &str = "Raw profile type exif";
const XMP: &str = "XML:com.adobe.xmp";
const MAX_TEXT_BYTES: usize = 4 << 20;

/// From the EXIF, or else from the XMP.
pub(super) fn of(decoder: &mut impl ImageDecoder, format: ImageFormat, file: &[u8]) -> Orientation {
    let (exif, xmp) = match format {
        ImageFormat::Png => png_metadata(file).unwrap_or_default(),
        _ => (
            decoder.exif_metadata().ok().flatten(),
            decoder.xmp_metadata().ok().flatten(),
        ),
    };
    // A TIFF has the tag among its own, and no EXIF apart.
    let own = decoder
        .orientation()
        .ok()
        .filter(|&own| own != Orientation::NoTransforms);
    let number = || exif.and_then(in_exif).or_else(|| in_xmp(&xmp?));
    own.or_else(|| Orientation::from_exif(number()?.try_into().ok()?))
        .unwrap_or(Orientation::NoTransforms)
}

fn in_exif(mut exif: Vec<u8>) -> Option<u32> {
    while let Some(rest) = exif.strip_prefix(b"Exif\0\0") {
        exif = rest.to_vec();
    }
    let read = exif::Reader::new().continue_on_error(true).read_raw(exif);
    let exif = read
        .or_else(|error| error.distill_partial_result(drop))
        .ok()?;
    exif.get_field(Tag::Orientation, In::PRIMARY)?
        .value
        .get_uint(0)
}

fn in_xmp(xmp: &[u8]) -> Option<u32> {
    let xmp = String::from_utf8_lossy(xmp);
    xmp.split("tiff:Orientation").skip(1).find_map(|rest| {
        let value = rest.strip_prefix("=\"").or(rest.strip_prefix('>'))?;
        value.chars().next()?.to_digit(10)
    })
}

type Chunk = Option<Vec<u8>>;

/// A PNG's EXIF and XMP, which may follow the pixels, where the decoder doesn't look.
fn png_metadata(file: &[u8]) -> Option<(Chunk, Chunk)> {
    let mut reader = png::Decoder::new(Cursor::new(file)).read_info().ok()?;
    let _ = reader.finish();
    let info = reader.info();
    let text = |keyword: &str| {
        let plain = info
            .uncompressed_latin1_text
            .iter()
            .find(|chunk| chunk.keyword == keyword);
        let packed = || {
            let mut chunk = (info.compressed_latin1_text.iter())
                .find(|chunk| chunk.keyword == keyword)?
                .clone();
            chunk.decompress_text_with_limit(MAX_TEXT_BYTES).ok()?;
            chunk.get_text().ok()
        };
        let unicode = || {
            let mut chunk = (info.utf8_text.iter())
                .find(|chunk| chunk.keyword == keyword)?
                .clone();
            chunk.decompress_text_with_limit(MAX_TEXT_BYTES).ok()?;
            chunk.get_text().ok()
        };
        plain
            .map(|chunk| chunk.text.clone())
            .or_else(packed)
            .or_else(unicode)
    };
    let raw_profile = || {
        // After an empty line, the profile's name and its length.
        let digits: String = text(RAW_PROFILE)?.lines().skip(3).collect();
        let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
        (0..digits.len()).step_by(2).map(byte).collect()
    };
    let exif = info.exif_metadata.as_ref().map(|exif| exif.to_vec());
    Some((exif.or_else(raw_profile), text(XMP).map(String::into_bytes)))
}
