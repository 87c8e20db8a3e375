//! Runs exported models by the ONNX specification, and compares them with the networks.
//! `tests/onnx/check.py` does the same with ONNX Runtime.

use std::collections::HashMap;

use candle_core::{Device, Tensor};
use prost::Message;

use super::{INPUT, OUTPUT, Onnx, proto};
use crate::{Architecture, Draw, Mode, Network, Spec, Stem};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const MEAN: [f32; 3] = [0.5, 0.4, 0.3];
const SD: [f32; 3] = [0.2, 0.25, 0.3];

fn run(onnx: &Onnx<'_>, images: &Tensor) -> Result<Tensor> {
    let graph = proto::Model::decode(onnx.to_bytes()?.as_slice())?.graph;
    let mut values = HashMap::from([(INPUT, images.clone())]);
    for tensor in &graph.initializer {
        let (words, _) = tensor.raw_data.as_chunks();
        let floats = words.iter().map(|&word| f32::from_le_bytes(word));
        let dims: Vec<_> = tensor.dims.iter().map(|&size| size as usize).collect();
        let constant = Tensor::from_iter(floats, &Device::Cpu)?.reshape(dims)?;
        assert!(values.insert(&tensor.name, constant).is_none());
    }
    for node in &graph.node {
        let inputs: Vec<_> = node
            .input
            .iter()
            .map(|name| &values[name.as_str()])
            .collect();
        let output = operate(node, &inputs)?;
        assert!(values.insert(&node.output[0], output).is_none());
    }
    Ok(values[OUTPUT].clone())
}

fn operate(node: &proto::Node, x: &[&Tensor]) -> candle_core::Result<Tensor> {
    let attribute = |name| node.attribute.iter().find(|a| a.name == name).unwrap();
    let ints = |name| {
        attribute(name)
            .ints
            .iter()
            .map(|&int| int as usize)
            .collect::<Vec<_>>()
    };
    let axis = || attribute("axis").i.unwrap() as usize;
    let padded = |x: &Tensor| {
        let pads = ints("pads");
        x.pad_with_zeros(2, pads[0], pads[2])?
            .pad_with_zeros(3, pads[1], pads[3])
    };
    let side = || ints("kernel_shape")[0];
    let stride = || ints("strides")[0];
    let per_channel = |x: &Tensor| x.reshape((1, (), 1, 1));
    match node.op_type.as_str() {
        "Add" => x[0].broadcast_add(x[1]),
        "Sub" => x[0].broadcast_sub(x[1]),
        "Mul" => x[0].broadcast_mul(x[1]),
        "Div" => x[0].broadcast_div(x[1]),
        "Max" => x[0].broadcast_maximum(x[1]),
        "Relu" => x[0].relu(),
        "Concat" => Tensor::cat(x, axis()),
        "Flatten" => x[0].flatten_from(axis()),
        "Softmax" => log_softmax(x[0], axis())?.exp(),
        "LogSoftmax" => log_softmax(x[0], axis()),
        "ReduceLogSumExp" => x[0].log_sum_exp(ints("axes"))?.unsqueeze(ints("axes")[0]),
        "Gemm" if attribute("transB").i == Some(1) => x[0].matmul(&x[1].t()?)?.broadcast_add(x[2]),
        "Conv" => padded(x[0])?.contiguous()?.conv2d(x[1], 0, stride(), 1, 1),
        "BatchNormalization" => {
            let deviation = (x[4] + f64::from(attribute("epsilon").f.unwrap()))?.sqrt()?;
            x[0].broadcast_sub(&per_channel(x[3])?)?
                .broadcast_mul(&per_channel(&(x[1] / deviation)?)?)?
                .broadcast_add(&per_channel(x[2])?)
        }
        "GlobalAveragePool" => x[0].mean_keepdim((2, 3)),
        "MaxPool" => {
            let far_below_in_padding = padded(&x[0].ones_like()?)?.affine(1e30, -1e30)?;
            (padded(x[0])? + far_below_in_padding)?.max_pool2d_with_stride(side(), stride())
        }
        "AveragePool" => {
            let mean = |x: &Tensor| padded(x)?.avg_pool2d_with_stride(side(), stride());
            mean(x[0])? / mean(&x[0].ones_like()?)?
        }
        other => panic!("unknown operator {other}"),
    }
}

fn log_softmax(logits: &Tensor, axis: usize) -> candle_core::Result<Tensor> {
    logits.broadcast_sub(&logits.log_sum_exp(axis)?.unsqueeze(axis)?)
}

/// Images from 0 to 1 whose sides halve to odd and even sizes, each with its own brightness.
fn images() -> candle_core::Result<Tensor> {
    let rows = 6;
    let values = 3 * 13 * 18;
    let pixel = |at: usize| ((at * at) as f32).sin().abs() * (1 + at / values) as f32 / rows as f32;
    Tensor::from_iter((0..rows * values).map(pixel), &Device::Cpu)?.reshape((rows, 3, 13, 18))
}

/// A network whose batch norms have seen `images`, and whose scales and shifts aren't 1 and 0.
fn seasoned(spec: Spec, images: &Tensor) -> Result<Network> {
    let mut network = Network::new(&spec.width(0.1).noise(0.01), 0, &Device::Cpu)?;
    let mut tensors: HashMap<_, _> = network.tensors()?.into_iter().collect();
    for (name, tensor) in tensors.iter_mut().filter(|(_, tensor)| tensor.rank() == 1) {
        let ramp = Tensor::arange(0, tensor.elem_count() as u32, &Device::Cpu)?;
        let wave = ramp.to_dtype(tensor.dtype())? + name.len() as f64;
        *tensor = (&*tensor + (wave?.sin()? * 0.2)?)?;
    }
    network.load(&tensors)?;
    for _ in 0..40 {
        network.forward(images, Mode::Train, Draw::SINGLE)?;
    }
    Ok(network)
}

fn largest_gap(got: &Tensor, want: &Tensor) -> Result<f32> {
    let gaps: Vec<f32> = got.broadcast_sub(want)?.abs()?.flatten_all()?.to_vec1()?;
    Ok(gaps.into_iter().max_by(f32::total_cmp).unwrap())
}

#[test]
fn every_network_keeps_its_probabilities() -> Result {
    let images = images()?;
    let per_channel = |values: &[f32]| Tensor::new(values, &Device::Cpu)?.reshape((3, 1, 1));
    let normalised = images
        .broadcast_sub(&per_channel(&MEAN)?)?
        .broadcast_div(&per_channel(&SD)?)?;
    let plain = Architecture::all().iter().map(|&one| Spec::new(one, 4));
    let pretrained = Spec::new("resnet18".parse()?, 4).stem(Stem::ImageNet);
    for spec in plain.chain([pretrained, pretrained.freeze(1), pretrained.heads(3)]) {
        let network = seasoned(spec, &normalised)?;
        let logits = network.predictor()?.logits(&normalised)?;
        let want = log_softmax(&(logits / 0.5)?, 1)?.exp()?;
        let onnx = Onnx::new(&network, 13, 18).normalization(&MEAN, &SD);
        let gap = largest_gap(&run(&onnx.temperature(0.5), &images)?, &want)?;
        assert!(gap < 1e-4, "{spec:?}: {gap}");
        // A network that ignored its input would agree too easily.
        let spread = largest_gap(&want, &want.get(0)?)?;
        assert!(spread > 1e-2, "{spec:?}: {spread}");
    }
    Ok(())
}

#[test]
fn affine_maps_are_as_worked_by_hand() -> Result {
    let spec = Spec::new("resnet18".parse()?, 2).width(0.05);
    let mut network = Network::new(&spec, 0, &Device::Cpu)?;
    let mut tensors: HashMap<_, _> = network.tensors()?.into_iter().collect();
    let zeros = tensors["classifier.weight"].zeros_like()?;
    tensors.insert("classifier.weight".to_owned(), zeros);
    let odds_of_four = Tensor::new(&[4f32.ln(), 0.0], &Device::Cpu)?;
    tensors.insert("classifier.bias".to_owned(), odds_of_four);
    network.load(&tensors)?;

    // From [0.8, 0.2], the first class always gets a weight of 0.8, or 0.8 × 0.2 in the matrix.
    let biases = [0.0, 2f64.ln()];
    for (weights, floor, first) in [
        (&[1.0, 2.0][..], -100.0, 0.8 / (0.8 + 2.0 * 0.04)),
        (&[1.0, 2.0], 0.5f64.ln(), 0.8 / (0.8 + 2.0 * 0.25)),
        (&[1.0, 1.0, 0.0, 2.0], -100.0, 0.16 / (0.16 + 2.0 * 0.04)),
    ] {
        let onnx = Onnx::new(&network, 13, 18).affine(weights, &biases, floor);
        let want = Tensor::new(&[first, 1f32 - first], &Device::Cpu)?;
        assert!(largest_gap(&run(&onnx, &images()?)?, &want)? < 1e-6);
    }

    let onnx = || Onnx::new(&network, 13, 18);
    for (refused, complaint) in [
        (onnx().temperature(1e-60), "1e-60"),
        (onnx().affine(&[1.0; 3], &biases, 0.0), "3 weights"),
        (onnx().affine(&[1e60; 2], &biases, 0.0), "1e60"),
        (onnx().normalization(&MEAN, &[0.0; 3]), "normalise"),
        (Onnx::new(&network, 0, 4), "no pixels"),
    ] {
        let error = refused.to_bytes().unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
    Ok(())
}
