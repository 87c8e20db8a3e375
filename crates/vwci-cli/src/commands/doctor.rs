//! `vwci doctor`: what this build and machine can compute on, and whether it computes rightly.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use vwci_kernels::device::{self, Check, Gpu};
use vwci_kernels::{DeviceChoice, Path, Precision};
use vwci_report::Table;

use crate::global::Global;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  vwci doctor
  vwci doctor --device cuda:1 --networks

Each kind of layer is compared with the portable kernels on the CPU: on every GPU, or if there is
none, on the CPU. It exits with 1 if a comparison fails.";

/// TF32 and bf16 came with this compute capability.
const REDUCED_PRECISION: (u32, u32) = (8, 0);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Also compare a whole training step of each of the four networks
    #[arg(long)]
    networks: bool,
    /// Only list the devices
    #[arg(long, conflicts_with = "networks")]
    list: bool,
}

/// Comparisons, each with the name of its device.
type Checks = Vec<(String, Check)>;

pub fn run(args: Args, global: &Global) -> Result<()> {
    let gpus = device::gpus();
    let mut checks = Checks::new();
    if !args.list {
        let chosen = global.device.ordinals()?;
        let chosen: Vec<_> = (gpus.iter().flatten())
            .filter(|gpu| chosen.contains(&gpu.ordinal))
            .collect();
        if chosen.is_empty() {
            check_cpu(args.networks, &mut checks)?;
        }
        for gpu in chosen {
            check_gpu(gpu, args.networks, &mut checks)?;
        }
    }
    let gpus = gpus.as_deref().map_err(ToString::to_string);
    if global.json {
        output::json(&to_json(&gpus, &checks))?;
    } else {
        output::text(describe(&gpus, &checks))?;
    }
    match checks.iter().find(|(_, check)| !check.passed()) {
        Some((device, check)) => bail!("on {device}, {check}"),
        None => Ok(()),
    }
}

fn check_cpu(networks: bool, checks: &mut Checks) -> Result<()> {
    let cpu = DeviceChoice::Cpu.open()?;
    let path = Path::from_env()?;
    let precisions = Precision::all()
        .iter()
        .filter(|&&precision| path.has_precision(precision));
    let mut found: Vec<_> = precisions
        .flat_map(|&precision| device::self_check(&cpu, path, precision))
        .collect();
    if networks {
        // The step that these are compared with is the tuned one.
        found.extend(vwci_train::check_networks(&cpu, Path::Portable));
    }
    checks.extend(found.into_iter().map(|check| (device::name(&cpu), check)));
    Ok(())
}

fn check_gpu(gpu: &Gpu, networks: bool, checks: &mut Checks) -> Result<()> {
    let opened = DeviceChoice::Cuda(Some(gpu.ordinal)).open()?;
    // The portable kernels go first, since a fault in a kernel spoils all later work.
    let mut kinds = vec![(Path::Portable, Precision::F32)];
    if cfg!(feature = "cudnn") {
        let count = if gpu.capability >= REDUCED_PRECISION {
            usize::MAX
        } else {
            1
        };
        let precisions = Precision::all().iter().take(count);
        kinds.extend(precisions.map(|&precision| (Path::Cudnn, precision)));
    }
    for (path, precision) in kinds {
        let mut found = device::self_check(&opened, path, precision);
        if networks && precision == Precision::F32 {
            found.extend(vwci_train::check_networks(&opened, path));
        }
        checks.extend(
            found
                .into_iter()
                .map(|check| (device::name(&opened), check)),
        );
    }
    Ok(())
}

fn features() -> Vec<&'static str> {
    let all = [
        ("cuda", cfg!(any(feature = "cuda", feature = "cudnn"))),
        ("cudnn", cfg!(feature = "cudnn")),
    ];
    (all.into_iter()
        .filter_map(|(name, built)| built.then_some(name)))
    .collect()
}

fn cpu_kernels() -> Vec<String> {
    Path::available().iter().map(Path::to_string).collect()
}

fn cpu_has_bf16() -> bool {
    Path::fastest().has_precision(Precision::Bf16)
}

fn to_json(gpus: &Result<&[Gpu], String>, checks: &Checks) -> Value {
    let gpu = |gpu: &Gpu| {
        json!({
            "device": format!("cuda:{}", gpu.ordinal),
            "name": gpu.name,
            "memory_bytes": gpu.memory_bytes,
            "capability": format!("{}.{}", gpu.capability.0, gpu.capability.1),
        })
    };
    let check = |(device, check): &(String, Check)| {
        json!({
            "device": device,
            "name": check.name,
            "kernels": check.path.to_string(),
            "precision": check.precision.to_string(),
            "error": check.error.as_ref().ok(),
            "failure": check.error.as_ref().err(),
            "tolerance": check.tolerance,
            "passed": check.passed(),
        })
    };
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "features": features(),
        "threads": rayon::current_num_threads(),
        "cpu_kernels": cpu_kernels(),
        "cpu_bf16": cpu_has_bf16(),
        "gpus": Vec::from_iter(gpus.iter().copied().flatten().map(gpu)),
        "gpu_error": gpus.as_ref().err(),
        "checks": Vec::from_iter(checks.iter().map(check)),
    })
}

fn describe(gpus: &Result<&[Gpu], String>, checks: &Checks) -> String {
    let features = Some(features().join(", ")).filter(|names| !names.is_empty());
    let mut text = format!(
        "vwci {}, features: {}\ncpu: {}, threads: {}, kernels: {}, bf16: {}",
        env!("CARGO_PKG_VERSION"),
        features.as_deref().unwrap_or("none"),
        std::env::consts::ARCH,
        rayon::current_num_threads(),
        cpu_kernels().join(", "),
        if cpu_has_bf16() { "yes" } else { "no" },
    );
    match gpus {
        Err(reason) => text += &format!("\nNo GPU: {reason}"),
        Ok([]) => text += "\nNo GPU: NVIDIA's driver finds none",
        Ok(gpus) => {
            for gpu in *gpus {
                let name = vwci_report::printable(&gpu.name);
                let (major, minor) = gpu.capability;
                text += &format!(
                    "\ncuda:{}: {name}, {:.0} GB, compute capability {major}.{minor}",
                    gpu.ordinal,
                    gpu.memory_bytes as f64 / 1e9,
                );
            }
        }
    }
    if checks.is_empty() {
        return text;
    }
    let mut table = Table::new([
        "Self-check",
        "Device",
        "Kernels",
        "Error",
        "Allowed",
        "Result",
    ])
    .with_remarks();
    for (device, check) in checks {
        table.row([
            check.name.clone(),
            device.clone(),
            format!("{} {}", check.path, check.precision),
            (check.error.as_ref()).map_or("n/a".to_owned(), |error| format!("{error:.1e}")),
            format!("{:e}", check.tolerance),
            match &check.error {
                Err(reason) => format!("FAILED: {reason}"),
                _ if check.passed() => "ok".to_owned(),
                _ => "FAILED".to_owned(),
            },
        ]);
    }
    let passed = checks.iter().filter(|(_, check)| check.passed()).count();
    format!(
        "{text}\n\n{table}\n\n{passed} of {} checks passed.",
        checks.len()
    )
}
