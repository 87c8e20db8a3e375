//! What the tuned GPU path asks of a device.

use candle_core::{DType, Shape, Tensor};

use crate::Result;
use crate::graph::Pool;

/// Memory, launches of our own kernels, and the layers that cuDNN computes.
///
/// Maps are contiguous tensors of images × height × width × channels, of [`Backend::dtype`].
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

    /// A pool for which [`Window::of`] answers.
    fn pool(&self, window: Window, x: &Tensor, y: &Tensor) -> Result<()>;

    /// The gradient of [`Backend::pool`], given its input and output.
    fn pool_backward(
        &self,
        window: Window,
        maps: [&Tensor; 2],
        dy: &Tensor,
        dx: Target<&Tensor>,
    ) -> Result<()>;
}

/// Every tensor that cuDNN is given lies at a multiple of this many bytes.
pub const ALIGNMENT: u64 = 16;

/// The threads in each block of a launch.
pub const BLOCK_SIZE: u32 = 256;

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

/// A convolution padded by half its size. Each tensor stands for its values or their gradient.
#[derive(Clone, Copy)]
pub struct Conv<'a> {
    pub input: &'a Tensor,
    /// outputs × size × size × inputs
    pub weights: &'a Tensor,
    pub output: &'a Tensor,
    pub stride: usize,
}

/// A square pooling window, as cuDNN takes it.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub is_max: bool,
    pub size: usize,
    pub padding: usize,
}

impl Window {
    pub const STRIDE: usize = 2;

    /// None for a mean over the image, and where cuDNN would drop the window on an odd edge.
    pub fn of(pool: Pool, height: usize, width: usize) -> Option<Self> {
        let even = height.is_multiple_of(2) && width.is_multiple_of(2);
        let (size, padding) = match pool {
            Pool::OverlappingMax => (3, 1),
            Pool::Max | Pool::Mean if even => (2, 0),
            _ => return None,
        };
        Some(Self {
            is_max: pool.selects(),
            size,
            padding,
        })
    }
}
