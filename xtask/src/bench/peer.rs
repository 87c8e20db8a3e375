//! PyTorch's side: `xtask/peer/serve.py`, started once and asked for one timing at a time.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::journal::Measurement;
use crate::{files, process};

/// The first line that the script prints.
#[derive(Default, Deserialize)]
pub struct About {
    /// PyTorch's version.
    pub version: String,
    /// Whether the CPU has bf16 instructions.
    pub bf16: bool,
}

/// The running script.
pub struct Peer {
    child: Child,
    replies: BufReader<ChildStdout>,
    about: About,
}

impl Peer {
    /// Starts the script with `python`, or else in a virtual environment that is set up on first use.
    pub fn start(python: Option<&Path>) -> Result<Self> {
        let python = python.map_or_else(virtual_environment, |path| Ok(path.into()))?;
        let mut child = Command::new(&python)
            .arg(files::peer_script("serve.py"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {}", python.display()))?;
        let mut peer = Self {
            replies: BufReader::new(child.stdout.take().expect("stdout is piped")),
            child,
            about: About::default(),
        };
        peer.about = peer.reply().with_context(|| {
            format!(
                "{} needs the packages in xtask/peer/requirements.txt",
                python.display()
            )
        })?;
        Ok(peer)
    }

    /// What the script said of PyTorch and the CPU.
    pub fn about(&self) -> &About {
        &self.about
    }

    /// Sends a request, in the form that the script describes, and waits for the timing.
    pub fn measure(&mut self, request: &serde_json::Value) -> Result<Measurement> {
        let requests = self.child.stdin.as_mut().expect("stdin is piped");
        writeln!(requests, "{request}")?;
        self.reply()
    }

    fn reply<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        ensure!(self.replies.read_line(&mut line)? > 0, "Python stopped");
        serde_json::from_str(&line).with_context(|| format!("Python printed {:?}", line.trim()))
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Waiting closes the script's input, which ends it.
        self.child.wait().ok();
    }
}

/// The Python of `.venv`, with the pinned packages installed.
fn virtual_environment() -> Result<PathBuf> {
    let folder = files::root().join(".venv");
    let (system, python) = if cfg!(windows) {
        ("python", folder.join("Scripts/python.exe"))
    } else {
        ("python3", folder.join("bin/python"))
    };
    let requirements = files::peer_script("requirements.txt");
    let wanted = files::read(&requirements)?;
    let installed = folder.join("peer-requirements.txt");
    if !python.exists() || !fs::read_to_string(&installed).is_ok_and(|text| text == wanted) {
        eprintln!(
            "Installing PyTorch into {} (several GB); --python avoids this",
            folder.display()
        );
        // Standard output is for the report.
        let run = |command: &mut Command| {
            process::output(command.stdout(std::io::stderr()).stderr(Stdio::inherit()))
        };
        run(Command::new(system).args(["-m", "venv"]).arg(&folder))?;
        run(Command::new(&python)
            .args(["-m", "pip", "install", "-r"])
            .arg(requirements))?;
        files::write(&installed, &wanted)?;
    }
    Ok(python)
}
