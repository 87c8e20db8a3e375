//! Convolution of any size and stride, and linear layers, as products with a block of patches.

use std::ops::Range;

use super::elementwise::Scaled;
use super::filter::{Backward, Filter};
use super::packed::{Packed, transpose};
use super::patches::{BLOCK_PIXELS, Patches, locate};
use super::product::{Left, Panels, Product};
use super::rows::{Rows, RowsMut};
use super::sparse::Sparse;
use super::stream::{Line, Sink, Source, Sums};
use super::{Context, PRODUCTS_PER_VALUE, pieces};

/// The outputs that are computed at once, so that they stay in L2 until they are written.
const BLOCK_CHANNELS: usize = 256;

/// The weights as depth × outputs.
pub fn pack_forward(context: Context<'_>, filter: Filter<'_>) -> Packed {
    let depth = filter.depth();
    let width = context.isa.panel();
    let mut packed = Packed::for_weights(context, 1, depth, filter.outputs);
    let window = packed.window_mut();
    let task = |panels: Range<usize>| {
        for outputs in pieces(
            panels.start * width..filter.outputs.min(panels.end * width),
            width,
        ) {
            let weights = Rows::new(filter.weights, depth).at(outputs.start, 0);
            let panel = window.starting_at(outputs.start);
            panel.fill(context, 0..depth, outputs.len(), |rows, to| {
                transpose(
                    context.isa,
                    weights.at(0, rows.start),
                    outputs.len(),
                    rows.len(),
                    to.first,
                );
            });
        }
    };
    // SAFETY: a task writes only its own panels.
    unsafe { context.split_writing(filter.outputs.div_ceil(width), filter.weights.len(), task) };
    packed
}

pub fn forward(
    context: Context<'_>,
    filter: Filter<'_>,
    packed: &Packed,
    source: &Source<'_>,
    sink: &Sink<'_>,
) -> Sums {
    let isa = context.isa;
    let shape = sink.shape;
    let task = |lines: Range<usize>, channels: Range<usize>| {
        let mut sums = sink.sums();
        let mut patches = Patches::new(context, filter, source.shape, shape, lines.len());
        let stride = isa.stride(channels.len().min(BLOCK_CHANNELS));
        let mut outputs = context.memory.take(patches.capacity() * stride);
        let outputs = outputs.rows_mut(stride);
        for block in pieces(lines, patches.block_lines) {
            let left = patches.gather(source, block.clone());
            let rows = block.len() * shape.width;
            let depth = filter.depth();
            let sparse = Sparse::new(isa, left, [rows, depth, channels.len()]);
            for channels in pieces(channels.clone(), BLOCK_CHANNELS) {
                let outputs = sink
                    .in_place(&block)
                    .map_or(outputs, |map| map.at(0, channels.start));
                let right = |skip| {
                    packed
                        .window()
                        .starting_at(channels.start + skip)
                        .position(0)
                };
                let done = sparse.as_ref().map_or(0, |left| {
                    left.multiply(context, right(0), channels.len(), outputs)
                });
                Product {
                    rows,
                    columns: channels.len() - done,
                    depth,
                    left: Left::Plain(left),
                    right: right(done),
                    out: Panels::of(isa, outputs.at(0, done)),
                    add: false,
                }
                .run_on_weights(context, filter.weights.len(), None);
                for (pixel, image, y) in locate(block.clone(), shape) {
                    let channels = channels.clone();
                    sink.write(Line { image, y, channels }, outputs.at(pixel, 0), &mut sums);
                }
            }
        }
        sums
    };
    let work = sink.len() * filter.depth() / PRODUCTS_PER_VALUE;
    let lines = sink.images() * shape.height;
    let width = isa.panel();
    let by_panels = |panels: Range<usize>| {
        task(
            0..lines,
            panels.start * width..shape.channels.min(panels.end * width),
        )
    };
    let panels = shape.channels.div_ceil(width);
    let many_pixels = lines * shape.width >= context.threads * BLOCK_PIXELS.start;
    // SAFETY: a task writes only its own lines or channels of the sink, which no source overlaps.
    Sums::total(unsafe {
        if many_pixels || panels < context.threads {
            context.split_writing(lines, work, |lines| task(lines, 0..shape.channels))
        } else {
            context.split_writing(panels, work, by_panels)
        }
    })
}

pub fn backward(
    context: Context<'_>,
    filter: Filter<'_>,
    maps: Backward<'_>,
    weight_gradient: &mut [f32],
) -> Sums {
    let isa = context.isa;
    let shape = maps.output_gradient.shape;
    let depth = filter.depth();
    let packed = maps
        .input_gradient
        .map(|sink| (sink, Packed::of_matrix(context, filter.weights, depth)));
    let stride = isa.stride(filter.outputs);
    let share_stride = isa.stride(depth);
    let work = maps.output_gradient.len() * depth / PRODUCTS_PER_VALUE;
    let task = |images: Range<usize>| {
        let mut sums = maps.input_gradient.map(Sink::sums).unwrap_or_default();
        let mut share = context.memory.take(filter.outputs * share_stride);
        let lines = images.start * shape.height..images.end * shape.height;
        let mut patches = Patches::new(context, filter, maps.input.shape, shape, lines.len());
        let mut staged = context.memory.take(patches.capacity() * stride);
        let staged = staged.rows_mut(stride);
        for block in pieces(lines.clone(), patches.block_lines) {
            let pixels = block.len() * shape.width;
            for (pixel, image, y) in locate(block.clone(), shape) {
                maps.output_gradient
                    .read(maps.output_gradient.line(image, y), staged.at(pixel, 0));
            }
            Product {
                rows: filter.outputs,
                columns: depth,
                depth: pixels,
                left: Left::Transposed(staged.read_only()),
                right: Panels::of(isa, patches.gather(maps.input, block.clone())),
                out: Panels::of(isa, share.rows_mut(share_stride)),
                add: block.start > lines.start,
            }
            .run(context);
            if let Some((sink, packed)) = &packed {
                let map = sink.in_place(&block).filter(|_| filter.is_pointwise());
                let out = map.unwrap_or(patches.matrix_mut());
                Product {
                    rows: pixels,
                    columns: depth,
                    depth: filter.outputs,
                    left: Left::Plain(staged.read_only()),
                    right: packed.window().position(0),
                    out: Panels::of(isa, out),
                    add: false,
                }
                .run_on_weights(context, filter.weights.len(), None);
                if !filter.is_pointwise() {
                    patches.scatter(sink, block, &mut sums);
                    continue;
                }
                for (pixel, image, y) in locate(block, shape) {
                    sink.write(sink.line(image, y), out.at(pixel, 0), &mut sums);
                }
            }
        }
        (sums, share)
    };
    // SAFETY: a task writes only its own images of the sink, which no source overlaps.
    let parts = unsafe { context.split_writing(maps.input.images(), work, task) };
    let total = RowsMut::writable(weight_gradient, depth);
    let add_shares = |outputs: Range<usize>| {
        for (_, share) in &parts {
            let share = Rows::new(share, share_stride).at(outputs.start, 0);
            Scaled::copy(share, total.at(outputs.start, 0), outputs.len(), depth)
                .added(true)
                .run(isa);
        }
    };
    // SAFETY: a task writes only the rows of its own outputs.
    unsafe { context.split_writing(filter.outputs, filter.weights.len(), add_shares) };
    Sums::total(parts.into_iter().map(|(sums, _)| sums))
}
