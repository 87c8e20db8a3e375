//! Where maps lie on the device.

use candle_core::{DType, Tensor};

use super::backend::{Backend, PACK};
use crate::{Error, Result};

/// The kernels and cuDNN count a tensor's elements in 31 bits.
pub const MOST_ELEMENTS: usize = i32::MAX as usize;

/// A layer's values, or a convolution's filters.
#[derive(Clone)]
pub struct Map {
    /// Contiguous images × height × width × pitch. The pitch is a multiple of [`PACK`].
    pub buffer: Tensor,
    /// How many channels of each pixel are this map's.
    pub channels: usize,
}

impl Map {
    /// A map that must be written before it is read, with `room` for so many channels.
    pub fn allocate(backend: &dyn Backend, dims: [usize; 4], room: usize) -> Result<Self> {
        let [images, height, width, channels] = dims;
        let dims = [images, height, width, room.next_multiple_of(PACK)];
        let elements = dims.into_iter().fold(1, usize::saturating_mul);
        if elements > MOST_ELEMENTS {
            return Err(Error::MapTooLarge(elements));
        }
        let buffer = backend.allocate((&dims).into(), backend.dtype())?;
        Ok(Self { buffer, channels })
    }

    /// A new map of the same size, with no room to spare.
    pub fn like(&self, backend: &dyn Backend) -> Result<Self> {
        Self::allocate(backend, self.dims(), self.channels)
    }

    pub fn dims(&self) -> [usize; 4] {
        let dims = self.buffer.dims();
        [dims[0], dims[1], dims[2], self.channels]
    }

    /// The pixels of all its images.
    pub fn rows(&self) -> usize {
        self.buffer.elem_count() / self.pitch()
    }

    pub fn pitch(&self) -> usize {
        self.buffer.dims()[3]
    }

    /// Whether cuDNN can take its buffer.
    pub fn is_tight(&self) -> bool {
        self.pitch() < self.channels + PACK
    }

    /// The same memory, with more or fewer channels.
    pub fn with_channels(&self, channels: usize) -> Self {
        assert!(channels <= self.pitch());
        Self {
            buffer: self.buffer.clone(),
            channels,
        }
    }

    pub fn images(&self, first: usize, count: usize) -> Result<Self> {
        Ok(Self {
            buffer: self.buffer.narrow(0, first, count)?,
            channels: self.channels,
        })
    }
}

/// An f32 vector that must be written before it is read.
pub fn floats(backend: &dyn Backend, count: usize) -> Result<Tensor> {
    backend.allocate(count.into(), DType::F32)
}

/// Which passes a layer runs in. Their batches, the *lanes*, lie one after another in its map.
#[derive(Clone)]
pub struct Lanes {
    /// Ascending. None for a layer that every pass drops.
    pub passes: Vec<usize>,
    /// No mask comes before the layer, so the lane of pass 0 serves all passes.
    pub shared: bool,
    /// One lane's images, height, width and channels.
    pub dims: [usize; 4],
}

impl Lanes {
    /// The size of a map with `count` lanes.
    pub fn dims_of(&self, count: usize) -> [usize; 4] {
        let [images, height, width, channels] = self.dims;
        [count * images, height, width, channels]
    }

    /// A map with `count` lanes.
    pub fn allocate(&self, backend: &dyn Backend, count: usize) -> Result<Map> {
        Map::allocate(backend, self.dims_of(count), self.dims[3])
    }

    pub fn index(&self, pass: usize) -> usize {
        let found = self
            .passes
            .binary_search(if self.shared { &0 } else { &pass });
        found.expect("a layer runs in every pass that its readers run in")
    }

    /// The part of `map` that serves `pass`.
    pub fn lane(&self, map: &Map, pass: usize) -> Result<Map> {
        let images = self.dims[0];
        map.images(self.index(pass) * images, images)
    }
}
