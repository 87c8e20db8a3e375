//! The matrix that turns a convolution into a product: for each output pixel, the inputs it sees.

use std::ops::Range;

use super::buffer::Buffer;
use super::elementwise::Scaled;
use super::filter::Filter;
use super::rows::{Rows, RowsMut};
use super::stream::{Sink, Source, Sums};
use super::{Context, Isa, Shape};

/// A block has at least this many output pixels, so that each weight it fetches is well used.
const BLOCK_PIXELS: usize = 96;

/// Each row of some images: its number among them, its image and its y.
pub fn rows_of(images: Range<usize>, shape: Shape) -> impl Iterator<Item = (usize, usize, usize)> {
    let rows = images.flat_map(move |image| (0..shape.height).map(move |y| (image, y)));
    rows.enumerate().map(|(row, (image, y))| (row, image, y))
}

/// The patches of a block of whole images.
pub struct Patches<'a> {
    isa: Isa,
    filter: Filter<'a>,
    output: Shape,
    pub block_images: usize,
    matrix: Buffer,
    row_stride: usize,
    /// One input row, between borders of zeros.
    staged: Buffer,
    pixel_stride: usize,
}

impl<'a> Patches<'a> {
    pub fn new(
        context: Context<'_>,
        filter: Filter<'a>,
        input: Shape,
        output: Shape,
        images: usize,
    ) -> Self {
        let Context { isa, memory, .. } = context;
        let pixels = output.height * output.width;
        let block_images = BLOCK_PIXELS.div_ceil(pixels).min(images);
        let (row_stride, pixel_stride) = (isa.stride(filter.depth()), isa.padded(filter.inputs));
        Self {
            isa,
            filter,
            output,
            block_images,
            matrix: memory.take(block_images * pixels * row_stride),
            row_stride,
            staged: memory.take((input.width + filter.size) * pixel_stride),
            pixel_stride,
        }
    }

    /// The output pixels of a full block.
    pub fn capacity(&self) -> usize {
        self.block_images * self.output.height * self.output.width
    }

    pub fn matrix_mut(&mut self) -> RowsMut<'_> {
        self.matrix.rows_mut(self.row_stride)
    }

    /// Fills the matrix with the patches of `images`.
    pub fn gather(&mut self, source: &Source<'_>, images: Range<usize>) -> Rows<'_> {
        let border = self.filter.size / 2;
        for image in images.clone() {
            for y in 0..source.shape.height + 2 * border {
                let mut taps = self.taps(image - images.start, y).peekable();
                if !(border..border + source.shape.height).contains(&y) {
                    self.staged.fill(0.0);
                } else if taps.peek().is_some() {
                    source.read(source.line(image, y - border), self.interior());
                }
                for tap in taps {
                    let (pixels, entries) = self.sides(tap);
                    self.transfer(pixels, entries, false);
                }
            }
        }
        self.matrix_mut().read_only()
    }

    /// The adjoint of `gather`: sums the matrix's entries into the pixels that they came from.
    pub fn scatter(&mut self, sink: &Sink<'_>, images: Range<usize>, sums: &mut Sums) {
        for (_, image, y) in rows_of(images.clone(), sink.shape) {
            self.staged.fill(0.0);
            for tap in self.taps(image - images.start, y + self.filter.size / 2) {
                let (pixels, entries) = self.sides(tap);
                self.transfer(entries, pixels, true);
            }
            sink.write(sink.line(image, y), self.interior(), sums);
        }
    }

    /// The staged row within its borders.
    fn interior(&mut self) -> RowsMut<'_> {
        self.staged
            .rows_mut(self.pixel_stride)
            .at(self.filter.size / 2, 0)
    }

    /// The taps that meet the input row `y` of a block's `image`th image, counted from the top of
    /// the padding: the matrix's row and column, and the tap's first pixel in the staged row.
    fn taps(&self, image: usize, y: usize) -> impl Iterator<Item = [usize; 3]> + use<> {
        let (size, stride) = (self.filter.size, self.filter.stride);
        let (inputs, output) = (self.filter.inputs, self.output);
        let vertical = (y % stride..size.min(y + 1))
            .step_by(stride)
            .filter(move |tap| (y - tap) / stride < output.height);
        vertical.flat_map(move |tap| {
            let row = (image * output.height + (y - tap) / stride) * output.width;
            (0..size).map(move |x| [row, (tap * size + x) * inputs, x])
        })
    }

    /// A tap's staged pixels, and its entries in the matrix.
    fn sides(&self, [row, column, x]: [usize; 3]) -> (RowsMut<'_>, RowsMut<'_>) {
        // SAFETY: using either buffer as a slice takes `&mut self` here, which ends the windows.
        let (staged, matrix) = unsafe {
            (
                self.staged.shared_rows(self.pixel_stride),
                self.matrix.shared_rows(self.row_stride),
            )
        };
        (
            staged
                .at(x, 0)
                .with_stride(self.filter.stride * self.pixel_stride),
            matrix.at(row, column),
        )
    }

    fn transfer(&self, from: RowsMut<'_>, to: RowsMut<'_>, add: bool) {
        Scaled::copy(from.read_only(), to, self.output.width, self.filter.inputs)
            .added(add)
            .run(self.isa);
    }
}
