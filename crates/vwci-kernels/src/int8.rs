//! A linear layer whose weights are rounded to 8 bits.
//!
//! A transformer has a few channels that are far larger than the rest, and would leave those only a few
//! of 255 steps. So inputs and weights are both turned by a Hadamard matrix, which spreads each channel
//! over [`SPAN`] and leaves their product as it was.

use candle_core::{DType, Device, Tensor};

use crate::{Affine, Error, Result, storage};

/// The inputs that are mixed by one Hadamard matrix.
pub(crate) const SPAN: usize = 64;
/// The outputs whose weights are stored together.
pub(crate) const PANEL: usize = 32;
/// The inputs whose weights for one output lie side by side, and fill a 32-bit lane.
pub(crate) const QUAD: usize = 4;
/// The inputs that a kernel takes in one step. AVX2 adds the first halves of its quads in 16 bits, and
/// the second halves too.
pub(crate) const STEP: usize = 4 * QUAD;
/// The most that the positive weights of such a sum come to, or the negative ones. Rounding the eight adds
/// at most 4, and 128 × 255 fits in 16 bits. So no CPU overflows, and all get the same integers.
const MOST_STEPS: f32 = 124.0;

/// `((x ⊙ factors) · H · values) ⊙ steps + bias`, where H has Sylvester's Hadamard matrix of 64
/// rows along its diagonal. Both widths are multiples of that.
#[derive(Clone, Debug)]
pub struct Int8Affine {
    /// One for each input.
    pub factors: Tensor,
    /// Signed bytes, stored as u8: (outputs / 32) × (inputs / 4) × 32 × 4.
    pub values: Tensor,
    /// One for each output.
    pub steps: Tensor,
    /// One for each output.
    pub bias: Tensor,
}

impl Int8Affine {
    /// Rounds a layer that is on the CPU.
    pub fn round(map: &Affine) -> Result<Self> {
        let (inputs, outputs) = map.weight.dims2()?;
        if !inputs.is_multiple_of(SPAN) || !outputs.is_multiple_of(SPAN) {
            let expected = format!("multiples of {SPAN} for int8");
            let widths = (inputs, outputs);
            return Err(Error::argument("a layer's widths", widths, expected));
        }
        let mut weights: Vec<f32> = map.weight.flatten_all()?.to_vec1()?;
        let factors = balance(&mut weights, outputs);
        if let Some(factor) = factors.iter().find(|factor| !factor.is_finite()) {
            return Err(Error::argument("a weight", factor, "a finite number"));
        }
        turn(&mut weights, outputs);
        let steps = steps(&weights, outputs);

        let mut values = vec![0; weights.len()];
        for (input, row) in weights.chunks(outputs).enumerate() {
            for (output, (weight, step)) in row.iter().zip(&steps).enumerate() {
                values[place(input, output, inputs)] = nearest(weight / step);
            }
        }
        let shape = (outputs / PANEL, inputs / QUAD, PANEL, QUAD);
        // H · H is SPAN times the identity.
        let steps = steps.iter().map(|step| step / SPAN as f32);
        Ok(Self {
            factors: Tensor::new(factors, &Device::Cpu)?,
            values: Tensor::from_vec(values, shape, &Device::Cpu)?,
            steps: Tensor::from_iter(steps, &Device::Cpu)?,
            bias: map.bias.clone(),
        })
    }

    /// The numbers of inputs and outputs, once the tensors are known to fit together.
    pub fn dims(&self) -> Result<(usize, usize)> {
        let inputs = self.factors.dims1()?;
        let outputs = self.steps.dims1()?;
        let shape = [outputs / PANEL, inputs / QUAD, PANEL, QUAD];
        let is_whole = inputs.is_multiple_of(SPAN) && outputs.is_multiple_of(SPAN);
        let found = (self.values.dtype(), self.values.dims());
        if !is_whole || found != (DType::U8, &shape[..]) {
            let expected = format!("u8 of shape {shape:?}");
            return Err(Error::argument("a layer's int8 weights", found, expected));
        }
        Ok((inputs, outputs))
    }

    /// `values` as inputs × outputs.
    pub fn matrix(&self) -> Result<Vec<i8>> {
        let (inputs, outputs) = self.dims()?;
        storage::read(&self.values, |values: &[u8]| {
            let mut matrix = Vec::with_capacity(values.len());
            for input in 0..inputs {
                let row = (0..outputs).map(|output| values[place(input, output, inputs)] as i8);
                matrix.extend(row);
            }
            Ok(matrix)
        })
    }

    /// The same weights in f32, on the CPU.
    pub fn restored(&self) -> Result<Affine> {
        let (inputs, outputs) = self.dims()?;
        let mut weights: Vec<f32> = self.matrix()?.into_iter().map(f32::from).collect();
        turn(&mut weights, outputs);
        let weight = Tensor::from_vec(weights, (inputs, outputs), &Device::Cpu)?
            .broadcast_mul(&self.steps)?
            .broadcast_mul(&self.factors.unsqueeze(1)?)?;
        let bias = self.bias.clone();
        Ok(Affine { weight, bias })
    }

    /// One block of H.
    pub fn hadamard() -> Result<Tensor> {
        let mut matrix = vec![0.0; SPAN * SPAN];
        matrix
            .iter_mut()
            .step_by(SPAN + 1)
            .for_each(|one| *one = 1.0);
        turn(&mut matrix, SPAN);
        Ok(Tensor::from_vec(matrix, (SPAN, SPAN), &Device::Cpu)?)
    }
}

fn place(input: usize, output: usize, inputs: usize) -> usize {
    let quad = output / PANEL * (inputs / QUAD) + input / QUAD;
    (quad * PANEL + output % PANEL) * QUAD + input % QUAD
}

/// In two's complement. Adding 1.5 × 2²³ rounds, without the library call that `round` is.
fn nearest(value: f32) -> u8 {
    (value + 12_582_912.0).to_bits() as u8
}

/// Scales each row to length 1, and gives the factors that its input takes in return. A norm's gains are
/// folded into the rows, and mute the largest inputs. The factors' signs are irregular, or H would gather
/// the mean of a GELU's outputs in one value.
fn balance(weights: &mut [f32], outputs: usize) -> Vec<f32> {
    let mut factors = Vec::new();
    for (input, row) in weights.chunks_mut(outputs).enumerate() {
        let length = row.iter().map(|weight| weight * weight).sum::<f32>().sqrt();
        let is_flipped = 0x9e37_79b9_7f4a_7c15_u64 >> (input % SPAN) & 1 == 1;
        let factor = if is_flipped { -length } else { length };
        if length > 0.0 {
            row.iter_mut().for_each(|weight| *weight /= factor);
        }
        factors.push(factor);
    }
    factors
}

/// Multiplies by H from the left.
fn turn(matrix: &mut [f32], columns: usize) {
    for block in matrix.chunks_mut(SPAN * columns) {
        for level in 0..SPAN.ilog2() {
            for pair in block.chunks_mut((2 * columns) << level) {
                let (first, second) = pair.split_at_mut(columns << level);
                for (first, second) in first.iter_mut().zip(second) {
                    (*first, *second) = (*first + *second, *first - *second);
                }
            }
        }
    }
}

/// For each output, the smallest step that keeps to [`MOST_STEPS`].
fn steps(weights: &[f32], outputs: usize) -> Vec<f32> {
    let mut largest = vec![f32::MIN_POSITIVE * MOST_STEPS; outputs];
    for rows in weights.chunks(STEP * outputs) {
        for half in 0..2 {
            let mut above = vec![0.0; outputs];
            let mut below = vec![0.0; outputs];
            for pair in rows.chunks(2 * outputs).skip(half).step_by(2) {
                for row in pair.chunks(outputs) {
                    for ((weight, above), below) in row.iter().zip(&mut above).zip(&mut below) {
                        *above += weight.max(0.0);
                        *below -= weight.min(0.0);
                    }
                }
            }
            for ((largest, above), below) in largest.iter_mut().zip(above).zip(below) {
                *largest = largest.max(above).max(below);
            }
        }
    }
    largest.iter().map(|sum| sum / MOST_STEPS).collect()
}
