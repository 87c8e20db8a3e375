//! Max pooling over 3×3 windows at stride 2, an image at a time. It runs once per network, so it
//! is left to the compiler to vectorise.

use std::ops::Range;

use super::rows::RowsMut;
use super::stream::{Sink, Source, Sums};
use super::{Context, Shape};

pub fn forward(context: Context<'_>, source: &Source<'_>, sink: &Sink<'_>) -> Sums {
    let (input, output) = (source.shape, sink.shape);
    let stride = context.isa.padded(input.channels);
    let task = |images: Range<usize>| {
        let mut sums = sink.sums();
        let mut pixels = context.memory.take(input.height * input.width * stride);
        let mut row = vec![0.0; output.width * stride];
        for image in images {
            read_image(source, image, &mut pixels, stride);
            for y in 0..output.height {
                for (x, best) in row.chunks_exact_mut(stride).enumerate() {
                    largest(&pixels, input, y, x, best);
                }
                let row = RowsMut::writable(&mut row, stride);
                sink.write(sink.line(image, y), row, &mut sums);
            }
        }
        sums
    };
    // SAFETY: a task writes only its own images of the sink, which no source overlaps.
    Sums::total(unsafe { context.split_writing(sink.images(), source.len(), task) })
}

pub fn backward(
    context: Context<'_>,
    gradient: &Source<'_>,
    source: &Source<'_>,
    sink: &Sink<'_>,
) -> Sums {
    let (input, output) = (source.shape, gradient.shape);
    let stride = context.isa.padded(input.channels);
    let len = input.height * input.width * stride;
    let task = |images: Range<usize>| {
        let mut sums = sink.sums();
        let (mut pixels, mut shares) = (context.memory.take(len), context.memory.take(len));
        let (mut row, mut best) = (vec![0.0; output.width * stride], vec![0.0; stride]);
        for image in images {
            read_image(source, image, &mut pixels, stride);
            shares.fill(0.0);
            for y in 0..output.height {
                gradient.read(gradient.line(image, y), RowsMut::writable(&mut row, stride));
                for (x, unclaimed) in row.chunks_exact_mut(stride).enumerate() {
                    largest(&pixels, input, y, x, &mut best);
                    for pixel in window(input, y, x) {
                        let at = pixel * stride..(pixel + 1) * stride;
                        claim(&pixels[at.clone()], &best, unclaimed, &mut shares[at]);
                    }
                }
            }
            let rows = shares[..len].chunks_exact_mut(input.width * stride);
            for (y, row) in rows.enumerate() {
                let row = RowsMut::writable(row, stride);
                sink.write(sink.line(image, y), row, &mut sums);
            }
        }
        sums
    };
    // SAFETY: a task writes only its own images of the sink, which no source overlaps.
    Sums::total(unsafe { context.split_writing(sink.images(), sink.len(), task) })
}

fn read_image(source: &Source<'_>, image: usize, pixels: &mut [f32], stride: usize) {
    let rows = pixels.chunks_exact_mut(source.shape.width * stride);
    for (y, row) in rows.take(source.shape.height).enumerate() {
        source.read(source.line(image, y), RowsMut::writable(row, stride));
    }
}

/// The input pixels of the window whose output is at `y` and `x`, in reading order.
fn window(input: Shape, y: usize, x: usize) -> impl Iterator<Item = usize> {
    let around = |at: usize, side: usize| (2 * at).saturating_sub(1)..side.min(2 * at + 2);
    around(y, input.height)
        .flat_map(move |y| around(x, input.width).map(move |x| y * input.width + x))
}

/// A NaN wins, so that divergence reaches the loss.
fn largest(pixels: &[f32], input: Shape, y: usize, x: usize, best: &mut [f32]) {
    best.fill(f32::NEG_INFINITY);
    for pixel in window(input, y, x) {
        let values = &pixels[pixel * best.len()..];
        for (best, &value) in best.iter_mut().zip(values) {
            let wins = value > *best || value.is_nan();
            *best = if wins { value } else { *best };
        }
    }
}

/// Moves the gradient to the channels in which this pixel is the largest.
fn claim(values: &[f32], best: &[f32], unclaimed: &mut [f32], shares: &mut [f32]) {
    let channels = values.iter().zip(best).zip(unclaimed).zip(shares);
    for (((value, best), unclaimed), share) in channels {
        let claimed = if value == best { *unclaimed } else { 0.0 };
        *share += claimed;
        *unclaimed -= claimed;
    }
}
