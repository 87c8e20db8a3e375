//! `cargo xtask gpu-bundle`: the binary, and the scripts that prove it and train with it, for a machine
//! with a GPU but no Rust and no network.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::vwci::Vwci;
use crate::{files, process};

/// Each file that is written is smaller.
const MOST_BYTES: usize = 60 << 20;
/// The archives' one folder.
const FOLDER: &str = "vwci-bundle";
/// The scripts, then the PyTorch peer that they import.
const SCRIPTS: [&str; 4] = [
    "xtask/gpu/check.py",
    "xtask/gpu/pairs.py",
    "xtask/peer/torch_step.py",
    "xtask/peer/networks.py",
];

/// What an archive holds: files or folders, each with its name inside.
type Contents = Vec<(PathBuf, PathBuf)>;

/// The command line of `gpu-bundle`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Pack a build without CUDA, on which the script checks the CPU
    #[arg(long)]
    cpu: bool,
    /// The archive [default: target/vwci-gpu.tar.gz, or target/vwci-cpu.tar.gz]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The preset whose runs it trains [default: data/recipes/whole.toml]
    #[arg(long, value_name = "FILE")]
    preset: Option<PathBuf>,
    /// A folder to pack too, in parts, such as cifar-100-binary, a backbone's, or labelled photos named photos; may be repeated
    #[arg(long, value_name = "DIR")]
    data: Vec<PathBuf>,
    /// Then unpack it and run the scripts, with this Python
    #[arg(long, value_name = "PYTHON")]
    run_with: Option<PathBuf>,
}

/// Builds, packs and checks the size.
pub fn run(arguments: &Arguments) -> Result<()> {
    let (kind, features) = if arguments.cpu {
        ("cpu", None)
    } else {
        ("gpu", Some("cudnn"))
    };
    let vwci = Vwci::build_with(features)?;
    check_build(vwci.path(), arguments.cpu)?;
    let root = files::root();
    let preset = arguments
        .preset
        .clone()
        .unwrap_or_else(|| root.join("data/recipes/whole.toml"));
    let mut contents = vec![
        (vwci.path().to_owned(), "vwci".into()),
        (std::env::current_exe()?, "xtask".into()),
        (preset, "preset.toml".into()),
        (root.join("data/published"), "data/published".into()),
    ];
    contents.extend(inside("", SCRIPTS.map(|script| root.join(script)))?);
    let program = pack(&contents)?;
    ensure!(
        program.len() < MOST_BYTES,
        "the bundle would be {:.1} MiB, and must be under {:.0} MiB",
        mebibytes(program.len()),
        mebibytes(MOST_BYTES)
    );
    let default_out = || root.join(format!("target/vwci-{kind}.tar.gz"));
    let out = arguments.out.clone().unwrap_or_else(default_out);
    let mut archives = vec![program];
    if !arguments.data.is_empty() {
        archives.push(pack(&inside("data", arguments.data.clone())?)?);
    }
    let data = archives[1..]
        .iter()
        .flat_map(|data| data.chunks(MOST_BYTES - 1));
    let parts = data
        .enumerate()
        .map(|(number, part)| (out.with_added_extension(format!("data{number:02}")), part));
    for (path, bytes) in [(out.clone(), &archives[0][..])].into_iter().chain(parts) {
        files::write(&path, bytes)?;
        println!("{}: {:.1} MiB", path.display(), mebibytes(bytes.len()));
    }
    println!("Unpack it, and run check.py and then pairs.py in {FOLDER}; see docs/gpu.md.");

    if let Some(python) = &arguments.run_with {
        let scratch = tempfile::tempdir()?;
        for archive in &archives {
            tar::Archive::new(GzDecoder::new(&archive[..])).unpack(&scratch)?;
        }
        for (script, result) in [("check.py", "json"), ("pairs.py", "records")] {
            let mut command = Command::new(python);
            command.arg(scratch.path().join(FOLDER).join(script));
            process::run(command.arg("--out").arg(out.with_added_extension(result)))?;
        }
    }
    Ok(())
}

fn check_build(binary: &Path, cpu: bool) -> Result<()> {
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
    Ok(())
}

/// Each of `paths` under its own name in `folder`.
fn inside(folder: &str, paths: impl IntoIterator<Item = PathBuf>) -> Result<Contents> {
    let named = |path: PathBuf| {
        let name = path
            .file_name()
            .with_context(|| format!("{} has no name", path.display()))?;
        Ok((path.clone(), Path::new(folder).join(name)))
    };
    paths.into_iter().map(named).collect()
}

fn pack(contents: &Contents) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    archive.mode(tar::HeaderMode::Deterministic);
    for (path, name) in contents {
        let name = Path::new(FOLDER).join(name);
        (if path.is_dir() {
            archive.append_dir_all(name, path)
        } else {
            archive.append_path_with_name(path, name)
        })
        .with_context(|| format!("cannot read {}", path.display()))?;
    }
    Ok(archive.into_inner()?.finish()?)
}

fn mebibytes(bytes: usize) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_and_folders_keep_their_names_and_the_build_must_be_the_right_one() {
        let folder = tempfile::tempdir().unwrap();
        let [binary, data] = ["vwci", "set"].map(|name| folder.path().join(name));
        files::write(&binary, b"\0libcudnn.so.9\0").unwrap();
        files::write(&data.join("train.bin"), "rows").unwrap();
        check_build(&binary, false).unwrap();
        assert!(
            check_build(&binary, true)
                .unwrap_err()
                .to_string()
                .contains("leave out --cpu")
        );

        let archive = pack(&inside("data", [binary, data]).unwrap()).unwrap();
        tar::Archive::new(GzDecoder::new(&archive[..]))
            .unpack(&folder)
            .unwrap();
        let unpacked = folder.path().join(FOLDER).join("data");
        assert_eq!(
            files::read(&unpacked.join("set/train.bin")).unwrap(),
            "rows"
        );
        assert!(unpacked.join("vwci").is_file());
    }
}
