//! `tests/pictures/make.py` wrote the fixtures, and took the expected values from Pillow.

use std::fs;
use std::path::{Path, PathBuf};

use image::{ImageBuffer, Luma, Rgb, RgbImage};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use vwci_data::{DataDir, Framing, Shape, Source};

use super::{Album, png, reds};
use crate::{assert_refused, image_set};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/pictures")
        .join(name)
}

fn expected(name: &str) -> Vec<[String; 3]> {
    let words = |line: &str| {
        line.split(' ')
            .map(String::from)
            .collect::<Vec<_>>()
            .try_into()
            .unwrap()
    };
    fs::read_to_string(fixture(name))
        .unwrap()
        .lines()
        .map(words)
        .collect()
}

fn texture(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| {
        Rgb([0, 1, 2].map(|channel| (x * x + 3 * x * y + 7 * y + 85 * channel) as u8))
    })
}

#[test]
fn every_kind_of_file_gives_what_pillow_does() {
    let cases = expected("expected-pixels.txt");
    assert_eq!(cases.len(), 40);
    for [name, tolerance, hex] in cases {
        let got = Framing::centre_crop(8, 1.0).read(&fixture(&name)).unwrap();
        assert_eq!(2 * got.len(), hex.len());
        let want = |at: usize| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap();
        let errors = got
            .iter()
            .enumerate()
            .map(|(at, byte)| byte.abs_diff(want(at)));
        let worst = errors.max().unwrap();
        assert!(
            worst <= tolerance.parse().unwrap(),
            "{name} is off by {worst}"
        );
    }
}

#[test]
fn scaling_and_cropping_give_timms_bytes() {
    for case in expected("expected-checksums.txt") {
        let [width, height, checksum] = case.map(|word| word.parse::<u32>().unwrap());
        let got = Framing::centre_crop(224, 0.95).decode(&png(&texture(width, height)));
        assert_eq!(crc32fast::hash(&got.unwrap()), checksum, "{width}×{height}");
    }
}

#[test]
fn a_test_row_is_what_the_framing_reads() {
    let album = Album::of(&[("train/a", 2), ("train/b", 2)]);
    album.write("test/a/1.png", png(&texture(41, 90)));
    album.write("test/b/1.png", png(&texture(3, 1)));
    let photos = album.photos("").crop_fraction(0.7);
    let read = |name| photos.framing().read(&album.path(name)).unwrap();
    let test = album.load_as(photos.clone()).warns(&[]).test;
    assert_eq!(
        test.pixels(),
        [read("test/a/1.png"), read("test/b/1.png")].concat()
    );
}

#[test]
fn a_picture_is_framed_as_a_benchmark_sets_rows_were() {
    let test = Source::Sample.load(&DataDir::new("unused")).unwrap().test;
    let first = test.select(&[0]).unwrap();
    let source = test.shape();
    let row = first.pixels();
    let padded = RgbImage::from_fn(32, 32, |x, y| Rgb([row[(32 * y + x) as usize]; 3]));
    let bare = RgbImage::from_fn(28, 28, |x, y| padded[(x + 2, y + 2)]);
    for (picture, side) in [(&bare, 32), (&padded, 32), (&bare, 16), (&padded, 48)] {
        let got = Framing::like_set(source, side, side).decode(&png(picture));
        assert_eq!(got.unwrap(), first.resize(side, side).unwrap().pixels());
    }
    // Image.new("RGB", (1, 1), (200, 100, 0)).convert("L") is 118.
    let orange = png(&RgbImage::from_pixel(90, 60, Rgb([200, 100, 0])));
    let want = image_set(Shape::new(28, 28, 1), vec![118; 784], vec![0]).pad(2);
    let got = Framing::like_set(source, 32, 32).decode(&orange);
    assert_eq!(got.unwrap(), want.unwrap().pixels());

    let colour = image_set(Shape::new(64, 64, 3), texture(64, 64).into_raw(), vec![0]);
    let got = Framing::like_set(colour.shape(), 32, 32).decode(&png(&texture(64, 64)));
    assert_eq!(got.unwrap(), colour.resize(32, 32).unwrap().pixels());
}

#[test]
fn impossible_framings_are_refused() {
    let picture = png(&texture(2, 2));
    for (framing, want) in [
        (Framing::centre_crop(0, 1.0), "out of range"),
        (Framing::centre_crop(1 << 30, 1.0), "out of range"),
        (Framing::centre_crop(8, f64::NAN), "crop fraction is NaN"),
        (Framing::like_set(Shape::new(0, 8, 3), 8, 8), "out of range"),
        (Framing::like_set(Shape::new(8, 8, 2), 8, 8), "8×8×2"),
    ] {
        assert_refused(framing.decode(&picture), want);
    }
}

#[test]
fn a_huge_claim_is_refused_from_the_header() {
    let mut claim = png(&texture(1, 1));
    claim[16..24].copy_from_slice(&100_000_u32.to_be_bytes().repeat(2));
    let checksum = crc32fast::hash(&claim[12..29]);
    claim[29..33].copy_from_slice(&checksum.to_be_bytes());
    let framing = Framing::centre_crop(8, 1.0);
    assert_refused(framing.decode(&claim), "claims 100000 × 100000 pixels");

    let mut claim = fs::read(fixture("rgb.jpg")).unwrap();
    let frame = claim
        .windows(2)
        .position(|pair| pair == [0xff, 0xc0])
        .unwrap();
    claim[frame + 5..][..4].copy_from_slice(&60_000_u16.to_be_bytes().repeat(2));
    assert_refused(framing.decode(&claim), "claims 60000 × 60000 pixels");
}

#[test]
fn a_cut_file_is_refused_unless_no_pixel_is_lost() {
    let framing = Framing::centre_crop(16, 1.0);
    for [name, ..] in expected("expected-pixels.txt") {
        let bytes = fs::read(fixture(&name)).unwrap();
        let whole = framing.decode(&bytes).unwrap();
        // Cut after its last pixel, this one is whole but for its orientation.
        let marker = bytes.windows(4).position(|chunk| chunk == b"eXIf");
        let end = marker
            .filter(|_| name == "late-exif.png")
            .map_or(bytes.len(), |at| at - 16);
        for length in 0..end {
            let cut = framing.decode(&bytes[..length]);
            assert!(
                cut.is_err() || cut.unwrap() == whole,
                "{name} cut at {length}"
            );
        }
    }
    // A camera's thumbnail has an end marker of its own, and a motion photo has a film after its end.
    let jpeg = fs::read(fixture("rgb.jpg")).unwrap();
    let camera = [&jpeg[..2], b"\xff\xe5\0\x06\xff\xd8\xff\xd9", &jpeg[2..]].concat();
    assert_refused(
        framing.decode(&camera[..camera.len() - 9]),
        "the JPEG is truncated",
    );
    let motion = framing.decode(&[&camera, &b"\0\0\0\x18ftypmp42"[..]].concat());
    assert_eq!(motion.unwrap(), framing.decode(&jpeg).unwrap());
}

/// `VWCI_FUZZ_ROUNDS` makes the run longer.
#[test]
fn fuzzed_pictures_decode_or_give_one_line() {
    let rounds = std::env::var("VWCI_FUZZ_ROUNDS").map_or(20, |rounds| rounds.parse().unwrap());
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for [name, ..] in expected("expected-pixels.txt") {
        let original = fs::read(fixture(&name)).unwrap();
        for _ in 0..rounds {
            let mut bytes = original.clone();
            bytes[rng.next_u32() as usize % original.len()] = rng.next_u32() as u8;
            match Framing::centre_crop(4, 1.0).decode(&bytes) {
                Ok(pixels) => assert_eq!(pixels.len(), 48),
                Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
            }
        }
    }
}

#[test]
fn a_tiff_that_cannot_be_read_is_described() {
    for (name, want) in [
        (
            "4-bands.tiff",
            "a TIFF with 4 bands can't be read; save it as",
        ),
        ("13-bands.tiff", "13 bands"),
        ("palette.tiff", "a palette"),
        ("float.tiff", "floating-point values"),
        ("signed.tiff", "signed values"),
    ] {
        assert_refused(Framing::centre_crop(8, 1.0).read(&fixture(name)), want);
    }
}

#[test]
fn a_narrow_range_of_16_bits_is_stretched_alike_for_all_photos() {
    // Four levels, a third of the range apart.
    for (low, step, extension) in [(29_975, 60, "png"), (0, 1365, "tiff"), (65_532, 1, "png")] {
        let album = Album::of(&[("train/a", 3), ("train/b", 3)]);
        for number in 0..4 {
            let mut frame: ImageBuffer<Luma<u16>, _> =
                ImageBuffer::from_pixel(80, 80, Luma([low + step * number]));
            // A dead pixel and a hot one, out of the first pixel's reach.
            frame[(78, 79)] = Luma([0]);
            frame[(79, 79)] = Luma([u16::MAX]);
            let name = format!(
                "test/{}/{number}.{extension}",
                ["a", "b"][usize::from(number / 2)]
            );
            album.write(&name, "");
            frame.save(album.path(&name)).unwrap();
        }
        let data = album.load().warns(&["16-bit"]);
        assert_eq!(data.levels, Some([low, low + 3 * step]));
        assert_eq!(reds(&data.test), [0, 85, 170, 255]);
        assert!(reds(&data.train).iter().all(|&red| red < 6));
        assert_eq!(album.load().decoded, 0);
        let framing = album.photos("").framing().levels(data.levels);
        assert_eq!(
            framing.read(data.test.files().unwrap()[1]).unwrap(),
            data.test.image(1).unwrap()
        );
        let unstretched = album.load_as(album.photos("").levels(None)).data.unwrap();
        assert_eq!(
            reds(&unstretched.test)[0],
            ((u32::from(low) + 128) / 257) as u8
        );
    }
    let album = Album::of(&[("a", 3), ("b", 3)]);
    album.write("a/wide.png", fs::read(fixture("grey16.png")).unwrap());
    assert_eq!(album.load().warns(&[]).levels, None);
}
