use vwci_data::{DataSet, ImageSet, Shape, epoch_order};

use crate::{assert_refused, image_set};

/// One-pixel images whose value is their row, with `counts[class]` in each class.
fn numbered(counts: &[usize]) -> ImageSet {
    let labels: Vec<u32> = (0..)
        .zip(counts)
        .flat_map(|(class, &count)| vec![class; count])
        .collect();
    image_set(
        Shape::new(1, 1, 1),
        (0..labels.len() as u8).collect(),
        labels,
    )
}

#[test]
fn subsets_keep_the_class_proportions_and_nest() {
    let all = numbered(&[120, 60, 20]);
    assert_eq!(all.stratified(50).unwrap().class_counts(), [30, 15, 5]);
    assert_eq!(all.stratified(3).unwrap().class_counts(), [1, 1, 1]);
    assert_eq!(all.stratified(200).unwrap(), all);
    for size in 1..200 {
        let small = all.stratified(size).unwrap();
        let large = all.stratified(size + 1).unwrap();
        assert!(
            small
                .pixels()
                .iter()
                .all(|row| large.pixels().contains(row))
        );
        assert!(
            small
                .pixels()
                .iter()
                .zip(small.labels())
                .all(|(&row, &label)| all.labels()[usize::from(row)] == label)
        );
    }
}

#[test]
fn the_validation_split_is_a_stratified_partition() {
    let all = numbered(&[120, 60, 20]);
    let (rest, held_out) = all.split_validation(0.1).unwrap();
    assert_eq!(held_out.class_counts(), [12, 6, 2]);
    let mut rows = [rest.pixels(), held_out.pixels()].concat();
    rows.sort_unstable();
    assert_eq!(rows, all.pixels());

    let (rest, _) = numbered(&[9, 1]).split_validation(0.8).unwrap();
    assert_eq!(
        rest.class_counts(),
        [1, 1],
        "a rare class stays in the training set"
    );
}

#[test]
fn kept_classes_are_evenly_spaced_and_renumbered() {
    let kept = numbered(&[1; 10]).keep_classes(4).unwrap();
    assert_eq!(
        kept.class_names(),
        ["class 0", "class 2", "class 5", "class 7"]
    );
    assert_eq!(
        (&*kept.pixels(), kept.labels()),
        (&[0, 2, 5, 7][..], &[0, 1, 2, 3][..])
    );
}

#[test]
fn each_epoch_visits_every_image_in_its_own_order() {
    let mut order = epoch_order(100, 1, 0);
    assert_eq!(order, epoch_order(100, 1, 0));
    assert!(
        order != epoch_order(100, 1, 1) && order != epoch_order(100, 2, 0) && !order.is_sorted()
    );
    order.sort_unstable();
    assert!(order.into_iter().eq(0..100));
}

#[test]
fn resizing_matches_pillow() {
    // Image.fromarray(np.uint8([[0, 40, 200, 240]])).resize((2, 1), Image.BILINEAR)
    let line = image_set(Shape::new(1, 4, 1), vec![0, 40, 200, 240], vec![0]);
    assert_eq!(line.resize(1, 2).unwrap().pixels(), [46, 194]);
    let red = image_set(Shape::new(2, 2, 3), [200, 10, 0].repeat(4), vec![0]);
    assert_eq!(red.resize(3, 5).unwrap().pixels(), [200, 10, 0].repeat(15));
}

#[test]
fn impossible_settings_are_named() {
    let all = numbered(&[5, 5]);
    assert_refused(all.stratified(0), "can't take 0 of 10");
    assert_refused(all.stratified(11), "can't take 11 of 10");
    assert_refused(all.keep_classes(1), "can't keep 1 of 2");
    assert_refused(all.keep_classes(3), "can't keep 3 of 2");
    assert_refused(all.split_validation(f64::NAN), "fraction is NaN");
    assert_refused(all.split_validation(0.01), "holds out 0 of 10");
    assert_refused(all.split_validation(0.99), "holds out 10 of 10");
    assert_refused(all.select(&[usize::MAX]), "there is no image");
    assert_refused(all.resize(0, 8), "0×8 is out of range");
    assert_refused(all.pad(usize::MAX), "out of range");
    assert_refused(
        all.select(&[0; 2000]).unwrap().resize(4096, 4096),
        "limit of 16 GiB",
    );
    assert_refused(
        DataSet::new(all.clone(), all.pad(1).unwrap()),
        "test images are 3×3×1",
    );
    assert_refused(
        ImageSet::new(Shape::new(1, 1, 1), vec![0], vec![1], vec!["a".into()]),
        "label 1",
    );
    assert_refused(
        ImageSet::new(Shape::new(2, 2, 1), vec![0], vec![0], vec!["a".into()]),
        "1 bytes",
    );
}
