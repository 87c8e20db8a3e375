//! 3×3 convolution with stride 1 by Winograd's method, which needs up to four times fewer products.
//!
//! Both directions are one *sweep*: transform a map, multiply by the weights at each position, and
//! transform back. The backward sweep convolves the output's gradient, and gets the weights'
//! gradient from the same transformed tiles, multiplied by those of the layer's input.

mod bands;
mod transform;
mod weights;

use std::ops::Range;

use bands::{Spectra, Staging, Tiles, Tiling};
pub use transform::Tile;
use weights::Operand;

use super::filter::{Backward, Filter};
use super::packed::{Packed, Window};
use super::product::{Left, Panels, Product};
use super::rows::RowsMut;
use super::stream::{Sink, Source, Sums};
use super::{Context, PRODUCTS_PER_VALUE, pieces};

/// Above this many pairs of channels, transformed weights outgrow the cache.
pub const MANY_WEIGHTS: usize = 128 * 128;
/// The tiles of a block when work is split by bands. Half or twice as many are as fast.
const BAND_BLOCK_TILES: usize = 48;
/// The most tiles of a block when work is split by channels. The weights are transformed again for each
/// block, which counts for more beside the faster products of bf16.
const CHANNEL_BLOCK_TILES: usize = 128;
const BF16_CHANNEL_BLOCK_TILES: usize = 512;
/// How many channels a task then takes at a time, in whole panels. The more, the less often it reads the
/// tiles, but weights that it transforms itself should stay near.
const PACKED_CHANNELS: usize = 128;
const FRESH_CHANNELS: usize = 64;

/// The weights, transformed once for any number of forward sweeps.
pub fn pack_forward(context: Context<'_>, tile: Tile, filter: Filter<'_>) -> Packed {
    Operand {
        context,
        tile,
        filter,
        backward: false,
    }
    .pack_all()
}

pub fn forward(
    context: Context<'_>,
    tile: Tile,
    filter: Filter<'_>,
    packed: Option<&Packed>,
    source: &Source<'_>,
    sink: &Sink<'_>,
) -> Sums {
    let operand = Operand {
        context,
        tile,
        filter,
        backward: false,
    };
    Sweep {
        operand,
        tiling: Tiling::new(tile, source.shape),
        packed,
        source,
        sink: Some(sink),
        partner: None,
    }
    .run()
}

pub fn backward(
    context: Context<'_>,
    tile: Tile,
    filter: Filter<'_>,
    maps: Backward<'_>,
    weight_gradient: &mut [f32],
) -> Sums {
    Sweep {
        operand: Operand {
            context,
            tile,
            filter,
            backward: true,
        },
        tiling: Tiling::new(tile, maps.input.shape),
        packed: None,
        source: maps.output_gradient,
        sink: maps.input_gradient,
        partner: Some((
            maps.input,
            RowsMut::writable(weight_gradient, filter.depth()),
        )),
    }
    .run()
}

struct Sweep<'a> {
    operand: Operand<'a>,
    tiling: Tiling,
    packed: Option<&'a Packed>,
    source: &'a Source<'a>,
    sink: Option<&'a Sink<'a>>,
    /// In the backward pass: the layer's input, and the weights' gradient.
    partner: Option<(&'a Source<'a>, RowsMut<'a>)>,
}

/// What one task needs to finish blocks of transformed tiles.
struct Worker<'a> {
    spectra: Spectra,
    output: Staging<'a>,
    /// In the backward pass: the input's staging, and the weights' gradient while transformed.
    partner: Option<(Staging<'a>, Packed)>,
    sums: Sums,
}

impl<'a> Sweep<'a> {
    fn run(&self) -> Sums {
        let reads = self.operand.reads();
        let writes = self.operand.writes();
        let tiles = self.bands() * self.tiling.across;
        let many_weights = reads * writes > MANY_WEIGHTS || tiles <= 2 * reads.min(writes);
        let enough_panels =
            writes >= self.operand.context.threads * self.operand.context.isa.panel();
        if many_weights && enough_panels {
            self.split_by_channels()
        } else {
            self.split_by_bands()
        }
    }

    fn bands(&self) -> usize {
        self.source.images() * self.tiling.down
    }

    fn work(&self, bands: usize) -> usize {
        let reads = self.operand.reads();
        let writes = self.operand.writes();
        bands
            * self.tiling.across
            * self.tiling.tile.positions()
            * (reads + writes + reads * writes / PRODUCTS_PER_VALUE)
    }

    /// For few weights: they are transformed up front, and each task takes small blocks of tiles
    /// from the source to the sink while they are in cache.
    fn split_by_bands(&self) -> Sums {
        let Operand { context, .. } = self.operand;
        let reads = self.operand.reads();
        let writes = self.operand.writes();
        let fresh = (self.packed.is_none() && self.sink.is_some()).then(|| self.operand.pack_all());
        let weights = self.packed.or(fresh.as_ref()).map(Packed::window);
        let task = |bands: Range<usize>| {
            let block = BAND_BLOCK_TILES
                .div_ceil(self.tiling.across)
                .min(bands.len());
            let mut worker = self.worker(block, writes);
            let mut staging = Staging::new(context, self.tiling, reads);
            let mut spectra = Spectra::for_input(context, self.tiling, block, reads);
            for block in pieces(bands.clone(), block) {
                staging.read_input(self.source, block.clone(), spectra.tiles());
                self.finish(
                    &mut worker,
                    spectra.tiles(),
                    block.clone(),
                    0..writes,
                    weights,
                    block.start > bands.start,
                );
            }
            worker
        };
        // SAFETY: a task writes only its own bands of the sink, which no source overlaps.
        let workers = unsafe { context.split_writing(self.bands(), self.work(self.bands()), task) };
        if let Some((_, gradient)) = self.partner {
            let add_shares = |columns: Range<usize>| {
                for (_, share) in workers.iter().filter_map(|worker| worker.partner.as_ref()) {
                    self.operand.add_gradient(
                        columns.clone(),
                        share.window().starting_at(columns.start),
                        gradient,
                    );
                }
            };
            // SAFETY: a task writes only its own channels of the weights' gradient.
            unsafe {
                self.operand
                    .split_columns(4 * self.operand.filter.weights.len(), add_shares)
            };
        }
        Sums::total(workers.into_iter().map(|worker| worker.sums))
    }

    /// For many weights: a large block of tiles is transformed up front, and each task takes a few
    /// channels at a time. Transformed weights, four times the size of the plain ones, then live
    /// in cache and never travel to memory.
    fn split_by_channels(&self) -> Sums {
        let Operand { context, .. } = self.operand;
        let reads = self.operand.reads();
        let (block_tiles, fresh_channels) = if context.isa.has_bf16() {
            // Twice as many weights fit the same cache.
            (BF16_CHANNEL_BLOCK_TILES, 2 * FRESH_CHANNELS)
        } else {
            (CHANNEL_BLOCK_TILES, FRESH_CHANNELS)
        };
        let blocks = (self.bands() * self.tiling.across).div_ceil(block_tiles);
        let block = self.bands().div_ceil(blocks);
        let mut spectra = Spectra::for_input(context, self.tiling, block, reads);
        let tiles = spectra.tiles();
        Sums::total(pieces(0..self.bands(), block).flat_map(|bands| {
            let values = bands.len() * self.tiling.across * self.tiling.tile.positions() * reads;
            let transform = |part: Range<usize>| {
                let to = tiles.skip(part.start * self.tiling.across);
                Staging::new(context, self.tiling, reads).read_input(
                    self.source,
                    bands.start + part.start..bands.start + part.end,
                    to,
                );
            };
            // SAFETY: a task writes only the tiles of its own bands.
            unsafe { context.split_writing(bands.len(), values, transform) };
            let task = |columns: Range<usize>| {
                let width = columns
                    .len()
                    .min(self.packed.map_or(fresh_channels, |_| PACKED_CHANNELS));
                let mut worker = self.worker(block, width);
                let mut fresh = (self.packed.is_none() && self.sink.is_some())
                    .then(|| self.operand.room(width));
                for columns in pieces(columns, width) {
                    if let Some(fresh) = &mut fresh {
                        self.operand.pack(columns.clone(), fresh.window_mut());
                    }
                    let packed = self
                        .packed
                        .map(|packed| packed.window().starting_at(columns.start));
                    let weights = packed.or(fresh.as_ref().map(Packed::window));
                    self.finish(
                        &mut worker,
                        tiles,
                        bands.clone(),
                        columns.clone(),
                        weights,
                        false,
                    );
                    if let (Some((_, gradient)), Some((_, share))) = (self.partner, &worker.partner)
                    {
                        self.operand.add_gradient(columns, share.window(), gradient);
                    }
                }
                worker.sums
            };
            // SAFETY: a task writes only its own channels of the sink and of the weights' gradient.
            unsafe { self.operand.split_columns(self.work(bands.len()), task) }
        }))
    }

    fn worker(&self, bands: usize, channels: usize) -> Worker<'a> {
        let context = self.operand.context;
        let positions = self.tiling.tile.positions();
        let reads = self.operand.reads();
        let staging = || Staging::new(context, self.tiling, channels);
        Worker {
            spectra: Spectra::new(context, self.tiling, bands, channels),
            output: staging(),
            partner: self
                .partner
                .map(|_| (staging(), Packed::new(context, positions, reads, channels))),
            sums: self.sink.map(Sink::sums).unwrap_or_default(),
        }
    }

    /// From the transformed `tiles` of `bands`, writes `channels` to the sink, and their part of
    /// the weights' gradient to the worker, on top of what it has if `add`.
    fn finish(
        &self,
        worker: &mut Worker<'_>,
        tiles: Tiles<'_>,
        bands: Range<usize>,
        channels: Range<usize>,
        weights: Option<Window<'_>>,
        add: bool,
    ) {
        let context = self.operand.context;
        let isa = context.isa;
        let reads = self.operand.reads();
        let count = bands.len() * self.tiling.across;
        // The same room holds the partner's tiles and then, position by position, the products.
        let own = worker.spectra.tiles();
        if let (Some((input, _)), Some((staging, _))) = (self.partner, &mut worker.partner) {
            staging.read_partner(input, bands.clone(), channels.clone(), own);
        }
        let positions = self.tiling.tile.positions();
        for position in 0..positions {
            let tiles = tiles.position(position).read_only();
            let own = own.position(position);
            let columns = channels.len();
            let (plain, transposed) = if isa.has_bf16() {
                (Left::Rounded(tiles), Left::RoundedTransposed(tiles))
            } else {
                (Left::Plain(tiles), Left::Transposed(tiles))
            };
            if let Some((_, share)) = &mut worker.partner {
                let right = Panels::of(isa, own.read_only());
                let out = share.window_mut().position(position);
                Product {
                    rows: reads,
                    columns,
                    depth: count,
                    left: transposed,
                    right,
                    out,
                    add,
                }
                .run(context);
            }
            if let Some(weights) = weights {
                let right = weights.position(position);
                let out = Panels::of(isa, own);
                let next = if position + 1 < positions {
                    weights.position_stride()
                } else {
                    columns.div_ceil(isa.panel()) * right.panel_stride
                        - position * weights.position_stride()
                };
                // A task's fresh weights are in cache.
                let far = self.packed.map_or(columns, |_| self.operand.writes());
                Product {
                    rows: count,
                    columns,
                    depth: reads,
                    left: plain,
                    right,
                    out,
                    add: false,
                }
                .run_on_weights(context, positions * reads * far, Some(next));
            }
        }
        if let Some(sink) = self.sink {
            worker
                .output
                .write(own, sink, bands, channels, &mut worker.sums);
        }
    }
}
