//! A network's layers as ONNX nodes, in single-shot mode.

use std::collections::BTreeMap;

use candle_core::Tensor;
use vwci_kernels::{LayerKind, LayerView, Slot};

use super::proto::{self, Attribute};
use crate::{Error, Network, Result};

/// A layer's output.
#[derive(Clone)]
struct Map {
    name: String,
    /// Height and width.
    size: [usize; 2],
}

/// Adds the layers of `network` after `images`, and gives the name of the batch × classes logits.
pub fn add(
    graph: &mut proto::Graph,
    network: &Network,
    images: String,
    size: [usize; 2],
    prefix: &str,
) -> Result<String> {
    let weights = network.tensors()?;
    let mut writer = Writer {
        graph,
        weights,
        prefix,
    };
    let mut maps = vec![Map { name: images, size }];
    // The last layers join the heads, and are left out.
    let layers: Vec<_> = network.graph().layers().collect();
    let (layers, joins) = layers.split_at(layers.len() + 1 - network.heads());
    for &layer in &layers[1..] {
        maps.push(writer.layer(layer, &maps)?);
    }
    let axis = |axis| vec![Attribute::int("axis", axis)];
    let mut last = maps[maps.len() - 1].name.clone();
    if let [first, ..] = joins {
        let heads = joins.iter().map(|join| join.inputs[1]);
        let heads = [first.inputs[0]].into_iter().chain(heads);
        let heads: Vec<_> = heads.map(|head| maps[head].name.as_str()).collect();
        last = graph.push("Concat", &heads, axis(2));
        last = graph.push("LogSoftmax", &[&last], axis(1));
        last = graph.push(
            "ReduceLogSumExp",
            &[&last],
            vec![Attribute::ints("axes", &[2])],
        );
    }
    Ok(graph.push("Flatten", &[&last], axis(1)))
}

struct Writer<'a> {
    graph: &'a mut proto::Graph,
    /// Those that are not yet written.
    weights: BTreeMap<String, Tensor>,
    /// Tells their names from another network's.
    prefix: &'a str,
}

impl Writer<'_> {
    fn layer(&mut self, layer: LayerView<'_>, maps: &[Map]) -> Result<Map> {
        let input = &maps[layer.inputs[0]];
        let mut inputs: Vec<_> = layer
            .inputs
            .iter()
            .map(|&at| maps[at].name.clone())
            .collect();
        let shrunk = |factor| input.size.map(|side| side.div_ceil(factor));
        // Runtimes disagree about `ceil_mode`, and agree that pools pass over padding.
        let pairs = || window(2, 2, [0; 2], input.size.map(|side| side % 2));
        let (op, attributes, size) = match layer.kind {
            LayerKind::Dropout => return Ok(input.clone()),
            LayerKind::Conv {
                weight,
                size,
                stride,
                ..
            } => {
                let dims = [layer.channels, weight.shape()[1], size, size];
                inputs.push(self.weight(weight, &dims)?);
                let padding = [size / 2; 2];
                let attributes = window(size, stride, padding, padding);
                ("Conv", attributes, shrunk(stride))
            }
            LayerKind::Bias(bias) => {
                inputs.push(self.weight(bias, &[1, layer.channels, 1, 1])?);
                ("Add", Vec::new(), input.size)
            }
            LayerKind::Norm {
                scale,
                shift,
                mean,
                variance,
                epsilon,
                ..
            } => {
                for slot in [scale, shift, mean, variance] {
                    inputs.push(self.weight(slot, &[layer.channels])?);
                }
                let attributes = vec![Attribute::float("epsilon", epsilon as f32)];
                ("BatchNormalization", attributes, input.size)
            }
            LayerKind::Relu => ("Relu", Vec::new(), input.size),
            LayerKind::MaxPool => ("MaxPool", pairs(), shrunk(2)),
            LayerKind::OverlappingMaxPool => ("MaxPool", window(3, 2, [1; 2], [1; 2]), shrunk(2)),
            LayerKind::MeanPool => ("AveragePool", pairs(), shrunk(2)),
            LayerKind::GlobalMean => ("GlobalAveragePool", Vec::new(), [1, 1]),
            LayerKind::Add => ("Add", Vec::new(), input.size),
            LayerKind::Concat => ("Concat", vec![Attribute::int("axis", 1)], input.size),
            other => {
                return Err(Error::Onnx(format!(
                    "the layer {other:?} has no form in it"
                )));
            }
        };
        let name = self.graph.push(
            op,
            &inputs.iter().map(String::as_str).collect::<Vec<_>>(),
            attributes,
        );
        Ok(Map { name, size })
    }

    fn weight(&mut self, slot: &Slot, dims: &[usize]) -> Result<String> {
        let tensor = self.weights.remove(slot.name());
        let tensor = tensor.ok_or_else(|| Error::MissingTensor(slot.name().to_owned()))?;
        let values = tensor.flatten_all()?.to_vec1()?;
        let name = format!("{}{}", self.prefix, slot.name());
        self.graph.constant(&name, dims, &values);
        Ok(name)
    }
}

/// A square window over a map that is padded `before` and `after` its height and width.
pub fn window(side: usize, stride: usize, before: [usize; 2], after: [usize; 2]) -> Vec<Attribute> {
    vec![
        Attribute::ints("kernel_shape", &[side; 2]),
        Attribute::ints("strides", &[stride; 2]),
        Attribute::ints("pads", &[before, after].concat()),
    ]
}
