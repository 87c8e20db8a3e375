//! A DINOv2 in int8, as a run stores it. Rounding it anew would take far longer than a photo does.

use std::collections::HashMap;

use candle_core::Tensor;
use vwci_kernels::{Int8Affine, Map};

use super::{Dinov2, Weights};
use crate::Result;

const EMBEDDING: &str = "int8.embedding";
const POSITIONS: &str = "int8.positions";
const SCALE: &str = "int8.norm.scale";
const SHIFT: &str = "int8.norm.shift";

fn prefix(block: usize, layer: usize) -> String {
    format!("int8.block.{block}.layer.{layer}.")
}

pub fn is_in<'a>(names: impl IntoIterator<Item = &'a String>) -> bool {
    names.into_iter().any(|name| name == EMBEDDING)
}

pub fn write(network: Dinov2) -> HashMap<String, Tensor> {
    let [scale, shift] = network.norm;
    let mut tensors = HashMap::from([
        (EMBEDDING.to_owned(), network.embedding),
        (POSITIONS.to_owned(), network.positions),
        (SCALE.to_owned(), scale),
        (SHIFT.to_owned(), shift),
    ]);
    for (block, maps) in network.blocks.into_iter().enumerate() {
        for (layer, map) in maps.into_iter().enumerate() {
            if let Map::Int8(map) = map {
                let prefix = prefix(block, layer);
                tensors.insert(format!("{prefix}factors"), map.factors);
                tensors.insert(format!("{prefix}values"), map.values);
                tensors.insert(format!("{prefix}steps"), map.steps);
                tensors.insert(format!("{prefix}bias"), map.bias);
            }
        }
    }
    tensors
}

pub fn read(tensors: HashMap<String, Tensor>) -> Result<Dinov2> {
    let exists = |&block: &usize| tensors.contains_key(&(prefix(block, 0) + "values"));
    let count = (0..).take_while(exists).count();
    let mut weights = Weights::new(tensors);
    let mut blocks = Vec::new();
    for block in 0..count {
        let mut map = |layer| -> Result<_> {
            let mut own = weights.under(&prefix(block, layer));
            Ok(Map::Int8(Int8Affine {
                factors: own.take("factors")?,
                values: own.take_as_stored("values")?,
                steps: own.take("steps")?,
                bias: own.take("bias")?,
            }))
        };
        blocks.push([map(0)?, map(1)?, map(2)?, map(3)?]);
    }
    Ok(Dinov2 {
        embedding: weights.take(EMBEDDING)?,
        positions: weights.take(POSITIONS)?,
        blocks,
        norm: [weights.take(SCALE)?, weights.take(SHIFT)?],
    })
}
