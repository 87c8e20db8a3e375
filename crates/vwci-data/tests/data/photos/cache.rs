use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::thread;

use vwci_data::{DataDir, Error, Photos, Progress};

use super::{Album, reds};
use crate::assert_refused;

fn album() -> Album {
    Album::of(&[("train/a", 4), ("train/b", 4), ("test/a", 1), ("test/b", 1)])
}

/// The files in the one source's cache folder, but for its lock.
fn cache_files(album: &Album) -> Vec<PathBuf> {
    let paths = |folder| {
        fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let files = paths(album.data_dir().path().join("decoded")).flat_map(paths);
    files.filter(|path| !path.ends_with("lock")).collect()
}

#[test]
fn only_new_and_changed_files_are_decoded() {
    let album = album();
    let first = album.load();
    let second = album.load();
    assert_eq!((first.decoded, second.decoded), (10, 0));
    let first = first.warns(&[]);
    assert_eq!(second.warns(&[]), first);

    // A coarse clock must not hide the change.
    album.add("test/a/008.png", 200);
    let changed = fs::File::options()
        .write(true)
        .open(album.path("test/a/008.png"));
    changed
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    album.add("test/b/new.png", 201);
    let third = album.load();
    assert_eq!(third.decoded, 2);
    let third = third.warns(&[]);
    assert_eq!(
        (reds(&third.test), &third.train),
        (vec![200, 9, 201], &first.train)
    );
    // The file that this set has mapped is replaced by now.
    assert_eq!(reds(&first.test), [8, 9]);

    let size = || cache_files(&album)[0].metadata().unwrap().len();
    let before = size();
    fs::remove_file(album.path("test/b/new.png")).unwrap();
    assert_eq!(album.load().decoded, 0);
    assert!(size() < before);
}

#[test]
fn a_repaired_file_is_read_and_a_skipped_one_costs_no_new_cache() {
    let album = album();
    album.write("test/a/bad.png", "");
    assert!(album.load().data.is_err());
    assert_eq!(
        album
            .load_as(album.photos("").skip_unreadable(true))
            .decoded,
        0
    );
    album.add("test/a/bad.png", 77);
    assert_eq!(reds(&album.load().warns(&[]).test), [8, 77, 9]);
}

#[test]
fn a_damaged_cache_is_rebuilt() {
    let album = album();
    let want = album.load().warns(&[]).train.pixels();
    let path = cache_files(&album).remove(0);
    let good = fs::read(&path).unwrap();
    for at in [0, 20, 100, good.len() - 40, good.len() - 10, good.len() - 1] {
        let mut flipped = good.clone();
        flipped[at] ^= 1;
        for bytes in [&flipped, &good[..at]] {
            fs::write(&path, bytes).unwrap();
            fs::write(
                path.with_file_name(".vwci-partial-1"),
                "left by a killed run",
            )
            .unwrap();
            let loaded = album.load();
            assert_eq!(loaded.decoded, 10);
            assert_eq!(loaded.warns(&[]).train.pixels(), want);
            assert_eq!(cache_files(&album).len(), 1);
        }
    }
}

#[test]
fn each_geometry_has_its_own_cache_and_few_are_kept() {
    let album = album();
    for (side, fraction) in [(4, 1.0), (4, 0.5), (5, 1.0), (6, 1.0), (7, 1.0)] {
        let photos = Photos::new(album.path(""), side).crop_fraction(fraction);
        assert_eq!(album.load_as(photos.clone()).decoded, 10);
        assert_eq!(album.load_as(photos).decoded, 0);
    }
    assert_eq!(cache_files(&album).len(), 3);
}

#[test]
fn loads_that_race_agree() {
    let album = Album::of(&[("a", 60), ("b", 60)]);
    let loads = thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| album.load().warns(&[])));
        threads.map(|thread| thread.join().unwrap())
    });
    assert!(loads.iter().all(|data| *data == loads[0]));
    assert_eq!((album.load().decoded, cache_files(&album).len()), (0, 1));
}

#[test]
fn a_stopped_load_keeps_its_work() {
    let album = Album::of(&[("a", 20), ("b", 20)]);
    let one_thread = rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build()
        .unwrap();
    let stopped = one_thread.install(|| {
        album
            .photos("")
            .load_with(&album.data_dir(), |progress| match progress {
                Progress::Working { done: 1.., .. } => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            })
    });
    assert!(matches!(stopped, Err(Error::Stopped)));
    assert_eq!(album.load().decoded, 40 - 16);
}

#[test]
fn a_data_folder_that_cannot_be_written_is_named() {
    let album = album();
    let loaded = album
        .photos("")
        .load(&DataDir::new(album.path("test/a/008.png")));
    assert_refused(loaded, "can't save the decoded photos in");
}

#[cfg(target_os = "linux")]
#[test]
fn mapped_images_do_not_stay_resident() {
    use vwci_data::{Augmentation, Batcher, Normalization};

    let album = Album::of(&[("a", 50), ("b", 50)]);
    let resident_kib = || {
        let maps = fs::read_to_string("/proc/self/smaps").unwrap();
        let mapping = maps
            .split_once(cache_files(&album)[0].to_str().unwrap())
            .unwrap()
            .1;
        let value = mapping
            .split_once("Rss:")
            .unwrap()
            .1
            .split_whitespace()
            .next();
        value.unwrap().parse::<usize>().unwrap()
    };
    let load = || {
        album
            .load_as(Photos::new(album.path(""), 200))
            .warns(&[])
            .train
    };
    // The second load checks the file that the first one wrote.
    drop(load());
    let images = load();
    let batcher = Batcher::new(&images, &Normalization::fit(&images)).unwrap();
    batcher.batch(&[0, 35, 69], 0).unwrap();
    let batcher = batcher.augment(Augmentation::default().crop_scale(0.5), 0);
    batcher.unwrap().batch(&[0, 35, 69], 0).unwrap();
    assert_eq!(
        images
            .images()
            .map(|image| usize::from(image[1]))
            .sum::<usize>(),
        70
    );
    assert_eq!(resident_kib(), 0);
    // What is borrowed for good does stay, so the measure can tell.
    assert_eq!(images.image(0).unwrap()[1], 1);
    assert!(resident_kib() > 0);
}
