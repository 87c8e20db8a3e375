//! Pretrained ResNets, and what the `config.json` beside one says, as timm and Transformers write it.
//!
//! Tensors alone can't tell a plain ResNet from one that blurs or strides elsewhere.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use vwci_data::Normalization;
use vwci_models::{Architecture, Pretrained};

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

/// [`stated_normalization`] for a file of weights. One that is named as on the hub may have the hub's
/// other files beside it.
pub fn normalization_beside(weights: &Path) -> Result<Option<Normalization>> {
    stated_normalization(|name| {
        let path = weights.with_file_name(name);
        Ok((weights.ends_with(MODEL) && path.is_file()).then_some(path))
    })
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
    let Some(path) = find("preprocessor_config.json")? else {
        return Ok(None);
    };
    let processor = parse(&path)?;
    if processor["do_normalize"] == false {
        return Ok(Some(Normalization::new(vec![0.0; 3], vec![1.0; 3])));
    }
    normalization(&path, &processor, ["image_mean", "image_std"])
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
