//! Antialiased bicubic scaling that gives the same bytes as Pillow's.
//!
//! Pretrained networks were trained and measured on Pillow's output. It scales across, rounds to
//! bytes and scales down, with weights in fixed point. Only the pixels asked for are computed here.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use crate::Shape;

const WEIGHT_BITS: u32 = 22;
const HALF: i32 = 1 << (WEIGHT_BITS - 1);
/// The rows that are scaled across at once.
const LANES: usize = 16;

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
        let reach = 2.0 * stretch;
        let shrink = 1.0 / stretch;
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

/// The input pixels that at least one output pixel uses.
fn reach(taps: &[Taps]) -> Range<usize> {
    let last = &taps[taps.len() - 1];
    taps[0].first..last.first + last.weights.len()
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
fn add(sums: &mut [i32], bytes: &[u8], weight: i32) {
    for (sum, &byte) in sums.iter_mut().zip(bytes) {
        *sum = sum.wrapping_add(i32::from(byte).wrapping_mul(weight));
    }
}

#[inline(always)]
fn to_bytes(sums: &[i32], bytes: &mut [u8]) {
    for (byte, sum) in bytes.iter_mut().zip(sums) {
        *byte = (sum >> WEIGHT_BITS).clamp(0, 255) as u8;
    }
}

/// Work that is compiled for several widths of vector. Only what is inlined gains.
struct Scaling<'a> {
    picture: Picture<'a>,
    down: Vec<Taps>,
    across: Vec<Taps>,
}

impl WithSimd for Scaling<'_> {
    type Output = Vec<u8>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Vec<u8> {
        let Self {
            picture,
            down,
            across,
        } = self;
        let lines = match picture.shape.channels {
            1 => picture.scale_across::<1>(reach(&down), &across),
            _ => picture.scale_across::<3>(reach(&down), &across),
        };
        scale_down(&lines, across.len() * picture.shape.channels, &down)
    }
}

impl Picture<'_> {
    /// The pixels that the two axes name, with as many channels as this picture has.
    pub fn resample(self, down: Axis, across: Axis) -> Vec<u8> {
        let down = down.taps(self.shape.height);
        let across = across.taps(self.shape.width);
        if down.is_empty() || across.is_empty() {
            return Vec::new();
        }
        Arch::new().dispatch(Scaling {
            picture: self,
            down,
            across,
        })
    }

    /// Scales some `rows`. Neighbours in a row have different weights, so a vector holds one byte of
    /// each of [`LANES`] rows.
    #[inline(always)]
    fn scale_across<const CHANNELS: usize>(self, rows: Range<usize>, across: &[Taps]) -> Vec<u8> {
        let wide = self.shape.width * CHANNELS;
        let narrow = across.len() * CHANNELS;
        let used = reach(across);
        let mut columns = vec![[[0; LANES]; CHANNELS]; used.len()];
        let mut scaled = vec![[[0; LANES]; CHANNELS]; across.len()];
        let mut lines = vec![0; rows.len() * narrow];
        let input = self.bytes[rows.start * wide..rows.end * wide].chunks(LANES * wide);
        for (input, lines) in input.zip(lines.chunks_mut(LANES * narrow)) {
            for (lane, line) in (0..LANES).zip(input.chunks_exact(wide)) {
                let bytes = &line[used.start * CHANNELS..];
                for (column, &byte) in columns.as_flattened_mut().iter_mut().zip(bytes) {
                    column[lane] = byte;
                }
            }
            for (taps, scaled) in across.iter().zip(&mut scaled) {
                let mut sums = [[HALF; LANES]; CHANNELS];
                for (pixel, &weight) in columns[taps.first - used.start..].iter().zip(&taps.weights)
                {
                    add(sums.as_flattened_mut(), pixel.as_flattened(), weight);
                }
                to_bytes(sums.as_flattened(), scaled.as_flattened_mut());
            }
            for (lane, line) in (0..LANES).zip(lines.chunks_exact_mut(narrow)) {
                for (byte, column) in line.iter_mut().zip(scaled.as_flattened()) {
                    *byte = column[lane];
                }
            }
        }
        lines
    }
}

/// `lines` of `len` bytes each are those that `down` reaches.
#[inline(always)]
fn scale_down(lines: &[u8], len: usize, down: &[Taps]) -> Vec<u8> {
    let mut output = vec![0; down.len() * len];
    let mut sums = vec![0; len];
    for (taps, output) in down.iter().zip(output.chunks_exact_mut(len)) {
        sums.fill(HALF);
        let lines = lines[(taps.first - down[0].first) * len..].chunks_exact(len);
        for (line, &weight) in lines.zip(&taps.weights) {
            add(&mut sums, line, weight);
        }
        to_bytes(&sums, output);
    }
    output
}
