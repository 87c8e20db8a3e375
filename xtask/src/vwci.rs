//! The `vwci` binary.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::process;

/// A built binary, with the options that every call to it gets.
#[derive(Clone)]
pub struct Vwci {
    path: PathBuf,
    options: Vec<OsString>,
}

/// Part of what `vwci doctor` prints.
#[derive(Deserialize)]
pub struct Hardware {
    pub cpu_bf16: bool,
    pub gpus: Vec<Gpu>,
}

#[derive(Deserialize)]
pub struct Gpu {
    pub name: String,
    capability: String,
}

impl Gpu {
    pub fn has_bf16(&self) -> bool {
        self.capability
            .parse()
            .is_ok_and(|number: f64| number >= 8.0)
    }
}

impl Vwci {
    /// Builds the release binary, unless `VWCI_BIN` names another.
    pub fn build() -> Result<Self> {
        Self::build_with(None)
    }

    /// Like [`Vwci::build`], with a feature.
    pub fn build_with(feature: Option<&str>) -> Result<Self> {
        let path = match env::var_os("VWCI_BIN").filter(|path| !path.is_empty()) {
            Some(path) => std::path::absolute(path)?,
            None => build_release(feature)?,
        };
        ensure!(path.is_file(), "VWCI_BIN: {} is not a file", path.display());
        Ok(Self {
            path,
            options: Vec::new(),
        })
    }

    /// Gives every command `flag value`, if there is a value.
    pub fn option(mut self, flag: &str, value: Option<impl Into<OsString>>) -> Self {
        if let Some(value) = value {
            self.options.extend([flag.into(), value.into()]);
        }
        self
    }

    /// Switches to a copy of the binary, made in `folder`.
    pub fn copy_into(self, folder: &Path) -> Result<Self> {
        let path = folder.join(self.path.file_name().unwrap_or_default());
        std::fs::copy(&self.path, &path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, ..self })
    }

    /// Where the binary is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What it can compute on.
    pub fn hardware(&self) -> Result<Hardware> {
        process::json(self.command("doctor").arg("--list"))
    }

    /// Refuses a named data set of which only a part is here.
    pub fn check_whole(&self, name: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct DataSet {
            name: String,
            path: Option<String>,
            only: Option<String>,
        }
        #[derive(Deserialize)]
        struct List {
            datasets: Vec<DataSet>,
        }

        let list: List = process::json(self.command("data").arg("list"))?;
        for set in list.datasets.into_iter().filter(|set| set.name == name) {
            if let (Some(path), Some(part)) = (set.path, set.only) {
                bail!(
                    "these runs take all of {name}, but {path} holds only {part}; move it away and run \
                     `cargo xtask download {name}`, or choose other runs with --only"
                );
            }
        }
        Ok(())
    }

    /// `vwci SUBCOMMAND`, ready for more arguments.
    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.path);
        command.arg(subcommand).args(&self.options);
        command
    }
}

fn build_release(feature: Option<&str>) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Message {
        executable: Option<PathBuf>,
    }

    let messages = process::output(
        process::in_workspace(env::var_os("CARGO").unwrap_or("cargo".into()))
            // No `--package`: it would change the features, and rebuild what `cargo run` built.
            .args(["build", "--release"])
            .args(feature.map(|feature| format!("--features={feature}")))
            // On a GPU, candle's own code runs for every operation.
            .args(feature.map(|_| "--config=profile.release.package.candle-core.opt-level=3"))
            .args(["--bin", "vwci", "--message-format=json-render-diagnostics"])
            .stderr(Stdio::inherit()),
    )?;
    messages
        .lines()
        .find_map(|line| serde_json::from_str::<Message>(line).ok()?.executable)
        .context("cargo built no `vwci` binary")
}
