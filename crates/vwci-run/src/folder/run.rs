//! Reading a finished run.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use candle_core::Device;
use serde::de::DeserializeOwned;
use vwci_data::{Source, Split};
use vwci_eval::{Fitted, RunMetrics, fingerprint};
use vwci_metrics::{Predictions, Rule};
use vwci_models::{Backbone, Network, Probe};

use super::arrays;
use super::backbone;
use super::current::Contents;
use super::files::{
    DOUBTS, MANIFEST, METRICS, MODEL, OpenFile, REPORT, ROWS, RULE, TUNED, backbone_name,
    read_metrics,
};
use super::findings::Findings;
use super::manifest::{BackboneRecord, Manifest, Model, ProbeRecord};
use super::network::NetworkSettings;
use super::own_photos::OwnPhotos;
use super::preprocessing::Preprocessing;
use super::rows::{RowNames, RowsFile, from_working_folder};
use super::tensors::{self, TensorFile, read_in_pieces};
use crate::{Error, Result};

/// A finished run. It holds its files open, so it stays the run that it was when it was opened, even
/// if the folder is fitted again.
#[derive(Clone, Debug)]
pub struct RunFolder {
    path: PathBuf,
    metrics: RunMetrics,
    contents: Arc<Contents>,
}

impl RunFolder {
    /// Reads a run's settings and figures. Its weights and logits are read when asked for.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        fs::metadata(path).map_err(Error::io("open", path))?;
        Self::of(path, Contents::current(path)?)
    }

    pub(super) fn of(path: &Path, contents: Option<Contents>) -> Result<Self> {
        let path = path.to_owned();
        let Some(contents) = contents else {
            return Err(Error::NotARun { folder: path });
        };
        let Some(metrics) = contents.files.get(METRICS) else {
            return Err(Error::Unfinished { folder: path });
        };
        Ok(Self {
            path,
            metrics: read_metrics(metrics)?,
            contents: Arc::new(contents),
        })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the run's HTML report belongs.
    pub fn report_path(&self) -> PathBuf {
        self.path.join(REPORT)
    }

    /// Where the table of a fit's doubtful labels belongs.
    pub fn doubtful_labels_path(&self) -> PathBuf {
        self.path.join(DOUBTS)
    }

    /// What the run is.
    pub fn manifest(&self) -> &Manifest {
        &self.contents.manifest
    }

    /// The classes, in the order of the logits.
    pub fn class_names(&self) -> &[String] {
        &self.manifest().class_names
    }

    /// How images are prepared for the model.
    pub fn preprocessing(&self) -> &Preprocessing {
        &self.manifest().preprocessing
    }

    /// The final figures, with [`DEFAULT_BINS`](vwci_metrics::DEFAULT_BINS) bins.
    pub fn metrics(&self) -> &RunMetrics {
        &self.metrics
    }

    /// Whether `vwci fit` made it, so that it is a probe on features and has no [network](Self::network).
    pub fn is_probe(&self) -> bool {
        matches!(self.manifest().model, Model::Probe(_))
    }

    /// What its data set, folder or table of images is called. A probe on features has none.
    pub fn data_name(&self) -> Option<&str> {
        match &self.manifest().model {
            Model::Network(recipe) => recipe.get("data")?.as_str(),
            Model::Probe(probe) => probe.photos.as_deref(),
        }
    }

    /// Whether it was made from a folder or a table of photos.
    pub fn is_on_photos(&self) -> bool {
        match &self.manifest().model {
            Model::Network(_) => {
                let source = self.data_name().unwrap_or_default().parse::<Source>();
                source.is_ok_and(|source| source.is_photos())
            }
            Model::Probe(probe) => !probe.backbones.is_empty(),
        }
    }

    /// Whether it has test rows. A probe may have none, and its held-out predictions then stand in.
    pub fn has_test_rows(&self) -> bool {
        match &self.manifest().model {
            Model::Network(_) => true,
            Model::Probe(probe) => probe.has_test_rows,
        }
    }

    /// The headings of the features that it was fitted on, if they came from a table.
    pub fn feature_headings(&self) -> Option<&[String]> {
        match &self.manifest().model {
            Model::Network(_) => None,
            Model::Probe(probe) => probe.headings.as_deref(),
        }
    }

    /// The class that stands for "none of these", if `vwci fit` was given one.
    pub fn other_class(&self) -> Option<usize> {
        let Model::Probe(probe) = &self.manifest().model else {
            return None;
        };
        let other = probe.other.as_ref()?;
        self.class_names().iter().position(|name| name == other)
    }

    /// The settings of a network's recipe that `T` has fields for. A probe, which has no `what`, is refused.
    pub fn settings<T: DeserializeOwned>(&self, what: &'static str) -> Result<T> {
        match &self.manifest().model {
            Model::Network(recipe) => {
                let settings = recipe.clone().try_into::<T>();
                settings.map_err(|error| Error::damaged(&self.path.join(MANIFEST))(error.message()))
            }
            Model::Probe(_) => Err(self.probe_has_no(what)),
        }
    }

    pub(crate) fn probe_has_no(&self, what: &'static str) -> Error {
        Error::Fitted {
            folder: self.path.clone(),
            what,
        }
    }

    /// A short text that changes with the classes, the preprocessing, the weights or the run's own rule.
    pub fn digest(&self) -> Result<String> {
        let rule = self.contents.files.get(RULE).map(OpenFile::bytes);
        let parts = [
            self.contents.manifest_text.clone().into_bytes(),
            // It holds the weights' checksum.
            tensors::header_bytes(self.file(MODEL)?)?,
            rule.transpose()?.unwrap_or_default(),
        ];
        Ok(parts
            .map(|part| format!("{:08x}", crc32fast::hash(&part)))
            .concat())
    }

    /// Its own rule, if `vwci fit` was given an error rate to keep.
    pub fn rule(&self) -> Result<Option<Fitted<Rule>>> {
        let has_rule = match &self.manifest().model {
            Model::Network(_) => self.contents.files.contains_key(RULE),
            Model::Probe(probe) => probe.has_rule,
        };
        if !has_rule {
            return Ok(None);
        }
        let file = self.file(RULE)?;
        let rule = Fitted::from_json(&file.text()?, Rule::from_json);
        let mut rule = rule.map_err(|error| vwci_eval::Error::Stored {
            path: file.path.clone(),
            problem: error.to_string(),
        })?;
        rule.file = Some(file.path.display().to_string());
        rule.check(None, self.stored_fingerprint(), None)?;
        Ok(Some(rule))
    }

    /// Whether its own rule answers something, and is not known to be broken on the test rows.
    pub fn has_sound_rule(&self) -> bool {
        let Ok(Some(Fitted { value: rule, .. })) = self.rule() else {
            return false;
        };
        let is_broken = || -> Result<bool> {
            let calibrated = rule.calibrate(&self.test_predictions()?)?;
            Ok(rule.effect(&calibrated).broken)
        };
        rule.promise().threshold.is_some()
            && !(self.has_test_rows() && is_broken().unwrap_or(false))
    }

    /// Gives a network what a fit found, in place of any earlier rule.
    pub fn replace_findings(&self, findings: &Findings<'_>) -> Result<Self> {
        if self.is_probe() {
            return Err(self.probe_has_no("rule but that of its fit"));
        }
        findings.write(&self.path)?;
        Self::open(&self.path)
    }

    /// The files that can't be made again, which its report can.
    pub(crate) fn irreplaceable_files(folder: &Path) -> Vec<PathBuf> {
        let Ok(Some(contents)) = Contents::current(folder) else {
            return Vec::new();
        };
        let files = contents.files.into_iter();
        let files = files.filter(|(name, _)| name != REPORT);
        files.map(|(_, file)| file.path).collect()
    }

    fn file(&self, name: &str) -> Result<&OpenFile> {
        self.contents.files.get(name).ok_or_else(|| Error::Missing {
            path: self.path.join(name),
        })
    }
}

/// The weights.
impl RunFolder {
    /// The trained network, on the CPU.
    pub fn network(&self) -> Result<Network> {
        self.network_on(&Device::Cpu)
    }

    /// The trained network, on `device`.
    pub fn network_on(&self, device: &Device) -> Result<Network> {
        self.load_network(&self.settings("single network")?, MODEL, device)
    }

    fn load_network(
        &self,
        settings: &NetworkSettings,
        name: &str,
        device: &Device,
    ) -> Result<Network> {
        let channels = self.preprocessing().normalization.mean.len();
        let spec = settings.spec(self.class_names().len(), channels)?;
        let file = self.file(name)?;
        let weights = TensorFile::of(file)?.tensors()?;
        Network::from_tensors(&spec, &weights, device).map_err(Error::weights(&file.path))
    }

    /// None for a network, or for a probe that takes features.
    pub(crate) fn backbones(&self) -> &[BackboneRecord] {
        match &self.manifest().model {
            Model::Probe(probe) => &probe.backbones,
            Model::Network(_) => &[],
        }
    }

    pub(crate) fn load_probe(
        &self,
        record: &ProbeRecord,
        device: &Device,
    ) -> Result<(Vec<Backbone>, Probe)> {
        let mut backbones = Vec::new();
        for (place, backbone) in record.backbones.iter().enumerate() {
            let file = self.file(&backbone_name(place))?;
            let (tensors, crc32) = read_in_pieces(file)?;
            if crc32 != backbone.crc32 {
                return Err(Error::damaged(&file.path)(
                    "its checksum does not match; copy it again, or fit again",
                ));
            }
            backbones.push(backbone::load(
                tensors,
                &file.path,
                device,
                backbone.precision,
            )?);
        }
        if let Some(tuned) = &record.tuned {
            backbones.push(self.load_network(tuned, TUNED, device)?.into());
        }
        let file = self.file(MODEL)?;
        let weights = TensorFile::of(file)?;
        if record
            .weights_crc32
            .is_some_and(|crc32| crc32 != weights.crc32())
        {
            return Err(of_another_fit(file));
        }
        let weights = weights.tensors()?;
        let probe = Probe::load(&weights).map_err(Error::weights(&file.path))?;
        let features: usize = backbones.iter().map(Backbone::features).sum();
        let takes_them = backbones.is_empty() || features == probe.features();
        if !takes_them || probe.classes() != self.class_names().len() {
            return Err(Error::weights(&file.path)(
                "it is for other classes or backbones",
            ));
        }
        Ok((backbones, probe))
    }

    /// Reads the weights and every stored array, to find damage.
    pub fn verify(&self) -> Result<()> {
        TensorFile::of(self.file(MODEL)?)?;
        self.test_predictions()?;
        self.validation_predictions()?;
        Ok(())
    }
}

/// The stored rows.
impl RunFolder {
    /// Single-shot predictions on the test rows.
    pub fn test_predictions(&self) -> Result<Predictions> {
        self.predictions(Split::Test)
    }

    /// Single-shot predictions on the validation rows, if any were held out.
    pub fn validation_predictions(&self) -> Result<Option<Predictions>> {
        if self.manifest().data.val_rows == 0 {
            return Ok(None);
        }
        self.predictions(Split::Validation).map(Some)
    }

    pub(crate) fn predictions(&self, split: Split) -> Result<Predictions> {
        let logits = self.logits(split)?;
        let labels = self.labels(split)?;
        if !self.is_probe() {
            return self.labelled(logits, &labels, &[]);
        }
        let rows = self.rows_file()?.into_rows(split);
        let predictions = self.labelled(logits, &labels, &rows.distances)?;
        if rows.clumps.is_empty() {
            return Ok(predictions);
        }
        let clumped = predictions.with_clumps(&rows.clumps);
        clumped.map_err(Error::damaged(&self.path))
    }

    pub(crate) fn logits(&self, split: Split) -> Result<Vec<f32>> {
        let [name, _] = arrays::names(split)?;
        let rows = self.stored_rows(split)?;
        let file = self.file(name)?;
        let logits = arrays::read_logits(file, rows, self.class_names().len())?;
        match self.stored_fingerprint() {
            Some(stored) if split == Split::Test && stored != fingerprint_of(&logits) => {
                Err(of_another_fit(file))
            }
            _ => Ok(logits),
        }
    }

    pub(crate) fn labels(&self, split: Split) -> Result<Vec<i64>> {
        let [_, name] = arrays::names(split)?;
        let rows = self.stored_rows(split)?;
        arrays::read_labels(self.file(name)?, rows)
    }

    fn stored_rows(&self, split: Split) -> Result<usize> {
        let data = &self.manifest().data;
        match split {
            Split::Test => Ok(data.test_rows),
            _ if data.val_rows == 0 => Err(self.no_validation()),
            _ => Ok(data.val_rows),
        }
    }

    pub(crate) fn no_validation(&self) -> Error {
        Error::NoRows {
            folder: self.path.clone(),
            what: "validation rows",
            advice: "train with --val-fraction 0.1",
        }
    }

    /// Predictions of this run's classes. Only a probe has `distances`.
    pub(crate) fn labelled<L: Copy + TryInto<i64>>(
        &self,
        logits: Vec<f32>,
        labels: &[L],
        distances: &[f32],
    ) -> Result<Predictions> {
        let names = self.class_names();
        let mut predictions = Predictions::from_logits(logits, names.len(), labels)
            .and_then(|predictions| predictions.with_class_names(names.to_vec()));
        if self.is_probe() {
            predictions = predictions.and_then(|rows| rows.with_distances(distances));
        }
        let predictions = predictions.map_err(Error::damaged(&self.path))?;
        Ok(predictions.with_other_class(self.other_class()))
    }

    fn rows_file(&self) -> Result<RowsFile> {
        RowsFile::read(self.file(ROWS)?)
    }

    /// The files or other names that a probe has stored for its validation or test rows.
    pub(crate) fn row_names(&self, split: Split) -> Result<RowNames> {
        let file = self.rows_file()?;
        let folder = file.photo_folder.as_ref();
        let folder = folder.map(|folder| from_working_folder(&self.path, folder));
        Ok(RowNames {
            folder: folder.unwrap_or_default(),
            names: file.into_rows(split).names,
        })
    }

    /// The contents of a probe's photos, if they were stored.
    pub(crate) fn stored_contents(&self) -> Option<OwnPhotos> {
        self.rows_file().ok()?.contents
    }

    /// Where its folder or table of images was.
    pub(crate) fn data_path(&self) -> Option<PathBuf> {
        match self.rows_file().ok().and_then(|file| file.photos) {
            Some(stored) => Some(self.path.join(stored)),
            None => self.data_name().map(PathBuf::from),
        }
    }

    fn stored_fingerprint(&self) -> Option<&str> {
        match &self.manifest().model {
            Model::Network(_) => None,
            Model::Probe(probe) => probe.logits_fingerprint.as_deref(),
        }
    }

    /// What tells these runs from any others, wherever they are kept: a digest of their test logits.
    pub(crate) fn logits_fingerprint(runs: &[Self]) -> Option<String> {
        if let [run] = runs
            && let Some(stored) = run.stored_fingerprint()
        {
            return Some(stored.to_owned());
        }
        let mut logits = Vec::new();
        for run in runs {
            logits.extend(run.logits(Split::Test).ok()?);
        }
        Some(fingerprint_of(&logits))
    }
}

fn of_another_fit(file: &OpenFile) -> Error {
    Error::damaged(&file.path)(format!(
        "it is of another fit than the {MANIFEST} beside it; copy the whole folder again, hidden files too"
    ))
}

pub(super) fn fingerprint_of(logits: &[f32]) -> String {
    fingerprint(logits.iter().map(|logit| logit.to_bits().into()))
}
