//! From bytes to a network's input: crop, flip, normalise.

use rayon::prelude::*;

use crate::augmentation::View;
use crate::picture::Picture;
use crate::random::{Purpose, Stream};
use crate::{Augmentation, ImageSet, Normalization, Placement, Result, Shape};

/// Normalised images with their labels.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    /// Images × height × width × channels.
    pub pixels: Vec<f32>,
    /// Each image's class.
    pub labels: Vec<u32>,
    /// The size of each image.
    pub shape: Shape,
}

impl Batch {
    /// The dimensions of [`pixels`](Self::pixels): images, height, width, channels.
    pub fn dims(&self) -> [usize; 4] {
        [
            self.labels.len(),
            self.shape.height,
            self.shape.width,
            self.shape.channels,
        ]
    }

    /// The fields are public, so a caller may have changed one without the others.
    pub(crate) fn is_consistent(&self) -> bool {
        let values = self.shape.values();
        values > 0
            && matches!(self.shape.channels, 1 | 3)
            && self.labels.len().checked_mul(values) == Some(self.pixels.len())
    }
}

/// Makes [`Batch`]es from an [`ImageSet`], in parallel.
#[derive(Clone, Debug)]
pub struct Batcher<'a> {
    images: &'a ImageSet,
    tables: Vec<[f32; 256]>,
    augmentation: Augmentation,
    seed: u64,
}

impl<'a> Batcher<'a> {
    /// A batcher that only normalises, as for evaluation.
    pub fn new(images: &'a ImageSet, normalization: &Normalization) -> Result<Self> {
        let tables = normalization.tables(images.shape().channels)?;
        Ok(Self {
            images,
            tables,
            augmentation: Augmentation::default(),
            seed: 0,
        })
    }

    /// Also augments, with draws that depend only on `seed`, the step and the place in the batch.
    pub fn augment(self, augmentation: Augmentation, seed: u64) -> Result<Self> {
        augmentation.check(self.images.shape())?;
        Ok(Self {
            augmentation,
            seed,
            ..self
        })
    }

    /// The images at `rows`. Without augmentation, `step` has no effect.
    pub fn batch(&self, rows: &[usize], step: u64) -> Result<Batch> {
        self.batch_for_pass(rows, step, 0)
    }

    /// Like [`batch`](Self::batch), which is pass 0, with other crops and flips for each `pass`.
    pub fn batch_for_pass(&self, rows: &[usize], step: u64, pass: u64) -> Result<Batch> {
        let shape = self.images.shape();
        let indices = self.images.indices_at(rows)?.into_iter();
        let views: Vec<_> = indices.zip(self.views(step, pass)).collect();
        let mut pixels = vec![0.0; rows.len() * shape.values()];
        (pixels.par_chunks_exact_mut(shape.values()).zip(&views))
            .for_each(|(out, (index, view))| self.render(*index, view, out));
        let labels = rows.iter().map(|&row| self.images.labels()[row]).collect();
        Ok(Batch {
            pixels,
            labels,
            shape,
        })
    }

    /// The draws that [`batch`](Self::batch) makes for `count` rows, for cropping on another
    /// device. `None` with resized crops, which a placement can't describe.
    pub fn placements(&self, count: usize, step: u64) -> Option<Vec<Placement>> {
        let placement = |view: View| view.crop.is_none().then_some(view.placement);
        self.views(step, 0).take(count).map(placement).collect()
    }

    fn views(&self, step: u64, pass: u64) -> impl Iterator<Item = View> {
        let mut stream = Stream::new(self.seed, Purpose::Augmentation, step, pass);
        std::iter::repeat_with(move || self.augmentation.draw(&mut stream))
    }

    fn render(&self, index: usize, view: &View, out: &mut [f32]) {
        let store = self.images.store();
        let to = self.images.shape();
        let mut paint = |image: &[u8]| match to.channels {
            1 => self.paint::<1>(image, view.placement, out),
            _ => self.paint::<3>(image, view.placement, out),
        };
        let Some(crop) = view.crop else {
            return paint(&store.image(index));
        };
        let (shape, bytes) = store.whole(index);
        let (down, across) = crop.axes(shape, to);
        let bytes = &*bytes;
        paint(&Picture { shape, bytes }.resample(down, across));
    }

    fn paint<const CHANNELS: usize>(&self, image: &[u8], view: Placement, out: &mut [f32]) {
        let Shape { height, width, .. } = self.images.shape();
        let tables = &self.tables[..CHANNELS];
        let (image, _) = image.as_chunks::<CHANNELS>();
        let (out, _) = out.as_chunks_mut::<CHANNELS>();
        for (y, line) in out.chunks_exact_mut(width).enumerate() {
            // Coordinates before the edge wrap round to huge ones, so one test covers both sides.
            let y = y.wrapping_add_signed(view.down);
            for (x, pixel) in line.iter_mut().enumerate() {
                let x =
                    if view.mirrored { width - 1 - x } else { x }.wrapping_add_signed(view.right);
                let bytes = if y < height && x < width {
                    image[y * width + x]
                } else {
                    [0; CHANNELS]
                };
                for channel in 0..CHANNELS {
                    pixel[channel] = tables[channel][usize::from(bytes[channel])];
                }
            }
        }
    }
}
