use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use crate::store::Store;
use crate::{Error, Result, Shape};

/// One or more labelled images of one shape, each as height × width × channels bytes.
///
/// Clones and subsets share the pixels, which are in memory or in a mapped file.
#[derive(Clone)]
pub struct ImageSet {
    shape: Shape,
    store: Arc<Store>,
    /// Each row's image in the store.
    indices: Vec<usize>,
    labels: Vec<u32>,
    class_names: Vec<String>,
}

impl ImageSet {
    /// Checks that `pixels` holds one image for each label, and that each label indexes `class_names`.
    pub fn new(
        shape: Shape,
        pixels: Vec<u8>,
        labels: Vec<u32>,
        class_names: Vec<String>,
    ) -> Result<Self> {
        let invalid = |problem| Err(Error::Invalid(problem));
        if shape.values() == 0 || !matches!(shape.channels, 1 | 3) {
            return invalid(format!(
                "images of {shape} can't be used: they need at least one pixel, and 1 or 3 channels"
            ));
        }
        if labels.len().checked_mul(shape.values()) != Some(pixels.len()) {
            return invalid(format!(
                "{} bytes are not {} images of {shape}",
                pixels.len(),
                labels.len()
            ));
        }
        let store = Arc::new(Store::Memory { shape, pixels });
        let indices = (0..labels.len()).collect();
        Self::view(shape, store, indices, labels, class_names)
    }

    /// Some of the images in `store`, with a label for each.
    pub(crate) fn view(
        shape: Shape,
        store: Arc<Store>,
        indices: Vec<usize>,
        labels: Vec<u32>,
        class_names: Vec<String>,
    ) -> Result<Self> {
        let invalid = |problem| Err(Error::Invalid(problem));
        if labels.is_empty() {
            return invalid("an image set needs at least one image".into());
        }
        let classes = class_names.len();
        if let Some(row) = labels.iter().position(|&label| label as usize >= classes) {
            return invalid(format!(
                "image {row} has label {}, expected below {classes}",
                labels[row]
            ));
        }
        Ok(Self {
            shape,
            store,
            indices,
            labels,
            class_names,
        })
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// Always false: a set holds at least one image.
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty()
    }

    /// The size of each image.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// A copy of every image, one after another.
    pub fn pixels(&self) -> Vec<u8> {
        let mut pixels = Vec::with_capacity(self.len() * self.shape.values());
        self.images().for_each(|image| pixels.extend(&*image));
        pixels
    }

    /// Each image in turn. Those in a mapped file stay in memory only until they are dropped.
    pub fn images(&self) -> impl Iterator<Item = impl Deref<Target = [u8]>> {
        self.indices.iter().map(|&index| self.store.image(index))
    }

    /// Image `row`, if there is one.
    pub fn image(&self, row: usize) -> Option<&[u8]> {
        Some(self.store.image(*self.indices.get(row)?).bytes)
    }

    /// The file of each image, in a set that [`Photos`](crate::Photos) loaded or any subset of it.
    pub fn files(&self) -> Option<Vec<&Path>> {
        self.indices
            .iter()
            .map(|&index| self.store.file(index))
            .collect()
    }

    /// Each image's class, as an index into [`class_names`](Self::class_names).
    pub fn labels(&self) -> &[u32] {
        &self.labels
    }

    /// The number of classes, including any that have no image here.
    pub fn classes(&self) -> usize {
        self.class_names.len()
    }

    /// The name of each class.
    pub fn class_names(&self) -> &[String] {
        &self.class_names
    }

    /// The number of images in each class.
    pub fn class_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.classes()];
        for &label in &self.labels {
            counts[label as usize] += 1;
        }
        counts
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub(crate) fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// Where `rows` lie in the store, with an error for a row that doesn't exist.
    pub(crate) fn indices_at(&self, rows: &[usize]) -> Result<Vec<usize>> {
        let missing = |row| {
            Error::Invalid(format!(
                "there is no image {row} in a set of {}",
                self.len()
            ))
        };
        rows.iter()
            .map(|&row| self.indices.get(row).copied().ok_or_else(|| missing(row)))
            .collect()
    }
}

impl PartialEq for ImageSet {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
            && self.labels == other.labels
            && self.class_names == other.class_names
            && self.images().zip(other.images()).all(|(a, b)| *a == *b)
    }
}

impl Eq for ImageSet {}

impl fmt::Debug for ImageSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "ImageSet({} images of {}, {} classes)",
            self.len(),
            self.shape,
            self.classes()
        )
    }
}
