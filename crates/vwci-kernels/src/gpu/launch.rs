//! The parameters of a launch. It checks the tensors' types and sizes, so that no kernel can leave
//! their memory.

use candle_core::{DType, Tensor};

use super::backend::{ALIGNMENT, BLOCK_SIZE, Backend, PACK, Target, Word};
use super::memory::{MOST_ELEMENTS, Map};
use crate::noise::Mask;
use crate::{Error, Result};

/// Enough blocks to fill the largest GPUs. More would only lengthen a batch norm's second sum.
const MOST_BLOCKS: usize = 1024;
/// A thread's rows, which pay for reading its channels' coefficients.
const FEWEST_ROWS: usize = 4;

/// How blocks share the rows and channels of a map, as `Sweep` in `kernels.cu` reads it.
#[derive(Clone, Copy)]
pub struct Sweep {
    pub lanes: usize,
    /// Of one lane.
    pub rows: usize,
    pub channels: usize,
    /// The blocks that share a lane's rows.
    pub chunks: usize,
    /// The blocks that share a row.
    tiles: usize,
}

impl Sweep {
    pub fn new(map: &Map, lanes: usize) -> Self {
        let rows = map.rows() / lanes;
        let packs = map.channels.div_ceil(PACK);
        let across = packs.min(BLOCK_SIZE as usize);
        let down = BLOCK_SIZE as usize / across;
        let tiles = packs.div_ceil(across);
        let most_chunks = MOST_BLOCKS.div_ceil(lanes * tiles);
        Self {
            lanes,
            rows,
            channels: map.channels,
            chunks: rows.div_ceil(down * FEWEST_ROWS).min(most_chunks),
            tiles,
        }
    }
}

pub struct Launch<'a> {
    backend: &'a dyn Backend,
    words: Vec<Word>,
}

impl<'a> Launch<'a> {
    pub fn new(backend: &'a dyn Backend) -> Self {
        let words = Vec::with_capacity(20);
        Self { backend, words }
    }

    fn push(mut self, word: Word) -> Self {
        self.words.push(word);
        self
    }

    pub fn integers<const N: usize>(self, values: [usize; N]) -> Self {
        let push = |launch: Self, value| launch.push(Word::Integer(value as u64));
        values.into_iter().fold(self, push)
    }

    pub fn flag(self, flag: bool) -> Self {
        self.integers([flag.into()])
    }

    pub fn float(self, value: impl Into<f64>) -> Self {
        self.push(Word::Float(value.into()))
    }

    pub fn mask(self, mask: Option<Mask>, map: &Map) -> Self {
        let image = map.dims()[1..].iter().product();
        let span = mask.map_or(1, |mask| mask.span(image));
        let (key, threshold, gain) = mask.map_or((0, 0, 1.0), Mask::parts);
        self.push(Word::Integer(key))
            .push(Word::Integer(threshold.into()))
            .float(gain)
            .integers([span])
    }

    /// The pointer and the pitch of a map of these `dims`, or a null pointer.
    pub fn map<'m>(self, map: impl Into<Option<&'m Map>>, dims: [usize; 4]) -> Result<Self> {
        let Some(map) = map.into() else {
            return Ok(self.push(Word::Pointer(0)).integers([0]));
        };
        let is_aligned = self.backend.address(&map.buffer)?.is_multiple_of(ALIGNMENT);
        let dtype = self.backend.dtype();
        let launch = self.pointer(&map.buffer, dtype, is_aligned && map.dims() == dims)?;
        Ok(launch.integers([map.pitch()]))
    }

    /// Like [`Launch::map`], and whether to add to it.
    pub fn target(self, target: Option<Target<&Map>>, dims: [usize; 4]) -> Result<Self> {
        let launch = self.map(target.map(|target| target.into), dims)?;
        Ok(launch.flag(target.is_some_and(|target| target.add)))
    }

    /// A contiguous f32 tensor of `count` elements, or a null pointer.
    pub fn vector<'t>(self, vector: impl Into<Option<&'t Tensor>>, count: usize) -> Result<Self> {
        match vector.into() {
            Some(vector) => self.pointer(vector, DType::F32, vector.elem_count() == count),
            None => Ok(self.push(Word::Pointer(0))),
        }
    }

    pub fn vectors<const N: usize>(self, vectors: [&Tensor; N], count: usize) -> Result<Self> {
        vectors
            .into_iter()
            .try_fold(self, |launch, vector| launch.vector(vector, count))
    }

    fn pointer(self, tensor: &Tensor, dtype: DType, fits: bool) -> Result<Self> {
        let is_plain = tensor.is_contiguous() && tensor.elem_count() <= MOST_ELEMENTS;
        if !fits || !is_plain || tensor.dtype() != dtype {
            let found = (tensor.dtype(), tensor.layout());
            let expected = "the type and shape of its layer, and under 2³¹ elements";
            return Err(Error::argument("a GPU kernel's tensor", found, expected));
        }
        let address = self.backend.address(tensor)?;
        Ok(self.push(Word::Pointer(address)))
    }

    /// Runs a kernel that has a thread for each of `count` elements.
    pub fn run(self, kernel: &'static str, count: usize) -> Result<()> {
        self.start(kernel, count.div_ceil(BLOCK_SIZE as usize))
    }

    /// Runs a kernel whose last parameters are the sweep's rows, channels and chunks.
    pub fn sweep(self, kernel: &'static str, sweep: Sweep) -> Result<()> {
        self.integers([sweep.rows, sweep.channels, sweep.chunks])
            .start(kernel, sweep.lanes * sweep.chunks * sweep.tiles)
    }

    /// Runs a kernel that adds up what a sweep's blocks found, with a block for each pack of channels.
    pub fn total(self, kernel: &'static str, sweep: Sweep) -> Result<()> {
        self.integers([sweep.lanes, sweep.rows, sweep.channels, sweep.chunks])
            .start(kernel, sweep.channels.div_ceil(PACK))
    }

    fn start(self, kernel: &'static str, blocks: usize) -> Result<()> {
        if blocks == 0 {
            return Ok(());
        }
        // SAFETY: each caller gives its kernel's parameters, which the emulator checks, and `pointer`
        // has compared each tensor with the counts that the kernel is given.
        unsafe { self.backend.launch(kernel, blocks as u32, &self.words) }
    }
}
