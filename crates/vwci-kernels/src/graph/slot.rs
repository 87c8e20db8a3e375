//! Where each named tensor lives in a flat vector.

use std::ops::Range;

use candle_core::Tensor;

use crate::{Error, Result, transposed};

/// What a tensor does, which decides how it is initialised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A convolution's weights: outputs × inputs × size × size.
    ConvWeight,
    /// A linear layer's weights: outputs × inputs.
    LinearWeight,
    /// A linear layer's bias.
    Bias,
    /// A batch norm's scale.
    Scale,
    /// A batch norm's shift.
    Shift,
    /// A batch norm's running mean.
    RunningMean,
    /// A batch norm's running variance.
    RunningVariance,
}

/// One named tensor within the flat parameters or statistics of a [`Graph`](super::Graph).
///
/// Names and shapes are PyTorch's. The order of elements in the flat vector is this crate's own
/// and may change: store what [`Slot::read`] gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub(super) name: String,
    pub(super) role: Role,
    pub(super) shape: Vec<usize>,
    pub(super) range: Range<usize>,
}

impl Slot {
    /// The name, such as `stem.conv.weight`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the tensor does.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The tensor's shape.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements that it takes up in the flat vector.
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    /// This tensor's part of `flat`, in its own shape. It may share memory with `flat`.
    pub fn read(&self, flat: &Tensor) -> Result<Tensor> {
        let part = flat.narrow(0, self.range.start, self.range.len())?;
        Ok(match self.shape[..] {
            [outputs, inputs, height, width] => part
                .reshape((outputs, height, width, inputs))?
                .permute((0, 3, 1, 2))?
                .contiguous()?,
            _ => part.reshape(self.shape.as_slice())?,
        })
    }

    /// The inverse of [`Slot::read`]: the elements of `tensor` in the flat vector's order.
    pub fn flatten(&self, tensor: &Tensor) -> Result<Tensor> {
        if tensor.dims() != self.shape {
            let expected = format!("the shape {:?}", self.shape);
            return Err(Error::argument(&self.name, tensor.dims(), expected));
        }
        Ok(match self.shape.len() {
            4 => transposed(&tensor.flatten_from(2)?)?.flatten_all()?,
            _ => tensor.flatten_all()?,
        })
    }
}
