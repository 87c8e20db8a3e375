//! The kernels of `kernels.cu`, as functions.

use candle_core::Tensor;

use super::backend::{Backend, PACK, Target};
use super::launch::{Launch, Sweep};
use super::memory::{Map, floats};
use crate::graph::{NORM_EPSILON, NORM_MOMENTUM, Pool};
use crate::noise::Mask;
use crate::{Result, SgdStep};

/// The vectors that a table has for each lane.
const TABLE_LINES: usize = 6;

/// A map of these `dims`, whose first pixels are the contiguous f32 `values` and whose others are zeros.
pub fn pack(backend: &dyn Backend, values: &Tensor, dims: [usize; 4]) -> Result<Map> {
    let map = Map::allocate(backend, dims, dims[3])?;
    let rows = values.elem_count() / map.channels;
    let count = map.buffer.elem_count();
    Launch::new(backend)
        .map(&map, dims)?
        .vector(values, rows * map.channels)?
        .integers([rows, map.channels, count])
        .run("pack_rows", count)?;
    Ok(map)
}

/// Writes a map's values `into` a contiguous f32 tensor.
pub fn unpack(backend: &dyn Backend, map: &Map, into: &Tensor) -> Result<()> {
    let count = map.rows() * map.channels;
    Launch::new(backend)
        .vector(into, count)?
        .map(map, map.dims())?
        .integers([map.channels, count])
        .run("unpack_rows", count)
}

/// Copies or adds the channels of `from` that begin at `start`, as many as the target has.
pub fn copy(backend: &dyn Backend, from: &Map, start: usize, target: Target<&Map>) -> Result<()> {
    copy_channels(backend, from, start, target, 0)
}

/// Copies `from` into the last channels of `into`.
pub fn append(backend: &dyn Backend, from: &Map, into: &Map) -> Result<()> {
    let kept = into.channels - from.channels;
    copy_channels(backend, from, 0, Target { into, add: false }, kept)
}

fn copy_channels(
    backend: &dyn Backend,
    from: &Map,
    start: usize,
    target: Target<&Map>,
    kept: usize,
) -> Result<()> {
    let [images, height, width, channels] = target.into.dims();
    assert!(start + channels - kept <= from.channels);
    let touched = target.into.with_channels(channels - kept / PACK * PACK);
    Launch::new(backend)
        .target(Some(target), target.into.dims())?
        .integers([kept])
        .map(from, [images, height, width, from.channels])?
        .integers([start])
        .sweep("copy_channels", Sweep::new(&touched, 1))
}

/// The coefficients of a bias or a batch norm, for each lane.
pub struct Table {
    values: Tensor,
    lanes: usize,
}

impl Table {
    /// Of a bias; or of a batch norm's shift, scale, running mean and running variance.
    pub fn fixed(backend: &dyn Backend, vectors: &[Tensor]) -> Result<Self> {
        assert!(matches!(vectors.len(), 1 | 4));
        let channels = vectors[0].elem_count();
        let table = Self::allocate(backend, 1, channels)?;
        let mut launch = Launch::new(backend).vector(&table.values, Self::len(1, channels))?;
        for index in 0..4 {
            launch = launch.vector(vectors.get(index), channels)?;
        }
        launch
            .float(NORM_EPSILON)
            .integers([channels])
            .run("fixed_table", channels.next_multiple_of(PACK))?;
        Ok(table)
    }

    /// Of a batch norm by the statistics of each of the `lanes` of `x`. Takes its scale and shift, and
    /// its running mean and variance, which it moves.
    pub fn of_batch(
        backend: &dyn Backend,
        x: &Map,
        lanes: usize,
        vectors: [&Tensor; 4],
    ) -> Result<Self> {
        let sweep = Sweep::new(x, lanes);
        let parts = parts(backend, sweep)?;
        let table = Self::allocate(backend, lanes, x.channels)?;
        Launch::new(backend)
            .vector(&parts, parts.elem_count())?
            .map(x, x.dims())?
            .sweep("norm_sums", sweep)?;
        Launch::new(backend)
            .vector(&table.values, Self::len(lanes, x.channels))?
            .vector(&parts, parts.elem_count())?
            .map(x, x.dims())?
            .vectors(vectors, x.channels)?
            .float(NORM_MOMENTUM)
            .float(NORM_EPSILON)
            .total("norm_table", sweep)?;
        Ok(table)
    }

    fn allocate(backend: &dyn Backend, lanes: usize, channels: usize) -> Result<Self> {
        let values = floats(backend, Self::len(lanes, channels))?;
        Ok(Self { values, lanes })
    }

    fn len(lanes: usize, channels: usize) -> usize {
        lanes * TABLE_LINES * channels.next_multiple_of(PACK)
    }
}

/// Room for the two sums of each of a sweep's blocks.
fn parts(backend: &dyn Backend, sweep: Sweep) -> Result<Tensor> {
    let sums = 2 * sweep.channels.next_multiple_of(PACK);
    floats(backend, sweep.lanes * sweep.chunks * sums)
}

/// y = mask × relu(affine(x) + gain × branch), with any of the parts left out.
#[derive(Default)]
pub struct Activation<'a> {
    pub affine: Option<&'a Table>,
    pub branch: Option<(Map, f32)>,
    pub relu: bool,
    pub mask: Option<Mask>,
}

pub fn activate(backend: &dyn Backend, x: &Map, y: &Map, parts: Activation<'_>) -> Result<()> {
    let dims = y.dims();
    let lanes = parts.affine.map_or(1, |table| table.lanes);
    let table = parts.affine.map(|table| &table.values);
    let (branch, gain) = parts.branch.unzip();
    Launch::new(backend)
        .map(y, dims)?
        .map(x, dims)?
        .vector(table, Table::len(lanes, y.channels))?
        .map(branch.as_ref(), dims)?
        .float(gain.unwrap_or(0.0))
        .flag(parts.relu)
        .mask(parts.mask, y)
        .sweep("activate", Sweep::new(y, lanes))
}

/// The gradients of an [`Activation`] with no affine part. `y` is its output, if it has a ReLU.
pub fn activate_backward(
    backend: &dyn Backend,
    dy: &Map,
    y: Option<&Map>,
    mask: Option<Mask>,
    dx: Target<&Map>,
    branch: Option<(Target<&Map>, f32)>,
) -> Result<()> {
    let dims = dy.dims();
    let (branch, gain) = branch.unzip();
    Launch::new(backend)
        .target(Some(dx), dims)?
        .target(branch, dims)?
        .float(gain.unwrap_or(0.0))
        .map(dy, dims)?
        .map(y, dims)?
        .mask(mask, dy)
        .sweep("activate_backward", Sweep::new(dy, 1))
}

/// What the backward pass needs of a batch norm by the batch's statistics.
pub struct Normalized {
    pub x: Map,
    pub table: Table,
    pub relu: bool,
}

impl Normalized {
    /// The gradients by the input, and by the scale and the shift.
    pub fn backward(
        &self,
        backend: &dyn Backend,
        dy: &Map,
        dx: Target<&Map>,
        [by_scale, by_shift]: [&Tensor; 2],
    ) -> Result<()> {
        affine_backward(backend, dy, Some((self, by_scale)), by_shift)?;
        let dims = dy.dims();
        let lanes = self.table.lanes;
        Launch::new(backend)
            .target(Some(dx), dims)?
            .map(dy, dims)?
            .map(&self.x, dims)?
            .vector(&self.table.values, Table::len(lanes, dy.channels))?
            .flag(self.relu)
            .sweep("norm_backward", Sweep::new(dy, lanes))
    }
}

/// Writes each channel's sum over `dy`.
pub fn bias_backward(backend: &dyn Backend, dy: &Map, by_bias: &Tensor) -> Result<()> {
    affine_backward(backend, dy, None, by_bias)
}

/// A `norm` comes with its scale's gradient.
fn affine_backward(
    backend: &dyn Backend,
    dy: &Map,
    norm: Option<(&Normalized, &Tensor)>,
    by_shift: &Tensor,
) -> Result<()> {
    let (norm, by_scale) = norm.unzip();
    let sweep = Sweep::new(dy, norm.map_or(1, |norm| norm.table.lanes));
    let table = norm.map(|norm| &norm.table.values);
    let table_len = Table::len(sweep.lanes, dy.channels);
    let parts = parts(backend, sweep)?;
    Launch::new(backend)
        .vector(&parts, parts.elem_count())?
        .map(dy, dy.dims())?
        .map(norm.map_or(dy, |norm| &norm.x), dy.dims())?
        .vector(table, table_len)?
        .flag(norm.is_some_and(|norm| norm.relu))
        .sweep("norm_sums_backward", sweep)?;
    Launch::new(backend)
        .vector(table, table_len)?
        .vector(&parts, parts.elem_count())?
        .vector(by_scale, dy.channels)?
        .vector(by_shift, dy.channels)?
        .total("norm_table_backward", sweep)
}

pub fn pool(backend: &dyn Backend, pool: Pool, x: &Map, y: &Map) -> Result<()> {
    let (window, pooled) = window(pool, x.dims());
    Launch::new(backend)
        .map(y, pooled)?
        .map(x, x.dims())?
        .flag(pool.selects())
        .integers(window)
        .sweep("pool", Sweep::new(y, 1))
}

/// `x` is the input of a pool that [selects](Pool::selects).
pub fn pool_backward(
    backend: &dyn Backend,
    pool: Pool,
    x: Option<&Map>,
    dy: &Map,
    dx: Target<&Map>,
) -> Result<()> {
    let dims = dx.into.dims();
    let (window, pooled) = window(pool, dims);
    Launch::new(backend)
        .target(Some(dx), dims)?
        .map(dy, pooled)?
        .map(x, dims)?
        .integers(window)
        .sweep("pool_backward", Sweep::new(dx.into, 1))
}

/// The input's height and width with the window's size, stride and padding; and the output's size.
fn window(pool: Pool, [images, height, width, channels]: [usize; 4]) -> ([usize; 5], [usize; 4]) {
    let [size, stride, padding] = match pool {
        Pool::Max | Pool::Mean => [2, 2, 0],
        Pool::OverlappingMax => [3, 2, 1],
        Pool::GlobalMean => [height.max(width), height.max(width), 0],
    };
    let [down, across] = [height, width].map(|side| side.div_ceil(stride));
    (
        [height, width, size, stride, padding],
        [images, down, across, channels],
    )
}

/// Takes the parameters, their velocity and their gradient.
pub fn sgd(backend: &dyn Backend, vectors: [&Tensor; 3], step: &SgdStep) -> Result<()> {
    let count = vectors[0].elem_count();
    Launch::new(backend)
        .vectors(vectors, count)?
        .float(step.rate)
        .float(step.momentum)
        .float(step.weight_decay)
        .flag(step.nesterov)
        .integers([count])
        .run("sgd", count)
}
