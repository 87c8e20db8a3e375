//! DINOv2 (Oquab et al., 2023).

pub(crate) mod published;
pub(crate) mod rounded;

use std::collections::HashMap;

use candle_core::{DType, Tensor};
use vwci_kernels::{Int8Affine, Map, TokenLayer, Transformer};

use crate::{Error, Result};

/// The width of a head, in every size of the network.
pub(crate) const HEAD: usize = 64;
/// Features are taken after this many evenly spaced blocks, the last among them.
const DEPTHS: usize = 4;

/// The weights for one size of image, on the CPU.
pub(crate) struct Dinov2 {
    embedding: Tensor,
    positions: Tensor,
    /// The layers before and after attention, and before and after the GELU.
    blocks: Vec<[Map; 4]>,
    /// The last norm's scale and shift.
    norm: [Tensor; 2],
}

impl Dinov2 {
    pub fn load(tensors: HashMap<String, Tensor>, side: usize) -> Result<Self> {
        if rounded::is_in(tensors.keys()) {
            return rounded::read(tensors);
        }
        published::fold(tensors, side, |map| Ok(Map::F32(map)))
    }

    /// The tensors of the same network in int8.
    pub fn round(tensors: HashMap<String, Tensor>, side: usize) -> Result<HashMap<String, Tensor>> {
        let round = |map| Ok(Map::Int8(Int8Affine::round(&map)?));
        Ok(rounded::write(published::fold(tensors, side, round)?))
    }

    pub fn into_transformer(self, side: usize) -> Result<Transformer> {
        use TokenLayer::{Add, Attention, Gelu, Linear, Norm, Pool};
        let (pixels, width) = self.embedding.dims2()?;
        let patch = (pixels / 3).isqrt();
        let tokens = self.positions.dim(0)?;
        let leading = tokens.saturating_sub((side / patch.max(1)).pow(2));
        let [scale, shift] = self.norm;
        let pool = |rows| Pool {
            rows,
            scale: scale.clone(),
            shift: shift.clone(),
        };

        let blocks = self.blocks.len();
        let mut layers = Vec::new();
        for (done, [joined, mixed, hidden, last]) in (1..).zip(self.blocks) {
            let heads = width / HEAD;
            layers.extend([Norm, Linear(joined), Attention { heads }, Add(mixed)]);
            layers.extend([Norm, Linear(hidden), Gelu, Add(last)]);
            if done * DEPTHS % blocks < DEPTHS {
                layers.push(Norm);
                layers.extend((done == blocks).then(|| pool(0..1)));
                layers.push(pool(leading..tokens));
            }
        }
        Ok(Transformer {
            side,
            patch,
            embedding: self.embedding,
            positions: self.positions,
            layers,
        })
    }
}

/// Each is handed out once, so that no second copy of the network stays in memory.
struct Weights {
    tensors: HashMap<String, Tensor>,
    /// Of every name.
    prefix: String,
}

impl Weights {
    fn new(tensors: HashMap<String, Tensor>) -> Self {
        let prefix = String::new();
        Self { tensors, prefix }
    }

    /// Takes out those whose names start with `prefix`.
    fn under(&mut self, prefix: &str) -> Self {
        let tensors = self.tensors.extract_if(|name, _| name.starts_with(prefix));
        Self {
            tensors: tensors.collect(),
            prefix: prefix.to_owned(),
        }
    }

    fn take_as_stored(&mut self, name: &str) -> Result<Tensor> {
        let name = format!("{}{name}", self.prefix);
        self.tensors.remove(&name).ok_or(Error::MissingTensor(name))
    }

    fn take(&mut self, name: &str) -> Result<Tensor> {
        Ok(self.take_as_stored(name)?.to_dtype(DType::F32)?)
    }
}
