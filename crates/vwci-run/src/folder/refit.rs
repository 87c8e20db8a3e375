//! Saving a probe, in place of any earlier one.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use vwci_data::Split;
use vwci_eval::RunMetrics;
use vwci_metrics::{DEFAULT_BINS, Predictions, Summary};
use vwci_models::Probe;

use super::arrays::write_predictions;
use super::backbone::BackboneFile;
use super::current::{self, Contents, DRAFT, unless_absent};
use super::files::{MODEL, backbone_name, check_absent, write_metrics};
use super::findings::Findings;
use super::lock::Lock;
use super::manifest::{DataStamp, Manifest, Model, ProbeRecord, probe_files};
use super::own_photos::OwnPhotos;
use super::preprocessing::Preprocessing;
use super::rows::{Rows, RowsFile};
use super::run::{RunFolder, fingerprint_of};
use super::tensors::{Snapshot, TensorFile};
use crate::{Error, Result};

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
    /// Each row's clump or group, as a number.
    pub clumps: Vec<u32>,
}

impl PredictedRows {
    fn summary(&self, classes: usize) -> Result<Summary> {
        let predictions = Predictions::from_logits(self.logits.clone(), classes, &self.labels)?;
        Ok(predictions.summary(DEFAULT_BINS)?)
    }

    fn record(&self) -> Rows {
        let distinct = self.clumps.iter().collect::<HashSet<_>>().len();
        let mut clumps = self.clumps.clone();
        if !(2..clumps.len()).contains(&distinct) {
            clumps.clear();
        }
        Rows {
            clumps,
            names: self.names.clone(),
            distances: self.distances.clone(),
        }
    }

    fn write(&self, folder: &Path, split: Split) -> Result<()> {
        let labels: Vec<i64> = self.labels.iter().map(|&label| label.into()).collect();
        write_predictions(folder, split, &self.logits, &labels)
    }
}

/// A probe with all that makes it a run.
pub struct FittedProbe<'a> {
    /// The classifier on features.
    pub probe: &'a Probe,
    /// Its classes.
    pub class_names: &'a [String],
    /// The one of them that stands for "none of these".
    pub other: Option<&'a str>,
    /// The folder or table of photos, or `None` for a probe on features that the user brings.
    pub photos: Option<&'a Path>,
    /// The contents of those photos.
    pub contents: Option<&'a OwnPhotos>,
    /// The headings of such features, if they have any.
    pub headings: Option<&'a [String]>,
    /// The 16-bit values that become 0 and 255.
    pub levels: Option<[u16; 2]>,
    /// What makes the features, in order.
    pub backbones: &'a [BackboneFile],
    /// Predictions by heads that were fitted without the row.
    pub held_out: &'a PredictedRows,
    /// The probe's predictions on any test rows.
    pub test: Option<&'a PredictedRows>,
    /// The number of rows that it was fitted on.
    pub train_rows: usize,
    /// The time that the fit took.
    pub seconds: f64,
}

/// A folder that is held for a fit. Any earlier fit in it stays current until [`commit`](Self::commit).
pub struct FitFolder {
    path: PathBuf,
    backbones: usize,
    has_rule: bool,
    _lock: Lock,
}

impl FitFolder {
    /// Creates and locks the folder, for a probe with so many backbones. It refuses one with a run from
    /// `vwci train`, or with someone else's file under a name that the probe needs.
    pub fn claim(path: &Path, backbones: usize, has_rule: bool) -> Result<Self> {
        let folder = Self {
            _lock: Lock::acquire(path)?,
            path: path.to_owned(),
            backbones,
            has_rule,
        };
        current::settle(path)?;
        folder.remove_draft()?;
        folder.check_room()?;
        Ok(folder)
    }

    /// The run that is current, if there is one and it opens.
    pub fn earlier(&self) -> Option<RunFolder> {
        RunFolder::open(&self.path).ok()
    }

    /// Writes the probe aside, and opens it there to be measured.
    pub fn draft(&self, fit: &FittedProbe<'_>) -> Result<RunFolder> {
        let draft = self.path.join(DRAFT);
        fs::create_dir(&draft).map_err(Error::io("create the folder", &draft))?;
        for (place, backbone) in fit.backbones.iter().enumerate() {
            let target = draft.join(backbone_name(place));
            vwci_files::save(&target, |out| backbone.write(out))
                .map_err(Error::io("write", &target))?;
        }
        let weights = draft.join(MODEL);
        Snapshot::of(fit.probe.tensors()?)?.write(&weights, &())?;

        let test = fit.test.unwrap_or(fit.held_out);
        fit.held_out.write(&draft, Split::Validation)?;
        test.write(&draft, Split::Test)?;
        let test_record = fit.test.map(PredictedRows::record);
        let mut rows = RowsFile::new(&self.path, fit.photos, fit.held_out.record(), test_record)?;
        rows.contents = fit.contents.cloned();
        rows.write(&draft)?;

        let classes = fit.class_names.len();
        let metrics = RunMetrics {
            test: test.summary(classes)?,
            validation: Some(fit.held_out.summary(classes)?),
            folded_temperature: None,
            parameters: (fit.probe.features() + 1) * classes,
            seconds: fit.seconds,
            images_per_second: fit.train_rows as f64 / fit.seconds,
        };
        write_metrics(&draft, &metrics)?;

        let record = ProbeRecord {
            photos: fit.photos.map(own_name),
            headings: fit.headings.map(<[_]>::to_vec),
            other: fit.other.map(String::from),
            has_rule: self.has_rule,
            has_doubtful_labels: true,
            has_test_rows: fit.test.is_some(),
            logits_fingerprint: Some(fingerprint_of(&test.logits)),
            backbones: fit.backbones.iter().map(BackboneFile::record).collect(),
            weights_crc32: Some(TensorFile::read(&weights)?.crc32()),
            tuned: None,
        };
        let data = DataStamp {
            train_rows: fit.train_rows,
            val_rows: fit.held_out.labels.len(),
            test_rows: test.labels.len(),
            crc32: crc32fast::hash(bytemuck::cast_slice(&test.labels)),
        };
        let model = <Model>::Probe(Box::new(record));
        let preprocessing = Preprocessing::of_backbones(fit.levels);
        Manifest::new(fit.class_names, model, preprocessing, data).write(&draft)?;
        RunFolder::of(&self.path, Contents::draft(&self.path)?)
    }

    /// Adds the findings to the draft, and makes it current in one step.
    pub fn commit(self, findings: &Findings<'_>) -> Result<RunFolder> {
        findings.write(&self.path.join(DRAFT))?;
        // The user may have put files here during the fit.
        self.check_room()?;
        current::commit(&self.path)?;
        RunFolder::open(&self.path)
    }

    fn check_room(&self) -> Result<()> {
        let earlier = match Manifest::read(&self.path) {
            Err(Error::Damaged { path, problem }) if problem.contains("`format`") => {
                return Err(Error::Occupied { path });
            }
            other => other?,
        };
        let owned = match earlier {
            None => Vec::new(),
            Some(earlier) if matches!(earlier.model, Model::Probe(_)) => earlier.files(),
            Some(_) => {
                let expected = "a folder that holds no run of `vwci train`";
                return Err(Error::setting("out", &self.path, expected));
            }
        };
        let mut needed = probe_files(self.backbones, self.has_rule);
        needed.retain(|name| !owned.contains(name) || self.path.join(name).is_dir());
        check_absent(&self.path, needed)
    }

    fn remove_draft(&self) -> Result<()> {
        let draft = self.path.join(DRAFT);
        unless_absent(fs::remove_dir_all(&draft)).map_err(Error::io("remove", &draft))
    }
}

impl Drop for FitFolder {
    fn drop(&mut self) {
        // The next fit tries again.
        let _ = self.remove_draft();
    }
}

/// The last part of a path, which says nothing of where it is.
fn own_name(path: &Path) -> String {
    let real = path.canonicalize().unwrap_or_default();
    let name = path.file_name().or(real.file_name()).unwrap_or_default();
    name.to_string_lossy().into_owned()
}
