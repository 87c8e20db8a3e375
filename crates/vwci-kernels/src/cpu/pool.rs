//! Pooling and its gradients.

use std::ops::Range;

use super::elementwise::Scaled;
use super::rows::RowsMut;
use super::simd::{Vector, dispatch};
use super::stream::{Sink, Source, Stream, Sums};
use super::{Context, overlapping_pool};
use crate::graph::Pool;

pub fn forward(context: Context<'_>, kind: Pool, source: &Source<'_>, sink: &Sink<'_>) -> Sums {
    if kind == Pool::OverlappingMax {
        return overlapping_pool::forward(context, source, sink);
    }
    let isa = context.isa;
    let input = source.shape;
    let output = sink.shape;
    let task = |rows: Range<usize>| {
        let mut sums = sink.sums();
        let mut scratch = context.memory.take(Strip::len(context, source));
        let strip = Strip::new(context, kind, source, &mut scratch);
        for row in rows {
            let image = row / output.height;
            let y = row % output.height;
            if kind == Pool::GlobalMean {
                let gain = 1.0 / (input.height * input.width) as f32;
                for y in 0..input.height {
                    source.read(source.line(image, y), strip.upper);
                    // With stride 0, every pixel lands on the one output.
                    let all = Scaled::copy(
                        strip.upper.read_only(),
                        strip.lower.with_stride(0),
                        input.width,
                        strip.upper.stride,
                    );
                    if y == 0 {
                        // SAFETY: the scratch is this task's own.
                        unsafe { strip.lower.slice(strip.lower.stride) }.fill(0.0);
                    }
                    all.times(gain).added(true).run(isa);
                }
                sink.write(sink.line(image, 0), strip.lower, &mut sums);
            } else {
                strip.read(source, image, y);
                // SAFETY: the kernel checks its bounds.
                unsafe { reduce(isa, &strip) };
                sink.write(sink.line(image, y), strip.pooled, &mut sums);
            }
        }
        sums
    };
    // SAFETY: a task writes only its own lines of the sink, which no source overlaps.
    Sums::total(unsafe { context.split_writing(sink.images() * output.height, source.len(), task) })
}

/// `input` is needed by max pooling alone.
pub fn backward(
    context: Context<'_>,
    kind: Pool,
    gradient: &Source<'_>,
    input: Option<&Source<'_>>,
    sink: &Sink<'_>,
) -> Sums {
    if let (Pool::OverlappingMax, Some(input)) = (kind, input) {
        return overlapping_pool::backward(context, gradient, input, sink);
    }
    let isa = context.isa;
    let shape = sink.shape;
    let height = gradient.shape.height;
    let task = |rows: Range<usize>| {
        let mut sums = sink.sums();
        let mut scratch = context.memory.take(Strip::len(context, sink));
        let strip = Strip::new(context, kind, sink, &mut scratch);
        let stride = strip.upper.stride;
        for row in rows {
            let image = row / height;
            let y = row % height;
            gradient.read(gradient.line(image, y), strip.pooled);
            if kind == Pool::GlobalMean {
                let gain = 1.0 / (shape.height * shape.width) as f32;
                for y in 0..shape.height {
                    Scaled::copy(
                        strip.pooled.read_only().with_stride(0),
                        strip.upper,
                        shape.width,
                        stride,
                    )
                    .times(gain)
                    .run(isa);
                    sink.write(sink.line(image, y), strip.upper, &mut sums);
                }
                continue;
            }
            if let Some(input) = input {
                strip.read(input, image, y);
            }
            // SAFETY: the kernel checks its bounds.
            unsafe { spread(isa, &strip) };
            // What went to a repeated edge belongs to the original.
            for rows in [strip.upper, strip.lower]
                .into_iter()
                .filter(|_| shape.width % 2 == 1)
            {
                Scaled::copy(
                    rows.at(shape.width, 0).read_only(),
                    rows.at(shape.width - 1, 0),
                    1,
                    stride,
                )
                .added(true)
                .run(isa);
            }
            if 2 * y + 1 < shape.height {
                sink.write(sink.line(image, 2 * y + 1), strip.lower, &mut sums);
            } else {
                Scaled::copy(strip.lower.read_only(), strip.upper, shape.width, stride)
                    .added(true)
                    .run(isa);
            }
            sink.write(sink.line(image, 2 * y), strip.upper, &mut sums);
        }
        sums
    };
    // SAFETY: a task writes only its own lines of the sink, which no source overlaps.
    Sums::total(unsafe { context.split_writing(gradient.images() * height, sink.len(), task) })
}

/// Two staged rows of the larger map, and the row that they pool to. An odd edge is repeated.
struct Strip<'a> {
    upper: RowsMut<'a>,
    lower: RowsMut<'a>,
    pooled: RowsMut<'a>,
    windows: usize,
    max: bool,
}

impl<'a> Strip<'a> {
    fn len<P>(context: Context<'_>, larger: &Stream<P>) -> usize {
        5 * larger.shape.width.div_ceil(2) * context.isa.padded(larger.shape.channels)
    }

    fn new<P>(
        context: Context<'_>,
        kind: Pool,
        larger: &Stream<P>,
        scratch: &'a mut [f32],
    ) -> Self {
        let windows = larger.shape.width.div_ceil(2);
        let upper = RowsMut::writable(scratch, context.isa.padded(larger.shape.channels));
        Self {
            upper,
            lower: upper.at(2 * windows, 0),
            pooled: upper.at(4 * windows, 0),
            windows,
            max: kind == Pool::Max,
        }
    }

    fn read(&self, source: &Source<'_>, image: usize, y: usize) {
        let shape = source.shape;
        for (y, rows) in [(2 * y, self.upper), (2 * y + 1, self.lower)] {
            source.read(source.line(image, y.min(shape.height - 1)), rows);
            if shape.width % 2 == 1 {
                Scaled::copy(
                    rows.at(shape.width - 1, 0).read_only(),
                    rows.at(shape.width, 0),
                    1,
                    rows.stride,
                )
                .run(source.isa);
            }
        }
    }

    /// The four corners of the first window and the first pooled pixel, bounds checked.
    #[inline(always)]
    fn checked(&self) -> ([*mut f32; 4], *mut f32) {
        let stride = self.upper.stride;
        let upper = self.upper.checked(2 * self.windows, stride);
        let lower = self.lower.checked(2 * self.windows, stride);
        (
            [
                upper,
                upper.wrapping_add(stride),
                lower,
                lower.wrapping_add(stride),
            ],
            self.pooled.checked(self.windows, stride),
        )
    }
}

dispatch!(reduce = reduce_with(strip: &Strip<'_>));

#[inline(always)]
unsafe fn reduce_with<V: Vector>(strip: &Strip<'_>) {
    let ([a, b, c, d], pooled) = strip.checked();
    let stride = strip.upper.stride;
    for window in 0..strip.windows {
        for channel in (0..stride).step_by(V::LANES) {
            let at = 2 * window * stride + channel;
            // SAFETY: the strip is checked, and its stride is whole vectors.
            unsafe {
                let a = V::load(a.add(at));
                let b = V::load(b.add(at));
                let c = V::load(c.add(at));
                let d = V::load(d.add(at));
                let value = if strip.max {
                    a.at_least(b).at_least(c.at_least(d))
                } else {
                    a.add(b).add(c.add(d)).mul(V::splat(0.25))
                };
                value.store(pooled.add(window * stride + channel));
            }
        }
    }
}

dispatch!(spread = spread_with(strip: &Strip<'_>));

/// Replaces the two rows by their gradients.
#[inline(always)]
unsafe fn spread_with<V: Vector>(strip: &Strip<'_>) {
    let (corners, pooled) = strip.checked();
    let stride = strip.upper.stride;
    for window in 0..strip.windows {
        for channel in (0..stride).step_by(V::LANES) {
            let at = 2 * window * stride + channel;
            // SAFETY: the strip is checked, and its stride is whole vectors.
            unsafe {
                let gradient = V::load(pooled.add(window * stride + channel));
                let zero = V::splat(0.0);
                let shares = if strip.max {
                    let a = V::load(corners[0].add(at));
                    let b = V::load(corners[1].add(at));
                    let c = V::load(corners[2].add(at));
                    let d = V::load(corners[3].add(at));
                    let lower = c.at_least(d).if_greater(a.at_least(b), gradient, zero);
                    let upper = gradient.sub(lower);
                    let to_b = b.if_greater(a, upper, zero);
                    let to_d = d.if_greater(c, lower, zero);
                    [upper.sub(to_b), to_b, lower.sub(to_d), to_d]
                } else {
                    [gradient.mul(V::splat(0.25)); 4]
                };
                for corner in 0..4 {
                    shares[corner].store(corners[corner].add(at));
                }
            }
        }
    }
}
