//! Weights into the transformed domain, and their gradients out of it.

use std::ops::Range;

use super::transform::{Grids, Job, Tile, Transform};
use crate::cpu::filter::Filter;
use crate::cpu::packed::{Packed, Window, transpose};
use crate::cpu::rows::{Rows, RowsMut};
use crate::cpu::{Context, pieces};

/// A filter as the operand of a sweep: for each position, a matrix from the channels that the
/// sweep reads to those that it writes.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub context: Context<'a>,
    pub tile: Tile,
    pub filter: Filter<'a>,
    /// The backward pass convolves the output's gradient with flipped, transposed weights.
    pub backward: bool,
}

impl Operand<'_> {
    pub fn reads(&self) -> usize {
        if self.backward {
            self.filter.outputs
        } else {
            self.filter.inputs
        }
    }

    pub fn writes(&self) -> usize {
        if self.backward {
            self.filter.inputs
        } else {
            self.filter.outputs
        }
    }

    /// Room for the weights of `columns` written channels.
    pub fn room(&self, columns: usize) -> Packed {
        Packed::for_weights(self.context, self.tile.positions(), self.reads(), columns)
    }

    /// Runs `task` on all threads, on whole panels of the written channels.
    ///
    /// # Safety
    /// As for `Context::split_writing`.
    pub unsafe fn split_columns<R: Send>(
        &self,
        work: usize,
        task: impl Fn(Range<usize>) -> R,
    ) -> Vec<R> {
        let width = self.context.isa.panel();
        let columns = self.writes();
        let task =
            |panels: Range<usize>| task(panels.start * width..columns.min(panels.end * width));
        // SAFETY: the caller's.
        unsafe {
            self.context
                .split_writing(columns.div_ceil(width), work, task)
        }
    }

    pub fn pack_all(&self) -> Packed {
        let mut packed = self.room(self.writes());
        let window = packed.window_mut();
        let task =
            |columns: Range<usize>| self.pack(columns.clone(), window.starting_at(columns.start));
        // SAFETY: a task writes only its own panels.
        unsafe { self.split_columns(4 * self.filter.weights.len(), task) };
        packed
    }

    /// Transforms the weights of the written channels `columns` into the first panels of `to`.
    pub fn pack(&self, columns: Range<usize>, to: Window<'_, true>) {
        let isa = self.context.isa;
        let depth = self.filter.depth();
        let inputs = self.filter.inputs;
        let width = isa.panel();
        let weights = Rows::new(self.filter.weights, depth);
        let mut transposed = (!self.backward).then(|| self.context.memory.take(depth * width));
        for panel in pieces(columns.clone(), width) {
            let (from, channels) = match &mut transposed {
                Some(transposed) => {
                    transpose(
                        isa,
                        weights.at(panel.start, 0),
                        panel.len(),
                        depth,
                        transposed.rows_mut(width),
                    );
                    let taps = Grids::new(
                        Rows::new(transposed, width),
                        3 * inputs * width,
                        inputs * width,
                    );
                    (taps, isa.padded(panel.len()))
                }
                None => (
                    Grids::new(weights.at(0, panel.start), 3 * inputs, inputs).flipped(),
                    panel.len(),
                ),
            };
            let to = to.starting_at(panel.start - columns.start);
            to.fill(self.context, 0..self.reads(), panel.len(), |reads, to| {
                Job {
                    from: from.skip(reads.start),
                    to: self.grids(to),
                    count: reads.len(),
                    channels,
                }
                .run(isa, self.tile, Transform::Weights);
            });
        }
    }

    /// The adjoint of a backward `pack`: adds the first panels of `from` to the weights' gradient.
    pub fn add_gradient(&self, columns: Range<usize>, from: Window<'_>, gradient: RowsMut<'_>) {
        let isa = self.context.isa;
        let inputs = self.filter.inputs;
        for panel in pieces(columns.clone(), isa.panel()) {
            let from = self.grids(from.starting_at(panel.start - columns.start));
            let to = Grids::new(gradient.at(0, panel.start), 3 * inputs, inputs).flipped();
            Job {
                from,
                to,
                count: self.reads(),
                channels: panel.len(),
            }
            .run(isa, self.tile, Transform::WeightsAdjoint);
        }
    }

    fn grids<'w, const WRITABLE: bool>(&self, panel: Window<'w, WRITABLE>) -> Grids<'w, WRITABLE> {
        Grids::new(
            panel.first,
            self.tile.span() * panel.position_stride(),
            panel.position_stride(),
        )
    }
}
