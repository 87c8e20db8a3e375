//! Convolution: the choice of algorithm.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::filter::{Backward, Filter};
use super::packed::Packed;
use super::stream::{Sink, Source, Sums};
use super::winograd::{self, Tile};
use super::{Context, Shape, direct, sparse};

/// Fetching or transforming a weight costs about as much as using it for this many tiles.
const WEIGHT_COST_IN_TILES: usize = 16;

/// Inference chooses its algorithms for this many images, whatever the batch, so that an image's
/// logits have the same bits in any company.
const NOMINAL_INFERENCE_IMAGES: usize = 4;

/// What a product costs where zeros are skipped, on average, in percent of its usual cost.
const SPARSE_COST: usize = 80;

impl Filter<'_> {
    /// The cheapest Winograd tile, or `None` if direct convolution is cheaper.
    fn tile(&self, input: Shape, images: usize, is_sparse: bool) -> Option<Tile> {
        if (self.size, self.stride) != (3, 1) {
            return None;
        }
        let Shape { height, width, .. } = input;
        let cost = |tile: &Option<Tile>| {
            let (side, weights) = tile.map_or((1, 9), |tile| (tile.side(), tile.positions()));
            let products = match tile {
                // The padding is skipped too.
                None if is_sparse => {
                    images * (3 * height - 2) * (3 * width - 2) * SPARSE_COST / 100
                }
                _ => images * weights * height.div_ceil(side) * width.div_ceil(side),
            };
            products + weights * WEIGHT_COST_IN_TILES
        };
        [None, Some(Tile::Two), Some(Tile::Four)]
            .into_iter()
            .min_by_key(cost)
            .flatten()
    }

    fn forward_tile(&self, source: &Source<'_>, inference: bool) -> Option<Tile> {
        let images = if inference {
            NOMINAL_INFERENCE_IMAGES
        } else {
            source.images()
        };
        // Few weights cost Winograd's method little to fetch.
        let is_sparse = source.passes[0].relu
            && self.inputs * self.outputs > winograd::MANY_WEIGHTS
            && sparse::fits(source.isa, self.depth(), self.outputs);
        self.tile(source.shape, images, is_sparse)
    }

    fn backward_tile(&self, input: &Source<'_>) -> Option<Tile> {
        self.tile(input.shape, input.images(), false)
    }

    /// The name that the profile files this layer's forward pass under.
    pub fn forward_kind(&self, source: &Source<'_>, inference: bool) -> &'static str {
        match self.forward_tile(source, inference) {
            Some(_) => "Winograd convolution, forward",
            None => "direct convolution and linear, forward",
        }
    }

    /// The same for its backward pass.
    pub fn backward_kind(&self, input: &Source<'_>) -> &'static str {
        match self.backward_tile(input) {
            Some(_) => "Winograd convolution, backward",
            None => "direct convolution and linear, backward",
        }
    }
}

/// A filter's index among the parameters, and the tile that it is packed for.
type Key = (usize, Option<Tile>);

/// Forward weights that stay packed from one batch to the next.
#[derive(Default)]
pub struct PackedWeights(Mutex<HashMap<Key, Arc<Packed>>>);

impl PackedWeights {
    fn get(&self, key: Key, pack: impl FnOnce() -> Packed) -> Arc<Packed> {
        let table = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Packing runs tasks, and a thread that waits for them may steal one that needs this lock.
        let known = table().get(&key).cloned();
        known.unwrap_or_else(|| {
            let packed = Arc::new(pack());
            Arc::clone(table().entry(key).or_insert(packed))
        })
    }
}

/// `cache` holds the packed weights of a frozen network, with this filter's key.
pub fn forward(
    context: Context<'_>,
    filter: Filter<'_>,
    cache: Option<(&PackedWeights, usize)>,
    source: &Source<'_>,
    sink: &Sink<'_>,
) -> Sums {
    let tile = filter.forward_tile(source, cache.is_some());
    let pack = || match tile {
        Some(tile) => winograd::pack_forward(context, tile, filter),
        None => direct::pack_forward(context, filter),
    };
    let cached = cache.map(|(cache, key)| cache.get((key, tile), pack));
    match tile {
        Some(tile) => winograd::forward(context, tile, filter, cached.as_deref(), source, sink),
        None => direct::forward(
            context,
            filter,
            &cached.unwrap_or_else(|| Arc::new(pack())),
            source,
            sink,
        ),
    }
}

/// Writes the input's gradient, and adds to `weight_gradient`.
pub fn backward(
    context: Context<'_>,
    filter: Filter<'_>,
    maps: Backward<'_>,
    weight_gradient: &mut [f32],
) -> Sums {
    match filter.backward_tile(maps.input) {
        Some(tile) => winograd::backward(context, tile, filter, maps, weight_gradient),
        None => direct::backward(context, filter, maps, weight_gradient),
    }
}
