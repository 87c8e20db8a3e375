//! Max pooling over 3×3 windows at stride 2. The compiler vectorises it for each instruction set.

use std::ops::Range;

use super::patches::locate;
use super::rows::RowsMut;
use super::simd::{Vector, dispatch};
use super::stream::{Sink, Source, Sums};
use super::{Context, Shape};

/// The input rows that are held: row y is in place y mod this.
const RING: usize = 3;

pub fn forward(context: Context<'_>, source: &Source<'_>, sink: &Sink<'_>) -> Sums {
    let input = source.shape;
    let output = sink.shape;
    let stride = context.isa.padded(input.channels);
    let task = |lines: Range<usize>| {
        let mut sums = sink.sums();
        let mut pixels = context.memory.take(RING * input.width * stride);
        let mut best = context.memory.take(output.width * stride);
        for (pixel, image, y) in locate(lines, output) {
            read_rows(source, image, y, pixel == 0, pixels.rows_mut(stride));
            // SAFETY: it has only safe code.
            unsafe { largest(context.isa, &pixels, input, y, &mut best) };
            sink.write(sink.line(image, y), best.rows_mut(stride), &mut sums);
        }
        sums
    };
    // SAFETY: a task writes only its own lines of the sink, which no source overlaps.
    Sums::total(unsafe { context.split_writing(sink.images() * output.height, source.len(), task) })
}

pub fn backward(
    context: Context<'_>,
    gradient: &Source<'_>,
    source: &Source<'_>,
    sink: &Sink<'_>,
) -> Sums {
    let isa = context.isa;
    let input = source.shape;
    let output = gradient.shape;
    let stride = isa.padded(input.channels);
    let len = input.width * stride;
    let task = |images: Range<usize>| {
        let mut sums = sink.sums();
        let [mut pixels, mut shares] = [(); 2].map(|()| context.memory.zeros(RING * len));
        let [mut best, mut unclaimed] =
            [(); 2].map(|()| context.memory.take(output.width * stride));
        for (_, image, y) in locate(
            images.start * output.height..images.end * output.height,
            output,
        ) {
            read_rows(source, image, y, false, pixels.rows_mut(stride));
            gradient.read(gradient.line(image, y), unclaimed.rows_mut(stride));
            // SAFETY: they have only safe code.
            unsafe {
                largest(isa, &pixels, input, y, &mut best);
                claim(
                    isa,
                    [&pixels, &best],
                    input,
                    y,
                    [&mut unclaimed, &mut shares],
                );
            }
            // The next line has a share in the last row.
            let is_complete = |&row: &usize| row <= 2 * y || y + 1 == output.height;
            for row in around(y, input.height).filter(is_complete) {
                let shares = &mut shares[row % RING * len..][..len];
                sink.write(
                    sink.line(image, row),
                    RowsMut::writable(shares, stride),
                    &mut sums,
                );
                shares.fill(0.0);
            }
        }
        sums
    };
    // SAFETY: a task writes only its own images of the sink, which no source overlaps.
    Sums::total(unsafe { context.split_writing(sink.images(), sink.len(), task) })
}

/// Reads the rows that the output row `y` sees. Unless it `is_first`, the row above has read one of them.
fn read_rows(source: &Source<'_>, image: usize, y: usize, is_first: bool, ring: RowsMut<'_>) {
    for row in around(y, source.shape.height).filter(|&row| is_first || row >= 2 * y) {
        source.read(
            source.line(image, row),
            ring.at(row % RING * source.shape.width, 0),
        );
    }
}

/// The inputs that the output `at` sees along one `side`.
#[inline(always)]
fn around(at: usize, side: usize) -> Range<usize> {
    (2 * at).saturating_sub(1)..side.min(2 * at + 2)
}

dispatch!(largest = largest_with(pixels: &[f32], input: Shape, y: usize, best: &mut [f32]));

/// A NaN wins, so that divergence reaches the loss.
#[inline(always)]
unsafe fn largest_with<V: Vector>(pixels: &[f32], input: Shape, y: usize, best: &mut [f32]) {
    let stride = input.channels.next_multiple_of(V::LANES);
    for (x, best) in best.chunks_exact_mut(stride).enumerate() {
        // At an edge a pixel is seen twice, which changes no maximum.
        let mut seen = [&pixels[..stride]; 9];
        for (tap, seen) in seen.iter_mut().enumerate() {
            let row = (2 * y + tap / 3).clamp(1, input.height) - 1;
            let column = (2 * x + tap % 3).clamp(1, input.width) - 1;
            *seen = &pixels[(row % RING * input.width + column) * stride..][..stride];
        }
        for (channel, best) in best[..stride].iter_mut().enumerate() {
            let mut largest = f32::NEG_INFINITY;
            let mut is_nan = false;
            for seen in seen {
                let value = seen[channel];
                largest = if value > largest { value } else { largest };
                is_nan |= value.is_nan();
            }
            *best = if is_nan { f32::NAN } else { largest };
        }
    }
}

dispatch!(claim = claim_with(values: [&[f32]; 2], input: Shape, y: usize, gradients: [&mut [f32]; 2]));

/// Moves each gradient to the first of its window's pixels that is the largest.
#[inline(always)]
unsafe fn claim_with<V: Vector>(
    [pixels, best]: [&[f32]; 2],
    input: Shape,
    y: usize,
    [unclaimed, shares]: [&mut [f32]; 2],
) {
    let stride = input.channels.next_multiple_of(V::LANES);
    for (x, unclaimed) in unclaimed.chunks_exact_mut(stride).enumerate() {
        let best = &best[x * stride..][..stride];
        for row in around(y, input.height) {
            for column in around(x, input.width) {
                let at = (row % RING * input.width + column) * stride;
                let values = &pixels[at..][..stride];
                let shares = &mut shares[at..][..stride];
                for channel in 0..stride {
                    let claimed = if values[channel] == best[channel] {
                        unclaimed[channel]
                    } else {
                        0.0
                    };
                    shares[channel] += claimed;
                    unclaimed[channel] -= claimed;
                }
            }
        }
    }
}
