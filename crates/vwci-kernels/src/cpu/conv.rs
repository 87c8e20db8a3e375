//! Convolution: the choice of algorithm.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::filter::{Backward, Filter};
use super::packed::Packed;
use super::stream::{Sink, Source, Sums};
use super::winograd::{self, Tile};
use super::{Context, Shape, direct};

/// Fetching or transforming a weight costs about as much as using it for this many tiles.
const WEIGHT_COST_IN_TILES: usize = 16;

/// Inference chooses its algorithms for this many images, whatever the batch, so that an image's
/// logits have the same bits in any company.
const NOMINAL_INFERENCE_IMAGES: usize = 4;

/// The number of images that a forward convolution chooses its algorithm for.
pub fn planned_images(source: &Source<'_>, inference: bool) -> usize {
    match inference {
        true => NOMINAL_INFERENCE_IMAGES,
        false => source.images(),
    }
}

impl Filter<'_> {
    /// The cheapest Winograd tile, or `None` if direct convolution is cheaper.
    fn tile(&self, input: Shape, images: usize) -> Option<Tile> {
        if (self.size, self.stride) != (3, 1) {
            return None;
        }
        let cost = |tile: &Option<Tile>| {
            let (side, products) = tile.map_or((1, 9), |tile| (tile.side(), tile.positions()));
            products
                * (images * input.height.div_ceil(side) * input.width.div_ceil(side)
                    + WEIGHT_COST_IN_TILES)
        };
        [None, Some(Tile::Two), Some(Tile::Four)]
            .into_iter()
            .min_by_key(cost)
            .flatten()
    }

    /// The name that the profile files this layer under.
    pub fn kind(&self, input: Shape, images: usize, backward: bool) -> &'static str {
        match (self.tile(input, images), backward) {
            (Some(_), false) => "Winograd convolution, forward",
            (Some(_), true) => "Winograd convolution, backward",
            (None, false) => "direct convolution and linear, forward",
            (None, true) => "direct convolution and linear, backward",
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
    let tile = filter.tile(source.shape, planned_images(source, cache.is_some()));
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
    match filter.tile(maps.input.shape, maps.input.images()) {
        Some(tile) => winograd::backward(context, tile, filter, maps, weight_gradient),
        None => direct::backward(context, filter, maps, weight_gradient),
    }
}
