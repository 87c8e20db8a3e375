use std::collections::BTreeSet;

use vwci_data::{Augmentation, Batcher, ImageSet, Normalization, Shape};

use crate::{assert_refused, image_set};

fn augmented(images: &ImageSet, augmentation: Augmentation, seed: u64) -> Batcher<'_> {
    let channels = images.shape().channels;
    let to_bytes = Normalization::new(vec![0.0; channels], vec![1.0 / 255.0; channels]);
    Batcher::new(images, &to_bytes)
        .unwrap()
        .augment(augmentation, seed)
        .unwrap()
}

/// The different images among 500 draws of image 0, as bytes.
fn views(images: &ImageSet, augmentation: Augmentation) -> BTreeSet<Vec<u8>> {
    let batch = augmented(images, augmentation, 0)
        .batch(&[0; 500], 0)
        .unwrap();
    let bytes = |image: &[f32]| image.iter().map(|value| value.round() as u8).collect();
    batch
        .pixels
        .chunks(images.shape().values())
        .map(bytes)
        .collect()
}

#[test]
fn channels_are_normalised_apart() {
    // Red is 0 or 1, green 0.2 or 0.6, and blue always 0.4.
    let images = image_set(
        Shape::new(1, 1, 3),
        vec![0, 51, 102, 255, 153, 102],
        vec![1, 0],
    );
    let normalization = Normalization::fit(&images);
    assert_eq!(
        normalization,
        Normalization::new(vec![0.5, 0.4, 0.4], vec![0.5, 0.2, 1.0])
    );
    let batch = Batcher::new(&images, &normalization)
        .unwrap()
        .batch(&[1, 0], 0)
        .unwrap();
    assert_eq!(
        (batch.dims(), &batch.labels[..]),
        ([2, 1, 1, 3], &[0, 1][..])
    );
    for (got, want) in batch.pixels.iter().zip([1.0, 1.0, 0.0, -1.0, -1.0, 0.0]) {
        assert!((got - want).abs() < 1e-6, "{got} is not {want}");
    }
}

#[test]
fn crops_are_every_window_of_the_padded_image() {
    let images = image_set(Shape::new(2, 3, 1), vec![1, 2, 3, 4, 5, 6], vec![0]);
    let padded = [
        [0, 0, 0, 0, 0],
        [0, 1, 2, 3, 0],
        [0, 4, 5, 6, 0],
        [0, 0, 0, 0, 0],
    ];
    assert_eq!(images.pad(1).unwrap().pixels(), padded.as_flattened());
    let window = |at: usize| {
        [
            &padded[at / 3][at % 3..][..3],
            &padded[at / 3 + 1][at % 3..][..3],
        ]
        .concat()
    };
    assert_eq!(
        views(&images, Augmentation::default().crop_padding(1)),
        (0..9).map(window).collect()
    );
    assert_eq!(
        views(&images, Augmentation::default().crop_padding(1).flip(true)).len(),
        18
    );
}

#[test]
fn flips_mirror_pixels_but_not_channels() {
    let images = image_set(Shape::new(1, 2, 3), vec![1, 2, 3, 4, 5, 6], vec![0]);
    let both = [vec![1, 2, 3, 4, 5, 6], vec![4, 5, 6, 1, 2, 3]];
    assert_eq!(
        views(&images, Augmentation::default().flip(true)),
        both.into()
    );
}

#[test]
fn draws_depend_on_seed_step_and_pass_but_not_on_threads() {
    let images = image_set(Shape::new(4, 4, 1), (1..=16).collect(), vec![0]);
    let batch = |threads, seed, step, pass| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        let batcher = augmented(
            &images,
            Augmentation::default().crop_padding(2).flip(true),
            seed,
        );
        pool.install(|| batcher.batch_for_pass(&[0; 16], step, pass).unwrap())
    };
    let first = batch(1, 0, 0, 0);
    assert_eq!(first, batch(3, 0, 0, 0));
    assert!(![batch(1, 1, 0, 0), batch(1, 0, 1, 0), batch(1, 0, 0, 1)].contains(&first));
}

#[test]
fn impossible_settings_are_named() {
    let images = image_set(Shape::new(2, 2, 1), vec![0, 1, 2, 3], vec![0]);
    let batcher = Batcher::new(&images, &Normalization::fit(&images)).unwrap();
    assert_refused(batcher.batch(&[1], 0), "no image 1 in a set of 1");
    assert_refused(
        batcher.augment(Augmentation::default().crop_padding(2), 0),
        "crop padding of 2",
    );
    assert_refused(
        Batcher::new(&images, &Normalization::new(vec![0.0; 3], vec![1.0; 3])),
        "3 means",
    );
    assert_refused(
        Batcher::new(&images, &Normalization::new(vec![0.0], vec![0.0])),
        "above 0",
    );
}

#[test]
fn a_batch_whose_fields_disagree_is_neither_mixed_nor_distorted() {
    let images = image_set(Shape::new(2, 2, 1), (0..12).collect(), vec![0, 1, 0]);
    let batcher = Batcher::new(&images, &Normalization::fit(&images)).unwrap();
    let changes: [fn(&mut vwci_data::Batch); 6] = [
        |batch| batch.labels.clear(),
        |batch| batch.labels.push(0),
        |batch| batch.pixels.truncate(5),
        |batch| batch.shape.width = 0,
        |batch| batch.shape.height = usize::MAX,
        |batch| batch.shape = Shape::new(1, 1, 4),
    ];
    for change in changes {
        let mut before = batcher.batch(&[0, 1, 2], 0).unwrap();
        change(&mut before);
        let mut after = before.clone();
        let shares: Vec<_> = after.mix(0, 0).iter().map(|mix| mix.own_share).collect();
        assert_eq!(shares, vec![1.0; before.labels.len()]);
        let distortion = vwci_data::Distortion::new(1.0, 0).unwrap();
        assert_eq!(distortion.apply(after, 0, 0), before);
    }
}
