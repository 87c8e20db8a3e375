//! Saying in plain words what kind of TIFF the decoder has refused.

use std::io::Cursor;

use tiff::decoder::Decoder;
use tiff::tags::Tag;

pub(super) fn why_unsupported(file: &[u8]) -> String {
    let kind = kind(file).unwrap_or_else(|| "this kind of data".into());
    format!(
        "a TIFF with {kind} can't be read; save it as a PNG, or as a grey or RGB TIFF of 8 or 16 bits"
    )
}

/// The numbers are those of the TIFF 6.0 specification.
fn kind(file: &[u8]) -> Option<String> {
    let mut decoder = Decoder::new(Cursor::new(file)).ok()?;
    let mut first = |tag| {
        decoder
            .find_tag_unsigned_vec::<u16>(tag)
            .ok()??
            .first()
            .copied()
    };
    let bands = first(Tag::SamplesPerPixel).unwrap_or(1);
    let bits = first(Tag::BitsPerSample).unwrap_or(1);
    let colours = first(Tag::PhotometricInterpretation);
    let numbers = first(Tag::SampleFormat);
    Some(match (colours, bands, numbers, first(Tag::Compression)) {
        (Some(0 | 1), 2.., ..) | (_, 5.., ..) => format!("{bands} bands"),
        (Some(3), ..) => "a palette".into(),
        (Some(6), ..) => "YCbCr colours".into(),
        (Some(8..=10), ..) => "Lab colours".into(),
        (_, _, Some(2), _) => "signed values".into(),
        (_, _, Some(3), _) => "floating-point values".into(),
        _ if !matches!(bits, 1 | 8 | 16) => format!("{bits} bits a value"),
        (.., Some(number @ 2..)) => format!("compression number {number}"),
        _ => return None,
    })
}
