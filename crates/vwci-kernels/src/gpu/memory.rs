//! Where maps and parameters lie on the device.

use std::ops::Range;

use candle_core::{DType, Tensor};

use super::backend::{ALIGNMENT, Backend};
use super::kernels::MOST_ELEMENTS;
use crate::{Error, Result};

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
    /// A map with a lane for each of `count` passes.
    pub fn allocate(&self, backend: &dyn Backend, count: usize) -> Result<Tensor> {
        let mut dims = self.dims;
        dims[0] *= count;
        let elements = (dims.iter()).fold(1, |count: usize, &side| count.saturating_mul(side));
        if elements > MOST_ELEMENTS {
            return Err(Error::MapTooLarge(elements));
        }
        backend.allocate((&dims).into(), backend.dtype())
    }

    pub fn index(&self, pass: usize) -> usize {
        let found = self
            .passes
            .binary_search(if self.shared { &0 } else { &pass });
        found.expect("a layer runs in every pass that its readers run in")
    }

    /// The part of `map` that serves `pass`.
    pub fn lane(&self, map: &Tensor, pass: usize) -> Result<Tensor> {
        let images = self.dims[0];
        Ok(map.narrow(0, self.index(pass) * images, images)?)
    }

    /// The lanes of `passes` side by side, copied if they aren't all of `map`.
    pub fn gather(&self, map: &Tensor, passes: &[usize]) -> Result<Tensor> {
        if self.passes == passes {
            return Ok(map.clone());
        }
        let lanes = passes.iter().map(|&pass| self.lane(map, pass));
        Ok(match &lanes.collect::<Result<Vec<_>>>()?[..] {
            [lane] => lane.force_contiguous()?,
            lanes => Tensor::cat(lanes, 0)?,
        })
    }
}

/// A contiguous tensor with the values of `tensor`, of the type and at an address that suit cuDNN.
/// It shares memory with `tensor` if it can.
pub fn suited(backend: &dyn Backend, tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    let tensor = tensor.to_dtype(dtype)?;
    if tensor.is_contiguous() && backend.address(&tensor)?.is_multiple_of(ALIGNMENT) {
        Ok(tensor)
    } else {
        Ok(tensor.force_contiguous()?)
    }
}

/// A range of a flat f32 vector, as a tensor that cuDNN can read and write.
pub struct Part<'a> {
    pub tensor: Tensor,
    /// The vector and the range's start, if `tensor` is a copy.
    origin: Option<(&'a Tensor, usize)>,
}

impl<'a> Part<'a> {
    pub fn open(
        backend: &dyn Backend,
        flat: &'a Tensor,
        range: Range<usize>,
        dtype: DType,
    ) -> Result<Self> {
        let view = flat.narrow(0, range.start, range.len())?;
        let tensor = suited(backend, &view, dtype)?;
        let origin = (tensor.id() != view.id()).then_some((flat, range.start));
        Ok(Self { tensor, origin })
    }

    /// Brings what was written to the vector.
    pub fn commit(self) -> Result<()> {
        if let Some((flat, start)) = self.origin {
            flat.slice_set(&self.tensor.to_dtype(DType::F32)?, 0, start)?;
        }
        Ok(())
    }
}
