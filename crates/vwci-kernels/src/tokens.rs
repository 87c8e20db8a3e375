//! A vision transformer as a list of layers with their weights, apart from any device.

use std::ops::Range;

use candle_core::Tensor;

use crate::{Error, Int8Affine, Result};

/// Every width is a multiple of this, so rows are whole vectors on any CPU.
const WIDTH_STEP: usize = 16;

/// `x · weight + bias`, in f32.
#[derive(Clone, Debug)]
pub struct Affine {
    /// inputs × outputs.
    pub weight: Tensor,
    /// outputs.
    pub bias: Tensor,
}

/// A linear layer's weights.
#[derive(Clone, Debug)]
pub enum Map {
    /// As they were trained.
    F32(Affine),
    /// Rounded. The CPU's tuned paths round the inputs too, and the portable one doesn't.
    Int8(Int8Affine),
}

impl Map {
    /// The weights in f32.
    pub fn affine(&self) -> Result<Affine> {
        match self {
            Self::F32(map) => Ok(map.clone()),
            Self::Int8(map) => map.restored(),
        }
    }

    /// One term for each output.
    pub fn bias(&self) -> &Tensor {
        match self {
            Self::F32(map) => &map.bias,
            Self::Int8(map) => &map.bias,
        }
    }

    fn dims(&self) -> Result<(usize, usize)> {
        match self {
            Self::F32(map) => Ok(map.weight.dims2()?),
            Self::Int8(map) => map.dims(),
        }
    }
}

/// One step on two matrices with a row for each token: the residual *stream*, and the *branch*.
#[derive(Clone, Debug)]
pub enum TokenLayer {
    /// Starts a branch: the stream, with each row scaled to mean 0 and variance 1.
    Norm,
    /// Maps the branch.
    Linear(Map),
    /// Multiplies each value of the branch by the normal distribution function of it.
    Gelu,
    /// Takes a branch of queries, keys and values side by side, and gives the values' weighted means.
    /// The queries are already scaled.
    Attention {
        /// The number of heads.
        heads: usize,
    },
    /// Maps the branch, and adds it to the stream.
    Add(Map),
    /// Appends the mean of some of the branch's rows to the output.
    Pool {
        /// The tokens. The class token is the first.
        rows: Range<usize>,
        /// A factor for each column.
        scale: Tensor,
        /// A term for each column.
        shift: Tensor,
    },
}

/// An encoder from square RGB images of one size to a vector for each, for inference.
#[derive(Clone, Debug)]
pub struct Transformer {
    /// The side of an image, in pixels.
    pub side: usize,
    /// The side of a patch, which divides it.
    pub patch: usize,
    /// Maps a patch, as height × width × channels, to a token: (3 × patch²) × width.
    pub embedding: Tensor,
    /// What is added to the tokens: tokens × width. The rows before the patches' are the class token and any registers.
    pub positions: Tensor,
    /// The layers, in running order.
    pub layers: Vec<TokenLayer>,
}

impl Transformer {
    /// What [`TokenLayer::Norm`] adds to the variance.
    pub const EPSILON: f32 = 1e-6;

    /// The length of an image's output, once the layers are known to fit together.
    pub fn outputs(&self) -> Result<usize> {
        let require = |holds: bool, what: &str| {
            let fault = || Error::Graph(format!("the transformer's {what} has the wrong shape"));
            holds.then_some(()).ok_or_else(fault)
        };
        let is_whole = |width: usize| width > 0 && width.is_multiple_of(WIDTH_STEP);
        let (tokens, width) = self.positions.dims2()?;
        let across = self.side.checked_div(self.patch).unwrap_or(0);
        let is_tiled = across > 0 && across * self.patch == self.side;
        require(is_tiled && tokens > across * across, "grid of patches")?;
        let embeds = self.embedding.dims() == [3 * self.patch * self.patch, width];
        require(embeds && is_whole(width), "embedding")?;
        let mut branch = 0;
        let mut outputs = 0;
        for layer in &self.layers {
            match layer {
                TokenLayer::Norm => branch = width,
                TokenLayer::Gelu => {}
                TokenLayer::Linear(map) | TokenLayer::Add(map) => {
                    let (from, to) = map.dims()?;
                    let is_added = matches!(layer, TokenLayer::Add(_));
                    let fits = from == branch && map.bias().dims() == [to] && is_whole(to);
                    require(fits && (!is_added || to == width), "linear layer")?;
                    branch = if is_added { 0 } else { to };
                }
                &TokenLayer::Attention { heads } => {
                    let head = branch.checked_div(3 * heads).unwrap_or(0);
                    require(is_whole(head) && 3 * heads * head == branch, "attention")?;
                    branch /= 3;
                }
                TokenLayer::Pool { rows, scale, shift } => {
                    require(!rows.is_empty() && rows.end <= tokens, "pool")?;
                    require([scale.dims(), shift.dims()] == [[branch]; 2], "last norm")?;
                    outputs += branch;
                }
            }
        }
        require(outputs > 0, "output")?;
        Ok(outputs)
    }
}
