//! Mixing each image of a batch with another, by mixup (Zhang et al., 2018) or CutMix (Yun et al., 2019).

use crate::random::{Purpose, Stream};
use crate::{Batch, Shape};

/// What one image of a mixed batch is made of.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mix {
    /// The place in the batch of the other image.
    pub partner: usize,
    /// The share that is still its own.
    pub own_share: f32,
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
        let mut stream = Stream::new(seed, Purpose::Mixing, step, 0);
        let (rows, shape, source) = (self.labels.len(), self.shape, self.pixels.clone());
        let shift = 1 + stream.below(rows.saturating_sub(1));
        let mix = |(row, image): (usize, &mut [f32])| {
            let partner = (row + shift) % rows;
            let other = &source[partner * shape.values()..][..shape.values()];
            let share = 0.5 * stream.unit() as f32;
            let given = match stream.below(2) {
                0 => blend(image, other, share),
                _ => paste(image, other, shape, share, &mut stream),
            };
            let own_share = 1.0 - given;
            Mix { partner, own_share }
        };
        let images = self.pixels.chunks_exact_mut(shape.values());
        images.enumerate().map(mix).collect()
    }
}

fn blend(image: &mut [f32], other: &[f32], share: f32) -> f32 {
    for (value, other) in image.iter_mut().zip(other) {
        *value += share * (other - *value);
    }
    share
}

/// Returns the share that whole pixels came to.
fn paste(image: &mut [f32], other: &[f32], shape: Shape, share: f32, stream: &mut Stream) -> f32 {
    let [rows, columns] = [shape.height, shape.width].map(|side| {
        let length = (share.sqrt() * side as f32).round() as usize;
        let start = stream.below(side - length + 1);
        start..start + length
    });
    for row in rows.clone() {
        let at = |column| (row * shape.width + column) * shape.channels;
        let line = at(columns.start)..at(columns.end);
        image[line.clone()].copy_from_slice(&other[line]);
    }
    (rows.len() * columns.len()) as f32 / (shape.height * shape.width) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_are_those_of_the_pixels() {
        // Each image is flat, at the value of its row.
        let (rows, shape) = (40, Shape::new(6, 9, 3));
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
