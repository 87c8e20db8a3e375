//! `run.toml`: what a run is, and so which files it owns.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::files::{
    COMMON, DOUBTS, MANIFEST, OF_TRAINING, OpenFile, PHOTO_LIST, ROWS, RULE, TUNED, Version,
    backbone_name, locate, write_atomically,
};
use super::network::NetworkSettings;
use super::precision::BackbonePrecision;
use super::preprocessing::Preprocessing;
use crate::{Error, Result};

const NETWORK_FORMAT: u64 = 1;
const PROBE_FORMAT: u64 = 3;

/// `run.toml`. It is read with its recipe as a plain table, and a trainer writes it with its own type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Manifest<R = toml::Table> {
    /// The version that it was stored in.
    pub format: u64,
    written_by: String,
    /// The classes, in the order of the logits.
    pub class_names: Vec<String>,
    /// What predicts them.
    #[serde(flatten)]
    pub model: Model<R>,
    /// How images are prepared for it.
    pub preprocessing: Preprocessing,
    /// The rows that it was made from.
    pub data: DataStamp,
}

/// The two kinds of run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Model<R = toml::Table> {
    /// A network from `vwci train`, with every setting that applied to it.
    #[serde(rename = "recipe")]
    Network(R),
    /// A linear probe from `vwci fit`.
    #[serde(rename = "probe")]
    Probe(Box<ProbeRecord>),
}

/// What a probe is made of, besides its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ProbeRecord {
    /// What the folder or table of photos is called.
    pub(crate) photos: Option<String>,
    /// The headings of the features, if they came from a table.
    pub(crate) headings: Option<Vec<String>>,
    /// The class that stands for "none of these".
    pub(crate) other: Option<String>,
    pub(crate) has_rule: bool,
    #[serde(default)]
    pub(crate) has_doubtful_labels: bool,
    pub(crate) has_test_rows: bool,
    /// What a saved rule knows its model by, kept here since the logits needn't be shipped.
    pub(crate) logits_fingerprint: Option<String>,
    /// A checksum of `model.safetensors`, so that a copy with files of two fits is known as such.
    pub(crate) weights_crc32: Option<u32>,
    /// None, if the run takes features.
    pub(crate) backbones: Vec<BackboneRecord>,
    /// In format 1, a network whose logits are the last features.
    #[serde(skip)]
    pub(crate) tuned: Option<NetworkSettings>,
}

/// What tells one backbone's features from another's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackboneRecord {
    pub(crate) name: String,
    /// Of the file that a run holds.
    pub(crate) crc32: u32,
    /// From format 3 on.
    #[serde(default)]
    pub(crate) precision: BackbonePrecision,
}

/// Enough to notice that the files behind a data set's name have changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct DataStamp {
    pub(crate) train_rows: usize,
    pub(crate) val_rows: usize,
    pub(crate) test_rows: usize,
    pub(crate) crc32: u32,
}

impl<R: Serialize> Manifest<R> {
    /// In the current format of its kind of model.
    pub fn new(
        class_names: &[String],
        model: Model<R>,
        preprocessing: Preprocessing,
        data: DataStamp,
    ) -> Self {
        Self {
            format: match model {
                Model::Network(_) => NETWORK_FORMAT,
                Model::Probe(_) => PROBE_FORMAT,
            },
            written_by: concat!("vwci ", env!("CARGO_PKG_VERSION")).to_owned(),
            class_names: class_names.to_vec(),
            model,
            preprocessing,
            data,
        }
    }

    /// Saves it in `folder`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(MANIFEST);
        let text = toml::to_string(self).map_err(Error::unwritable(&path))?;
        write_atomically(&path, text)
    }
}

/// In format 1, `run-fit.json` marked a probe and described it.
#[derive(Deserialize)]
struct FirstFit {
    backbones: Vec<BackboneRecord>,
    is_tuned: bool,
    headings: Option<Vec<String>>,
    test: Option<serde::de::IgnoredAny>,
}

impl Manifest {
    /// Parses the `text` of the manifest at `path`. `open` gives the files beside it that exist.
    pub(super) fn parse(
        path: &Path,
        text: &str,
        open: impl Fn(&str) -> Result<Option<OpenFile>>,
    ) -> Result<Self> {
        let damaged = |error: toml::de::Error| {
            // A missing key has no line.
            Error::damaged(path)(match error.message() {
                missing if missing.starts_with("missing field") => missing.to_owned(),
                missing if missing.starts_with("no variant") => {
                    "it has no [recipe] or [probe]".into()
                }
                problem => locate(text, &error, problem),
            })
        };
        let version: Version = toml::from_str(text).map_err(damaged)?;
        version.check(path, PROBE_FORMAT)?;
        let mut manifest: Self = toml::from_str(text).map_err(damaged)?;
        if let Model::Network(_) = manifest.model {
            version.check(path, NETWORK_FORMAT)?;
        }

        if let Model::Network(recipe) = &manifest.model
            && let Some(file) = open(ROWS)?
        {
            let fit: FirstFit = file.json(1)?;
            let tuned = fit.is_tuned.then(|| recipe.clone().try_into());
            let photos = recipe.get("data").and_then(toml::Value::as_str);
            manifest.model = Model::Probe(Box::new(ProbeRecord {
                photos: photos.map(String::from),
                headings: fit.headings,
                other: None,
                has_rule: open(RULE)?.is_some(),
                has_doubtful_labels: false,
                has_test_rows: fit.test.is_some(),
                logits_fingerprint: None,
                weights_crc32: None,
                backbones: fit.backbones,
                tuned: tuned.transpose().map_err(Error::damaged(path))?,
            }));
        }
        if matches!(&manifest.model, Model::Network(recipe) if !recipe.contains_key("model")) {
            let problem = format!("it is of a fit of format 1, which needs its {ROWS} beside it");
            return Err(Error::damaged(path)(problem));
        }
        Ok(manifest)
    }

    /// The files that belong to the run. No other in its folder is ever replaced or removed.
    pub(crate) fn files(&self) -> Vec<String> {
        match &self.model {
            Model::Network(_) => {
                let names = COMMON
                    .into_iter()
                    .chain(OF_TRAINING)
                    .chain([PHOTO_LIST, MANIFEST]);
                names.map(String::from).collect()
            }
            Model::Probe(probe) => {
                let mut names = probe_files(probe.backbones.len(), probe.has_rule);
                names.retain(|name| probe.has_doubtful_labels || name != DOUBTS);
                if probe.tuned.is_some() {
                    names.push(TUNED.to_owned());
                }
                names
            }
        }
    }
}

/// A probe's files. The two that may describe it come last, and the manifest last of all.
pub(super) fn probe_files(backbones: usize, has_rule: bool) -> Vec<String> {
    let mut names: Vec<String> = (0..backbones).map(backbone_name).collect();
    names.extend(has_rule.then(|| RULE.to_owned()));
    names.extend(COMMON.map(String::from));
    names.extend([DOUBTS, ROWS, MANIFEST].map(String::from));
    names
}
