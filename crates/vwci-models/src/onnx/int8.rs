//! Weights stored as bytes, with the nodes that restore them. A runtime works those out when it loads the model.

use std::collections::HashMap;
use std::mem;

use vwci_kernels::Int8Affine;

use super::proto::{self, Attribute, FLOAT, Graph};
use crate::Result;

/// The smallest layers stay in f32, up to one weight in so many. They are a network's first, and their rounding
/// moves a confidence several times as far as that of all the others.
const ONE_EXACT_IN: i64 = 50;

/// Gives the name of a rounded layer's weights in f32.
pub fn restore(graph: &mut Graph, map: &Int8Affine) -> Result<String> {
    const HADAMARD: &str = "hadamard";
    let (inputs, outputs) = map.dims()?;
    let hadamard = Int8Affine::hadamard()?;
    let span = hadamard.dim(0)?;
    if graph.initializer.iter().all(|known| known.name != HADAMARD) {
        let values = hadamard.flatten_all()?.to_vec1()?;
        graph.constant(HADAMARD, hadamard.dims(), &values);
    }
    let name = format!("constant_{}", graph.initializer.len());
    let values = cast(graph, &name, &[inputs / span, span, outputs], map.matrix()?);
    let turned = graph.op("MatMul", &[HADAMARD, &values]);
    let matrix = graph.with_integers("Reshape", &turned, &[&[inputs as i64, outputs as i64]]);
    let scaled = graph.with("Mul", &matrix, &map.steps)?;
    graph.with("Mul", &scaled, &map.factors.unsqueeze(1)?)
}

/// Rounds the f32 weights of the convolutions and products so far, with a step for each output.
pub fn round_weights(graph: &mut Graph) {
    let mut axes = HashMap::new();
    for node in &graph.node {
        match node.op_type.as_str() {
            "Conv" => axes.insert(node.input[1].clone(), 0),
            "MatMul" => axes.insert(node.input[1].clone(), 1),
            _ => None,
        };
    }
    let weights = |tensor: &proto::Tensor| tensor.dims.iter().product::<i64>();
    let mut room = graph.initializer.iter().map(weights).sum::<i64>() / ONE_EXACT_IN;
    let mut layers: Vec<_> = graph.initializer.iter().collect();
    layers.retain(|tensor| axes.contains_key(&tensor.name));
    layers.sort_by_key(|tensor| weights(tensor));
    for tensor in layers {
        room -= weights(tensor);
        if room >= 0 {
            axes.remove(&tensor.name);
        }
    }

    // A node must come after those that it reads.
    let readers = mem::take(&mut graph.node);
    for tensor in mem::take(&mut graph.initializer) {
        match axes.get(&tensor.name) {
            Some(&axis) => round(graph, &tensor, axis),
            None => graph.initializer.push(tensor),
        }
    }
    graph.node.extend(readers);
}

/// `axis` is that of the outputs.
fn round(graph: &mut Graph, tensor: &proto::Tensor, axis: usize) {
    let dims: Vec<usize> = tensor.dims.iter().map(|&size| size as usize).collect();
    let (floats, _) = tensor.raw_data.as_chunks();
    let weights = || floats.iter().copied().map(f32::from_le_bytes).enumerate();
    let run: usize = dims[axis + 1..].iter().product();
    let output = |at: usize| at / run % dims[axis];

    let mut steps = vec![f32::MIN_POSITIVE; dims[axis]];
    for (at, weight) in weights() {
        steps[output(at)] = steps[output(at)].max(weight.abs() / 127.0);
    }
    let values = weights().map(|(at, weight)| (weight / steps[output(at)]).round() as i8);
    let name = &tensor.name;
    let values = cast(graph, &format!("{name}.int8"), &dims, values.collect());
    let mut shape = vec![1; dims.len()];
    shape[axis] = dims[axis];
    let steps_name = format!("{name}.steps");
    graph.constant(&steps_name, &shape, &steps);
    graph.push_named(name, "Mul", &[&values, &steps_name], Vec::new());
}

fn cast(graph: &mut Graph, name: &str, dims: &[usize], values: Vec<i8>) -> String {
    let tensor = proto::Tensor::bytes(name, dims, values);
    graph.initializer.push(tensor);
    let floats = format!("{name}.f32");
    let to_floats = vec![Attribute::int("to", FLOAT.into())];
    graph.push_named(&floats, "Cast", &[name], to_floats);
    floats
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_layers_stay_exact_and_the_others_get_a_step_for_each_output() {
        // A fiftieth of the 206 weights has room for the layer of 2, and not for that of 4 too.
        let mut graph = Graph::default();
        graph.constant("large", &[100, 2], &[127.0, -0.5, 1.4, 0.2].repeat(50));
        graph.constant("small", &[2, 2], &[1.0; 4]);
        graph.constant("smallest", &[2, 1], &[1.0; 2]);
        for name in ["large", "small", "smallest"] {
            graph.op("MatMul", &["input", name]);
        }
        round_weights(&mut graph);
        let names: Vec<_> = graph.initializer.iter().map(|one| &one.name).collect();
        let want = [
            "large.int8",
            "large.steps",
            "small.int8",
            "small.steps",
            "smallest",
        ];
        assert_eq!(names, want);
        // 0.2 is 50.8 steps of 0.5 / 127.
        let bytes = [127, -127, 1, 51].map(i8::cast_unsigned);
        assert_eq!(graph.initializer[0].raw_data[..4], bytes);
    }
}
