//! Tiny ImageNet: `train/ID/images/*.JPEG`, and `val/images/*.JPEG` labelled by a text file.
//!
//! `test/` has no labels, so `val/` is the test set. Classes are numbered in the order of their
//! sorted WordNet IDs, as torchvision's `ImageFolder` numbers them.

use std::collections::HashMap;
use std::fs;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use image::codecs::jpeg::JpegDecoder;
use image::{DynamicImage, ImageDecoder};
use rayon::prelude::*;

use super::labels::numbered_lines;
use crate::{DataSet, Error, ImageSet, Result, Shape};

const SIDE: u32 = 64;
const SHAPE: Shape = Shape::new(SIDE as usize, SIDE as usize, 3);
const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];

pub(crate) fn is_in(folder: &Path) -> bool {
    folder.join("wnids.txt").exists() || folder.join("val/val_annotations.txt").exists()
}

/// Those that are listed and have a folder.
pub(crate) fn count_classes(folder: &Path) -> usize {
    let ids = class_ids(folder).unwrap_or_default();
    let train = folder.join("train");
    ids.iter().filter(|id| train.join(id).is_dir()).count()
}

fn class_ids(folder: &Path) -> Result<Vec<String>> {
    let ids_path = folder.join("wnids.txt");
    let mut ids: Vec<_> = numbered_lines(&ids_path)?
        .into_iter()
        .map(|(_, id)| id)
        .collect();
    ids.sort();
    ids.dedup();
    if ids.is_empty() {
        return Err(Error::format(&ids_path, "lists no classes"));
    }
    Ok(ids)
}

pub(crate) fn load(folder: &Path) -> Result<DataSet> {
    let ids = class_ids(folder)?;
    let names = class_names(folder, &ids)?;
    let train = training_files(folder, &ids)?;
    let test = validation_files(folder, &ids)?;
    DataSet::new(read_images(&train, &names)?, read_images(&test, &names)?)
}

/// Each class's first name in `words.txt`, or its ID where that name is missing or shared.
fn class_names(folder: &Path, ids: &[String]) -> Result<Vec<String>> {
    let path = folder.join("words.txt");
    let lines = if path.exists() {
        numbered_lines(&path)?
    } else {
        Vec::new()
    };
    let words: HashMap<&str, &str> = lines
        .iter()
        .filter_map(|(_, line)| line.split_once('\t'))
        .collect();
    let first_name = |id: &String| {
        words
            .get(id.as_str())
            .and_then(|names| names.split(',').next())
    };
    let names: Vec<_> = ids.iter().map(first_name).collect();
    let unique = |name: &&str| names.iter().filter(|other| **other == Some(name)).count() == 1;
    Ok(names
        .iter()
        .zip(ids)
        .map(|(name, id)| name.filter(unique).unwrap_or(id).to_owned())
        .collect())
}

fn training_files(folder: &Path, ids: &[String]) -> Result<Vec<(PathBuf, u32)>> {
    let mut files = Vec::new();
    for (label, id) in (0..).zip(ids) {
        let images = folder.join("train").join(id).join("images");
        let before = files.len();
        for entry in fs::read_dir(&images).map_err(Error::io(&images))? {
            let name = entry.map_err(Error::io(&images))?.file_name();
            let lower = name.to_string_lossy().to_lowercase();
            // macOS leaves a hidden ._NAME.JPEG beside each file that it copies.
            if !lower.starts_with('.') && (lower.ends_with(".jpeg") || lower.ends_with(".jpg")) {
                files.push((images.join(name), label));
            }
        }
        if files.len() == before {
            return Err(Error::format(
                &images,
                "holds no JPEG images, though wnids.txt lists this class",
            ));
        }
        files[before..].sort();
    }
    Ok(files)
}

fn validation_files(folder: &Path, ids: &[String]) -> Result<Vec<(PathBuf, u32)>> {
    let path = folder.join("val/val_annotations.txt");
    let mut files = Vec::new();
    for (number, line) in numbered_lines(&path)? {
        let bad_line = |problem| Error::format(&path, format!("line {number} {problem}"));
        let mut fields = line.split_whitespace();
        let (Some(file), Some(id)) = (fields.next(), fields.next()) else {
            return Err(bad_line(format!(
                "is {line:?}; expected a file name and a class ID"
            )));
        };
        let label = (ids.binary_search_by(|known| known.as_str().cmp(id))).map_err(|_| {
            bad_line(format!(
                "has the class {id:?}, which wnids.txt doesn't list"
            ))
        })?;
        files.push((folder.join("val/images").join(file), label as u32));
    }
    if files.is_empty() {
        return Err(Error::format(&path, "lists no images"));
    }
    Ok(files)
}

fn read_images(files: &[(PathBuf, u32)], class_names: &[String]) -> Result<ImageSet> {
    let mut pixels = vec![0; files.len() * SHAPE.values()];
    let images = pixels.par_chunks_exact_mut(SHAPE.values()).zip(files);
    if let Some(error) = images.find_map_first(|(out, (path, _))| read_jpeg(path, out).err()) {
        return Err(error);
    }
    let labels = files.iter().map(|&(_, label)| label).collect();
    ImageSet::new(SHAPE, pixels, labels, class_names.to_vec())
}

/// Grey images get three equal channels.
fn read_jpeg(path: &Path, out: &mut [u8]) -> Result<()> {
    let bytes = fs::read(path).map_err(Error::io(path))?;
    let unreadable = |cause: image::ImageError| {
        Error::format(
            path,
            format!(
                "not a readable JPEG ({})",
                cause.to_string().trim().replace('\n', " ")
            ),
        )
    };
    let decoder = JpegDecoder::new(Cursor::new(&bytes)).map_err(unreadable)?;
    let (width, height) = decoder.dimensions();
    if (width, height) != (SIDE, SIDE) {
        return Err(Error::format(
            path,
            format!("the image is {height}×{width}, expected {SIDE}×{SIDE}"),
        ));
    }
    // The decoder would silently fill the missing part of a truncated image with grey.
    if !bytes.windows(2).rev().any(|pair| pair == END_OF_IMAGE) {
        return Err(Error::format(
            path,
            "the JPEG is truncated; fetch the data set again",
        ));
    }
    out.copy_from_slice(
        &DynamicImage::from_decoder(decoder)
            .map_err(unreadable)?
            .into_rgb8(),
    );
    Ok(())
}
