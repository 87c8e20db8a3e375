use std::collections::BTreeSet;

use super::{Album, counts, reds};

#[test]
fn copies_stay_together_in_the_sets_that_we_make() {
    let album = Album::of(&[("a", 20), ("b", 20)]);
    for red in 0..40 {
        let class = ["a", "b"][usize::from(red / 20)];
        album.add(&format!("{class}/{red} copy.png"), red);
        // Other bytes for the same pixels.
        let original = image::open(album.path(&format!("{class}/{red:03}.png"))).unwrap();
        original
            .save(album.path(&format!("{class}/{red}.bmp")))
            .unwrap();
    }
    let data = album.load().warns(&["are kept in the same set"]);
    assert_eq!(counts(&data), [[42, 42], [6, 6], [12, 12]]);
    let sets = [&data.train, data.validation.as_ref().unwrap(), &data.test];
    assert_eq!(
        sets.map(|set| reds(set).into_iter().collect::<BTreeSet<_>>().len()),
        [28, 4, 8]
    );
    album
        .load_as(album.photos("").keep_copies_together(false))
        .warns(&["in different sets"]);
}

#[test]
fn copies_across_given_sets_or_classes_are_named() {
    let sets = [("train/a", 8), ("train/b", 8), ("test/a", 1), ("test/b", 1)];
    for (copy, warnings) in [
        ("test/a/same.png", &["same.png"][..]),
        ("test/b/other.png", &["in different sets", "other.png"]),
        ("train/b/other.png", &["have different classes"]),
    ] {
        let album = Album::of(&sets);
        album.add(copy, 3);
        let data = album
            .load_as(album.photos("").val_fraction(0.9))
            .warns(warnings);
        assert!(!reds(&data.validation.unwrap()).contains(&3));
    }
}

#[test]
fn a_class_of_one_photo_many_times_still_fills_every_set() {
    let album = Album::of(&[("a", 10)]);
    (0..10).for_each(|number| album.add(&format!("b/{number}.png"), 99));
    let data = album.load().warns(&["in different sets"]);
    assert_eq!(counts(&data), [[7, 7], [1, 1], [2, 2]]);
}
