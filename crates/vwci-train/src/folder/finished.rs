//! Reading a finished run.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use candle_core::Device;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use vwci_metrics::{Predictions, Summary};
use vwci_models::Network;

use super::files::{FORMAT, METRICS, MODEL, REPORT, Split, Version, write_atomically};
use super::fit::FitRecord;
use super::manifest::Manifest;
use super::preprocessing::Preprocessing;
use super::tensors;
use crate::{Error, Recipe, Result};

/// How a run came out: the contents of `metrics.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metrics {
    /// Single-shot figures on the test rows.
    #[serde(flatten)]
    pub test: Summary,
    /// The same on the validation rows, if any were held out.
    pub validation: Option<Summary>,
    /// The temperature that was fitted on those rows and folded into the last layer, if any.
    pub folded_temperature: Option<f64>,
    /// The network's trainable parameters.
    pub parameters: usize,
    /// Time in the training loop, without loading and evaluation.
    pub seconds: f64,
    /// Training images per second of that time. An image's passes count as one.
    pub images_per_second: f64,
}

#[derive(Serialize)]
struct VersionedMetrics<'a> {
    format: u64,
    #[serde(flatten)]
    metrics: &'a Metrics,
}

impl Metrics {
    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(METRICS);
        let json = serde_json::to_string_pretty(&VersionedMetrics {
            format: FORMAT,
            metrics: self,
        });
        write_atomically(&path, json.map_err(Error::unwritable(&path))? + "\n")
    }

    fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).map_err(Error::io("read", path))?;
        let version: Version = serde_json::from_slice(&bytes).map_err(Error::damaged(path))?;
        version.check(path)?;
        serde_json::from_slice(&bytes).map_err(Error::damaged(path))
    }
}

/// A finished run.
#[derive(Clone, Debug)]
pub struct RunFolder {
    pub(super) path: PathBuf,
    pub(crate) manifest: Manifest,
    pub(super) metrics: Metrics,
    pub(crate) fit: Option<Arc<FitRecord>>,
}

impl RunFolder {
    /// Reads a run's settings and figures. Its weights and logits are read when asked for.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        fs::metadata(&path).map_err(Error::io("open", &path))?;
        let Some(manifest) = Manifest::read(&path)? else {
            return Err(Error::NotARun { folder: path });
        };
        if !path.join(METRICS).exists() {
            return Err(Error::Unfinished { folder: path });
        }
        let metrics = Metrics::read(&path.join(METRICS))?;
        Ok(Self {
            fit: FitRecord::read(&path)?.map(Arc::new),
            path,
            manifest,
            metrics,
        })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the run's HTML report belongs. This crate does not write it.
    pub fn report_path(&self) -> PathBuf {
        self.path.join(REPORT)
    }

    /// Every setting that applied to the run.
    pub fn recipe(&self) -> &Recipe {
        &self.manifest.recipe
    }

    /// The classes, in the order of the logits.
    pub fn class_names(&self) -> &[String] {
        &self.manifest.class_names
    }

    /// Whether it was trained on a folder or a table of photos, and not on a benchmark set.
    pub fn is_on_photos(&self) -> bool {
        if let Some(fit) = &self.fit {
            return !fit.backbones.is_empty();
        }
        let data = self.recipe().data.as_deref().unwrap_or_default();
        data.parse()
            .is_ok_and(|source: vwci_data::Source| source.is_photos())
    }

    /// How images are prepared for the network.
    pub fn preprocessing(&self) -> &Preprocessing {
        &self.manifest.preprocessing
    }

    /// The figures at the end of training, with [`DEFAULT_BINS`](vwci_metrics::DEFAULT_BINS) bins.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// Single-shot predictions on the test rows.
    pub fn test_predictions(&self) -> Result<Predictions> {
        self.predictions(Split::Test)
    }

    /// Single-shot predictions on the validation rows, if any were held out.
    pub fn validation_predictions(&self) -> Result<Option<Predictions>> {
        (self.manifest.data.val_rows > 0)
            .then(|| self.predictions(Split::Validation))
            .transpose()
    }

    /// The trained network, on the CPU.
    pub fn network(&self) -> Result<Network> {
        self.network_on(&Device::Cpu)
    }

    /// The trained network, on `device`.
    pub fn network_on(&self, device: &Device) -> Result<Network> {
        self.check_trained("single network")?;
        self.network_in(MODEL, device)
    }

    pub(super) fn network_in(&self, file: &str, device: &Device) -> Result<Network> {
        let channels = self.preprocessing().normalization.mean.len();
        let spec = self.recipe().spec(self.class_names().len(), channels)?;
        let mut network = Network::new(&spec, 0, device)?;
        let path = self.path.join(file);
        let (weights, _) = tensors::read::<IgnoredAny>(&path)?;
        network.load(&weights).map_err(Error::weights(&path))?;
        Ok(network)
    }

    /// Reads every stored array, to find damage.
    pub(crate) fn verify(&self) -> Result<()> {
        tensors::read::<IgnoredAny>(&self.path.join(MODEL))?;
        self.test_predictions()?;
        self.validation_predictions().map(drop)
    }

    /// The stored logits and labels.
    pub(crate) fn arrays(&self, split: Split) -> Result<(Vec<f32>, Vec<i64>)> {
        let rows = match split {
            Split::Test => self.manifest.data.test_rows,
            Split::Validation => self.manifest.data.val_rows,
        };
        split.read(&self.path, rows, self.class_names().len())
    }

    pub(crate) fn predictions(&self, split: Split) -> Result<Predictions> {
        let (logits, labels) = self.arrays(split)?;
        let distances = self.fit.as_ref().map(|fit| &fit.rows(split).distances[..]);
        self.labelled(logits, &labels, distances.unwrap_or_default())
    }

    /// Predictions of this run's classes. Only a probe has `distances`.
    pub(crate) fn labelled<L: Copy + TryInto<i64>>(
        &self,
        logits: Vec<f32>,
        labels: &[L],
        distances: &[f32],
    ) -> Result<Predictions> {
        let classes = self.class_names().len();
        let predictions = Predictions::from_logits(logits, classes, labels)
            .and_then(|predictions| predictions.with_class_names(self.class_names().to_vec()))
            .and_then(|rows| {
                if self.is_probe() {
                    rows.with_distances(distances)
                } else {
                    Ok(rows)
                }
            });
        predictions.map_err(Error::damaged(&self.path))
    }
}
