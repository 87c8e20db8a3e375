//! `cargo xtask gpu-bundle`: the binary and the script that proves it, for a machine with a GPU but
//! no Rust and no network.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::vwci::Vwci;
use crate::{files, process};

const MOST_BYTES: usize = 60 << 20;
/// The archive's one folder.
const FOLDER: &str = "vwci-bundle";
/// The script, then the PyTorch peer that it imports.
const SCRIPTS: [&str; 3] = [
    "xtask/gpu/check.py",
    "xtask/peer/torch_step.py",
    "xtask/peer/networks.py",
];

/// The command line of `gpu-bundle`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Pack a build without CUDA, on which the script checks the CPU
    #[arg(long)]
    cpu: bool,
    /// The archive [default: target/vwci-gpu.tar.gz, or target/vwci-cpu.tar.gz]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Then unpack it and run the script, with this Python
    #[arg(long, value_name = "PYTHON")]
    run_with: Option<PathBuf>,
}

/// Builds, packs and checks the size.
pub fn run(arguments: &Arguments) -> Result<()> {
    let (kind, features) = match arguments.cpu {
        true => ("cpu", None),
        false => ("gpu", Some("cudnn")),
    };
    let vwci = Vwci::build_with(features)?;
    let archive = pack(vwci.path(), arguments.cpu, MOST_BYTES)?;
    let default_out = || files::root().join(format!("target/vwci-{kind}.tar.gz"));
    let out = arguments.out.clone().unwrap_or_else(default_out);
    files::write(&out, &archive)?;
    println!(
        "{}: {:.1} MiB. Unpack it and run `python3 {FOLDER}/check.py`.",
        out.display(),
        mebibytes(archive.len())
    );
    if let Some(python) = &arguments.run_with {
        let scratch = tempfile::tempdir()?;
        tar::Archive::new(GzDecoder::new(File::open(&out)?)).unpack(&scratch)?;
        let mut script = Command::new(python);
        script.arg(scratch.path().join(FOLDER).join("check.py"));
        process::run(script.arg("--out").arg(out.with_added_extension("json")))?;
    }
    Ok(())
}

fn pack(binary: &Path, cpu: bool, most_bytes: usize) -> Result<Vec<u8>> {
    // A CUDA build doesn't start without a driver, so it can't be asked what it is.
    const CUDNN: &[u8] = b"libcudnn.so";
    let bytes = fs::read(binary).with_context(|| format!("cannot read {}", binary.display()))?;
    let has_cudnn = bytes.windows(CUDNN.len()).any(|name| name == CUDNN);
    ensure!(
        has_cudnn != cpu,
        "{} was built {} the feature cudnn; {} --cpu",
        binary.display(),
        if has_cudnn { "with" } else { "without" },
        if has_cudnn { "leave out" } else { "add" },
    );

    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.append_path_with_name(binary, Path::new(FOLDER).join("vwci"))?;
    for script in SCRIPTS.map(|script| files::root().join(script)) {
        let name = Path::new(FOLDER).join(script.file_name().unwrap_or_default());
        (archive.append_path_with_name(&script, name))
            .with_context(|| format!("cannot read {}", script.display()))?;
    }
    let archive = archive.into_inner()?.finish()?;
    ensure!(
        archive.len() < most_bytes,
        "the bundle would be {:.1} MiB, and must be under {:.0} MiB",
        mebibytes(archive.len()),
        mebibytes(most_bytes)
    );
    Ok(archive)
}

fn mebibytes(bytes: usize) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_holds_the_right_binary_and_the_scripts_within_its_limit() {
        let binary = tempfile::NamedTempFile::new().unwrap();
        fs::write(&binary, b"\0libcudnn.so.9\0").unwrap();
        let archive = pack(binary.path(), false, MOST_BYTES).unwrap();
        let mut entries = tar::Archive::new(GzDecoder::new(&archive[..]));
        let names = entries
            .entries()
            .unwrap()
            .map(|entry| entry.unwrap().path().unwrap().into_owned());
        let expected = ["vwci", "check.py", "torch_step.py", "networks.py"];
        assert!(names.eq(expected.map(|name| Path::new(FOLDER).join(name))));

        let refusal = |cpu, limit| pack(binary.path(), cpu, limit).unwrap_err().to_string();
        assert!(refusal(true, MOST_BYTES).contains("leave out --cpu"));
        assert!(refusal(false, archive.len()).contains("must be under"));
    }
}
