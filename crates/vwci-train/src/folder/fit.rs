//! What a run that `vwci fit` made has besides: backbones, a probe, and each row's file and distance.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use candle_core::Device;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use vwci_data::Normalization;
use vwci_metrics::{DEFAULT_BINS, Predictions};
use vwci_models::{Backbone, Pretrained, Probe};

use super::files::{
    FIT, FORMAT, METRICS, MODEL, REPORT, RULE, Split, Version, check_vacant, write_atomically,
};
use super::lock::Lock;
use super::manifest::{DataStamp, Manifest};
use super::tensors::{self, Snapshot};
use crate::{BackboneFile, Error, Metrics, Preprocessing, Recipe, Result, RunFolder};

const TUNED: &str = "tuned.safetensors";

/// `run-fit.json`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct FitRecord {
    format: u64,
    /// None, if the run takes features.
    pub backbones: Vec<BackboneFile>,
    /// Whether the network of the run's recipe follows them.
    pub is_tuned: bool,
    /// The headings of the features, if they came from a table.
    pub headings: Option<Vec<String>>,
    held_out: RowRecord,
    test: Option<RowRecord>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RowRecord {
    pub names: Vec<String>,
    pub distances: Vec<f32>,
}

impl FitRecord {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FIT);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(Error::io("read", &path))?,
        };
        serde_json::from_slice::<Version>(&bytes)
            .map_err(Error::damaged(&path))?
            .check(&path)?;
        let mut record: Self = serde_json::from_slice(&bytes).map_err(Error::damaged(&path))?;
        for (place, backbone) in record.backbones.iter_mut().enumerate() {
            backbone.path = folder.join(backbone_name(place));
        }
        Ok(Some(record))
    }

    fn optional_files(&self) -> Vec<String> {
        let backbones = (0..self.backbones.len()).map(backbone_name);
        backbones
            .chain(self.is_tuned.then(|| TUNED.to_owned()))
            .collect()
    }

    /// Without test rows, the held-out ones stand in for them.
    pub fn rows(&self, split: Split) -> &RowRecord {
        match (split, &self.test) {
            (Split::Test, Some(test)) => test,
            _ => &self.held_out,
        }
    }
}

fn backbone_name(place: usize) -> String {
    format!("backbone-{}.safetensors", place + 1)
}

/// Calibrated predictions on labelled rows.
#[derive(Clone, Debug, Default)]
pub struct PredictedRows {
    /// Row after row.
    pub logits: Vec<f32>,
    /// Each row's class.
    pub labels: Vec<u32>,
    /// Each row's [distance](vwci_models::Neighbours::distances).
    pub distances: Vec<f32>,
    /// Each row's file, or other name.
    pub names: Vec<String>,
}

/// A probe with all that makes it a run folder.
pub struct FittedProbe<'a> {
    /// The classifier on features.
    pub probe: &'a Probe,
    /// Its classes.
    pub class_names: &'a [String],
    /// The folder or table of photos, or `None` for a probe on features that the user brings.
    pub photos: Option<&'a Path>,
    /// The headings of such features, if they have any.
    pub headings: Option<Vec<String>>,
    /// The 16-bit values that become 0 and 255.
    pub levels: Option<[u16; 2]>,
    /// What makes the features, in order.
    pub backbones: &'a [BackboneFile],
    /// A network whose logits are the last features.
    pub tuned: Option<&'a RunFolder>,
    /// Predictions by heads that were fitted without the row.
    pub held_out: &'a PredictedRows,
    /// The probe's predictions on any test rows.
    pub test: Option<&'a PredictedRows>,
    /// The number of rows that it was fitted on.
    pub train_rows: usize,
    /// The time that the fit took.
    pub seconds: f64,
}

impl Preprocessing {
    /// How a picture is prepared for a backbone.
    pub fn of_backbones(levels: Option<[u16; 2]>) -> Self {
        Self {
            height: BackboneFile::SIDE,
            width: BackboneFile::SIDE,
            crop_fraction: Some(1.0),
            source_size: None,
            levels,
            normalization: Normalization::new(Pretrained::MEAN.into(), Pretrained::SD.into()),
        }
    }
}

/// A folder that is held for a fit: a new one, or one with an earlier fit, which stays whole until
/// the new one is saved.
pub struct FitFolder<'a> {
    path: &'a Path,
    /// The files of the earlier fit that a new one may lack.
    optional: Vec<String>,
    lock: Lock,
}

impl<'a> FitFolder<'a> {
    /// Creates and locks the folder. It refuses one with a run from `vwci train`, or with files that
    /// a run would replace.
    pub fn claim(path: &'a Path) -> Result<Self> {
        if !path.join(FIT).exists() {
            if Manifest::read(path)?.is_some() {
                return Err(Error::setting(
                    "out",
                    &path,
                    "a folder that holds no run of `vwci train`",
                ));
            }
            check_vacant(path)?;
        }
        let lock = Lock::acquire(path)?;
        let earlier = FitRecord::read(path)?;
        Ok(Self {
            path,
            optional: earlier.map(|fit| fit.optional_files()).unwrap_or_default(),
            lock,
        })
    }

    /// Writes the run. `complete` may add to the folder before it counts as finished.
    pub(crate) fn write(
        self,
        fit: &FittedProbe<'_>,
        complete: impl FnOnce(&RunFolder) -> Result<()>,
    ) -> Result<RunFolder> {
        let (folder, test) = (self.path, fit.test.unwrap_or(fit.held_out));
        let rows = |rows: &PredictedRows| RowRecord {
            names: rows.names.clone(),
            distances: rows.distances.clone(),
        };
        let record = FitRecord {
            format: FORMAT,
            backbones: fit.backbones.to_vec(),
            is_tuned: fit.tuned.is_some(),
            headings: fit.headings.clone(),
            held_out: rows(fit.held_out),
            test: fit.test.map(rows),
        };
        let summary = |rows: &PredictedRows| {
            Predictions::from_logits(rows.logits.clone(), fit.class_names.len(), &rows.labels)?
                .summary(DEFAULT_BINS)
        };
        let train_rows = fit.train_rows;
        let metrics = Metrics {
            test: summary(test)?,
            validation: Some(summary(fit.held_out)?),
            folded_temperature: None,
            parameters: (fit.probe.features() + 1) * fit.probe.classes(),
            seconds: fit.seconds,
            images_per_second: train_rows as f64 / fit.seconds,
        };
        let manifest = Manifest {
            format: FORMAT,
            written_by: concat!("vwci ", env!("CARGO_PKG_VERSION")).to_owned(),
            class_names: fit.class_names.to_vec(),
            recipe: Recipe {
                data: fit.photos.map(|photos| photos.display().to_string()),
                ..fit
                    .tuned
                    .map(|run| run.recipe().clone())
                    .unwrap_or_default()
            },
            preprocessing: Preprocessing::of_backbones(fit.levels),
            data: DataStamp {
                train_rows,
                val_rows: fit.held_out.labels.len(),
                test_rows: test.labels.len(),
                crc32: crc32fast::hash(test.names.join("\n").as_bytes()),
            },
        };

        let optional = record.optional_files();
        for name in &optional {
            let path = folder.join(name);
            if path.exists() && !self.optional.contains(name) {
                return Err(Error::Occupied { path });
            }
        }
        for name in [METRICS, RULE, REPORT] {
            let _ = fs::remove_file(folder.join(name));
        }
        write_atomically(
            folder.join(FIT),
            serde_json::to_vec(&record).map_err(Error::unwritable(folder))?,
        )?;
        manifest.write(folder)?;
        let sources = fit
            .backbones
            .iter()
            .map(|backbone| backbone.path.clone())
            .enumerate();
        let copies = sources.map(|(place, source)| (source, backbone_name(place)));
        for (source, name) in
            copies.chain(fit.tuned.map(|run| (run.path().join(MODEL), TUNED.into())))
        {
            let target = folder.join(name);
            let copy =
                |out: &mut dyn io::Write| io::copy(&mut fs::File::open(&source)?, out).map(drop);
            vwci_files::save(&target, copy).map_err(Error::io("write", &target))?;
        }
        for name in self.optional.iter().filter(|name| !optional.contains(name)) {
            let _ = fs::remove_file(folder.join(name));
        }
        Snapshot::of(fit.probe.tensors()?)?.write(&folder.join(MODEL), &())?;
        for (split, rows) in [(Split::Validation, fit.held_out), (Split::Test, test)] {
            split.write(
                folder,
                &rows.logits,
                &Vec::from_iter(rows.labels.iter().map(|&label| label.into())),
            )?;
        }
        let run = RunFolder {
            path: folder.into(),
            manifest,
            metrics,
            fit: FitRecord::read(folder)?.map(Arc::new),
        };
        complete(&run)?;
        run.metrics.write(folder)?;
        self.lock.remove();
        Ok(run)
    }
}

impl RunFolder {
    /// Whether `vwci fit` made it, so that it is a probe on features and has no [network](Self::network).
    pub fn is_probe(&self) -> bool {
        self.fit.is_some()
    }

    /// Whether it has test rows. A probe may have none, and its held-out predictions then stand in.
    pub fn has_test_rows(&self) -> bool {
        self.fit.as_ref().is_none_or(|fit| fit.test.is_some())
    }

    /// The headings of the features that it was fitted on, if they came from a table.
    pub fn feature_headings(&self) -> Option<&[String]> {
        self.fit.as_ref()?.headings.as_deref()
    }

    /// Refuses a probe, which has no `what`.
    pub(crate) fn check_trained(&self, what: &'static str) -> Result<()> {
        match self.is_probe() {
            true => Err(Error::Fitted {
                folder: self.path().into(),
                what,
            }),
            false => Ok(()),
        }
    }

    pub(crate) fn probe_on(
        &self,
        fit: &FitRecord,
        device: &Device,
    ) -> Result<(Vec<Backbone>, Probe)> {
        let mut backbones = fit
            .backbones
            .iter()
            .map(|file| file.load(device))
            .collect::<Result<Vec<_>>>()?;
        if fit.is_tuned {
            backbones.push(self.network_in(TUNED, device)?.into());
        }
        let path = self.path().join(MODEL);
        let probe =
            Probe::load(&tensors::read::<IgnoredAny>(&path)?.0).map_err(Error::weights(&path))?;
        let features: usize = backbones.iter().map(Backbone::features).sum();
        if probe.classes() != self.class_names().len() || ![0, probe.features()].contains(&features)
        {
            return Err(Error::weights(&path)(
                "it is for other classes or backbones",
            ));
        }
        Ok((backbones, probe))
    }
}
