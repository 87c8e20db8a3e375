//! Antialiased bicubic scaling that gives the same bytes as Pillow's.
//!
//! Pretrained networks were trained and measured on Pillow's output. It scales across, rounds to
//! bytes and scales down, with weights in fixed point. Only the pixels asked for are computed here.

use crate::Shape;

const WEIGHT_BITS: u32 = 22;
const HALF: i32 = 1 << (WEIGHT_BITS - 1);

/// Height × width × channels bytes, with at least one pixel.
#[derive(Clone, Copy)]
pub(crate) struct Picture<'a> {
    pub shape: Shape,
    pub bytes: &'a [u8],
}

/// The output along one side: pixel `i` is centred on `start + (skip + i + ½) × step` of the input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    start: f64,
    step: f64,
    skip: usize,
    count: usize,
}

impl Axis {
    /// The `length` of the input from `start` on, scaled to `count` pixels.
    pub fn span(start: f64, length: f64, count: usize) -> Self {
        Self {
            start,
            step: length / count as f64,
            skip: 0,
            count,
        }
    }

    /// The middle `count` pixels of all `length`, once those are scaled to `scaled`.
    pub fn middle(length: usize, scaled: usize, count: usize) -> Self {
        Self {
            // As torchvision's centre crop rounds.
            skip: ((scaled - count) as f64 / 2.0).round_ties_even() as usize,
            count,
            ..Self::span(0.0, length as f64, scaled)
        }
    }

    fn taps(self, length: usize) -> Vec<Taps> {
        let stretch = self.step.max(1.0);
        let (reach, shrink) = (2.0 * stretch, 1.0 / stretch);
        let taps = |index: usize| {
            let centre = self.start + (index as f64 + 0.5) * self.step;
            let first = ((centre - reach + 0.5) as usize).min(length - 1);
            let end = ((centre + reach + 0.5) as usize).clamp(first + 1, length);
            let weights = (first..end).map(|at| cubic((at as f64 - centre + 0.5) * shrink));
            let sum: f64 = weights.clone().sum();
            let fixed = |weight: f64| (weight / sum * f64::from(1 << WEIGHT_BITS)).round() as i32;
            Taps {
                first,
                weights: weights.map(fixed).collect(),
            }
        };
        (self.skip..self.skip + self.count).map(taps).collect()
    }
}

/// The weights of the input pixels from `first` on, for one output pixel.
struct Taps {
    first: usize,
    weights: Vec<i32>,
}

/// Keys' kernel with a = −½.
fn cubic(x: f64) -> f64 {
    match x.abs() {
        x if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x if x < 2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
        _ => 0.0,
    }
}

/// The weights' magnitudes add up to less than 2, so nothing wraps, and no check is paid for.
#[inline(always)]
fn add(sum: i32, byte: u8, weight: i32) -> i32 {
    sum.wrapping_add(i32::from(byte).wrapping_mul(weight))
}

#[inline(always)]
fn to_byte(sum: i32) -> u8 {
    (sum >> WEIGHT_BITS).clamp(0, 255) as u8
}

impl Picture<'_> {
    /// The pixels that the two axes name, with as many channels as this picture has.
    pub fn resample(self, down: Axis, across: Axis) -> Vec<u8> {
        let (down, across) = (down.taps(self.shape.height), across.taps(self.shape.width));
        let (Some(top), Some(bottom)) = (down.first(), down.last()) else {
            return Vec::new();
        };
        let (top, bottom) = (top.first, bottom.first + bottom.weights.len());
        let channels = self.shape.channels;
        let (wide, narrow) = (self.shape.width * channels, across.len() * channels);

        let mut lines = vec![0; (bottom - top) * narrow];
        let input = self.bytes[top * wide..].chunks_exact(wide);
        for (line, out) in input.zip(lines.chunks_exact_mut(narrow)) {
            match channels {
                1 => scale_line::<1>(line, &across, out),
                _ => scale_line::<3>(line, &across, out),
            }
        }

        let mut output = Vec::with_capacity(down.len() * narrow);
        let mut sums = vec![0; narrow];
        for taps in &down {
            sums.fill(HALF);
            let lines = lines[(taps.first - top) * narrow..].chunks_exact(narrow);
            for (line, &weight) in lines.zip(&taps.weights) {
                for (sum, &byte) in sums.iter_mut().zip(line) {
                    *sum = add(*sum, byte, weight);
                }
            }
            output.extend(sums.iter().map(|&sum| to_byte(sum)));
        }
        output
    }
}

fn scale_line<const CHANNELS: usize>(line: &[u8], across: &[Taps], out: &mut [u8]) {
    let (line, _) = line.as_chunks::<CHANNELS>();
    let (out, _) = out.as_chunks_mut::<CHANNELS>();
    for (taps, out) in across.iter().zip(out) {
        let mut sums = [HALF; CHANNELS];
        for (pixel, &weight) in line[taps.first..].iter().zip(&taps.weights) {
            for channel in 0..CHANNELS {
                sums[channel] = add(sums[channel], pixel[channel], weight);
            }
        }
        for channel in 0..CHANNELS {
            out[channel] = to_byte(sums[channel]);
        }
    }
}
