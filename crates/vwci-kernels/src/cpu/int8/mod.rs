//! An [`Int8Affine`] on the CPU. Each row of its input is rounded as it comes, with a step of its own.
//!
//! The sums are exact and no product is fused with a sum, so every instruction set gives the same bits.

mod lanes;
mod product;
mod rounding;

use self::product::Block;
use super::buffer::{Buffer, Pool};
use super::rows::{Rows, RowsMut};
use super::{Isa, pieces};
use crate::int8::{PANEL, QUAD};
use crate::{Int8Affine, Result, storage};

/// The inputs that share a step. A panel of so many stays in L1, and all tokens' bytes in L2.
const DEPTH: usize = 768;
/// The byte that stands for 0, since the instructions take one operand without a sign.
const ZERO: i32 = 128;

pub struct Int8Linear {
    factors: Vec<f32>,
    /// The bytes, aligned.
    values: Buffer,
    steps: Vec<f32>,
    bias: Vec<f32>,
    /// For each block of [`DEPTH`] inputs and each output, what takes [`ZERO`] out of its sum.
    offsets: Vec<i32>,
}

impl Int8Linear {
    pub fn new(map: &Int8Affine, memory: &Pool) -> Result<Self> {
        let (inputs, outputs) = map.dims()?;
        let mut values = memory.take(inputs * outputs / QUAD);
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        storage::read(&map.values, |stored| {
            bytes.copy_from_slice(stored);
            Ok(())
        })?;

        let mut offsets = vec![0; inputs.div_ceil(DEPTH) * outputs];
        for (panel, bytes) in bytes.chunks(inputs * PANEL).enumerate() {
            for (bytes, offsets) in bytes.chunks(DEPTH * PANEL).zip(offsets.chunks_mut(outputs)) {
                // A block has too few quads to overflow these.
                let mut sums = [0i16; PANEL * QUAD];
                for quads in bytes.chunks_exact(PANEL * QUAD) {
                    for (sum, &byte) in sums.iter_mut().zip(quads) {
                        *sum += i16::from(byte as i8);
                    }
                }
                for (offset, sums) in offsets[panel * PANEL..].iter_mut().zip(sums.chunks(QUAD)) {
                    *offset = -ZERO * sums.iter().copied().map(i32::from).sum::<i32>();
                }
            }
        }
        Ok(Self {
            factors: map.factors.to_vec1()?,
            values,
            steps: map.steps.to_vec1()?,
            bias: map.bias.to_vec1()?,
            offsets,
        })
    }

    pub fn outputs(&self) -> usize {
        self.steps.len()
    }

    /// Maps so many `rows` of `input` into `output`, or adds them to it.
    pub fn apply(
        &self,
        isa: Isa,
        memory: &Pool,
        rows: usize,
        input: Rows<'_>,
        output: RowsMut<'_>,
        add: bool,
    ) {
        let inputs = self.factors.len();
        let mut bytes = memory.take(rows * DEPTH.min(inputs) / QUAD);
        let mut row_steps = vec![0.0; rows];
        for (part, offsets) in pieces(0..inputs, DEPTH).zip(self.offsets.chunks(self.outputs())) {
            let bytes = &mut bytemuck::cast_slice_mut(&mut bytes)[..rows * part.len()];
            let factors = &self.factors[part.clone()];
            rounding::round(isa, input.at(0, part.start), factors, bytes, &mut row_steps);
            let is_first = part.start == 0;
            let block = Block {
                depth: part.len(),
                left: bytes,
                row_steps: &row_steps,
                right: &bytemuck::cast_slice(&self.values)[part.start * PANEL..],
                panel_stride: inputs * PANEL,
                offsets,
                steps: &self.steps,
                bias: is_first.then_some(&self.bias),
                output,
                add: add || !is_first,
            };
            block.run(isa);
        }
    }
}
