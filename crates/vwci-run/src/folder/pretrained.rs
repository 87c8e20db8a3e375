//! Pretrained ResNets, and what the `config.json` beside one says, as timm and Transformers write it.
//!
//! Tensors alone can't tell a plain ResNet from one that blurs or strides elsewhere.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use vwci_data::Normalization;
use vwci_models::{Architecture, Backbone, Pretrained};

use super::files::{MODEL, OpenFile};
use super::tensors::read_header;
use crate::{Error, Result};

/// The ResNet in a file from torchvision, timm or Transformers, by the file's header alone.
pub fn recognise(file: &Path) -> Result<Option<Pretrained>> {
    let tensors = read_header(&OpenFile::open(file)?)?;
    let tensors = tensors.tensors();
    let shapes = tensors
        .iter()
        .map(|(name, info)| (&name[..], &info.shape[..]));
    Pretrained::recognise(shapes).map_err(Error::weights(file))
}

/// One of the hub's other files. It may be beside a file of weights that is named as on the hub.
pub fn file_beside(weights: &Path, name: &str) -> Option<PathBuf> {
    let path = weights.with_file_name(name);
    (weights.ends_with(MODEL) && path.is_file()).then_some(path)
}

/// [`stated_normalization`] for a file of weights.
pub fn normalization_beside(weights: &Path) -> Result<Option<Normalization>> {
    stated_normalization(|name| Ok(file_beside(weights, name)))
}

/// Refuses a backbone whose configuration is not what its features are made by. `find` is as in
/// [`stated_normalization`].
pub fn check_backbone(
    weights: &Path,
    mut find: impl FnMut(&str) -> Result<Option<PathBuf>>,
) -> Result<()> {
    let mut stated = None;
    if recognise(weights)?.is_some() {
        stated = stated_normalization(find)?;
    } else {
        if let Some(path) = find("config.json")? {
            check_dinov2(&path)?;
        }
        if let Some(path) = find("preprocessor_config.json")? {
            stated = processor_normalization(&path)?;
        }
    }
    let is_near =
        |found: &[f32], usual: [f32; 3]| found.iter().zip(usual).all(|(a, b)| (a - b).abs() < 1e-4);
    match stated.filter(|stated| {
        !is_near(&stated.mean, Pretrained::MEAN) || !is_near(&stated.sd, Pretrained::SD)
    }) {
        None => Ok(()),
        Some(other) => Err(Error::weights(weights)(format!(
            "a backbone must expect ImageNet's normalisation, and by its image_mean, image_std, do_normalize and \
             rescale_factor this one expects a mean of {:?} and a deviation of {:?}",
            other.mean, other.sd
        ))),
    }
}

fn check_dinov2(path: &Path) -> Result<()> {
    let config = parse(path)?;
    let kind = config["model_type"]
        .as_str()
        .filter(|&kind| kind == "dinov2_with_registers");
    let width = config["hidden_size"].as_u64().unwrap_or(768);
    let usual = [
        ("model_type", Value::from(kind.unwrap_or("dinov2"))),
        ("hidden_act", "gelu".into()),
        (
            "num_attention_heads",
            (width / Backbone::HEAD_WIDTH as u64).into(),
        ),
        ("layer_norm_eps", 1e-6.into()),
        ("use_swiglu_ffn", false.into()),
        ("qkv_bias", true.into()),
    ];
    match usual
        .iter()
        .find(|(key, usual)| config.get(key).is_some_and(|found| found != usual))
    {
        None => Ok(()),
        Some((key, usual)) => Err(Error::weights(path)(format!(
            "its {key} is {}, and a DINOv2 can be loaded only with {usual}",
            config[key]
        ))),
    }
}

/// Refuses a network that isn't built here, and gives the normalisation if one is stated.
/// `find` gives the path of one of the model's files, if it has that file.
pub fn stated_normalization(
    mut find: impl FnMut(&str) -> Result<Option<PathBuf>>,
) -> Result<Option<Normalization>> {
    let Some(path) = find("config.json")? else {
        return Ok(None);
    };
    let config = parse(&path)?;
    if let Some(what) = other_network(&config) {
        return Err(Error::weights(&path)(format!(
            "it describes {what}, and only the plain ResNet-18, -34 and -50 can be loaded"
        )));
    }
    if config["model_type"] != "resnet" {
        // Older releases of timm wrote these at the top.
        return normalization(
            &path,
            config.get("pretrained_cfg").unwrap_or(&config),
            ["mean", "std"],
        );
    }
    find("preprocessor_config.json")?.map_or(Ok(None), |path| processor_normalization(&path))
}

/// For pixels from 0 to 1, whatever the processor scales them to.
fn processor_normalization(path: &Path) -> Result<Option<Normalization>> {
    let processor = parse(path)?;
    let stated = if processor["do_normalize"] == false {
        Some(Normalization::new(vec![0.0; 3], vec![1.0; 3]))
    } else {
        normalization(path, &processor, ["image_mean", "image_std"])?
    };
    let white = if processor["do_rescale"] == false {
        255.0
    } else {
        processor["rescale_factor"]
            .as_f64()
            .map_or(1.0, |factor| (255.0 * factor) as f32)
    };
    let scaled = |values: &[f32]| values.iter().map(|value| value / white).collect();
    Ok(stated.map(|stated| Normalization::new(scaled(&stated.mean), scaled(&stated.sd))))
}

fn parse(path: &Path) -> Result<Value> {
    let bytes = fs::read(path).map_err(Error::io("read", path))?;
    serde_json::from_slice(&bytes).map_err(Error::damaged(path))
}

fn other_network(config: &Value) -> Option<String> {
    if let Some(name) = config["architecture"].as_str() {
        let is_plain = |known: &Architecture| known.is_resnet() && known.name() == name;
        return (!Architecture::all().iter().any(is_plain)).then(|| format!("a {name:?}"));
    }
    let plain = [
        ("model_type", Value::from("resnet")),
        ("hidden_act", "relu".into()),
        ("downsample_in_first_stage", false.into()),
        ("downsample_in_bottleneck", false.into()),
    ];
    plain.iter().find_map(|(key, usual)| {
        let found = config.get(key).filter(|&found| found != usual)?;
        Some(format!("a network whose {key} is {found}"))
    })
}

fn normalization(path: &Path, config: &Value, keys: [&str; 2]) -> Result<Option<Normalization>> {
    if keys.iter().all(|key| config[key].is_null()) {
        return Ok(None);
    }
    match keys.map(|key| serde_json::from_value::<[f32; 3]>(config[key].clone())) {
        [Ok(mean), Ok(sd)] => Ok(Some(Normalization::new(mean.into(), sd.into()))),
        _ => Err(Error::damaged(path)(format!(
            "{} must be three numbers each",
            keys.join(" and ")
        ))),
    }
}
