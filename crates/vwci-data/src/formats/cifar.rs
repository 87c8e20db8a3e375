//! CIFAR's binary version: records of one or two label bytes, then red, green and blue planes.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use super::labels::{check_labels, numbered_lines};
use crate::shape::MAX_BYTES;
use crate::{DataSet, Error, ImageSet, Result, Shape};

const SHAPE: Shape = Shape::new(32, 32, 3);
const PLANE: usize = SHAPE.height * SHAPE.width;

pub(crate) struct Layout {
    title: &'static str,
    /// The last of them is the one that we use.
    label_bytes: usize,
    classes: usize,
    names_file: &'static str,
    train_files: &'static [&'static str],
    test_file: &'static str,
}

pub(crate) const CIFAR_100: Layout = Layout {
    title: "CIFAR-100",
    label_bytes: 2,
    classes: 100,
    names_file: "fine_label_names.txt",
    train_files: &["train.bin"],
    test_file: "test.bin",
};

pub(crate) const CIFAR_10: Layout = Layout {
    title: "CIFAR-10",
    label_bytes: 1,
    classes: 10,
    names_file: "batches.meta.txt",
    train_files: &[
        "data_batch_1.bin",
        "data_batch_2.bin",
        "data_batch_3.bin",
        "data_batch_4.bin",
        "data_batch_5.bin",
    ],
    test_file: "test_batch.bin",
};

impl Layout {
    pub(crate) fn is_in(&self, folder: &Path) -> bool {
        [self.train_files[0], self.test_file]
            .iter()
            .any(|file| folder.join(file).exists())
    }

    /// By the files' sizes.
    pub(crate) fn count_images(&self, folder: &Path) -> usize {
        let files = self.train_files.iter().chain([&self.test_file]);
        let found = files.filter_map(|file| folder.join(file).metadata().ok());
        let bytes: u64 = found.map(|file| file.len()).sum();
        bytes as usize / (self.label_bytes + SHAPE.values())
    }

    pub(crate) fn load(&self, folder: &Path) -> Result<DataSet> {
        let read = |files: &[&str]| {
            let mut pixels = Vec::new();
            let mut labels = Vec::new();
            for file in files {
                labels.extend(self.read_records(&folder.join(file), &mut pixels)?);
            }
            ImageSet::new(SHAPE, pixels, labels, self.class_names(folder)?)
        };
        DataSet::new(read(self.train_files)?, read(&[self.test_file])?)
    }

    fn class_names(&self, folder: &Path) -> Result<Vec<String>> {
        let path = folder.join(self.names_file);
        let names: Vec<_> = numbered_lines(&path)?
            .into_iter()
            .map(|(_, name)| name)
            .collect();
        if names.len() != self.classes {
            let problem = format!(
                "lists {} classes, but {} has {}",
                names.len(),
                self.title,
                self.classes
            );
            return Err(Error::format(&path, problem));
        }
        Ok(names)
    }

    /// Appends a file's images to `pixels`, channels last, and returns their labels.
    fn read_records(&self, path: &Path, pixels: &mut Vec<u8>) -> Result<Vec<u32>> {
        let file = File::open(path).map_err(Error::io(path))?;
        let bytes = file.metadata().map_err(Error::io(path))?.len();
        let mut record = vec![0; self.label_bytes + SHAPE.values()];
        if bytes == 0 || bytes % record.len() as u64 != 0 {
            let problem = format!(
                "{bytes} bytes are not one or more whole records of {}; the file is truncated or is not {}, so fetch it again",
                record.len(),
                self.title
            );
            return Err(Error::format(path, problem));
        }
        let rows = (bytes / record.len() as u64) as usize;
        if bytes > MAX_BYTES || pixels.try_reserve_exact(rows * SHAPE.values()).is_err() {
            return Err(Error::format(
                path,
                format!("{bytes} bytes are too many to hold in memory"),
            ));
        }
        let mut reader = BufReader::with_capacity(1 << 16, file);
        let mut labels = Vec::with_capacity(rows);
        let mut image = [[0; 3]; PLANE];
        for _ in 0..rows {
            reader.read_exact(&mut record).map_err(Error::io(path))?;
            labels.push(u32::from(record[self.label_bytes - 1]));
            let planes = &record[self.label_bytes..];
            for (at, pixel) in image.iter_mut().enumerate() {
                *pixel = [planes[at], planes[PLANE + at], planes[2 * PLANE + at]];
            }
            pixels.extend_from_slice(image.as_flattened());
        }
        check_labels(path, &labels, self.classes)?;
        Ok(labels)
    }
}
