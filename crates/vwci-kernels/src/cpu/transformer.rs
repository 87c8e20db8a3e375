//! A transformer on the CPU. Each thread takes one image at a time, whose tokens stay in its cache.

use std::ops::Range;

use candle_core::Tensor;
use rayon::prelude::*;

use super::buffer::{self, Buffer, Pool};
use super::elementwise::Scaled;
use super::int8::Int8Linear;
use super::packed::{Packed, transpose};
use super::product::{Left, Panels, Product};
use super::rows::{Rows, RowsMut};
use super::simd::MOST_LANES;
use super::{Context, Isa, pieces, token_kernels};
use crate::{Map, Result, TokenLayer, Transformer};

/// Queries whose scores are held at once, which then stay in the first two caches.
const QUERIES: usize = 48;

pub struct PackedTransformer {
    isa: Isa,
    memory: Pool,
    side: usize,
    patch: usize,
    tokens: usize,
    /// Its bias has a row for each token.
    embedding: FloatLinear,
    layers: Vec<Layer>,
}

enum Layer {
    Norm,
    Linear(Linear),
    Gelu,
    Attention(usize),
    Add(Linear),
    Pool(Range<usize>, [Vec<f32>; 2]),
}

enum Linear {
    Float(FloatLinear),
    Int8(Int8Linear),
}

struct FloatLinear {
    inputs: usize,
    outputs: usize,
    weights: Packed,
    bias: Vec<f32>,
}

/// A row for each token.
struct Matrix {
    values: Buffer,
    width: usize,
    stride: usize,
}

impl Matrix {
    fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values
            .chunks_exact(self.stride)
            .map(|row| &row[..self.width])
    }

    fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.values
            .chunks_exact_mut(self.stride)
            .map(|row| &mut row[..self.width])
    }

    fn window(&self) -> Rows<'_> {
        Rows::new(&self.values, self.stride)
    }
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.flatten_all()?.to_vec1()?)
}

impl Linear {
    fn new(map: &Map, context: Context<'_>) -> Result<Self> {
        Ok(match map {
            Map::F32(map) => Self::Float(FloatLinear::new(&map.weight, &map.bias, context)?),
            Map::Int8(map) => Self::Int8(Int8Linear::new(map, context.memory)?),
        })
    }

    fn outputs(&self) -> usize {
        match self {
            Self::Float(linear) => linear.outputs,
            Self::Int8(linear) => linear.outputs(),
        }
    }
}

impl FloatLinear {
    fn new(weight: &Tensor, bias: &Tensor, context: Context<'_>) -> Result<Self> {
        let (inputs, outputs) = weight.dims2()?;
        let weights = values(weight)?;
        Ok(Self {
            inputs,
            outputs,
            weights: Packed::of_matrix(context, &weights, outputs),
            bias: values(bias)?,
        })
    }
}

impl PackedTransformer {
    pub fn new(transformer: &Transformer, isa: Isa) -> Result<Self> {
        buffer::unless_out_of_memory(|| Self::pack(transformer, isa))?
    }

    fn pack(transformer: &Transformer, isa: Isa) -> Result<Self> {
        let memory = Pool::default();
        let context = Context::on_one_thread(isa, &memory);
        let pack = |layer: &TokenLayer| {
            Ok(match layer {
                TokenLayer::Norm => Layer::Norm,
                TokenLayer::Linear(map) => Layer::Linear(Linear::new(map, context)?),
                TokenLayer::Gelu => Layer::Gelu,
                &TokenLayer::Attention { heads } => Layer::Attention(heads),
                TokenLayer::Add(map) => Layer::Add(Linear::new(map, context)?),
                TokenLayer::Pool { rows, scale, shift } => {
                    Layer::Pool(rows.clone(), [values(scale)?, values(shift)?])
                }
            })
        };
        let positions = &transformer.positions;
        Ok(Self {
            tokens: positions.dim(0)?,
            embedding: FloatLinear::new(&transformer.embedding, positions, context)?,
            layers: transformer.layers.iter().map(pack).collect::<Result<_>>()?,
            isa,
            memory,
            side: transformer.side,
            patch: transformer.patch,
        })
    }

    /// Takes images with their channels last, and gives their outputs one after another.
    pub fn apply(&self, images: &[f32]) -> Result<Vec<f32>> {
        let images = images.par_chunks(3 * self.side * self.side).with_max_len(1);
        buffer::unless_out_of_memory(|| images.flat_map_iter(|image| self.encode(image)).collect())
    }

    fn encode(&self, image: &[f32]) -> Vec<f32> {
        let isa = self.isa;
        let mut output = Vec::new();
        let mut branch = self.patches(image);
        let mut stream = self.matrix(self.tokens, self.embedding.outputs);
        self.map_floats(&branch, &self.embedding, &mut stream, false);
        for layer in &self.layers {
            match layer {
                Layer::Norm => {
                    branch = self.matrix(self.tokens, stream.width);
                    for (from, to) in stream.rows().zip(branch.rows_mut()) {
                        token_kernels::standardise(isa, from, to);
                    }
                }
                Layer::Linear(linear) => {
                    let mut mapped = self.matrix(self.tokens, linear.outputs());
                    self.map(&branch, linear, &mut mapped, false);
                    branch = mapped;
                }
                Layer::Gelu => branch
                    .rows_mut()
                    .for_each(|row| token_kernels::gelu(isa, row)),
                &Layer::Attention(heads) => branch = self.attend(&branch, heads),
                Layer::Add(linear) => self.map(&branch, linear, &mut stream, true),
                Layer::Pool(tokens, [scale, shift]) => {
                    let mut sums = vec![0.0; branch.width];
                    let count = tokens.len() as f32;
                    let rows = branch.rows().take(tokens.end).skip(tokens.start);
                    rows.for_each(|row| add(&mut sums, row));
                    output
                        .extend((0..sums.len()).map(|at| sums[at] / count * scale[at] + shift[at]));
                }
            }
        }
        output
    }

    fn matrix(&self, rows: usize, width: usize) -> Matrix {
        let stride = self.isa.stride(width);
        Matrix {
            values: self.memory.take(rows * stride),
            width,
            stride,
        }
    }

    /// The rows of the class token and of any registers are zeros.
    fn patches(&self, image: &[f32]) -> Matrix {
        let across = self.side / self.patch;
        let line = 3 * self.patch;
        let mut patches = self.matrix(self.tokens, self.embedding.inputs);
        let leading = self.tokens - across * across;
        patches.values[..leading * patches.stride].fill(0.0);
        for (index, row) in patches.rows_mut().skip(leading).enumerate() {
            let corner = index / across * self.patch * 3 * self.side + index % across * line;
            for (to, from) in row
                .chunks_mut(line)
                .zip(image[corner..].chunks(3 * self.side))
            {
                to.copy_from_slice(&from[..line]);
            }
        }
        patches
    }

    /// With `keep`, it adds to what `output` holds.
    fn map(&self, input: &Matrix, linear: &Linear, output: &mut Matrix, keep: bool) {
        match linear {
            Linear::Float(linear) => self.map_floats(input, linear, output, keep),
            Linear::Int8(linear) => {
                let output = output.values.rows_mut(output.stride);
                linear.apply(
                    self.isa,
                    &self.memory,
                    self.tokens,
                    input.window(),
                    output,
                    keep,
                );
            }
        }
    }

    fn map_floats(&self, input: &Matrix, linear: &FloatLinear, output: &mut Matrix, keep: bool) {
        let biases = linear.bias.chunks(linear.outputs).cycle();
        for (row, bias) in output.rows_mut().zip(biases) {
            if keep {
                add(row, bias);
            } else {
                row.copy_from_slice(bias);
            }
        }
        let product = Product {
            rows: self.tokens,
            columns: linear.outputs,
            depth: linear.inputs,
            left: Left::Plain(input.window()),
            right: linear.weights.window().position(0),
            out: Panels::of(self.isa, output.values.rows_mut(output.stride)),
            add: true,
        };
        product.run_on_weights(
            Context::on_one_thread(self.isa, &self.memory),
            linear.inputs * linear.outputs,
            None,
        );
    }

    fn attend(&self, input: &Matrix, heads: usize) -> Matrix {
        let isa = self.isa;
        let tokens = self.tokens;
        let width = input.width / 3;
        let size = width / heads;
        let padded = tokens.next_multiple_of(MOST_LANES);
        let panel = isa.panel();
        // Both as panels, one below another.
        let mut keys = self.memory.zeros(padded.next_multiple_of(panel) * size);
        let mut values = self.memory.take(size.next_multiple_of(panel) * tokens);
        let mut scores = self.matrix(QUERIES, padded);
        let mut output = self.matrix(tokens, width);
        for column in (0..width).step_by(size) {
            for (index, part) in pieces(0..tokens, panel).enumerate() {
                let from = input.window().at(part.start, width + column);
                transpose(
                    isa,
                    from,
                    part.len(),
                    size,
                    keys.rows_mut(panel).at(index * size, 0),
                );
            }
            for (index, part) in pieces(0..size, panel).enumerate() {
                let from = input.window().at(0, 2 * width + column + part.start);
                Scaled::copy(
                    from,
                    values.rows_mut(panel).at(index * tokens, 0),
                    tokens,
                    part.len(),
                )
                .run(isa);
            }
            for queries in pieces(0..tokens, QUERIES) {
                let multiply = |left: Rows<'_>,
                                right: &[f32],
                                [depth, columns]: [usize; 2],
                                out: RowsMut<'_>| {
                    Product {
                        rows: queries.len(),
                        columns,
                        depth,
                        left: Left::Plain(left),
                        right: Panels {
                            first: Rows::new(right, panel),
                            panel_stride: depth * panel,
                        },
                        out: Panels::of(isa, out),
                        add: false,
                    }
                    .run(Context::on_one_thread(self.isa, &self.memory));
                };
                multiply(
                    input.window().at(queries.start, column),
                    &keys,
                    [size, tokens],
                    scores.values.rows_mut(scores.stride),
                );
                let mut sums = [0.0; QUERIES];
                for (row, sum) in scores.rows_mut().zip(&mut sums).take(queries.len()) {
                    row[tokens..].fill(f32::NEG_INFINITY);
                    *sum = token_kernels::exponentiate(isa, row);
                }
                let means = output
                    .values
                    .rows_mut(output.stride)
                    .at(queries.start, column);
                multiply(scores.window(), &values, [tokens, size], means);
                for (row, sum) in output.rows_mut().skip(queries.start).zip(sums) {
                    row[column..][..size]
                        .iter_mut()
                        .for_each(|value| *value *= sum.recip());
                }
            }
        }
        output
    }
}

fn add(row: &mut [f32], terms: &[f32]) {
    row.iter_mut()
        .zip(terms)
        .for_each(|(value, term)| *value += term);
}
