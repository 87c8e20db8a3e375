use image::{Rgb, RgbImage};
use vwci_data::{Augmentation, Batcher, ImageSet, Normalization, Photos};

use super::{Album, png};
use crate::assert_refused;

const SIDE: usize = 32;

/// One training image of 256 × 128, whose red and green are each pixel's column and row.
fn ramp() -> (Album, ImageSet) {
    let album = Album::of(&[("train/b", 2), ("test/a", 1), ("test/b", 1)]);
    let ramp = RgbImage::from_fn(256, 128, |x, y| Rgb([x as u8, y as u8, 0]));
    album.write("train/a/ramp.png", png(&ramp));
    let data = album.load_as(Photos::new(album.path(""), SIDE)).data;
    (album, data.unwrap().train.select(&[0]).unwrap())
}

fn batcher(images: &ImageSet, least_area: f64, seed: u64) -> vwci_data::Result<Batcher<'_>> {
    let bytes = Normalization::new(vec![0.0; 3], vec![1.0 / 255.0; 3]);
    Batcher::new(images, &bytes)?.augment(Augmentation::default().crop_scale(least_area), seed)
}

#[test]
fn resized_crops_have_the_stated_areas_and_reach_the_whole_photo() {
    let (_album, images) = ramp();
    let batch = batcher(&images, 0.1, 0)
        .unwrap()
        .batch(&[0; 400], 0)
        .unwrap();
    let mut left = f32::MAX;
    let mut right = 0_f32;
    let mut areas = Vec::new();
    for crop in batch.pixels.chunks(3 * SIDE * SIDE) {
        let at = |y: usize, x: usize, channel: usize| crop[3 * (y * SIDE + x) + channel];
        // Measured two pixels in, where the ramp is straight, to within about 4%.
        let stretch = SIDE as f32 / (SIDE - 5) as f32;
        let width = stretch * (at(16, SIDE - 3, 0) - at(16, 2, 0));
        let height = stretch * (at(SIDE - 3, 16, 1) - at(2, 16, 1));
        assert!(
            (0.7..1.42).contains(&(width / height)),
            "{width} × {height}"
        );
        areas.push(width * height / (256.0 * 128.0));
        left = left.min(at(16, 0, 0));
        right = right.max(at(16, SIDE - 1, 0));
    }
    areas.sort_by(f32::total_cmp);
    // The largest that fits is 4:3 at the full height, which is two thirds of the area.
    assert!(
        (0.09..0.12).contains(&areas[0]) && (0.62..0.7).contains(&areas[399]),
        "{areas:?}"
    );
    // The centre crop has only columns 64 to 191.
    assert!(left < 8.0 && right > 247.0, "{left} to {right}");
}

#[test]
fn resized_crops_depend_on_the_seed_and_the_step_alone() {
    let (_album, images) = ramp();
    let batch = |seed, step| {
        batcher(&images, 0.5, seed)
            .unwrap()
            .batch(&[0; 8], step)
            .unwrap()
    };
    let one_thread = rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build()
        .unwrap();
    assert_eq!(one_thread.install(|| batch(1, 2)), batch(1, 2));
    assert_ne!(batch(1, 3), batch(1, 2));
    assert_ne!(batch(2, 2), batch(1, 2));
    assert_eq!(batcher(&images, 0.5, 0).unwrap().placements(8, 0), None);
}

#[test]
fn a_crop_scale_of_1_gives_the_centre_crop() {
    let (_album, images) = ramp();
    let batch = batcher(&images, 1.0, 0).unwrap().batch(&[0], 0).unwrap();
    let bytes = batch.pixels.iter().map(|value| value.round() as u8);
    assert_eq!(bytes.collect::<Vec<_>>(), images.pixels());
    for scale in [0.0, 1.5, f64::NAN] {
        assert_refused(batcher(&images, scale, 0), "the crop scale is");
    }
}
