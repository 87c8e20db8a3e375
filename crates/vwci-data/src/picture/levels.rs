//! 16-bit pictures that use a small part of their range, as thermal and medical cameras save them.

use std::path::Path;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

/// The lowest and the highest of some 16-bit values.
pub(crate) type Levels = [u16; 2];

/// Dividing a range below this by 257 leaves fewer than 64 greys.
const NARROW: u16 = 1 << 14;
/// One value in this many at each end is ignored, since sensors have dead and hot pixels.
const OUTLIERS: usize = 1000;

/// The range that holds all of `ranges`, if it is narrow.
pub(crate) fn narrow_range(ranges: impl Iterator<Item = Levels>) -> Option<Levels> {
    let all = ranges.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
    all.filter(|[low, high]| (1..NARROW).contains(&(high - low)))
}

/// By its header alone.
pub(crate) fn has_16_bits(file: &Path) -> bool {
    let colour = || {
        let reader = ImageReader::open(file).ok()?.with_guessed_format().ok()?;
        let may_be_deep = matches!(reader.format()?, ImageFormat::Png | ImageFormat::Tiff);
        Some(
            may_be_deep
                .then(|| reader.into_decoder())?
                .ok()?
                .color_type(),
        )
    };
    file.is_file()
        && colour().is_some_and(|colour| colour.bytes_per_pixel() == 2 * colour.channel_count())
}

/// The range of a 16-bit picture's colours, without its outliers.
pub(super) fn used_by(image: &DynamicImage) -> Option<Levels> {
    let samples = image.as_flat_samples_u16()?.samples;
    let (channels, colours) = layout(image);
    let mut counts = vec![0_u32; 1 << 16];
    for &value in samples.chunks(channels).flat_map(|pixel| &pixel[..colours]) {
        counts[usize::from(value)] += 1;
    }
    let outliers = (samples.len() / channels * colours / OUTLIERS) as u32;
    let is_past_outliers = || {
        let counts = &counts;
        let mut seen = 0;
        move |&value: &u16| {
            seen += counts[usize::from(value)];
            seen > outliers
        }
    };
    let low = (0..=u16::MAX).find(is_past_outliers())?;
    Some([low, (0..=u16::MAX).rfind(is_past_outliers())?])
}

/// Spreads `low..=high` of a 16-bit picture over the whole range, and clips the rest.
pub(super) fn stretch(image: &mut DynamicImage, [low, high]: Levels) {
    let (channels, colours) = layout(image);
    let samples: &mut [u16] = match image {
        DynamicImage::ImageLuma16(image) => image,
        DynamicImage::ImageLumaA16(image) => image,
        DynamicImage::ImageRgb16(image) => image,
        DynamicImage::ImageRgba16(image) => image,
        _ => return,
    };
    for value in samples
        .chunks_mut(channels)
        .flat_map(|pixel| &mut pixel[..colours])
    {
        let above = u32::from((*value).clamp(low, high) - low);
        *value = (above * u32::from(u16::MAX) / u32::from(high - low)) as u16;
    }
}

/// The channels in all, and those that aren't alpha.
fn layout(image: &DynamicImage) -> (usize, usize) {
    let channels = usize::from(image.color().channel_count());
    (channels, channels - usize::from(image.color().has_alpha()))
}
