//! With the feature `cudnn`, compiles our GPU kernels to PTX. Otherwise it does nothing.

use std::env;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

const SOURCE: &str = "src/gpu/kernels.cu";
/// Each file, its type and the oldest GPU that has it. The driver compiles PTX for any later GPU.
const BUILDS: [[&str; 3]; 2] = [
    ["f32.ptx", "-DF32", "compute_75"],
    ["bf16.ptx", "-DBF16", "compute_80"],
];

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CUDNN").is_none() {
        return ExitCode::SUCCESS;
    }
    println!("cargo::rerun-if-changed={SOURCE}");
    println!("cargo::rerun-if-env-changed=NVCC");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let nvcc = nvcc();
    for [file, define, architecture] in BUILDS {
        let status = Command::new(&nvcc)
            .args(["--ptx", "-std=c++17", "-arch", architecture, define, SOURCE])
            .arg("-o")
            .arg(out.join(file))
            .status();
        if !status.as_ref().is_ok_and(|status| status.success()) {
            eprintln!(
                "{} could not compile {SOURCE} ({status:?}); set NVCC to the CUDA compiler",
                nvcc.display()
            );
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

/// `NVCC`, else the first in the search path or a toolkit's usual folder.
fn nvcc() -> PathBuf {
    if let Some(named) = env::var_os("NVCC") {
        return named.into();
    }
    let search_path = env::var_os("PATH").unwrap_or_default();
    let toolkits = env::var_os("CUDA_HOME").into_iter();
    let toolkits = toolkits.chain(["/usr/local/cuda".into()]);
    env::split_paths(&search_path)
        .chain(toolkits.map(|toolkit| PathBuf::from(toolkit).join("bin")))
        .map(|folder| folder.join("nvcc"))
        .find(|nvcc| nvcc.is_file())
        .unwrap_or_else(|| "nvcc".into())
}
