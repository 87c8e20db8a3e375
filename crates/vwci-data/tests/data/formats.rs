use std::fs;
use std::path::Path;

use image::{GrayImage, Luma, Rgb, RgbImage};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use tempfile::{TempDir, tempdir};
use vwci_data::{DataDir, DataSet, Result, Shape, Source};

use crate::{assert_refused, gzip};

fn load(folder: &Path) -> Result<DataSet> {
    Source::Folder(folder.to_owned()).load(&DataDir::new("unused"))
}

fn write(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // Overwriting makes ext4 flush to disk, which slows the fuzzer badly.
    let _ = fs::remove_file(path);
    fs::write(path, bytes).unwrap();
}

/// Changes one file, expects a refusal that names it and `cause`, and puts the file back.
#[track_caller]
fn assert_damage_refused(folder: &Path, file: &str, damage: impl Fn(&mut Vec<u8>), cause: &str) {
    let path = folder.join(file);
    let original = fs::read(&path).unwrap();
    let mut bytes = original.clone();
    damage(&mut bytes);
    write(&path, bytes);
    assert_refused(load(folder), cause);
    assert_refused(load(folder), &path.file_name().unwrap().to_string_lossy());
    write(&path, original);
}

/// Red is 10, green 20 and blue 30, except that the second pixel is (1, 2, 3).
fn cifar_record(labels: &[u8]) -> Vec<u8> {
    let plane = |value: u8| [&[value * 10, value][..], &[value * 10; 1022]].concat();
    [labels.to_vec(), plane(1), plane(2), plane(3)].concat()
}

fn names(count: usize) -> String {
    (0..count)
        .map(|class| format!("c{class}\n"))
        .collect::<String>()
        + "\n"
}

fn write_cifar100(folder: &Path) {
    write(
        &folder.join("train.bin"),
        [cifar_record(&[4, 99]), cifar_record(&[1, 0])].concat(),
    );
    write(&folder.join("test.bin"), cifar_record(&[0, 7]));
    write(&folder.join("fine_label_names.txt"), names(100));
}

fn idx(sizes: &[u32], values: &[u8]) -> Vec<u8> {
    let sizes_bytes: Vec<u8> = sizes.iter().flat_map(|size| size.to_be_bytes()).collect();
    [&[0, 0, 8, sizes.len() as u8], &sizes_bytes[..], values].concat()
}

fn idx_folder() -> TempDir {
    let folder = tempdir().unwrap();
    write(
        &folder.path().join("train-images-idx3-ubyte"),
        idx(&[2, 1, 3], &[1, 2, 3, 4, 5, 6]),
    );
    write(
        &folder.path().join("train-labels-idx1-ubyte"),
        idx(&[2], &[2, 0]),
    );
    write(
        &folder.path().join("t10k-images-idx3-ubyte.gz"),
        gzip(&idx(&[1, 1, 3], &[7, 8, 9])),
    );
    write(
        &folder.path().join("t10k-labels.idx1-ubyte"),
        idx(&[1], &[1]),
    );
    folder
}

fn tiny_imagenet_folder() -> TempDir {
    let folder = tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    write(&at("wnids.txt"), "n02\r\nn01\r\n");
    write(
        &at("words.txt"),
        "n01\tgoldfish, Carassius auratus\nn09\talp\n",
    );
    write(
        &at("val/val_annotations.txt"),
        "v.JPEG\tn02\t0\t0\t63\t63\n",
    );
    for name in [
        "train/n01/images/._a.JPEG",
        "train/n02/images/Thumbs.db",
        "val/images/.DS_Store",
    ] {
        write(&at(name), "not an image");
    }
    RgbImage::from_pixel(64, 64, Rgb([200, 100, 0]))
        .save(at("train/n01/images/a.JPEG"))
        .unwrap();
    for name in ["train/n02/images/b.JPEG", "val/images/v.JPEG"] {
        GrayImage::from_pixel(64, 64, Luma([80]))
            .save(at(name))
            .unwrap();
    }
    folder
}

#[test]
fn the_sample_is_balanced_and_padded() {
    let data = Source::Sample.load(&DataDir::new("unused")).unwrap();
    assert_eq!(
        (data.train.class_counts(), data.test.class_counts()),
        (vec![400; 10], vec![200; 10])
    );
    assert_eq!(data.train.shape(), Shape::new(32, 32, 1));
    // Fashion-MNIST opens with an ankle boot whose pixels sum to 76,247.
    assert_eq!(
        data.train.class_names()[data.train.labels()[0] as usize],
        "Ankle boot"
    );
    assert_eq!(
        data.train
            .image(0)
            .unwrap()
            .iter()
            .map(|&byte| u32::from(byte))
            .sum::<u32>(),
        76_247
    );
}

#[test]
fn cifar_planes_become_channels_last() {
    let root = tempdir().unwrap();
    write_cifar100(&root.path().join("cifar-100-binary"));
    let data = Source::Cifar100.load(&DataDir::new(root.path())).unwrap();
    assert_eq!(
        (data.train.labels(), data.test.labels()),
        (&[99, 0][..], &[7][..])
    );
    assert_eq!(
        data.train.image(1).unwrap()[..9],
        [10, 20, 30, 1, 2, 3, 10, 20, 30]
    );

    let folder = root.path().join("cifar-10-batches-bin");
    for batch in 1..=5 {
        write(
            &folder.join(format!("data_batch_{batch}.bin")),
            cifar_record(&[batch]),
        );
    }
    write(&folder.join("test_batch.bin"), cifar_record(&[9]));
    write(&folder.join("batches.meta.txt"), names(10));
    let ten = Source::Cifar10.load(&DataDir::new(root.path())).unwrap();
    assert_eq!(ten.train.labels(), [1, 2, 3, 4, 5]);
    assert_eq!(ten.test.pixels(), data.test.pixels());
    assert_eq!(load(&folder).unwrap(), ten);
}

#[test]
fn damaged_cifar_files_are_named() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    write_cifar100(folder);
    assert_damage_refused(
        folder,
        "train.bin",
        |bytes| bytes.truncate(5000),
        "5000 bytes",
    );
    assert_damage_refused(folder, "test.bin", Vec::clear, "truncated");
    assert_damage_refused(
        folder,
        "test.bin",
        |bytes| *bytes = cifar_record(&[0]),
        "is not CIFAR-100",
    );
    assert_damage_refused(
        folder,
        "train.bin",
        |bytes| bytes[3075] = 100,
        "record 1 has label 100",
    );
    assert_damage_refused(
        folder,
        "fine_label_names.txt",
        |bytes| *bytes = names(20).into(),
        "lists 20 classes",
    );
    fs::remove_file(folder.join("test.bin")).unwrap();
    assert_refused(load(folder), "test.bin");
}

#[test]
fn idx_is_read_plain_or_gzipped() {
    let data = load(idx_folder().path()).unwrap();
    assert_eq!(
        (data.train.shape(), &*data.train.pixels()),
        (Shape::new(1, 3, 1), &[1, 2, 3, 4, 5, 6][..])
    );
    assert_eq!(
        (&*data.test.pixels(), data.test.labels()),
        (&[7, 8, 9][..], &[1][..])
    );
    assert_eq!(data.test.class_names(), ["0", "1", "2"]);
}

#[test]
fn damaged_idx_files_are_named() {
    let folder = idx_folder();
    let folder = folder.path();
    let images = "train-images-idx3-ubyte";
    assert_damage_refused(
        folder,
        images,
        |bytes| bytes.truncate(20),
        "truncated after 4",
    );
    assert_damage_refused(folder, images, |bytes| bytes.push(0), "holds more");
    assert_damage_refused(
        folder,
        images,
        |bytes| *bytes = idx(&[2], &[0, 1]),
        "an IDX file of images starts",
    );
    assert_damage_refused(
        folder,
        images,
        |bytes| *bytes = idx(&[u32::MAX; 3], &[]),
        "16 GiB",
    );
    assert_damage_refused(
        folder,
        images,
        |bytes| *bytes = idx(&[1, 1, 3], &[0; 3]),
        "holds 1 images",
    );
    assert_damage_refused(
        folder,
        "t10k-images-idx3-ubyte.gz",
        |bytes| _ = bytes.pop(),
        "truncated",
    );
    assert_damage_refused(
        folder,
        "t10k-labels.idx1-ubyte",
        |bytes| bytes[8] = 3,
        "label 3, expected below 3",
    );
    fs::remove_file(folder.join(images)).unwrap();
    assert_refused(load(folder), "train-images-idx3-ubyte is missing");
}

#[test]
fn tiny_imagenet_sorts_classes_and_colours_grey_images() {
    let data = load(tiny_imagenet_folder().path()).unwrap();
    assert_eq!(data.train.class_names(), ["goldfish", "n02"]);
    assert_eq!(
        (data.train.labels(), data.test.labels()),
        (&[0, 1][..], &[1][..])
    );
    for (row, colour) in [[200, 100, 0], [80, 80, 80]].into_iter().enumerate() {
        let image = data.train.image(row).unwrap();
        // JPEG moves a flat colour by a level or two.
        assert!(
            image
                .iter()
                .zip(colour.iter().cycle())
                .all(|(got, want)| got.abs_diff(*want) <= 2)
        );
    }
}

#[test]
fn damaged_tiny_imagenet_files_are_named() {
    let folder = tiny_imagenet_folder();
    let folder = folder.path();
    let image = "val/images/v.JPEG";
    let notes = "val/val_annotations.txt";
    assert_damage_refused(
        folder,
        image,
        |bytes| bytes.truncate(bytes.len() - 10),
        "truncated",
    );
    assert_damage_refused(folder, image, Vec::clear, "not a readable JPEG");
    assert_damage_refused(
        folder,
        notes,
        |bytes| *bytes = b"\nv.JPEG\tn07".into(),
        "line 2 has the class \"n07\"",
    );
    assert_damage_refused(
        folder,
        notes,
        |bytes| bytes.truncate(6),
        "expected a file name and a class",
    );
    GrayImage::new(8, 8).save(folder.join(image)).unwrap();
    assert_refused(load(folder), "8×8, expected 64×64");
}

#[test]
fn sources_are_found_by_name_or_explained() {
    for source in Source::named() {
        assert_eq!(source.to_string().parse::<Source>().unwrap(), source);
    }
    assert_eq!("CIFAR-100".parse::<Source>().unwrap(), Source::Cifar100);
    let empty = tempdir().unwrap();
    let data_dir = DataDir::resolve(Some(empty.path())).unwrap();
    assert!(Source::Sample.is_available(&data_dir) && !Source::Cifar10.is_available(&data_dir));
    assert_refused(Source::Cifar10.load(&data_dir), "vwci data fetch cifar10");
    assert_refused(
        "cifar1000".parse::<Source>().unwrap().load(&data_dir),
        "sample, cifar100, cifar10",
    );
    assert_refused(load(empty.path()), "no data set here");
}

/// `VWCI_FUZZ_ROUNDS` makes the run longer.
#[test]
fn fuzzed_files_load_or_give_one_line() {
    let rounds = std::env::var("VWCI_FUZZ_ROUNDS").map_or(100, |rounds| rounds.parse().unwrap());
    let idx = idx_folder();
    let tiny = tiny_imagenet_folder();
    let cifar = tempdir().unwrap();
    write_cifar100(cifar.path());
    let targets = [
        (&idx, "train-images-idx3-ubyte"),
        (&idx, "train-labels-idx1-ubyte"),
        (&idx, "t10k-images-idx3-ubyte.gz"),
        (&tiny, "wnids.txt"),
        (&tiny, "words.txt"),
        (&tiny, "val/val_annotations.txt"),
        (&tiny, "train/n01/images/a.JPEG"),
        (&cifar, "test.bin"),
        (&cifar, "fine_label_names.txt"),
    ];
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for (folder, file) in targets {
        let path = folder.path().join(file);
        let original = fs::read(&path).unwrap();
        for _ in 0..rounds {
            let mut bytes = original.clone();
            for _ in 0..=rng.next_u32() % 3 {
                let at = rng.next_u32() as usize % bytes.len();
                let byte = rng.next_u32() as u8;
                match rng.next_u32() % 4 {
                    0 => bytes.truncate(at + 1),
                    1 => bytes.insert(at, byte),
                    _ => bytes[at] = byte,
                }
            }
            write(&path, &bytes);
            if let Err(error) = load(folder.path()) {
                assert!(!error.to_string().contains(char::is_control), "{error:?}");
            }
        }
        write(&path, original);
    }
}
