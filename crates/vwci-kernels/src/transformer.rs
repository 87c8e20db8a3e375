//! Running a [`Transformer`] on a path, and its portable form.

use candle_core::{D, DType, Device, Tensor};

use crate::cpu::{Isa, PackedTransformer};
use crate::{Affine, Error, Map, Path, Precision, Result, TokenLayer, Transformer, storage};

/// Runs one [`Transformer`]. On the CPU's tuned paths its weights are packed once, and each thread
/// takes whole images, so an image's output depends on neither its batch nor the thread count.
pub struct TransformerEngine {
    side: usize,
    outputs: usize,
    runner: Runner,
}

enum Runner {
    Portable(Transformer),
    Cpu(PackedTransformer),
}

impl TransformerEngine {
    /// Prepares `transformer` for `path`, at a precision that `path` has on the CPU. Its weights are
    /// on the CPU. On a GPU every path is the portable one.
    pub fn new(
        transformer: &Transformer,
        device: &Device,
        path: Path,
        precision: Precision,
    ) -> Result<Self> {
        let path = if device.is_cpu() {
            path
        } else {
            Path::Portable
        };
        Self::with_isa(transformer, device, Isa::with_precision(path, precision)?)
    }

    pub(crate) fn with_isa(
        transformer: &Transformer,
        device: &Device,
        isa: Option<Isa>,
    ) -> Result<Self> {
        Ok(Self {
            side: transformer.side,
            outputs: transformer.outputs()?,
            runner: match isa {
                Some(isa) => Runner::Cpu(PackedTransformer::new(transformer, isa)?),
                None => Runner::Portable(in_f32(transformer, device)?),
            },
        })
    }

    /// The length of an image's output.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// From f32 images, batch × 3 × side × side with any strides, to batch × outputs.
    pub fn apply(&self, images: &Tensor) -> Result<Tensor> {
        let found = (images.dtype(), images.dims());
        let side = self.side;
        if !matches!(found, (DType::F32, &[batch, 3, height, width]) if batch > 0 && [height, width] == [side; 2])
        {
            let expected = format!("f32, batch × 3 × {side} × {side}");
            return Err(Error::argument("images", found, expected));
        }
        let images = images.permute((0, 2, 3, 1))?.contiguous()?;
        match &self.runner {
            Runner::Portable(transformer) => portable(transformer, &images),
            Runner::Cpu(packed) => {
                let values = storage::read(&images, |images| packed.apply(images))?;
                Ok(Tensor::from_vec(values, ((), self.outputs), &Device::Cpu)?)
            }
        }
    }
}

/// A copy on `device`, with any rounded weights restored.
fn in_f32(transformer: &Transformer, device: &Device) -> Result<Transformer> {
    let mut copy = transformer.clone();
    let mut tensors = vec![&mut copy.embedding, &mut copy.positions];
    for layer in &mut copy.layers {
        match layer {
            TokenLayer::Linear(map) | TokenLayer::Add(map) => {
                let Affine { weight, bias } = map.affine()?;
                *map = Map::F32(Affine {
                    weight: weight.to_device(device)?,
                    bias: bias.to_device(device)?,
                });
            }
            TokenLayer::Pool { scale, shift, .. } => tensors.extend([scale, shift]),
            _ => {}
        }
    }
    for tensor in tensors {
        *tensor = tensor.to_device(device)?;
    }
    Ok(copy)
}

/// Takes images with their channels last.
fn portable(transformer: &Transformer, images: &Tensor) -> Result<Tensor> {
    let batch = images.dim(0)?;
    let patch = transformer.patch;
    let across = transformer.side / patch;
    let tokens = transformer.positions.dim(0)?;
    let patches = images
        .to_device(transformer.positions.device())?
        .reshape((batch, across, patch, across, 3 * patch))?
        .transpose(2, 3)?
        .reshape((batch, across * across, ()))?
        .pad_with_zeros(1, tokens - across * across, 0)?;
    // One product for the whole batch.
    let multiply = |x: &Tensor, weight: &Tensor| {
        x.flatten_to(1)?
            .matmul(weight)?
            .reshape((batch, tokens, ()))
    };
    let map = |x: &Tensor, by: &Map| -> Result<_> {
        let by = by.affine()?;
        Ok(multiply(x, &by.weight)?.broadcast_add(&by.bias)?)
    };
    let mut stream =
        multiply(&patches, &transformer.embedding)?.broadcast_add(&transformer.positions)?;
    let mut branch = stream.clone();
    let mut outputs = Vec::new();
    for layer in &transformer.layers {
        match layer {
            TokenLayer::Norm => {
                let centred = stream.broadcast_sub(&stream.mean_keepdim(2)?)?;
                let variance = (centred.sqr()?.mean_keepdim(2)? + f64::from(Transformer::EPSILON))?;
                branch = centred.broadcast_div(&variance.sqrt()?)?;
            }
            TokenLayer::Linear(by) => branch = map(&branch, by)?,
            TokenLayer::Gelu => branch = branch.gelu_erf()?,
            &TokenLayer::Attention { heads } => {
                let parts = branch
                    .reshape((batch, tokens, 3, heads, ()))?
                    .permute((2, 0, 3, 1, 4))?;
                let part = |index| parts.get(index)?.contiguous();
                let scores = part(0)?.matmul(&part(1)?.t()?)?;
                let weights = scores
                    .broadcast_sub(&scores.max_keepdim(D::Minus1)?)?
                    .exp()?;
                let means = weights
                    .matmul(&part(2)?)?
                    .broadcast_div(&weights.sum_keepdim(D::Minus1)?)?;
                branch = means.transpose(1, 2)?.reshape((batch, tokens, ()))?;
            }
            TokenLayer::Add(by) => stream = (stream + map(&branch, by)?)?,
            TokenLayer::Pool { rows, scale, shift } => {
                let mean = branch.narrow(1, rows.start, rows.len())?.mean(1)?;
                outputs.push(mean.broadcast_mul(scale)?.broadcast_add(shift)?);
            }
        }
    }
    Ok(Tensor::cat(&outputs, 1)?)
}
