//! Each corruption against hand arithmetic.

use std::f64::consts::PI;

use vwci_data::{Corruption, ImageSet, Shape};

fn image(shape: Shape, pixels: Vec<u8>) -> ImageSet {
    ImageSet::new(shape, pixels, vec![0], vec!["a".into()]).unwrap()
}

fn corrupt(images: &ImageSet, kind: Corruption, strength: usize) -> Vec<u8> {
    images.corrupt(kind, strength, 0).unwrap().pixels()
}

fn moments(bytes: &[u8]) -> (f64, f64) {
    let mean = |term: &dyn Fn(f64) -> f64| {
        bytes.iter().map(|&byte| term(byte.into())).sum::<f64>() / bytes.len() as f64
    };
    let centre = mean(&|value| value);
    (centre, mean(&|value| (value - centre).powi(2)).sqrt())
}

#[test]
fn noise_has_its_deviation_and_depends_on_the_seed() {
    let grey = image(Shape::new(200, 200, 1), vec![128; 40_000]);
    for (strength, want) in [(1, 10.2), (5, 25.5)] {
        // Four standard errors at the larger deviation.
        let (mean, deviation) = moments(&corrupt(&grey, Corruption::Noise, strength));
        assert!(
            (mean - 128.0).abs() < 0.5 && (deviation - want).abs() < 0.4,
            "{mean} {deviation}"
        );
    }
    let seeded = |seed| grey.corrupt(Corruption::Noise, 1, seed).unwrap();
    assert!(seeded(1) == seeded(1) && seeded(1) != seeded(2));
    // A uniform byte has mean 127.5 and deviation 73.9.
    let (mean, deviation) = moments(&grey.pure_noise(0).unwrap().pixels());
    assert!((mean - 127.5).abs() < 1.5 && (deviation - 73.9).abs() < 0.7);
}

#[test]
fn blur_spreads_a_point_as_a_gaussian_within_its_channel() {
    let at = |y: usize, x: usize| (y * 40 + x) * 3 + 1;
    let mut pixels = vec![0; 32 * 40 * 3];
    pixels[at(10, 20)] = 255;
    pixels[at(0, 0)] = 255;
    let blurred = corrupt(&image(Shape::new(32, 40, 3), pixels), Corruption::Blur, 5);
    // 255 / 2π × exp(−r² / 2). The corner keeps all that lies beyond it: 255 × 0.6995².
    let places = [(10, 20), (10, 21), (9, 20), (11, 21), (10, 22), (0, 0)];
    assert_eq!(
        places.map(|(y, x)| blurred[at(y, x)]),
        [41, 25, 25, 15, 5, 125]
    );
    assert!(blurred.iter().step_by(3).all(|&red| red == 0));
}

#[test]
fn contrast_shrinks_each_channel_towards_its_own_mean() {
    let pair = image(Shape::new(1, 2, 3), vec![0, 100, 7, 200, 140, 7]);
    assert_eq!(
        corrupt(&pair, Corruption::Contrast, 2),
        [50, 110, 7, 150, 130, 7]
    );
}

#[test]
fn jpeg_rounds_a_wave_to_the_standards_step() {
    // A wave of height h has the coefficient 4√2 h. At quality 50, the fastest one's step is 61.
    let wave = |height: f64| {
        (0..64).map(move |at| 128.0 + height * ((2 * (at % 8) + 1) as f64 * 7.0 * PI / 16.0).cos())
    };
    for (height, steps) in [(4.0, 0.0), (18.0, 2.0)] {
        let block = image(
            Shape::new(8, 8, 1),
            wave(height).map(|value| value.round() as u8).collect(),
        );
        let want = wave(steps * 61.0 / 32f64.sqrt());
        for (got, want) in corrupt(&block, Corruption::Jpeg, 4).into_iter().zip(want) {
            assert!((f64::from(got) - want).abs() <= 1.0, "{got}, not {want}");
        }
    }
}

#[test]
fn every_kind_takes_one_pixel_and_only_its_five_strengths() {
    let pixel = image(Shape::new(1, 1, 3), vec![9, 99, 199]);
    for &kind in Corruption::all() {
        assert_eq!(
            kind.to_string()
                .to_uppercase()
                .parse::<Corruption>()
                .unwrap(),
            kind
        );
        assert_eq!(corrupt(&pixel, kind, 5).len(), 3);
        assert!(pixel.corrupt(kind, 0, 0).is_err() && pixel.corrupt(kind, 6, 0).is_err());
    }
}

#[test]
fn colour_becomes_grey_by_luma_and_back_by_copying() {
    let grey = image(Shape::new(1, 1, 3), vec![200, 100, 50])
        .with_channels(1)
        .unwrap();
    assert_eq!(grey.with_channels(3).unwrap().pixels(), [124; 3]);
}

#[test]
fn the_other_classes_are_those_not_kept() {
    let names = ["a", "b", "c", "d"].map(String::from).to_vec();
    let set = ImageSet::new(
        Shape::new(1, 1, 1),
        vec![5, 6, 7, 8],
        vec![3, 2, 1, 0],
        names,
    )
    .unwrap();
    assert_eq!(set.other_classes(2).unwrap().pixels(), [5, 7]);
}
