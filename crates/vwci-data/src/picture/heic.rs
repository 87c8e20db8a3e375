//! HEIC, as an iPhone saves it.

use std::fmt::Display;
use std::thread;

use image::{DynamicImage, RgbImage, RgbaImage};

/// The bytes that decoding takes for a pixel.
pub(super) const PIXEL_BYTES: u64 = 24;

pub(super) fn dimensions(file: &[u8]) -> Result<(u32, u32), String> {
    let info = heic_decoder::probe(file).map_err(unreadable)?;
    Ok((info.width as u32, info.height as u32))
}

/// The decoder calls rayon, which a holder of a [`Budget`](super::budget::Budget) must not, so it gets a thread apart.
pub(super) fn upright(file: &[u8]) -> Result<DynamicImage, String> {
    let alone = rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build()
        .map_err(unreadable)?;
    let decoded = thread::scope(|scope| scope.spawn(|| alone.install(|| decode(file))).join());
    decoded.unwrap_or_else(|_| Err(unreadable("the decoder failed")))
}

fn decode(file: &[u8]) -> Result<DynamicImage, String> {
    let planes = heic_decoder::decode(file).map_err(unreadable)?;
    let width = planes.width as u32;
    let height = planes.height as u32;
    let image = if planes.alpha.is_some() {
        RgbaImage::from_raw(width, height, planes.to_rgba8().map_err(unreadable)?.data)
            .map(Into::into)
    } else {
        RgbImage::from_raw(width, height, planes.to_rgb8().map_err(unreadable)?.data)
            .map(Into::into)
    };
    image.ok_or_else(|| unreadable("its pixels don't fill it"))
}

fn unreadable(cause: impl Display) -> String {
    format!("not a readable HEIC ({cause})")
}
