//! IDX, the format of MNIST and its relatives: 0, 0, a type code, a rank, big-endian sizes, bytes.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use super::labels::{check_labels, numbered_classes};
use crate::shape::MAX_BYTES;
use crate::{DataSet, Error, ImageSet, Result, Shape};

/// The side of MNIST's images once they have a black border.
pub(crate) const PADDED: usize = 32;
pub(crate) const BORDER: usize = 2;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const UNSIGNED_BYTES: u8 = 8;
const FILES: [&str; 4] = [
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
];

pub(crate) fn fashion_classes() -> Vec<String> {
    [
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ]
    .map(String::from)
    .into()
}

pub(crate) fn is_in(folder: &Path) -> bool {
    FILES.iter().any(|name| find(folder, name).is_some())
}

/// IDX holds no class names, so they are numbers unless the folder is named for Fashion-MNIST.
pub(crate) fn load(folder: &Path) -> Result<DataSet> {
    let [train_images, train_labels, test_images, test_labels] = FILES.map(|name| {
        let missing = || Error::format(folder, format!("{name} is missing, with or without .gz"));
        let path = find(folder, name).ok_or_else(missing)?;
        let bytes = fs::read(&path).map_err(Error::io(&path))?;
        Ok::<_, Error>((path, bytes))
    });
    let files = [train_images?, train_labels?, test_images?, test_labels?];
    // torchvision keeps the files in FashionMNIST/raw.
    let named_folder = if folder.ends_with("raw") {
        folder.parent()
    } else {
        Some(folder)
    };
    let is_fashion = (named_folder.and_then(Path::file_name))
        .is_some_and(|name| name.to_string_lossy().to_lowercase().contains("fashion"));
    decode(
        files.each_ref().map(|(path, bytes)| File { path, bytes }),
        is_fashion.then(fashion_classes),
    )
}

fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    // The gzip headers of MNIST spell the name with a dot, which some unpackers follow.
    let spellings = [
        name.to_owned(),
        format!("{name}.gz"),
        name.replace("-idx", ".idx"),
    ];
    spellings
        .into_iter()
        .map(|name| folder.join(name))
        .find(|path| path.is_file())
}

/// A file's contents, with its path for messages.
#[derive(Clone, Copy)]
pub(crate) struct File<'a> {
    pub path: &'a Path,
    pub bytes: &'a [u8],
}

/// Decodes four files, given in the order of [`FILES`].
pub(crate) fn decode(files: [File<'_>; 4], class_names: Option<Vec<String>>) -> Result<DataSet> {
    let [train_images, train_labels, test_images, test_labels] = files;
    let train = labels(train_labels)?;
    let test = labels(test_labels)?;
    let class_names = class_names.unwrap_or_else(|| {
        numbered_classes(train.iter().max().map_or(0, |&last| last as usize + 1))
    });
    let set = |images: File<'_>, labels_path: &Path, labels: Vec<u32>| {
        check_labels(labels_path, &labels, class_names.len())?;
        let ([rows, height, width], pixels) = array(images, "images")?;
        if rows != labels.len() {
            let problem = format!(
                "holds {rows} images, but {} holds {} labels",
                labels_path.display(),
                labels.len()
            );
            return Err(Error::format(images.path, problem));
        }
        pad_28_to_32(ImageSet::new(
            Shape::new(height, width, 1),
            pixels,
            labels,
            class_names.clone(),
        )?)
    };
    DataSet::new(
        set(train_images, train_labels.path, train)?,
        set(test_images, test_labels.path, test)?,
    )
}

/// Networks made for CIFAR halve their input five times, so MNIST's size is padded to theirs.
pub(crate) fn pad_28_to_32(images: ImageSet) -> Result<ImageSet> {
    let Shape { height, width, .. } = images.shape();
    if [height, width] == [PADDED - 2 * BORDER; 2] {
        images.pad(BORDER)
    } else {
        Ok(images)
    }
}

fn labels(file: File<'_>) -> Result<Vec<u32>> {
    let ([_], bytes) = array(file, "labels")?;
    Ok(bytes.into_iter().map(u32::from).collect())
}

fn array<const RANK: usize>(
    File { path, bytes }: File<'_>,
    what: &str,
) -> Result<([usize; RANK], Vec<u8>)> {
    let mut reader: Box<dyn Read> = if bytes.starts_with(&GZIP_MAGIC) {
        Box::new(MultiGzDecoder::new(bytes))
    } else {
        Box::new(bytes)
    };
    let damaged = |cause: io::Error| {
        Error::format(
            path,
            format!("the file is truncated or damaged ({cause}); fetch it again"),
        )
    };
    let mut word = || {
        let mut word = [0; 4];
        reader.read_exact(&mut word).map(|()| word).map_err(damaged)
    };
    let magic = word()?;
    let expected = [0, 0, UNSIGNED_BYTES, RANK as u8];
    if magic != expected {
        let problem = format!(
            "starts with the bytes {magic:?}, but an IDX file of {what} starts with {expected:?}"
        );
        return Err(Error::format(path, problem));
    }
    let mut sizes = [0; RANK];
    for size in &mut sizes {
        *size = u32::from_be_bytes(word()?) as usize;
    }
    let claimed = sizes
        .iter()
        .fold(1_u64, |product, &size| product.saturating_mul(size as u64));
    if !(1..=MAX_BYTES).contains(&claimed) {
        let problem = format!(
            "the header claims {what} of shape {sizes:?}; expected from 1 byte to {} GiB",
            MAX_BYTES >> 30
        );
        return Err(Error::format(path, problem));
    }
    // The buffer grows with the bytes that arrive, never with the header's claim.
    let mut values = Vec::new();
    let found = reader
        .take(claimed + 1)
        .read_to_end(&mut values)
        .map_err(damaged)? as u64;
    if found != claimed {
        let found = if found < claimed {
            format!("is truncated after {found}")
        } else {
            "holds more".into()
        };
        return Err(Error::format(
            path,
            format!(
                "the header claims {claimed} bytes of {what}, but the file {found}; fetch it again"
            ),
        ));
    }
    Ok((sizes, values))
}
