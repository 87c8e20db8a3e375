//! Measurements, saved as each ends so that an interrupted benchmark resumes.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::cases::{Network, Probe};
use crate::files;
use crate::vwci::Vwci;

const FORMAT_VERSION: u32 = 1;

/// What measurements must share to belong in one report.
#[derive(Default, Serialize, Deserialize)]
pub struct Conditions {
    pub cpu: String,
    pub threads: usize,
    pub seconds: f64,
    pub data: String,
    /// A hash of the binary, the kernels forced on it, and the peer's scripts.
    code: u64,
}

impl Conditions {
    /// The conditions of this machine, binary and command line.
    pub fn new(vwci: &Vwci, threads: usize, seconds: f64, data: &str) -> Result<Self> {
        let mut code = DefaultHasher::new();
        fs::read(vwci.path())?.hash(&mut code);
        env::var_os("VWCI_KERNELS").hash(&mut code);
        for script in ["networks.py", "torch_step.py", "serve.py"] {
            files::read(&files::peer_script(script))?.hash(&mut code);
        }
        let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let name = cpuinfo
            .lines()
            .find_map(|line| line.strip_prefix("model name"));
        let name = name.map(|name| name.trim_start_matches([' ', '\t', ':']));
        Ok(Self {
            cpu: name.unwrap_or(env::consts::ARCH).into(),
            threads,
            seconds,
            data: data.to_owned(),
            code: code.finish(),
        })
    }
}

/// What one side printed. Only `vwci bench` gives every field.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Measurement {
    pub images_per_second: f64,
    pub parameters: Option<u64>,
    pub peak_memory_bytes: Option<f64>,
    pub idle_memory_bytes: Option<f64>,
    /// With no block dropped.
    pub flops_per_image: Option<f64>,
    pub kernels: Option<String>,
    /// Seconds in each kind of layer.
    pub profile: Option<BTreeMap<String, f64>>,
}

/// A measurement and what it was of.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub network: Network,
    pub probe: Probe,
    pub steps: usize,
    pub measurement: Measurement,
}

/// Everything measured under one set of conditions.
#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    #[serde(skip)]
    path: PathBuf,
    version: u32,
    pub conditions: Conditions,
    pub pytorch: Option<String>,
    /// GFLOP/s of a pure FMA loop in each round, on all threads and on one.
    pub peaks: Vec<[f64; 2]>,
    /// In the order taken, so a probe's n-th record is from its n-th round.
    pub records: Vec<Record>,
}

impl Journal {
    /// Reads or starts the file for `conditions`. Other conditions have other files.
    pub fn open(folder: &Path, conditions: Conditions, fresh: bool) -> Result<Self> {
        let mut name = DefaultHasher::new();
        (FORMAT_VERSION, serde_json::to_string(&conditions)?).hash(&mut name);
        let path = folder.join(format!("measurements-{:016x}.json", name.finish()));
        if fresh || !path.exists() {
            return Ok(Self {
                path,
                version: FORMAT_VERSION,
                conditions,
                ..Self::default()
            });
        }
        let saved = serde_json::from_str(&files::read(&path)?)
            .with_context(|| format!("{} is damaged; --fresh starts again", path.display()))?;
        eprintln!("Resuming from {}; --fresh starts again", path.display());
        Ok(Self { path, ..saved })
    }

    /// Refuses to mix two versions of PyTorch in one report.
    pub fn expect_pytorch(&mut self, version: &str) -> Result<()> {
        let earlier = self.pytorch.get_or_insert_with(|| version.into());
        ensure!(
            earlier == version,
            "the saved measurements are of PyTorch {earlier}, not {version}: use --fresh or another --out"
        );
        Ok(())
    }

    /// A probe's records, round by round.
    pub fn rounds(&self, network: &Network, probe: Probe) -> Vec<&Record> {
        let matches = |record: &&Record| record.network == *network && record.probe == probe;
        self.records.iter().filter(matches).collect()
    }

    /// Writes the file.
    pub fn save(&self) -> Result<()> {
        files::write(&self.path, &serde_json::to_string_pretty(self)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_conditions_resume() {
        let folder = tempfile::tempdir().unwrap();
        let open = |code, fresh| {
            let conditions = Conditions {
                code,
                ..Conditions::default()
            };
            Journal::open(folder.path(), conditions, fresh).unwrap()
        };
        let mut journal = open(1, false);
        journal.expect_pytorch("2.0").unwrap();
        journal.peaks.push([200.0, 100.0]);
        journal.save().unwrap();

        assert_eq!(open(1, false).peaks, [[200.0, 100.0]]);
        assert!(open(1, false).expect_pytorch("2.1").is_err());
        assert!(open(2, false).peaks.is_empty());
        assert!(open(1, true).peaks.is_empty());
    }
}
