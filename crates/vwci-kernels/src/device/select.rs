//! Choosing a device's kernels: the fastest that pass their self-check.

use std::sync::{Mutex, PoisonError};

use candle_core::Device;

use super::{Check, name, self_check};
use crate::{Error, Path, Precision, Result};

/// The kernels for a device.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The kernels to run.
    pub path: Path,
    /// Why faster kernels were passed over, which deserves a warning.
    pub failed: Option<Check>,
}

/// The kernels that `VWCI_KERNELS` names, or else the fastest. On a GPU, or in bf16, they must first pass
/// [`self_check`], once in each process. If cuDNN's don't, the portable ones are tried.
pub fn select(device: &Device, precision: Precision) -> Result<Selection> {
    static KNOWN: Mutex<Vec<(Device, Precision, Selection)>> = Mutex::new(Vec::new());
    if device.is_cpu() && precision == Precision::F32 {
        let path = Path::from_env()?;
        return Ok(Selection { path, failed: None });
    }
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let same =
        |entry: &&(Device, Precision, _)| entry.0.same_device(device) && entry.1 == precision;
    if let Some((_, _, selection)) = known.iter().find(same) {
        return Ok(selection.clone());
    }
    // The names of the CPU's kernels say nothing about a GPU.
    let fastest = match Path::named_in_env()? {
        _ if device.is_cpu() => Path::from_env()?,
        Some(path @ (Path::Portable | Path::Cudnn)) => path,
        _ if cfg!(feature = "cudnn") && device.is_cuda() => Path::Cudnn,
        _ => Path::Portable,
    };
    let first_failure =
        |path| (self_check(device, path, precision).into_iter()).find(|check| !check.passed());
    let selection = choose(&name(device), fastest, precision, first_failure)?;
    known.push((device.clone(), precision, selection.clone()));
    Ok(selection)
}

fn choose(
    device: &str,
    fastest: Path,
    precision: Precision,
    first_failure: impl Fn(Path) -> Option<Check>,
) -> Result<Selection> {
    fastest.check_precision(precision)?;
    let refuse = |check: Check, advice| Error::SelfCheck {
        device: device.to_owned(),
        check: Box::new(check),
        advice,
    };
    match first_failure(fastest) {
        None => Ok(Selection {
            path: fastest,
            failed: None,
        }),
        Some(check) if check.to_string().contains("UNSUPPORTED_PTX_VERSION") => Err(refuse(
            check,
            "update NVIDIA's driver, or build with an older toolkit",
        )),
        Some(check)
            if ["INVALID_PTX", "NO_BINARY_FOR_GPU"]
                .iter()
                .any(|sign| check.to_string().contains(sign)) =>
        {
            Err(refuse(
                check,
                "this build is for another GPU; build again with CUDA_COMPUTE_CAP set to this one's, such as 80 for 8.0",
            ))
        }
        Some(check) if precision != Precision::F32 => Err(refuse(check, "use --precision f32")),
        Some(check) if fastest == Path::Portable => Err(refuse(check, "use --device cpu")),
        // A fault in a kernel spoils all later work in its process, so the first failure is the news.
        Some(check) if first_failure(Path::Portable).is_some() => Err(refuse(
            check,
            "set VWCI_KERNELS=portable, or use --device cpu",
        )),
        failed => Ok(Selection {
            path: Path::Portable,
            failed,
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose_with(fastest: Path, precision: Precision, broken: &[Path]) -> Result<Selection> {
        choose("cuda:0", fastest, precision, |path| {
            broken.contains(&path).then_some(Check {
                name: "batch norm".to_owned(),
                path,
                precision,
                error: Ok(0.5),
                tolerance: 1e-3,
            })
        })
    }

    #[test]
    fn a_mismatch_falls_back_to_the_portable_kernels_and_says_why() {
        let sound = choose_with(Path::Cudnn, Precision::Bf16, &[]).unwrap();
        assert!(sound.path == Path::Cudnn && sound.failed.is_none());
        let fallen = choose_with(Path::Cudnn, Precision::F32, &[Path::Cudnn]).unwrap();
        assert_eq!(fallen.path, Path::Portable);
        assert_eq!(
            fallen.failed.unwrap().to_string(),
            "batch norm by the cudnn kernels in f32 differs from the CPU's by 5.0e-1, where 1e-3 is allowed"
        );
    }

    #[test]
    fn a_build_that_the_gpu_cannot_load_is_told_from_an_old_driver() {
        for (code, advice) in [
            ("INVALID_PTX", "CUDA_COMPUTE_CAP"),
            ("UNSUPPORTED_PTX_VERSION", "update NVIDIA's driver"),
        ] {
            let refused = choose("cuda:0", Path::Cudnn, Precision::Bf16, |path| {
                Some(Check::run("sum", path, Precision::Bf16, 0.1, || {
                    Err(format!("CUDA_ERROR_{code}"))
                }))
            });
            assert!(refused.unwrap_err().to_string().contains(advice));
        }
    }

    #[test]
    fn nothing_runs_on_kernels_that_failed_or_at_another_precision() {
        use {Path::*, Precision::*};
        for (fastest, precision, broken, advice) in [
            (Cudnn, Bf16, &[Cudnn][..], "use --precision f32"),
            (Cudnn, F32, &[Cudnn, Portable], "VWCI_KERNELS=portable"),
            (Portable, F32, &[Portable], "use --device cpu"),
            (Portable, Tf32, &[], "tf32 needs an NVIDIA GPU"),
        ] {
            let error = choose_with(fastest, precision, broken)
                .unwrap_err()
                .to_string();
            assert!(error.contains(advice), "{error}");
        }
    }
}
