//! A transformer's layers as ONNX nodes, in the patterns that runtimes know how to fuse.

use std::f32::consts::SQRT_2;

use vwci_kernels::{Map, TokenLayer, Transformer};

use super::int8;
use super::layers::window;
use super::proto::{Attribute, Graph};
use crate::Result;

/// Adds the layers after `images`, and gives the name of the batch × features output.
pub fn add(
    graph: &mut Graph,
    transformer: &Transformer,
    images: &str,
    prefix: &str,
    in_int8: bool,
) -> Result<String> {
    let patch = transformer.patch;
    let (tokens, width) = transformer.positions.dims2()?;
    let filters = transformer
        .embedding
        .reshape((patch, patch, 3, width))?
        .permute((3, 2, 0, 1))?;
    let name = format!("{prefix}embedding");
    graph.constant(&name, filters.dims(), &filters.flatten_all()?.to_vec1()?);
    let maps = graph.push(
        "Conv",
        &[images, &name],
        window(patch, patch, [0; 2], [0; 2]),
    );
    let places = (transformer.side / patch).pow(2) as i64;
    let maps = graph.with_integers("Reshape", &maps, &[&[0, width as i64, places]]);
    let patches = permute(graph, &maps, &[0, 2, 1]);
    let patches = graph.with_integers("Pad", &patches, &[&[0, tokens as i64 - places, 0, 0, 0, 0]]);
    let mut stream = graph.with("Add", &patches, &transformer.positions)?;

    let mut branch = stream.clone();
    let mut outputs = Vec::new();
    for layer in &transformer.layers {
        match layer {
            TokenLayer::Norm => {
                let mean = graph.reduce("ReduceMean", &stream, 2);
                let centred = graph.op("Sub", &[&stream, &mean]);
                branch = graph.normalise(&centred, 2, Transformer::EPSILON);
            }
            TokenLayer::Linear(map) => branch = linear(graph, &branch, map, in_int8)?,
            TokenLayer::Gelu => {
                let scaled = graph.with_number("Div", &branch, SQRT_2);
                let erf = graph.op("Erf", &[&scaled]);
                let twice = graph.with_number("Add", &erf, 1.0);
                let twice = graph.op("Mul", &[&branch, &twice]);
                branch = graph.with_number("Mul", &twice, 0.5);
            }
            &TokenLayer::Attention { heads } => branch = attention(graph, &branch, heads, width),
            TokenLayer::Add(map) => {
                let mapped = linear(graph, &branch, map, in_int8)?;
                stream = graph.op("Add", &[&stream, &mapped]);
            }
            TokenLayer::Pool { rows, scale, shift } => {
                let rows = graph.with_integers(
                    "Slice",
                    &branch,
                    &[&[rows.start as i64], &[rows.end as i64], &[1]],
                );
                let pooled = graph.reduce("ReduceMean", &rows, 1);
                let scaled = graph.with("Mul", &pooled, scale)?;
                let shifted = graph.with("Add", &scaled, shift)?;
                outputs.push(graph.op("Flatten", &[&shifted]));
            }
        }
    }
    Ok(graph.join(&outputs))
}

fn linear(graph: &mut Graph, input: &str, map: &Map, in_int8: bool) -> Result<String> {
    match map {
        // Rounding the restored weights again would add a second error.
        Map::Int8(map) if in_int8 => {
            let weights = int8::restore(graph, map)?;
            let product = graph.op("MatMul", &[input, &weights]);
            graph.with("Add", &product, &map.bias)
        }
        _ => graph.affine(input, &map.affine()?),
    }
}

fn attention(graph: &mut Graph, input: &str, heads: usize, width: usize) -> String {
    let mut part = |index: usize, order: &[usize]| {
        let columns = graph.columns(input, index * width, width);
        let split = graph.with_integers(
            "Reshape",
            &columns,
            &[&[0, 0, heads as i64, (width / heads) as i64]],
        );
        permute(graph, &split, order)
    };
    let [queries, keys, values] = [
        part(0, &[0, 2, 1, 3]),
        part(1, &[0, 2, 3, 1]),
        part(2, &[0, 2, 1, 3]),
    ];
    let scores = graph.op("MatMul", &[&queries, &keys]);
    let weights = graph.op("Softmax", &[&scores]);
    let means = graph.op("MatMul", &[&weights, &values]);
    let means = permute(graph, &means, &[0, 2, 1, 3]);
    graph.with_integers("Reshape", &means, &[&[0, 0, width as i64]])
}

fn permute(graph: &mut Graph, input: &str, order: &[usize]) -> String {
    graph.push("Transpose", &[input], vec![Attribute::ints("perm", order)])
}
