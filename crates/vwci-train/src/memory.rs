//! Refusing work that cannot fit in memory, and measuring what the process holds.

use std::fs;

use candle_core::Device;
use sysinfo::System;
use vwci_models::Spec;

use crate::{Error, Result, Settings};

const FLOAT: f64 = size_of::<f32>() as f64;

/// A trained weight has a gradient and a velocity, and a checkpoint copies it and its velocity twice.
const COPIES_OF_WEIGHTS: f64 = 7.0;

/// A suggested batch leaves the rest of the memory to the system and to errors of the estimate.
const SUGGESTED_SHARE: f64 = 0.7;

/// The bytes that some work needs.
struct Need {
    fixed: f64,
    per_image: f64,
}

impl Need {
    fn of_step(settings: &Settings, spec: &Spec) -> Result<Self> {
        let (graph, side, passes) = (
            spec.graph()?,
            settings.data.image_size,
            settings.loss.passes,
        );
        let (groups, masked_copies) = match spec.separates_passes() || settings.loss.views.count > 1
        {
            true => (
                passes,
                if settings.recipe().drop_connect.is_some() {
                    2 * passes
                } else {
                    0
                },
            ),
            false => (1, 0),
        };
        let maps = graph.training_floats(side, side, passes / groups)? as f64;
        let input = (side * side * graph.input_channels()) as f64;
        Ok(Self {
            fixed: FLOAT
                * (COPIES_OF_WEIGHTS + masked_copies as f64)
                * graph.parameter_count() as f64,
            per_image: FLOAT * groups as f64 * (input + maps),
        })
    }

    fn check(&self, batch: usize, what: String, capacity: Option<u64>) -> Result<()> {
        let needed = self.fixed + batch as f64 * self.per_image;
        let Some(available) = capacity.filter(|&available| needed > available as f64) else {
            return Ok(());
        };
        let room = (SUGGESTED_SHARE * available as f64 - self.fixed) / self.per_image;
        let fitting = (room as usize).checked_ilog2().map(|power| 1 << power);
        Err(Error::Memory {
            what,
            needed: needed as u64,
            available,
            advice: match fitting {
                Some(batch @ 2..) => format!("batch {batch} would fit"),
                _ => "no batch would fit, so lower width, image-size or passes".to_owned(),
            },
        })
    }
}

/// What a step needs of the host. A GPU tells for itself when its own memory runs out.
pub(crate) fn check_step(
    settings: &Settings,
    spec: &Spec,
    batch: usize,
    device: &Device,
) -> Result<()> {
    if !device.is_cpu() {
        return check_inference(settings, spec, batch);
    }
    let what = format!(
        "width {}, image-size {}, batch {batch} and passes {}",
        settings.network.width, settings.data.image_size, settings.loss.passes
    );
    Need::of_step(settings, spec)?.check(batch, what, capacity())
}

pub(crate) fn check_inference(settings: &Settings, spec: &Spec, batch: usize) -> Result<()> {
    let (graph, side) = (spec.graph()?, settings.data.image_size);
    let need = Need {
        fixed: FLOAT * graph.parameter_count() as f64,
        per_image: FLOAT * (side * side * graph.input_channels()) as f64,
    };
    let what = format!("width {} and batch {batch}", settings.network.width);
    need.check(batch, what, capacity())
}

pub(crate) fn check_images(rows: usize, side: usize, channels: usize) -> Result<()> {
    let needed = (rows as u64).saturating_mul((side * side * channels) as u64);
    match capacity() {
        Some(available) if needed > available => Err(Error::Memory {
            what: format!("{rows} images at image-size {side}"),
            needed,
            available,
            advice: "lower image-size or train-size".to_owned(),
        }),
        _ => Ok(()),
    }
}

/// The machine's memory and swap, or a lower limit of the container or of `ulimit -v`.
fn capacity() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let memory = Some(system.total_memory()).filter(|&bytes| bytes > 0)?;
    let machine = memory + system.total_swap();
    let container = system.cgroup_limits().map(|limits| limits.total_memory);
    let limits = [
        container.filter(|&limit| 0 < limit && limit < memory),
        number_after("/proc/self/limits", "Max address space"),
    ];
    Some(limits.into_iter().flatten().fold(machine, u64::min))
}

/// The bytes that the process holds, on Linux.
pub(crate) fn resident() -> Option<u64> {
    Some(number_after("/proc/self/status", "VmRSS:")? * 1024)
}

pub(crate) fn peak_resident() -> Option<u64> {
    Some(number_after("/proc/self/status", "VmHWM:")? * 1024)
}

/// The number on a line such as `VmRSS: 1024 kB`.
fn number_after(path: &str, key: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(key))?;
    value.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_a_batch_that_fits() {
        let need = Need {
            fixed: 1e9,
            per_image: 1e8,
        };
        let check = |batch, capacity| need.check(batch, "these".into(), Some(capacity));
        assert!(check(90, 10_000_000_000).is_ok());
        // 70% of 10 GB leaves room for 60 images.
        assert_eq!(
            check(100, 10_000_000_000).unwrap_err().to_string(),
            "these need about 11.0 GB of memory, and there is 10.0 GB; batch 32 would fit"
        );
        let hopeless = check(100, 1_000_000_000).unwrap_err().to_string();
        assert!(hopeless.contains("no batch would fit"), "{hopeless}");
    }
}
