//! Residual adds and plain copies, and their gradients. They work on one pass at a time.

use std::ops::Range;

use super::Context;
use super::elementwise::Scaled;
use super::stream::{Sink, Source, Sums};

/// Writes `first`, plus `branch` times its gain.
pub fn forward(
    context: Context<'_>,
    first: &Source<'_>,
    branch: Option<(&Source<'_>, f32)>,
    sink: &Sink<'_>,
) -> Sums {
    let shape = sink.shape;
    let stride = context.isa.padded(sink.shape.channels);
    let task = |rows: Range<usize>| {
        let mut sums = sink.sums();
        let mut scratch = context.memory.take(2 * shape.width * stride);
        let total = scratch.rows_mut(stride);
        let term = total.at(shape.width, 0);
        for row in rows {
            let line = sink.line(row / shape.height, row % shape.height);
            let total = sink.in_place(&(row..row + 1)).unwrap_or(total);
            first.read(line.clone(), total);
            if let Some((branch, gain)) = branch {
                branch.read(line.clone(), term);
                Scaled::copy(term.read_only(), total, shape.width, stride)
                    .times(gain)
                    .added(true)
                    .run(context.isa);
            }
            sink.write(line, total, &mut sums);
        }
        sums
    };
    // SAFETY: a task writes only its own lines of the sink, which no source overlaps.
    Sums::total(unsafe { context.split_writing(sink.images() * shape.height, sink.len(), task) })
}

/// Hands `gradient` to `first`, and times its gain to `branch`.
pub fn backward(
    context: Context<'_>,
    gradient: &Source<'_>,
    first: &Sink<'_>,
    branch: Option<(&Sink<'_>, f32)>,
) -> [Sums; 2] {
    let shape = gradient.shape;
    let stride = context.isa.padded(gradient.shape.channels);
    let task = |rows: Range<usize>| {
        let mut sums = (
            first.sums(),
            branch.map(|(branch, _)| branch.sums()).unwrap_or_default(),
        );
        let mut scratch = context.memory.take(2 * shape.width * stride);
        let staged = scratch.rows_mut(stride);
        let scaled = staged.at(shape.width, 0);
        for row in rows {
            let line = gradient.line(row / shape.height, row % shape.height);
            let staged = first.in_place(&(row..row + 1)).unwrap_or(staged);
            let in_branch = branch.and_then(|(branch, _)| branch.in_place(&(row..row + 1)));
            let scaled = in_branch.unwrap_or(scaled);
            gradient.read(line.clone(), staged);
            if let Some((_, gain)) = branch {
                Scaled::copy(staged.read_only(), scaled, shape.width, stride)
                    .times(gain)
                    .run(context.isa);
            }
            // In this order: if both terms are one map, the first writer is the one that overwrites.
            first.write(line.clone(), staged, &mut sums.0);
            if let Some((branch, _)) = branch {
                branch.write(line, scaled, &mut sums.1);
            }
        }
        sums
    };
    // SAFETY: a task writes only its own lines of the sinks, which the source does not overlap.
    let parts =
        unsafe { context.split_writing(gradient.images() * shape.height, gradient.len(), task) };
    let (first, branch): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    [Sums::total(first), Sums::total(branch)]
}
