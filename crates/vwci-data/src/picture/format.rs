//! Telling what a file holds, and whether all of it is there.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use image::ImageFormat;

const READABLE: &[&str] = &[
    "bmp", "dib", "gif", "heic", "heif", "hif", "jfif", "jpe", "jpeg", "jpg", "png", "tif", "tiff",
    "webp",
];
/// Most of these are TIFF files whose first picture is a thumbnail or the bare sensor data.
const CAMERA_RAW: &[&str] = &[
    "arw", "cr2", "cr3", "dng", "nef", "nrw", "orf", "pef", "raf", "rw2", "srw",
];
const UNREADABLE: &[&str] = &[
    "avif", "dcm", "exr", "hdr", "ico", "j2k", "jp2", "jxl", "pbm", "pgm", "pnm", "ppm", "psd",
    "qoi", "svg", "tga",
];
const ADVICE: &str = "convert it to JPEG or PNG";

enum Content {
    Readable(ImageFormat),
    Heic,
    Unreadable(&'static str),
    Unknown,
}

fn content(start: &[u8]) -> Content {
    let at = |offset: usize, mark: &[u8]| start.get(offset..).is_some_and(|s| s.starts_with(mark));
    let has_brand = |brands: &[&[u8; 4]]| at(4, b"ftyp") && brands.iter().any(|b| at(8, *b));
    if at(0, b"\xff\xd8\xff") {
        Content::Readable(ImageFormat::Jpeg)
    } else if at(0, b"\x89PNG\r\n\x1a\n") {
        Content::Readable(ImageFormat::Png)
    } else if at(0, b"RIFF") && at(8, b"WEBP") {
        Content::Readable(ImageFormat::WebP)
    } else if at(0, b"BM") && at(15, &[0; 3]) {
        // The zeros are those of a small header size, and set it apart from text.
        Content::Readable(ImageFormat::Bmp)
    } else if [b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"]
        .iter()
        .any(|mark| at(0, *mark))
    {
        Content::Readable(ImageFormat::Tiff)
    } else if at(0, b"GIF87a") || at(0, b"GIF89a") {
        Content::Readable(ImageFormat::Gif)
    } else if has_brand(&[b"avif", b"avis"]) {
        Content::Unreadable("AVIF")
    } else if has_brand(&[b"heic", b"heix", b"hevc", b"mif1", b"msf1"]) {
        Content::Heic
    } else if at(0, b"\xff\x0a") || at(4, b"JXL ") {
        Content::Unreadable("JPEG XL")
    } else if at(4, b"jP  ") {
        Content::Unreadable("JPEG 2000")
    } else {
        Content::Unknown
    }
}

fn has_extension(path: &Path, known: &[&str]) -> bool {
    (path.extension()).is_some_and(|found| known.iter().any(|k| found.eq_ignore_ascii_case(k)))
}

/// Whether the name is that of an image, readable or not.
pub(crate) fn has_image_extension(path: &Path) -> bool {
    [READABLE, CAMERA_RAW, UNREADABLE]
        .iter()
        .any(|known| has_extension(path, known))
}

/// Whether a regular file is an image by its name or by its first bytes, readable or not.
pub(crate) fn is_image(path: &Path) -> bool {
    let mut start = Vec::new();
    has_image_extension(path)
        || (File::open(path).and_then(|file| file.take(32).read_to_end(&mut start)))
            .is_ok_and(|_| !matches!(content(&start), Content::Unknown))
}

pub(super) fn refuse_camera_raw(path: &Path) -> Result<(), String> {
    if has_extension(path, CAMERA_RAW) {
        Err(format!("camera raw files can't be read; {ADVICE}"))
    } else {
        Ok(())
    }
}

pub(super) fn is_heic(bytes: &[u8]) -> bool {
    matches!(content(bytes), Content::Heic)
}

/// The format of a file that the `image` crate can decode, or what is wrong with it.
pub(super) fn check(bytes: &[u8]) -> Result<ImageFormat, String> {
    let format = match content(bytes) {
        Content::Readable(format) => format,
        Content::Unreadable(name) => return Err(format!("{name} images can't be read; {ADVICE}")),
        Content::Unknown if bytes.is_empty() => return Err("the file is empty".into()),
        Content::Heic | Content::Unknown => {
            return Err("not a JPEG, PNG, HEIC, WebP, GIF, BMP or TIFF image".into());
        }
    };
    // These two decoders would make up the missing part.
    let is_whole = match format {
        ImageFormat::Jpeg => jpeg_has_end(bytes),
        ImageFormat::WebP => {
            let size = u32::from_le_bytes([bytes[4], bytes[5], bytes[6], bytes[7]]);
            bytes.len() - 8 >= size as usize
        }
        _ => true,
    };
    if is_whole {
        Ok(format)
    } else {
        Err(truncated(format))
    }
}

pub(super) fn name(format: ImageFormat) -> &'static str {
    match format {
        ImageFormat::Jpeg => "JPEG",
        ImageFormat::Png => "PNG",
        ImageFormat::WebP => "WebP",
        ImageFormat::Bmp => "BMP",
        ImageFormat::Gif => "GIF",
        _ => "TIFF",
    }
}

pub(super) fn truncated(format: ImageFormat) -> String {
    format!("the {} is truncated", name(format))
}

/// Steps over each segment, since the thumbnail in a camera's has an end marker of its own.
fn jpeg_has_end(mut rest: &[u8]) -> bool {
    while let Some(at) = rest.iter().position(|&byte| byte == 0xff) {
        rest = &rest[at + 1..];
        match *rest {
            [0xd9, ..] => return true,
            [0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => {
                let length = usize::from(u16::from_be_bytes([high, low]));
                rest = rest.get(1 + length..).unwrap_or_default();
            }
            _ => {}
        }
    }
    false
}
