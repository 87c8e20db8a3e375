//! The `vwci` binary.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::process;

/// A built binary, with the options that every call to it gets.
#[derive(Clone)]
pub struct Vwci {
    path: PathBuf,
    options: Vec<OsString>,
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

    /// The names of the GPUs that it can see.
    pub fn gpus(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Gpu {
            name: String,
        }
        #[derive(Deserialize)]
        struct Report {
            gpus: Vec<Gpu>,
        }

        let report: Report = process::json(self.command("doctor").arg("--list"))?;
        Ok(report.gpus.into_iter().map(|gpu| gpu.name).collect())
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
