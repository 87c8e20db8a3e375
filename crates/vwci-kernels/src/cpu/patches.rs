//! The matrix that turns a convolution into a product: for each output pixel, the inputs it sees.
//!
//! It holds a block of output *lines*, which are the rows of all the images, numbered in turn.

use std::ops::Range;

use super::buffer::Buffer;
use super::elementwise::Scaled;
use super::filter::Filter;
use super::rows::{Rows, RowsMut};
use super::stream::{Sink, Source, Sums};
use super::{Context, Isa, Shape};

/// The output pixels of a block. With fewer, each weight that is fetched would be little used.
pub const BLOCK_PIXELS: Range<usize> = 96..256;
/// Between those bounds a block has this many values, so that it stays in L2.
const BLOCK_VALUES: usize = 1 << 15;

/// Each line's first pixel among `lines`, its image and its y.
pub fn locate(lines: Range<usize>, shape: Shape) -> impl Iterator<Item = (usize, usize, usize)> {
    let lines = lines.enumerate();
    lines.map(move |(at, line)| (at * shape.width, line / shape.height, line % shape.height))
}

/// The patches of one block after another, in order.
pub struct Patches<'a> {
    isa: Isa,
    filter: Filter<'a>,
    input: Shape,
    output: Shape,
    pub block_lines: usize,
    matrix: Buffer,
    row_stride: usize,
    /// One input row, with its pixels padded to whole vectors.
    staged: Buffer,
    /// Two rings of the input rows that a line sees, one to gather from and one to scatter into. Their
    /// pixels are dense and between borders of zeros, so each row of a patch is one run of values.
    rings: Buffer,
    ring_stride: usize,
    is_fresh: bool,
}

impl<'a> Patches<'a> {
    pub fn new(
        context: Context<'_>,
        filter: Filter<'a>,
        input: Shape,
        output: Shape,
        lines: usize,
    ) -> Self {
        let Context { isa, memory, .. } = context;
        let row_stride = isa.stride(filter.depth());
        let pixels = (BLOCK_VALUES / row_stride).clamp(BLOCK_PIXELS.start, BLOCK_PIXELS.end);
        let block_lines = lines.div_ceil((lines * output.width / pixels).max(1));
        let ring_stride = if filter.is_pointwise() {
            0
        } else {
            isa.stride((input.width + filter.size) * filter.inputs)
        };
        Self {
            isa,
            filter,
            input,
            output,
            block_lines,
            matrix: memory.take(block_lines * output.width * row_stride),
            row_stride,
            staged: memory.take(input.width * isa.padded(filter.inputs)),
            rings: memory.zeros(2 * filter.size * ring_stride),
            ring_stride,
            is_fresh: true,
        }
    }

    /// The output pixels of a full block.
    pub fn capacity(&self) -> usize {
        self.block_lines * self.output.width
    }

    pub fn matrix_mut(&mut self) -> RowsMut<'_> {
        self.matrix.rows_mut(self.row_stride)
    }

    /// Fills the matrix with the patches of `lines`.
    pub fn gather(&mut self, source: &Source<'_>, lines: Range<usize>) -> Rows<'_> {
        let Filter { size, stride, .. } = self.filter;
        for (pixel, image, y) in locate(lines, self.output) {
            if self.filter.is_pointwise() {
                source.read(source.line(image, y), self.matrix_mut().at(pixel, 0));
                continue;
            }
            let is_first = std::mem::take(&mut self.is_fresh) || y == 0;
            for tap in 0..size {
                let row = y * stride + tap;
                if is_first || tap + stride >= size {
                    self.load(source, image, row);
                }
                let (pixels, entries) = self.sides(0, row, pixel, tap);
                self.transfer(pixels, entries, false);
            }
        }
        self.matrix_mut().read_only()
    }

    /// The adjoint of `gather`: sums the matrix's entries into the pixels that they came from. Over all
    /// the blocks, the lines must make up whole images. It is not for a pointwise filter.
    pub fn scatter(&mut self, sink: &Sink<'_>, lines: Range<usize>, sums: &mut Sums) {
        let Filter { size, stride, .. } = self.filter;
        for (pixel, image, y) in locate(lines, self.output) {
            for tap in 0..size {
                let (pixels, entries) = self.sides(1, y * stride + tap, pixel, tap);
                self.transfer(entries, pixels, true);
            }
            let complete = if y + 1 < self.output.height {
                (y + 1) * stride
            } else {
                self.input.height + size
            };
            (y * stride..complete).for_each(|row| self.flush(sink, image, row, sums));
        }
    }

    /// The y of a `row` that is counted from the top of the padding, unless it is padding.
    fn inside(&self, row: usize) -> Option<usize> {
        let y = row.checked_sub(self.filter.size / 2);
        y.filter(|&y| y < self.input.height)
    }

    fn load(&mut self, source: &Source<'_>, image: usize, row: usize) {
        let Some(y) = self.inside(row) else {
            return self.clear(0, row);
        };
        let (dense, staged) = self.interior(0, row);
        source.read(source.line(image, y), staged.unwrap_or(dense));
        if let Some(staged) = staged {
            self.copy_row(staged, dense);
        }
    }

    fn flush(&mut self, sink: &Sink<'_>, image: usize, row: usize, sums: &mut Sums) {
        if let Some(y) = self.inside(row) {
            let (dense, staged) = self.interior(1, row);
            if let Some(staged) = staged {
                self.copy_row(dense, staged);
            }
            sink.write(sink.line(image, y), staged.unwrap_or(dense), sums);
        }
        self.clear(1, row);
    }

    fn start(&self, ring: usize, row: usize) -> usize {
        (ring * self.filter.size + row % self.filter.size) * self.ring_stride
    }

    fn clear(&mut self, ring: usize, row: usize) {
        let start = self.start(ring, row);
        self.rings[start..][..self.ring_stride].fill(0.0);
    }

    /// A ring's row within its borders, and the staged row if a stream needs other padding.
    fn interior(&self, ring: usize, row: usize) -> (RowsMut<'_>, Option<RowsMut<'_>>) {
        let inputs = self.filter.inputs;
        let padded = self.isa.padded(self.filter.inputs);
        let dense = window(&self.rings, inputs).at(self.filter.size / 2, self.start(ring, row));
        (
            dense,
            (padded > inputs).then(|| window(&self.staged, padded)),
        )
    }

    /// What each pixel of a line sees of a ring's row, and the entries for that in the matrix.
    fn sides(
        &self,
        ring: usize,
        row: usize,
        pixel: usize,
        tap: usize,
    ) -> (RowsMut<'_>, RowsMut<'_>) {
        let Filter {
            size,
            stride,
            inputs,
            ..
        } = self.filter;
        (
            window(&self.rings, stride * inputs).at(0, self.start(ring, row)),
            window(&self.matrix, self.row_stride).at(pixel, tap * size * inputs),
        )
    }

    fn copy_row(&self, from: RowsMut<'_>, to: RowsMut<'_>) {
        Scaled::copy(from.read_only(), to, self.input.width, self.filter.inputs).run(self.isa);
    }

    fn transfer(&self, from: RowsMut<'_>, to: RowsMut<'_>, add: bool) {
        let run = self.filter.size * self.filter.inputs;
        Scaled::copy(from.read_only(), to, self.output.width, run)
            .added(add)
            .run(self.isa);
    }
}

fn window(buffer: &Buffer, stride: usize) -> RowsMut<'_> {
    // SAFETY: `Patches` uses its buffers as slices only through `&mut self`, which ends the windows.
    unsafe { buffer.shared_rows(stride) }
}
