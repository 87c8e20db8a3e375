//! A transformer on the CPU. Each thread takes one image at a time, whose tokens stay in its cache.

use std::ops::Range;

use candle_core::Tensor;
use rayon::prelude::*;

use super::buffer::{self, Buffer, Pool};
use super::elementwise::Scaled;
use super::packed::{Packed, transpose};
use super::product::{Left, Panels, Product};
use super::rows::{Rows, RowsMut};
use super::{Context, Isa, pieces, token_kernels};
use crate::{Affine, Result, TokenLayer, Transformer};

/// Queries whose scores are held at once, which then stay in the first two caches.
const QUERIES: usize = 48;

pub struct PackedTransformer {
    isa: Isa,
    memory: Pool,
    side: usize,
    patch: usize,
    tokens: usize,
    /// Its bias has a row for each token.
    embedding: Linear,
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

struct Linear {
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

fn one_thread(isa: Isa, memory: &Pool) -> Context<'_> {
    Context {
        isa,
        memory,
        threads: 1,
        profile: None,
    }
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.flatten_all()?.to_vec1()?)
}

impl Linear {
    fn new(map: Affine, context: Context<'_>) -> Result<Self> {
        let (inputs, outputs) = map.weight.dims2()?;
        let weights = values(&map.weight)?;
        Ok(Self {
            inputs,
            outputs,
            weights: buffer::unless_out_of_memory(|| {
                Packed::of_matrix(context, &weights, outputs)
            })?,
            bias: values(&map.bias)?,
        })
    }
}

impl PackedTransformer {
    pub fn new(transformer: Transformer, isa: Isa) -> Result<Self> {
        let Transformer {
            side,
            patch,
            embedding: weight,
            positions: bias,
            layers,
        } = transformer;
        let memory = Pool::default();
        let context = one_thread(isa, &memory);
        let pack = |layer| {
            Ok(match layer {
                TokenLayer::Norm => Layer::Norm,
                TokenLayer::Linear(map) => Layer::Linear(Linear::new(map, context)?),
                TokenLayer::Gelu => Layer::Gelu,
                TokenLayer::Attention { heads } => Layer::Attention(heads),
                TokenLayer::Add(map) => Layer::Add(Linear::new(map, context)?),
                TokenLayer::Pool { rows, scale, shift } => {
                    Layer::Pool(rows, [values(&scale)?, values(&shift)?])
                }
            })
        };
        Ok(Self {
            tokens: bias.dim(0)?,
            embedding: Linear::new(Affine { weight, bias }, context)?,
            layers: layers.into_iter().map(pack).collect::<Result<_>>()?,
            isa,
            memory,
            side,
            patch,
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
        let mut stream = self.map(&branch, &self.embedding);
        for layer in &self.layers {
            match layer {
                Layer::Norm => {
                    branch = self.matrix(self.tokens, stream.width);
                    for (from, to) in stream.rows().zip(branch.rows_mut()) {
                        token_kernels::standardise(isa, from, to);
                    }
                }
                Layer::Linear(linear) => branch = self.map(&branch, linear),
                Layer::Gelu => branch
                    .rows_mut()
                    .for_each(|row| token_kernels::gelu(isa, row)),
                &Layer::Attention(heads) => branch = self.attend(&branch, heads),
                Layer::Add(linear) => {
                    stream.rows_mut().for_each(|row| add(row, &linear.bias));
                    self.add_product(&branch, linear, &mut stream);
                }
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

    fn map(&self, input: &Matrix, linear: &Linear) -> Matrix {
        let mut output = self.matrix(self.tokens, linear.outputs);
        for (row, bias) in output
            .rows_mut()
            .zip(linear.bias.chunks(linear.outputs).cycle())
        {
            row.copy_from_slice(bias);
        }
        self.add_product(input, linear, &mut output);
        output
    }

    fn add_product(&self, input: &Matrix, linear: &Linear, output: &mut Matrix) {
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
            one_thread(self.isa, &self.memory),
            linear.inputs * linear.outputs,
            None,
        );
    }

    fn attend(&self, input: &Matrix, heads: usize) -> Matrix {
        let isa = self.isa;
        let tokens = self.tokens;
        let width = input.width / 3;
        let size = width / heads;
        let padded = isa.padded(tokens);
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
                    .run(one_thread(self.isa, &self.memory));
                };
                multiply(
                    input.window().at(queries.start, column),
                    &keys,
                    [size, padded],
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
