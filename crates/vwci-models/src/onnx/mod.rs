//! Writing a network as an ONNX model, from images to probabilities.

mod int8;
mod layers;
mod nodes;
mod probe;
mod proto;
#[cfg(test)]
mod tests;
mod transformer;

use std::collections::BTreeMap;

use prost::Message;

use self::proto::{Attribute, ValueInfo};
use crate::{Backbone, Error, Network, Probe, Result};

/// The oldest operator set whose softmax works on one axis, and the file format that goes with it.
const OPSET: i64 = 13;
const IR_VERSION: i64 = 7;
/// Protocol buffers can't be longer.
const MAX_BYTES: usize = i32::MAX as usize;

const INPUT: &str = "image";
const OUTPUT: &str = "probabilities";
const ANSWER: &str = "answer";
const FEATURES: &str = "features";
const DISTANCE: &str = "distance";

/// A network's single-shot prediction as an ONNX model. That takes `image` (f32, batch × channels ×
/// height × width, with any batch size) and gives `probabilities` (f32, batch × classes).
///
/// ```
/// use vwci_models::{Network, Onnx, Spec};
///
/// let spec = Spec::new("resnet18".parse()?, 10).width(0.125);
/// let network = Network::new(&spec, 0, &candle_core::Device::Cpu)?;
/// let onnx = Onnx::new(&network, 32, 32).normalization(&[0.5; 3], &[0.25; 3]);
/// let bytes = onnx.temperature(1.5).to_bytes()?;
/// assert!(bytes.len() > 4 * network.parameter_count());
/// # Ok::<(), vwci_models::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Onnx<'a> {
    model: Model<'a>,
    size: [usize; 2],
    normalization: Option<[&'a [f32]; 2]>,
    calibration: Option<Calibration<'a>>,
    /// For each predicted class.
    thresholds: Option<Vec<f64>>,
    metadata: BTreeMap<String, String>,
    in_int8: bool,
}

#[derive(Clone, Copy)]
enum Model<'a> {
    Network(&'a Network),
    Probe(&'a [Backbone], &'a Probe),
}

#[derive(Clone, Copy)]
enum Calibration<'a> {
    Temperature(f64),
    Affine {
        weights: &'a [f64],
        biases: &'a [f64],
        floor: f64,
    },
}

impl<'a> Onnx<'a> {
    /// `network` on images of this size, then a softmax.
    pub fn new(network: &'a Network, height: usize, width: usize) -> Self {
        Self::of(Model::Network(network), [height, width])
    }

    /// `probe` on the features that `backbones` give for images of this side, then a softmax. With no
    /// backbones, the model takes `features` (f32, batch × features) in place of `image`.
    ///
    /// It also gives each row's `distance` (f32), and `answer` (bool), which is false beyond 1.
    pub fn probe(backbones: &'a [Backbone], probe: &'a Probe, side: usize) -> Self {
        Self::of(Model::Probe(backbones, probe), [side; 2])
    }

    fn of(model: Model<'a>, size: [usize; 2]) -> Self {
        Self {
            model,
            size,
            normalization: None,
            calibration: None,
            thresholds: None,
            metadata: BTreeMap::new(),
            in_int8: false,
        }
    }

    /// First subtracts each channel's `mean` and divides by its `sd`.
    pub fn normalization(mut self, mean: &'a [f32], sd: &'a [f32]) -> Self {
        self.normalization = Some([mean, sd]);
        self
    }

    /// Divides the logits by `temperature`, in place of any [`affine`](Self::affine) map.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.calibration = Some(Calibration::Temperature(temperature));
        self
    }

    /// Takes `weights` × max(log-probabilities, `floor`) + `biases` as the logits, in place of any
    /// temperature. The weights are one for each class, or a square matrix, row after row.
    pub fn affine(mut self, weights: &'a [f64], biases: &'a [f64], floor: f64) -> Self {
        self.calibration = Some(Calibration::Affine {
            weights,
            biases,
            floor,
        });
        self
    }

    /// Adds the output `answer` (bool, one for each image): whether the highest probability reaches the
    /// threshold of its class.
    pub fn thresholds(mut self, thresholds: Vec<f64>) -> Self {
        self.thresholds = Some(thresholds);
        self
    }

    /// Whether the weights of the network or the backbones are stored in 8 bits. They still compute in f32.
    pub fn int8(mut self, in_int8: bool) -> Self {
        self.in_int8 = in_int8;
        self
    }

    /// Sets one entry of the model's metadata.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// The contents of the `.onnx` file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        // Once before the weights are copied, and again with everything around them.
        if let Model::Network(network) = self.model {
            check_length(size_of::<f32>() * network.graph().parameter_count())?;
        }
        let entries = self.metadata.clone().into_iter();
        let model = proto::Model {
            ir_version: IR_VERSION,
            producer_name: "vwci".to_owned(),
            producer_version: env!("CARGO_PKG_VERSION").to_owned(),
            graph: self.graph()?,
            opset_import: vec![proto::OperatorSet {
                domain: String::new(),
                version: OPSET,
            }],
            metadata_props: entries
                .map(|(key, value)| proto::Entry { key, value })
                .collect(),
        };
        check_length(model.encoded_len())?;
        Ok(model.encode_to_vec())
    }

    fn graph(&self) -> Result<proto::Graph> {
        let mut graph = proto::Graph {
            name: "classifier".to_owned(),
            ..proto::Graph::default()
        };
        let (mut logits, classes) = match self.model {
            Model::Network(network) => {
                let images = self.add_images(&mut graph, network.graph().input_channels())?;
                let logits = layers::add(&mut graph, network, images, self.size, "")?;
                if self.in_int8 {
                    int8::round_weights(&mut graph);
                }
                (logits, network.outputs())
            }
            Model::Probe([], probe) => {
                graph
                    .input
                    .push(ValueInfo::batch(FEATURES, &[probe.features()]));
                (
                    probe::add(&mut graph, probe, FEATURES, DISTANCE)?,
                    probe.classes(),
                )
            }
            Model::Probe(backbones, probe) => {
                let images = self.add_images(&mut graph, 3)?;
                let features =
                    probe::add_backbones(&mut graph, backbones, &images, self.size, self.in_int8)?;
                if self.in_int8 {
                    int8::round_weights(&mut graph);
                }
                (
                    probe::add(&mut graph, probe, &features, DISTANCE)?,
                    probe.classes(),
                )
            }
        };
        if let Some(calibration) = self.calibration {
            logits = calibration.add(&mut graph, &logits, classes)?;
        }
        graph.push_named(OUTPUT, "Softmax", &[&logits], over_classes());
        graph.output.push(ValueInfo::batch(OUTPUT, &[classes]));

        let has_distance = matches!(self.model, Model::Probe(..));
        let thresholds = self.thresholds.as_deref();
        require(thresholds.is_none_or(|all| all.len() == classes), || {
            format!("{classes} classes need as many thresholds")
        })?;
        let is_sure = thresholds.map(|thresholds| is_sure(&mut graph, thresholds));
        let is_near = has_distance.then(|| graph.with_number("LessOrEqual", DISTANCE, 1.0));
        let conditions: Vec<_> = is_sure.iter().chain(&is_near).map(String::as_str).collect();
        if !conditions.is_empty() {
            let op = if conditions.len() > 1 {
                "And"
            } else {
                "Identity"
            };
            graph.push_named(ANSWER, op, &conditions, Vec::new());
            graph.output.push(ValueInfo::flags(ANSWER));
        }
        graph
            .output
            .extend(has_distance.then(|| ValueInfo::batch(DISTANCE, &[])));
        Ok(graph)
    }

    /// Declares the input, and gives the name of the normalised images.
    fn add_images(&self, graph: &mut proto::Graph, channels: usize) -> Result<String> {
        let [height, width] = self.size;
        require(height > 0 && width > 0, || {
            format!("images of {height} × {width} have no pixels")
        })?;
        graph
            .input
            .push(ValueInfo::batch(INPUT, &[channels, height, width]));
        match self.normalization {
            Some([mean, sd]) => normalise(graph, mean, sd, channels),
            None => Ok(INPUT.to_owned()),
        }
    }
}

/// Compares the sum of the other classes' probabilities, since f32 rounds the highest to 1 too soon.
fn is_sure(graph: &mut proto::Graph, thresholds: &[f64]) -> String {
    let is_top = graph.push("Hardmax", &[OUTPUT], over_classes());
    let others = graph.push("Sub", &[OUTPUT, &is_top], Vec::new());
    let others = graph.push("Relu", &[&others], Vec::new());
    let over_row = vec![Attribute::ints("axes", &[1]), Attribute::int("keepdims", 0)];
    let doubt = graph.push("ReduceL1", &[&others], over_row);
    let most_doubt = |threshold: &f64| (1.0 - threshold + f64::EPSILON / 2.0) as f32;
    let limits: Vec<f32> = thresholds.iter().map(most_doubt).collect();
    let limits = graph.constant("rule.doubt", &[limits.len()], &limits);
    let own = graph.op("Mul", &[&is_top, limits]);
    let limit = graph.with_integers("ReduceSum", &own, &[&[1]]);
    let limit = graph.with_integers("Squeeze", &limit, &[&[1]]);
    graph.op("LessOrEqual", &[&doubt, &limit])
}

fn normalise(
    graph: &mut proto::Graph,
    mean: &[f32],
    sd: &[f32],
    channels: usize,
) -> Result<String> {
    let valid = mean.iter().all(|mean| mean.is_finite()) && sd.iter().all(|&sd| is_divisor(sd));
    require(valid && [mean.len(), sd.len()] == [channels; 2], || {
        format!("means {mean:?} and deviations {sd:?} can't normalise {channels} channels")
    })?;
    let dims = [1, channels, 1, 1];
    let mean = graph.constant("normalization.mean", &dims, mean);
    let sd = graph.constant("normalization.sd", &dims, sd);
    let centred = graph.push("Sub", &[INPUT, mean], Vec::new());
    Ok(graph.push("Div", &[&centred, sd], Vec::new()))
}

impl Calibration<'_> {
    /// Gives the name of the calibrated logits.
    fn add(self, graph: &mut proto::Graph, logits: &str, classes: usize) -> Result<String> {
        match self {
            Self::Temperature(temperature) => {
                require(is_divisor(temperature as f32), || {
                    format!("the temperature {temperature:e} is not a positive 32-bit float")
                })?;
                let divisor = graph.constant("temperature", &[], &[temperature as f32]);
                Ok(graph.push("Div", &[logits, divisor], Vec::new()))
            }
            Self::Affine {
                weights,
                biases,
                floor,
            } => {
                let is_diagonal = weights.len() == classes;
                let fits = is_diagonal || weights.len() == classes * classes;
                require(fits && biases.len() == classes, || {
                    let weights = weights.len();
                    let biases = biases.len();
                    format!("{weights} weights and {biases} biases don't suit {classes} classes")
                })?;
                let dims = &[classes; 2][usize::from(is_diagonal)..];
                let weights = graph.constant("calibrator.weight", dims, &narrow(weights)?);
                let biases = graph.constant("calibrator.bias", &[classes], &narrow(biases)?);
                let floor = graph.constant("calibrator.floor", &[], &[floor as f32]);
                let logs = graph.push("LogSoftmax", &[logits], over_classes());
                let logs = graph.push("Max", &[&logs, floor], Vec::new());
                Ok(if is_diagonal {
                    let scaled = graph.push("Mul", &[&logs, weights], Vec::new());
                    graph.push("Add", &[&scaled, biases], Vec::new())
                } else {
                    let transposed = vec![Attribute::int("transB", 1)];
                    graph.push("Gemm", &[&logs, weights, biases], transposed)
                })
            }
        }
    }
}

fn over_classes() -> Vec<Attribute> {
    vec![Attribute::int("axis", 1)]
}

fn is_divisor(value: f32) -> bool {
    value.is_normal() && value > 0.0
}

fn narrow(values: &[f64]) -> Result<Vec<f32>> {
    let narrow = |&value: &f64| {
        require((value as f32).is_finite(), || {
            format!("the calibrator's {value:e} is not a finite 32-bit float")
        })?;
        Ok(value as f32)
    };
    values.iter().map(narrow).collect()
}

fn check_length(bytes: usize) -> Result<()> {
    require(bytes <= MAX_BYTES, || {
        let gigabytes = bytes as f64 / 1e9;
        format!(
            "it would take {gigabytes:.1} GB, over the format's 2 GiB; train a narrower network"
        )
    })
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<()> {
    holds.then_some(()).ok_or_else(|| Error::Onnx(fault()))
}
