//! Backbones and the probe on their features, as ONNX nodes.

use super::proto::{Attribute, Graph};
use super::{layers, transformer};
use crate::backbone::Kind;
use crate::{Affine, Backbone, Probe, Result, Scaler};

/// Gives the name of the features of `images`, side by side.
pub fn add_backbones(
    graph: &mut Graph,
    backbones: &[Backbone],
    images: &str,
    size: [usize; 2],
    in_int8: bool,
) -> Result<String> {
    let mut features = Vec::new();
    for (number, backbone) in (1..).zip(backbones) {
        let prefix = format!("backbone{number}.");
        features.push(match &backbone.0 {
            Kind::Transformer(both) => transformer::add(graph, &both.0, images, &prefix, in_int8)?,
            Kind::Network(network) => {
                layers::add(graph, network, images.to_owned(), size, &prefix)?
            }
        });
    }
    Ok(graph.join(&features))
}

/// Adds each row's distance under the name `distance`, and gives the name of the logits.
pub fn add(graph: &mut Graph, probe: &Probe, features: &str, distance: &str) -> Result<String> {
    let scaler = &probe.scaler;
    let own = graph.columns(features, 0, scaler.centre.dim(0)?);
    let centred = graph.with("Sub", &own, &scaler.centre)?;
    let scaled = graph.with("Mul", &centred, &scaler.factor)?;

    let (summaries, limit) = probe.neighbours.summaries()?;
    let weight = (summaries.t()? * -2.0)?;
    let bias = summaries.sqr()?.sum(1)?;
    let each = graph.affine(&scaled, &Affine { weight, bias })?;
    let over_row = || vec![Attribute::ints("axes", &[1]), Attribute::int("keepdims", 0)];
    let nearest = graph.push("ReduceMin", &[&each], over_row());
    let length = graph.push("ReduceSumSquare", &[&scaled], over_row());
    let square = graph.op("Add", &[&nearest, &length]);
    let square = graph.op("Relu", &[&square]);
    let square = graph.with_number("Div", &square, limit.powi(2));
    graph.push_named(distance, "Sqrt", &[&square], Vec::new());

    let mut start = 0;
    let mut inputs = Vec::new();
    for &width in &scaler.blocks {
        let block = graph.columns(&scaled, start, width);
        inputs.push(graph.normalise(&block, 1, Scaler::floor(width) as f32));
        start += width;
    }
    if start < probe.features() {
        inputs.push(graph.columns(features, start, probe.features() - start));
    }
    let inputs = graph.join(&inputs);
    graph.affine(&inputs, &probe.head)
}
