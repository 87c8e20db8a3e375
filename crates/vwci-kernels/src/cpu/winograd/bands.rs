//! Maps into the transformed domain and out of it, a band at a time.
//!
//! A band is one row of tiles of one image.

use std::ops::Range;

use super::transform::{Grids, Job, MOST, Tile, Transform};
use crate::cpu::buffer::Buffer;
use crate::cpu::rows::{Rows, RowsMut};
use crate::cpu::stream::{Line, Sink, Source, Sums};
use crate::cpu::{Context, Shape};

/// How a map is cut into bands.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub tile: Tile,
    /// The tiles of a band.
    pub across: usize,
    /// The bands of an image.
    pub down: usize,
}

impl Tiling {
    pub fn new(tile: Tile, shape: Shape) -> Self {
        Self {
            tile,
            across: shape.width.div_ceil(tile.side()),
            down: shape.height.div_ceil(tile.side()),
        }
    }

    /// A band's image and first row.
    fn locate(self, band: usize) -> (usize, usize) {
        (band / self.down, band % self.down * self.tile.side())
    }
}

/// Transformed tiles: for each position, a matrix of tiles × channels.
pub struct Spectra {
    buffer: Buffer,
    tile_stride: usize,
    position_stride: usize,
}

/// The tiles of [`Spectra`] from some band on.
#[derive(Clone, Copy)]
pub struct Tiles<'a> {
    first: RowsMut<'a>,
    position_stride: usize,
}

impl Spectra {
    pub fn new(context: Context<'_>, tiling: Tiling, bands: usize, channels: usize) -> Self {
        let tile_stride = context.isa.stride(channels);
        // An odd number of cache lines, so that the positions fall in different cache sets.
        let position_stride = (bands * tiling.across * tile_stride).next_multiple_of(16) | 16;
        Self {
            buffer: context
                .memory
                .take(tiling.tile.positions() * position_stride),
            tile_stride,
            position_stride,
        }
    }

    /// Room for [`Staging::read_input`], which in bf16 needs half as much.
    pub fn for_input(context: Context<'_>, tiling: Tiling, bands: usize, channels: usize) -> Self {
        let values = if context.isa.has_bf16() {
            context.isa.padded(channels) / 2
        } else {
            channels
        };
        Self::new(context, tiling, bands, values)
    }

    pub fn tiles(&mut self) -> Tiles<'_> {
        Tiles {
            first: self.buffer.rows_mut(self.tile_stride),
            position_stride: self.position_stride,
        }
    }
}

impl<'a> Tiles<'a> {
    pub fn skip(self, tiles: usize) -> Self {
        Self {
            first: self.first.at(tiles, 0),
            ..self
        }
    }

    pub fn position(self, position: usize) -> RowsMut<'a> {
        self.first.at(0, position * self.position_stride)
    }

    fn grids<const WRITABLE: bool>(
        self,
        tile: Tile,
        first: Rows<'a, WRITABLE>,
    ) -> Grids<'a, WRITABLE> {
        Grids::new(
            first,
            tile.span() * self.position_stride,
            self.position_stride,
        )
    }
}

/// The staged rows of one band, and after them a row of zeros that stands for any outside the
/// image. Columns outside the image stay zero unless the rows are used for output.
pub struct Staging<'a> {
    context: Context<'a>,
    tiling: Tiling,
    buffer: Buffer,
    pixel_stride: usize,
    row_stride: usize,
    /// The band whose first two input rows are already staged.
    follower: Option<usize>,
}

impl<'a> Staging<'a> {
    pub fn new(context: Context<'a>, tiling: Tiling, channels: usize) -> Self {
        let pixel_stride = context.isa.stride(channels);
        let row_stride = (tiling.across * tiling.tile.side() + 2) * pixel_stride;
        let buffer = context.memory.zeros((tiling.tile.span() + 1) * row_stride);
        Self {
            context,
            tiling,
            buffer,
            pixel_stride,
            row_stride,
            follower: None,
        }
    }

    /// Transforms the tiles of `bands`, each with its border of one pixel, as a convolution's input.
    pub fn read_input(&mut self, source: &Source<'_>, bands: Range<usize>, to: Tiles<'_>) {
        let span = self.tiling.tile.span();
        for (index, band) in bands.enumerate() {
            let (image, top) = self.tiling.locate(band);
            let staged = if top > 0 && self.follower == Some(band) {
                2
            } else {
                0
            };
            let mut rows = [span * self.row_stride; MOST];
            for (row, offset) in rows[..span].iter_mut().enumerate() {
                let Some(y) = (top + row)
                    .checked_sub(1)
                    .filter(|&y| y < source.shape.height)
                else {
                    continue;
                };
                *offset = y % span * self.row_stride;
                if row >= staged {
                    source.read(
                        source.line(image, y),
                        self.buffer.rows_mut(self.pixel_stride).at(1, *offset),
                    );
                }
            }
            self.follower = Some(band + 1);
            self.transform(
                Transform::Input,
                rows,
                source.shape.channels,
                to.skip(index * self.tiling.across),
            );
        }
    }

    /// Transforms some channels of the tiles of `bands` as the factor that outputs are weighted by.
    pub fn read_partner(
        &mut self,
        source: &Source<'_>,
        bands: Range<usize>,
        channels: Range<usize>,
        to: Tiles<'_>,
    ) {
        for (index, band) in bands.enumerate() {
            let (image, top) = self.tiling.locate(band);
            let mut rows = [self.tiling.tile.span() * self.row_stride; MOST];
            for (row, y) in (top..source.shape.height)
                .take(self.tiling.tile.side())
                .enumerate()
            {
                rows[row] = row * self.row_stride;
                source.read(
                    Line {
                        image,
                        y,
                        channels: channels.clone(),
                    },
                    self.buffer.rows_mut(self.pixel_stride).at(0, rows[row]),
                );
            }
            self.transform(
                Transform::OutputAdjoint,
                rows,
                channels.len(),
                to.skip(index * self.tiling.across),
            );
        }
    }

    /// Transforms `from` back, and writes it as some channels of `bands`.
    pub fn write(
        &mut self,
        from: Tiles<'_>,
        sink: &Sink<'_>,
        bands: Range<usize>,
        channels: Range<usize>,
        sums: &mut Sums,
    ) {
        let isa = self.context.isa;
        let Tiling { tile, across, .. } = self.tiling;
        let pixels = self.buffer.rows_mut(self.pixel_stride);
        let to = Grids::new(
            pixels.with_stride(tile.side() * self.pixel_stride),
            self.row_stride,
            self.pixel_stride,
        );
        for (index, band) in bands.enumerate() {
            let from = from.grids(tile, from.skip(index * across).first.read_only());
            Job {
                from,
                to,
                count: across,
                channels: isa.padded(channels.len()),
            }
            .run(isa, tile, Transform::Output);
            let (image, top) = self.tiling.locate(band);
            for (row, y) in (top..sink.shape.height).take(tile.side()).enumerate() {
                sink.write(
                    Line {
                        image,
                        y,
                        channels: channels.clone(),
                    },
                    pixels.at(0, row * self.row_stride),
                    sums,
                );
            }
        }
    }

    fn transform(&self, transform: Transform, rows: [usize; MOST], channels: usize, to: Tiles<'_>) {
        let isa = self.context.isa;
        let Tiling { tile, across, .. } = self.tiling;
        let tiles = Rows::new(&self.buffer, tile.side() * self.pixel_stride);
        let from = Grids {
            rows,
            ..Grids::new(tiles, 0, self.pixel_stride)
        };
        Job {
            from,
            to: to.grids(tile, to.first),
            count: across,
            channels: isa.padded(channels),
        }
        .run(isa, tile, transform);
    }
}
