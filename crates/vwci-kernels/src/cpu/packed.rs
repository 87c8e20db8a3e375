//! Weights, or their gradients, laid out as the panels of a matrix product.

use std::ops::Range;

use super::buffer::Buffer;
use super::elementwise::Scaled;
use super::product::Panels;
use super::rows::{Rows, RowsMut};
use super::simd::{Vector, dispatch};
use super::{Context, Isa, bf16, pieces};

/// The rows that are copied or transposed together. It is even.
const ROWS: usize = 8;
/// About so many weights wait in f32 to be rounded, and so stay in L2.
const WAITING_VALUES: usize = 1 << 15;

/// `positions` matrices of `rows` × `columns`, stored as panel × position × row × column.
pub struct Packed {
    buffer: Buffer,
    layout: Layout,
}

#[derive(Clone, Copy)]
struct Layout {
    positions: usize,
    width: usize,
    position_stride: usize,
    panel_stride: usize,
}

/// Some panels of a [`Packed`].
#[derive(Clone, Copy)]
pub struct Window<'a, const WRITABLE: bool = false> {
    pub first: Rows<'a, WRITABLE>,
    layout: Layout,
}

impl Packed {
    pub fn new(context: Context<'_>, positions: usize, rows: usize, columns: usize) -> Self {
        let width = context.isa.panel();
        let position_stride = context.isa.stride(rows * width);
        let panel_stride = positions * position_stride;
        let buffer = context.memory.take(columns.div_ceil(width) * panel_stride);
        Self {
            buffer,
            layout: Layout {
                positions,
                width,
                position_stride,
                panel_stride,
            },
        }
    }

    /// Room for [`Window::fill`]. In bf16 a row holds two rows of weights.
    pub fn for_weights(
        context: Context<'_>,
        positions: usize,
        rows: usize,
        columns: usize,
    ) -> Self {
        let rows = if context.isa.has_bf16() {
            rows.div_ceil(2)
        } else {
            rows
        };
        Self::new(context, positions, rows, columns)
    }

    /// One row-major matrix of weights.
    pub fn of_matrix(context: Context<'_>, weights: &[f32], columns: usize) -> Self {
        let rows = weights.len() / columns;
        let matrix = Rows::new(weights, columns);
        let mut packed = Self::for_weights(context, 1, rows, columns);
        let window = packed.window_mut();
        let copy = |rows: Range<usize>, to: Window<'_, true>| {
            for part in pieces(rows.clone(), ROWS) {
                for panel in pieces(0..columns, context.isa.panel()) {
                    let to = to
                        .starting_at(panel.start)
                        .first
                        .at(part.start - rows.start, 0);
                    Scaled::copy(
                        matrix.at(part.start, panel.start),
                        to,
                        part.len(),
                        panel.len(),
                    )
                    .run(context.isa);
                }
            }
        };
        let task = |parts: Range<usize>| {
            window.fill(
                context,
                parts.start * ROWS..rows.min(parts.end * ROWS),
                columns,
                copy,
            );
        };
        // SAFETY: a task writes only its own rows.
        unsafe { context.split_writing(rows.div_ceil(ROWS), weights.len(), task) };
        packed
    }

    pub fn window(&self) -> Window<'_> {
        Window {
            first: Rows::new(&self.buffer, self.layout.width),
            layout: self.layout,
        }
    }

    pub fn window_mut(&mut self) -> Window<'_, true> {
        Window {
            first: self.buffer.rows_mut(self.layout.width),
            layout: self.layout,
        }
    }
}

impl<'a, const WRITABLE: bool> Window<'a, WRITABLE> {
    /// The panels from `column` on, which starts one.
    pub fn starting_at(self, column: usize) -> Self {
        let offset = column / self.layout.width * self.layout.panel_stride;
        Self {
            first: self.first.at(0, offset),
            ..self
        }
    }

    pub fn position_stride(self) -> usize {
        self.layout.position_stride
    }

    pub fn position(self, position: usize) -> Panels<'a, WRITABLE> {
        Panels {
            first: self.first.at(0, position * self.layout.position_stride),
            panel_stride: self.layout.panel_stride,
        }
    }
}

impl Window<'_, true> {
    /// Has `write` give the weights of `rows`, which start at an even one, and rounds them if in bf16.
    /// It gets some of the rows, and a window that starts at the first of those.
    pub fn fill(
        self,
        context: Context<'_>,
        rows: Range<usize>,
        columns: usize,
        write: impl Fn(Range<usize>, Window<'_, true>),
    ) {
        let from_row = |row| Self {
            first: self.first.at(row, 0),
            ..self
        };
        if !context.isa.has_bf16() {
            return write(rows.clone(), from_row(rows.start));
        }
        let Layout {
            positions, width, ..
        } = self.layout;
        let at_once = WAITING_VALUES
            .div_ceil(positions * columns.next_multiple_of(width))
            .min(rows.len())
            .next_multiple_of(ROWS);
        let mut waiting = Packed::new(context, positions, at_once, columns);
        let waiting = waiting.window_mut();
        for rows in pieces(rows, at_once) {
            write(rows.clone(), waiting);
            for panel in pieces(0..columns, width) {
                for position in 0..positions {
                    let [from, to] = [waiting, from_row(rows.start / 2)]
                        .map(|window| window.starting_at(panel.start).position(position).first);
                    bf16::round_rows(context.isa, from.read_only(), [rows.len(), panel.len()], to);
                }
            }
        }
    }
}

/// Writes the transpose of `from`, which is `rows` × `columns`.
pub fn transpose(isa: Isa, from: Rows<'_>, rows: usize, columns: usize, to: RowsMut<'_>) {
    // SAFETY: `transpose_with` checks every bound.
    unsafe { transpose_on(isa, from, rows, columns, to) }
}

dispatch!(transpose_on = transpose_with(from: Rows<'_>, rows: usize, columns: usize, to: RowsMut<'_>));

#[inline(always)]
unsafe fn transpose_with<V: Vector>(from: Rows<'_>, rows: usize, columns: usize, to: RowsMut<'_>) {
    let source = from.checked(rows, columns);
    let target = to.checked(columns, rows);
    for top in (0..rows).step_by(8) {
        for left in (0..columns).step_by(8) {
            // SAFETY: each block is clipped to the checked extents.
            unsafe {
                let source = source.add(top * from.stride + left);
                let target = target.add(left * to.stride + top);
                if top + 8 <= rows && left + 8 <= columns {
                    V::transpose8(source, from.stride, target, to.stride);
                    continue;
                }
                for row in 0..(rows - top).min(8) {
                    for column in 0..(columns - left).min(8) {
                        *target.add(column * to.stride + row) =
                            *source.add(row * from.stride + column);
                    }
                }
            }
        }
    }
}
