//! Mixing each image of a batch with another, by mixup (Zhang et al., 2018) or CutMix (Yun et al., 2019).

use std::ops::Range;

use crate::random::{Purpose, Stream};
use crate::{Batch, Shape};

/// What one image of a mixed batch is made of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mix {
    /// The place in the batch of the other image.
    pub partner: usize,
    /// The share that is still its own.
    pub own_share: f32,
}

/// How one image is mixed: within a rectangle, it gives way to its partner by `share`.
#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    /// What that makes of the image.
    pub mix: Mix,
    /// The rectangle's rows and columns.
    pub region: [Range<usize>; 2],
    /// 1 for a pasted rectangle, and less for a blend of the whole image.
    pub share: f32,
}

impl Overlay {
    /// The draws of [`Batch::mix`] for so many `rows`, to apply elsewhere, such as on a GPU.
    pub fn draw(rows: usize, shape: Shape, seed: u64, step: u64) -> Vec<Self> {
        let mut stream = Stream::new(seed, Purpose::Mixing, step, 0);
        let shift = 1 + stream.below(rows.saturating_sub(1));
        let sides = [shape.height, shape.width];
        let draw = |row| {
            let share = 0.5 * stream.unit() as f32;
            let (region, share, given) = if stream.below(2) == 0 {
                (sides.map(|side| 0..side), share, share)
            } else {
                let region = sides.map(|side| {
                    let length = (share.sqrt() * side as f32).round() as usize;
                    let start = stream.below(side - length + 1);
                    start..start + length
                });
                let pixels = region[0].len() * region[1].len();
                (
                    region,
                    1.0,
                    pixels as f32 / (shape.height * shape.width) as f32,
                )
            };
            let mix = Mix {
                partner: (row + shift) % rows,
                own_share: 1.0 - given,
            };
            Self { mix, region, share }
        };
        (0..rows).map(draw).collect()
    }
}

impl Batch {
    /// Gives up to half of each image to another of the batch: with equal odds by blending them, or
    /// by pasting a rectangle. The labels stay, so mix the targets by what this returns.
    ///
    /// The draws depend only on `seed`, `step` and the place in the batch. A batch whose pixels don't
    /// match its labels and shape is left as it is, and each image keeps its whole share.
    pub fn mix(&mut self, seed: u64, step: u64) -> Vec<Mix> {
        if !self.is_consistent() {
            let unmixed = |partner| Mix {
                partner,
                own_share: 1.0,
            };
            return (0..self.labels.len()).map(unmixed).collect();
        }
        let shape = self.shape;
        let source = self.pixels.clone();
        let overlays = Overlay::draw(self.labels.len(), shape, seed, step);
        for (image, overlay) in self.pixels.chunks_exact_mut(shape.values()).zip(&overlays) {
            let other = &source[overlay.mix.partner * shape.values()..];
            let [rows, columns] = &overlay.region;
            for row in rows.clone() {
                let at = |column| (row * shape.width + column) * shape.channels;
                let line = at(columns.start)..at(columns.end);
                for (value, &other) in image[line.clone()].iter_mut().zip(&other[line]) {
                    *value = if overlay.share < 1.0 {
                        *value + overlay.share * (other - *value)
                    } else {
                        other
                    };
                }
            }
        }
        overlays.into_iter().map(|overlay| overlay.mix).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_are_those_of_the_pixels() {
        // Each image is flat, at the value of its row.
        let rows = 40;
        let shape = Shape::new(6, 9, 3);
        let flat = |row| vec![row as f32; shape.values()];
        let mut batch = Batch {
            pixels: (0..rows).flat_map(flat).collect(),
            labels: vec![0; rows],
            shape,
        };
        let other_step = batch.clone().mix(0, 1);
        let mixes = batch.mix(0, 0);
        assert_ne!(mixes, other_step);
        let mut pasted = 0;
        for (row, (image, mix)) in (batch.pixels.chunks(shape.values()).zip(mixes)).enumerate() {
            let mean = image.iter().sum::<f32>() / image.len() as f32;
            let want = mix.own_share * row as f32 + (1.0 - mix.own_share) * mix.partner as f32;
            assert!((mean - want).abs() < 1e-3, "{row}: {mix:?}");
            assert!(mix.partner != row && mix.own_share >= 0.5, "{row}: {mix:?}");
            pasted += usize::from(image.contains(&(mix.partner as f32)));
        }
        assert!((10..30).contains(&pasted), "{pasted}");
    }
}
