//! A DINOv2's weights under the names that Transformers gives them.
//!
//! Each norm's scale and shift, each layer scale, and the scaling of the queries are folded into the
//! linear layer beside them.

use std::collections::HashMap;

use candle_core::{Device, Tensor};
use rayon::prelude::*;
use vwci_kernels::{Affine, Map, transposed};

use super::{Dinov2, HEAD, Weights};
use crate::{Error, Result};

const CLASS_TOKEN: &str = "embeddings.cls_token";
/// What a checkpoint with a classifier puts before each name.
const WRAPPERS: [&str; 2] = ["dinov2.", "dinov2_with_registers."];
const REGISTERS: &str = "embeddings.register_tokens";

fn unwrapped(name: &str) -> &str {
    WRAPPERS
        .iter()
        .find_map(|wrapper| name.strip_prefix(wrapper))
        .unwrap_or(name)
}

pub fn is_in(names: &[String]) -> bool {
    names.iter().any(|name| unwrapped(name) == CLASS_TOKEN)
}

/// Each linear layer goes through `finish` as soon as it is folded.
pub fn fold(
    tensors: HashMap<String, Tensor>,
    side: usize,
    finish: impl Fn(Affine) -> Result<Map> + Sync,
) -> Result<Dinov2> {
    let renamed = |(name, tensor): (String, _)| (unwrapped(&name).to_owned(), tensor);
    let mut weights = Weights::new(tensors.into_iter().map(renamed).collect());
    let exists = |block: &usize| {
        weights
            .tensors
            .contains_key(&format!("encoder.layer.{block}.layer_scale1.lambda1"))
    };
    let blocks = (0..).take_while(exists).count();
    if blocks == 0 {
        return Err(Error::OtherBackbone("another vision transformer"));
    }

    let [filters, bias] = weights.pair("embeddings.patch_embeddings.projection")?;
    let (width, _, patch, _) = filters.dims4()?;
    let positions = weights.take("embeddings.position_embeddings")?.squeeze(0)?;
    let mut first = (positions.narrow(0, 0, 1)? + weights.take(CLASS_TOKEN)?.flatten_to(1)?)?;
    let has_registers = weights.tensors.contains_key(REGISTERS);
    if has_registers {
        first = Tensor::cat(&[first, weights.take(REGISTERS)?.squeeze(0)?], 0)?;
    }
    let grid = positions.narrow(0, 1, positions.dim(0)?.saturating_sub(1))?;
    let grid = resized(&grid, side / patch.max(1), has_registers)?.broadcast_add(&bias)?;
    let each: Vec<_> = (0..blocks)
        .map(|block| weights.under(&format!("encoder.layer.{block}.")))
        .collect();
    let blocks = each.into_par_iter().map(|block| {
        let [joined, mixed, hidden, last] = fold_block(block)?.map(&finish);
        Ok([joined?, mixed?, hidden?, last?])
    });
    Ok(Dinov2 {
        embedding: filters.permute((2, 3, 1, 0))?.reshape(((), width))?,
        positions: Tensor::cat(&[first, grid], 0)?,
        blocks: blocks.collect::<Result<_>>()?,
        norm: weights.pair("layernorm")?,
    })
}

fn fold_block(mut weights: Weights) -> Result<[Affine; 4]> {
    let query = weights.linear("attention.attention.query")?;
    let key = weights.linear("attention.attention.key")?;
    let value = weights.linear("attention.attention.value")?;
    let sharpness = Tensor::new((HEAD as f32).sqrt().recip(), &Device::Cpu)?;
    let query = scaled(query, &sharpness)?;
    let joined = Affine {
        weight: Tensor::cat(&[query.weight, key.weight, value.weight], 1)?,
        bias: Tensor::cat(&[query.bias, key.bias, value.bias], 0)?,
    };
    let mixed = weights.linear("attention.output.dense")?;
    let hidden = weights.linear("mlp.fc1")?;
    let last = weights.linear("mlp.fc2")?;
    Ok([
        after_norm(weights.pair("norm1")?, joined)?,
        scaled(mixed, &weights.take("layer_scale1.lambda1")?)?,
        after_norm(weights.pair("norm2")?, hidden)?,
        scaled(last, &weights.take("layer_scale2.lambda1")?)?,
    ])
}

impl Weights {
    fn pair(&mut self, name: &str) -> Result<[Tensor; 2]> {
        Ok([
            self.take(&format!("{name}.weight"))?,
            self.take(&format!("{name}.bias"))?,
        ])
    }

    fn linear(&mut self, name: &str) -> Result<Affine> {
        let [weight, bias] = self.pair(name)?;
        Ok(Affine {
            weight: transposed(&weight)?,
            bias,
        })
    }
}

fn after_norm([scale, shift]: [Tensor; 2], map: Affine) -> Result<Affine> {
    Ok(Affine {
        bias: (shift.unsqueeze(0)?.matmul(&map.weight)?.squeeze(0)? + map.bias)?,
        weight: map.weight.broadcast_mul(&scale.unsqueeze(1)?)?,
    })
}

fn scaled(map: Affine, factors: &Tensor) -> Result<Affine> {
    Ok(Affine {
        weight: map.weight.broadcast_mul(factors)?,
        bias: map.bias.broadcast_mul(factors)?,
    })
}

/// A square grid with a row for each place, at `across` places a side, by PyTorch's bicubic filter. The
/// network with registers was trained with its `antialias`.
fn resized(grid: &Tensor, across: usize, antialias: bool) -> Result<Tensor> {
    let (places, width) = grid.dims2()?;
    let from = places.isqrt();
    if from == 0 || from * from != places || across == 0 {
        return Err(Error::OtherBackbone(
            "a transformer without a square grid of patches",
        ));
    }
    let mut filter = vec![0f32; across * from];
    for (to, row) in filter.chunks_mut(from).enumerate() {
        let step = from as f64 / across as f64;
        let centre = (to as f64 + 0.5) * step - 0.5;
        if antialias {
            let weight = |place: usize| cubic((place as f64 - centre) / step.max(1.0), -0.5);
            let total: f64 = (0..from).map(weight).sum();
            (0..from).for_each(|place| row[place] = (weight(place) / total) as f32);
        } else {
            for place in [-1.0, 0.0, 1.0, 2.0].map(|offset| centre.floor() + offset) {
                row[(place.max(0.0) as usize).min(from - 1)] += cubic(place - centre, -0.75) as f32;
            }
        }
    }
    let filter = Tensor::from_vec(filter, (across, from), grid.device())?;
    let down = filter
        .matmul(&grid.reshape((from, ()))?)?
        .reshape((across, from, width))?;
    Ok(filter.broadcast_matmul(&down)?.reshape(((), width))?)
}

fn cubic(distance: f64, sharpness: f64) -> f64 {
    match distance.abs() {
        x @ ..=1.0 => ((sharpness + 2.0) * x - (sharpness + 3.0)) * x * x + 1.0,
        x @ ..2.0 => sharpness * (((x - 5.0) * x + 8.0) * x - 4.0),
        _ => 0.0,
    }
}
