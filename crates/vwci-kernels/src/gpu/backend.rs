//! What the tuned GPU path asks of a device.

use candle_core::{DType, Shape, Tensor};

use crate::Result;

/// Memory, launches of our own kernels, and the convolutions that cuDNN computes.
///
/// Methods write into the tensors that they are given, and work runs in the order of the calls.
/// With `add`, a result is added to what its tensor holds; without, that is never read.
pub trait Backend: Sync {
    /// The type of maps and convolution weights.
    fn dtype(&self) -> DType;

    /// A tensor that must be written before it is read.
    fn allocate(&self, shape: Shape, dtype: DType) -> Result<Tensor>;

    /// Where a tensor's first element is. Fails if it is on another device.
    fn address(&self, tensor: &Tensor) -> Result<u64>;

    /// Starts a kernel of `kernels.cu` on `blocks` of [`BLOCK_SIZE`] threads.
    ///
    /// # Safety
    /// `words` must be the kernel's parameters, and keep it within live tensors.
    unsafe fn launch(&self, kernel: &'static str, blocks: u32, words: &[Word]) -> Result<()>;

    /// Computes one of the convolution's three tensors from the other two.
    fn conv(&self, product: Product, conv: Conv<'_>, add: bool) -> Result<()>;
}

/// Every tensor that cuDNN is given lies at a multiple of this many bytes.
pub const ALIGNMENT: u64 = 16;

/// The threads in each block of a launch.
pub const BLOCK_SIZE: u32 = 256;

/// The channels that a thread takes in one access. Tensor cores want a multiple of it too.
pub const PACK: usize = 8;

/// A kernel's parameter.
#[derive(Clone, Copy, Debug)]
pub enum Word {
    Pointer(u64),
    Integer(u64),
    Float(f64),
}

impl Word {
    pub fn bits(self) -> u64 {
        match self {
            Self::Pointer(bits) | Self::Integer(bits) => bits,
            Self::Float(value) => value.to_bits(),
        }
    }
}

/// Where a gradient goes, and whether it is added to one that is there.
#[derive(Clone, Copy)]
pub struct Target<T> {
    pub into: T,
    pub add: bool,
}

/// Which tensor of a [`Conv`] is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Product {
    /// The output, from the input and the weights.
    Output,
    /// The input's gradient, from the weights and the output's gradient.
    Input,
    /// The weights' gradient, from the input and the output's gradient.
    Weights,
}

/// A convolution padded by half its size. Each tensor stands for its values or their gradient, and is
/// contiguous, of [`Backend::dtype`], with its channels last.
#[derive(Clone, Copy)]
pub struct Conv<'a> {
    pub input: &'a Tensor,
    /// outputs × size × size × inputs
    pub weights: &'a Tensor,
    pub output: &'a Tensor,
    pub stride: usize,
}
