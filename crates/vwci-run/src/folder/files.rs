//! The files of a run folder: their names and versions, and how one is read and saved.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use vwci_eval::RunMetrics;

use crate::{Error, Result};

/// Says what the run is.
pub const MANIFEST: &str = "run.toml";
/// The weights of the network or the probe.
pub const MODEL: &str = "model.safetensors";
/// The state of an unfinished training.
pub const CHECKPOINT: &str = "checkpoint.safetensors";
/// The figures of each epoch.
pub const HISTORY: &str = "history.csv";
/// The final figures. A training writes them last, so they mark it as finished.
pub const METRICS: &str = "metrics.json";
/// The photos that a training began with.
pub const PHOTO_LIST: &str = "run-photos.json";
/// The names and distances of a probe's rows.
pub(super) const ROWS: &str = "run-fit.json";
/// The rule that goes with the run unasked.
pub(super) const RULE: &str = "run-rule.json";
pub(super) const REPORT: &str = "report.html";
/// The labels that look wrong to a fit.
pub(super) const DOUBTS: &str = "doubtful-labels.csv";
/// The fine-tuned network that a probe of format 1 may have.
pub(super) const TUNED: &str = "tuned.safetensors";
/// Each has the logits' file and the labels'.
pub(super) const TEST: [&str; 2] = ["test-logits.npy", "test-labels.npy"];
pub(super) const VALIDATION: [&str; 2] = ["val-logits.npy", "val-labels.npy"];

/// What every kind of run may write beside its manifest.
pub(super) const COMMON: [&str; 7] = [
    MODEL,
    METRICS,
    REPORT,
    TEST[0],
    TEST[1],
    VALIDATION[0],
    VALIDATION[1],
];
/// What a training may add to those, once it has begun.
pub(super) const OF_TRAINING: [&str; 4] = [CHECKPOINT, HISTORY, RULE, DOUBTS];

const METRICS_FORMAT: u64 = 1;

pub(super) fn backbone_name(place: usize) -> String {
    format!("backbone-{}.safetensors", place + 1)
}

/// The one key that every version of a file has.
#[derive(Deserialize)]
pub(super) struct Version {
    pub format: u64,
}

impl Version {
    pub fn check(&self, path: &Path, supported: u64) -> Result<()> {
        match self.format {
            0 => Err(Error::damaged(path)("there is no format 0")),
            found if found <= supported => Ok(()),
            found => Err(Error::NewerFormat {
                path: path.into(),
                found,
                supported,
            }),
        }
    }
}

/// A file that stays the same while it is held, even if another takes its name.
#[derive(Debug)]
pub(super) struct OpenFile {
    pub path: PathBuf,
    file: Mutex<File>,
}

impl OpenFile {
    pub fn new(path: PathBuf, file: File) -> Self {
        let file = Mutex::new(file);
        Self { path, file }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io("read", path))?;
        Ok(Self::new(path.into(), file))
    }

    /// Gives `read` the file at its start, and its length.
    pub fn read<T>(&self, read: impl FnOnce(&File, u64) -> io::Result<T>) -> Result<T> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.rewind()
            .and_then(|()| read(&file, file.metadata()?.len()))
            .map_err(Error::io("read", &self.path))
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read(|mut file, _| file.read_to_end(&mut bytes))?;
        Ok(bytes)
    }

    pub fn text(&self) -> Result<String> {
        String::from_utf8(self.bytes()?).map_err(Error::damaged(&self.path))
    }

    /// Checks the version first, since a later format may have any other shape.
    pub fn json<T: DeserializeOwned>(&self, supported: u64) -> Result<T> {
        let bytes = self.bytes()?;
        let version: Version =
            serde_json::from_slice(&bytes).map_err(Error::damaged(&self.path))?;
        version.check(&self.path, supported)?;
        serde_json::from_slice(&bytes).map_err(Error::damaged(&self.path))
    }
}

/// Refuses to start a training where it would replace someone's file.
pub fn check_vacant(folder: &Path) -> Result<()> {
    check_absent(folder, COMMON.into_iter().chain(OF_TRAINING).chain([ROWS]))
}

pub(super) fn check_absent(
    folder: &Path,
    names: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    for name in names {
        let path = folder.join(name);
        if path.symlink_metadata().is_ok() {
            return Err(Error::Occupied { path });
        }
    }
    Ok(())
}

/// A crash leaves either the old file or the new one.
pub fn write_atomically(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    vwci_files::save_bytes(&path, contents).map_err(Error::io("write", path.as_ref()))
}

/// Writes [`METRICS`].
pub fn write_metrics(folder: &Path, metrics: &RunMetrics) -> Result<()> {
    #[derive(Serialize)]
    struct Versioned<'a> {
        format: u64,
        #[serde(flatten)]
        metrics: &'a RunMetrics,
    }
    let path = folder.join(METRICS);
    let json = serde_json::to_string_pretty(&Versioned {
        format: METRICS_FORMAT,
        metrics,
    });
    write_atomically(&path, json.map_err(Error::unwritable(&path))? + "\n")
}

pub(super) fn read_metrics(file: &OpenFile) -> Result<RunMetrics> {
    file.json(METRICS_FORMAT)
}

/// Puts the line at which TOML failed to parse before the problem.
pub fn locate(text: &str, error: &toml::de::Error, problem: &str) -> String {
    let problem = problem.trim().replace('\n', "; ");
    let Some(before) = error.span().and_then(|span| text.get(..span.start)) else {
        return problem;
    };
    let index = before.matches('\n').count();
    let line = text.lines().nth(index).unwrap_or_default();
    let excerpt: String = line
        .trim_start_matches('\u{feff}')
        .trim()
        .chars()
        .take(60)
        .collect();
    format!("line {} (`{excerpt}`): {problem}", index + 1)
}
