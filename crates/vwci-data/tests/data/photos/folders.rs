use std::fs;

use vwci_data::{Shape, Source, image_files};

use super::{Album, counts, reds};
use crate::assert_refused;

#[test]
fn class_folders_are_split_70_10_20_with_each_image_in_one_set() {
    let album = Album::of(&[("dog", 40), ("cat", 10)]);
    let data = album.load().warns(&[]);
    assert_eq!(data.train.class_names(), ["cat", "dog"]);
    assert_eq!(data.train.shape(), Shape::new(4, 4, 3));
    assert_eq!(counts(&data), [[7, 28], [1, 4], [2, 8]]);
    let mut all = Vec::new();
    for set in [&data.train, data.validation.as_ref().unwrap(), &data.test] {
        let labels = reds(set).into_iter().map(|red| u32::from(red < 40));
        assert_eq!(set.labels(), labels.collect::<Vec<_>>());
        all.extend(reds(set));
    }
    all.sort_unstable();
    assert_eq!(all, (0..50).collect::<Vec<_>>());
    let source = Source::Folder(album.path(""));
    assert!(source.is_photos());
    assert_eq!(
        reds(&source.load(&album.data_dir()).unwrap().test),
        reds(&data.test)
    );
}

#[test]
fn the_split_depends_on_file_names_alone_and_survives_new_images() {
    let first = Album::of(&[("a", 50), ("b", 50)]);
    let test = reds(&first.load().warns(&[]).test);
    let second = Album::new();
    for red in (0..100).rev() {
        second.add(
            &format!("{}/{red:03}.png", if red < 50 { "a" } else { "b" }),
            red,
        );
    }
    assert_eq!(reds(&second.load().warns(&[]).test), test);
    let without_validation = second
        .load_as(second.photos("").val_fraction(0.0))
        .warns(&[]);
    assert_eq!(
        counts(&without_validation),
        [vec![40, 40], vec![], vec![10, 10]]
    );
    assert_eq!(reds(&without_validation.test), test);

    second.add("a/new.png", 200);
    let after = reds(&second.load().warns(&[]).test);
    assert!(test.iter().filter(|red| !after.contains(red)).count() <= 1);
}

#[test]
fn given_sets_are_used_and_missing_ones_are_split_from_train() {
    let train = [("Train/a", 10), ("Train/b", 10)];
    let with = |more: &[_]| Album::of(&[&train, more].concat());
    let album = with(&[
        ("VALID/a", 1),
        ("VALID/B", 2),
        ("seg_test/a", 3),
        ("seg_test/b", 4),
    ]);
    let data = album.load().warns(&[]);
    assert_eq!(counts(&data), [[10, 10], [1, 2], [3, 4]]);
    assert_eq!(reds(data.validation.as_ref().unwrap()), [20, 21, 22]);
    let loaded = album.load_as(album.photos("").val_fraction(0.5));
    assert_eq!(loaded.warns(&["val-fraction has no effect"]), data);

    let data = with(&[("validation/a", 1), ("validation/b", 1)])
        .load()
        .warns(&[]);
    assert_eq!(counts(&data), [[8, 8], [1, 1], [2, 2]]);
    let album = with(&[("test/a", 3)]);
    let loaded = album.load_as(album.photos("").val_fraction(0.3));
    let data = loaded.warns(&["the test set has no photo of \"b\""]);
    assert_eq!(counts(&data), [[7, 7], [3, 3], [3, 0]]);
    for unlabelled in ["test", "test/unknown"] {
        let data = with(&[(unlabelled, 5)])
            .load()
            .warns(&["has no class folders"]);
        assert_eq!(counts(&data), [[7, 7], [1, 1], [2, 2]]);
    }
}

#[test]
fn a_class_may_be_called_train_and_numbers_sort_by_value() {
    for (folders, want) in [
        (["train", "bus", "test"], ["bus", "test", "train"]),
        (["10", "9", "0"], ["0", "9", "10"]),
    ] {
        let data = Album::of(&folders.map(|folder| (folder, 3)))
            .load()
            .warns(&[]);
        assert_eq!(data.train.class_names(), want);
    }
}

#[test]
fn both_spellings_of_an_accent_are_one_class() {
    let folders = [
        ("train/cafe\u{301}", 4),
        ("train/猫", 4),
        ("test/caf\u{e9}", 1),
        ("test/猫", 1),
    ];
    let data = Album::of(&folders).load().warns(&[]);
    assert_eq!(data.test.class_names(), ["caf\u{e9}", "猫"]);
    assert_eq!(data.test.labels(), [0, 1]);
}

#[test]
fn tiny_classes_keep_a_training_image() {
    let loaded = Album::of(&[("one", 1), ("three", 3), ("two", 2)]).load();
    let data = loaded.warns(&["test set has no photo of \"one\"", "of \"one\", \"two\""]);
    assert_eq!(counts(&data), [[1, 1, 1], [0, 1, 0], [0, 1, 1]]);
}

#[test]
fn junk_is_passed_over_and_whatever_else_is_left_out_is_named() {
    let album = Album::of(&[("a", 3), ("b/2024/june", 3)]);
    for junk in [
        ".DS_Store",
        "a/THUMBS.DB",
        "a/._000.png",
        "__MACOSX/a/0.png",
        ".git/x/0.png",
    ] {
        album.write(junk, "junk");
    }
    album.add("a/UPPER.JPG", 100);
    album.add("a/no extension", 101);
    album.add("loose.png", 102);
    album.write("a/BMW.txt", "BMW is a maker of cars and motorcycles");
    fs::create_dir(album.path("empty")).unwrap();
    let data = album
        .load()
        .warns(&["loose.png", "june", "empty", "BMW.txt"]);
    assert_eq!(counts(&data), [[3, 1], [1, 1], [1, 1]]);

    let names = ["000.png", "001.png", "002.png", "UPPER.JPG", "no extension"];
    assert_eq!(
        image_files(&album.path("a")).unwrap(),
        names.map(|name| album.path("a").join(name))
    );
    assert_eq!(image_files(&album.path(".git")).unwrap().len(), 1);
    assert_refused(image_files(&album.path("absent")), "absent");
}

#[cfg(unix)]
#[test]
fn links_are_followed_once() {
    use std::os::unix::fs::symlink;

    let album = Album::of(&[("a", 3), ("../elsewhere", 3)]);
    symlink("../elsewhere", album.path("b")).unwrap();
    symlink("..", album.path("a/up")).unwrap();
    symlink("000.png", album.path("a/again.png")).unwrap();
    symlink("gone", album.path("a/.#lock")).unwrap();
    let data = album.load().warns(&["aren't followed", "again.png"]);
    assert_eq!(counts(&data), [[1, 1]; 3]);

    symlink("gone.png", album.path("a/broken.png")).unwrap();
    assert_eq!(album.load().unreadable, ["broken.png: the link is broken"]);
    symlink(album.path("a/001.png"), album.path("b/other.png")).unwrap();
    assert_refused(
        album.load().data,
        "are one file, in the classes \"a\" and \"b\"",
    );
}

#[test]
fn layouts_that_cannot_be_trained_on_are_refused_by_name() {
    let cases: [(&[&str], &str); 8] = [
        (&["."], "the photos here have no labels"),
        (&["all/a", "all/b"], "the only class is \"all\""),
        (&["train", "test"], "\"train\" has no class folders"),
        (&["fit/a", "fit/b", "test/a", "test/b"], "but no \"train\""),
        (
            &["train/a", "train/b", "val/a", "valid/a"],
            "both \"val\" and \"valid\"",
        ),
        (
            &["train/steam", "train/diesel", "bus"],
            "may be a class beside \"bus\"",
        ),
        (
            &["train/a", "train/b", "test/a", "test/c"],
            "the class \"c\" of",
        ),
        (&["a", "b"], "too few photos for a validation set"),
    ];
    for (folders, want) in cases {
        let folders: Vec<_> = folders.iter().map(|&folder| (folder, 2)).collect();
        assert_refused(Album::of(&folders).load().data, want);
    }
    let album = Album::of(&[(".", 2)]);
    album.write("labels.CSV", "");
    assert_refused(album.load().data, "labels.CSV\" has the labels, give that");
}

#[test]
fn every_unreadable_image_is_listed_whether_skipped_or_not() {
    let album = Album::of(&[("a", 5), ("b", 5)]);
    let clean = album.load().warns(&[]);
    album.write("a/empty.jpg", "");
    album.write("a/page.jpg", "<html>");
    album.write("b/IMG_1.HEIC", b"\0\0\0\x18ftypheic");
    album.write("b/moving", "GIF89a");
    album.write("b/raw.NEF", b"II*\0");
    let want = [
        "is empty",
        "not a JPEG",
        "not a readable HEIC",
        "GIF",
        "camera raw",
    ];
    let refused = album.load();
    let skipped = album.load_as(album.photos("").skip_unreadable(true));
    assert_eq!(refused.unreadable.len(), want.len());
    for (line, want) in refused.unreadable.iter().zip(want) {
        assert!(line.contains(want), "{line}");
    }
    assert_eq!(skipped.unreadable, refused.unreadable);
    assert_refused(refused.data, "5 of 15 photos can't be read");
    assert_eq!(skipped.warns(&["going on without the 5 of 15"]), clean);

    album.write("c/only.png", "");
    let skipped = album.load_as(album.photos("").skip_unreadable(true));
    assert_refused(skipped.data, "no training photo of \"c\" can be read");
}

#[test]
fn a_folder_inside_one_of_its_own_kind_is_looked_through() {
    for (train, test, unlabelled, warnings) in [
        (
            "training_set/training_set",
            "test_set/test_set",
            None,
            &[][..],
        ),
        (
            "seg_train/seg_train",
            "seg_test/seg_test",
            Some("seg_pred/seg_pred"),
            &["seg_pred"],
        ),
        ("trainingSet/images/all", "testSet", Some("more"), &["more"]),
        ("archive/train", "archive/test/test", None, &[]),
        (
            "train/train",
            "test",
            Some("val/val"),
            &["has no class folders"],
        ),
    ] {
        let name = |set, class| format!("{set}/{class}");
        let album = Album::of(&[
            (&name(train, "a"), 8),
            (&name(train, "b"), 8),
            (&name(test, "a"), 3),
            (&name(test, "b"), 2),
        ]);
        if let Some(folder) = unlabelled {
            album.add(&format!("{folder}/x.png"), 99);
        }
        let data = album.load().warns(warnings);
        assert_eq!(data.train.class_names(), ["a", "b"]);
        assert_eq!(reds(&data.test), [16, 17, 18, 19, 20]);
    }
    let data = Album::of(&[("photos/a", 3), ("photos/b", 3)])
        .load()
        .warns(&[]);
    assert_eq!(data.train.class_names(), ["a", "b"]);
    // A test set's one class is no wrapper, whatever it holds.
    let album = Album::of(&[
        ("train/a", 8),
        ("train/b", 8),
        ("test/a/b", 1),
        ("test/a/c", 1),
    ]);
    assert_eq!(
        album
            .load()
            .warns(&["subfolders", "no photo of \"b\""])
            .test
            .labels(),
        [0, 0]
    );
    let unnamed = ["fit/a", "fit/b", "holdout/a", "holdout/b"].map(|folder| (folder, 3));
    Album::of(&unnamed)
        .load()
        .warns(&["name the outer folders train", "subfolders"]);
}

#[cfg(unix)]
#[test]
fn folders_that_link_to_each_other_are_read_once() {
    use std::os::unix::fs::symlink;

    let names: Vec<_> = (0..14).map(|number| number.to_string()).collect();
    let classes: Vec<_> = names.iter().map(|name| (&name[..], 3)).collect();
    let every_pair: fn(usize, usize) -> bool = |from, to| from != to;
    for links in [every_pair, |from, to| to == (from + 1) % 14] {
        let album = Album::of(&classes);
        let want = album.load().warns(&[]);
        for (from, to) in (0..14 * 14).map(|pair| (pair / 14, pair % 14)) {
            if links(from, to) {
                symlink(format!("../{to}"), album.path(&format!("{from}/to-{to}"))).unwrap();
            }
        }
        assert_eq!(album.load().warns(&["aren't followed"]), want);
        assert_eq!(image_files(&album.path("")).unwrap().len(), 42);
    }

    // No circle, but 2⁴⁰ routes to the last folder.
    let album = Album::of(&[("a", 3), ("b", 3), ("../40", 1)]);
    symlink("../../0", album.path("a/more")).unwrap();
    for step in 0..40 {
        fs::create_dir(album.path(&format!("../{step}"))).unwrap();
        for name in ["left", "right"] {
            symlink(
                format!("../{}", step + 1),
                album.path(&format!("../{step}/{name}")),
            )
            .unwrap();
        }
    }
    assert_eq!(image_files(&album.path("")).unwrap().len(), 6 + 2);
}

#[cfg(unix)]
#[test]
fn sets_may_be_links_into_a_folder_beside_them() {
    let album = Album::of(&[("all/a", 8), ("all/b", 8), ("test/a", 1), ("test/b", 1)]);
    fs::create_dir(album.path("train")).unwrap();
    for class in ["a", "b"] {
        std::os::unix::fs::symlink(
            format!("../all/{class}"),
            album.path(&format!("train/{class}")),
        )
        .unwrap();
    }
    assert_eq!(
        counts(&album.load().warns(&["all"])),
        [[7, 7], [1, 1], [1, 1]]
    );
}

#[test]
fn a_subset_knows_its_files() {
    let album = Album::of(&[("a", 9), ("b", 9)]);
    let subset = album.load().warns(&[]).train.stratified(5).unwrap();
    let file = |red| album.path(&format!("{}/{red:03}.png", if red < 9 { "a" } else { "b" }));
    assert_eq!(
        subset.files().unwrap(),
        reds(&subset).into_iter().map(file).collect::<Vec<_>>()
    );
}
