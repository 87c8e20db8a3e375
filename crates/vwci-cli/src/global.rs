//! The flags that every command takes.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use candle_core::Device;
use serde::Serialize;
use vwci_kernels::{DeviceChoice, Precision, device};
use vwci_report::Render;

use crate::output;

const MAX_THREADS: i64 = 1024;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub json: bool,

    /// Threads to compute on [default: one per core]
    #[arg(long, global = true, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS))]
    pub threads: Option<u16>,

    /// Where to compute: auto, cpu, cuda or cuda:N
    #[arg(long, global = true, default_value = "auto")]
    pub device: DeviceChoice,

    /// Where data sets are kept [default: $VWCI_DATA_DIR, else your cache folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

impl Global {
    /// Opens the device. The first call runs a GPU's self-check, and says how it went.
    pub fn device(&self) -> Result<Device> {
        static OPEN: OnceLock<Device> = OnceLock::new();
        if let Some(device) = OPEN.get() {
            return Ok(device.clone());
        }
        let opened = self.device.open().with_context(|| self.refusal())?;
        if !opened.is_cpu() {
            let name = device::name(&opened);
            let selection = device::select(&opened, Precision::F32)?;
            match selection.failed {
                Some(check) => output::warn(format_args!(
                    "on {name}, {check}; using the slower {} kernels",
                    selection.path
                )),
                None => output::status(format_args!("Device: {name}, {} kernels", selection.path)),
            }
        }
        Ok(OPEN.get_or_init(|| opened).clone())
    }

    /// The devices that a sweep may spread its runs over, as `--device` spells them.
    pub fn devices(&self) -> Result<Vec<String>> {
        let ordinals = self.device.ordinals().with_context(|| self.refusal())?;
        let gpus = ordinals
            .iter()
            .map(|&ordinal| DeviceChoice::Cuda(Some(ordinal)));
        let cpu = ordinals.is_empty().then_some(DeviceChoice::Cpu);
        Ok(gpus.chain(cpu).map(|choice| choice.to_string()).collect())
    }

    /// Refuses a GPU that was asked for by name and isn't there.
    pub fn check_device(&self) -> Result<()> {
        match self.device {
            DeviceChoice::Auto => Ok(()),
            _ => self.devices().map(drop),
        }
    }

    /// Prints a result with its warnings, even if something could not be `saved`, which is then the error.
    pub fn finish(
        &self,
        result: &(impl Serialize + Render),
        context: &vwci_eval::Context,
        saved: impl IntoIterator<Item = Result<()>>,
    ) -> Result<()> {
        output::warn_all(&context.warnings);
        let printed = if self.json {
            output::json(result)
        } else {
            output::text(result.to_text())
        };
        let mut errors: Vec<_> = saved
            .into_iter()
            .chain([printed])
            .filter_map(Result::err)
            .collect();
        let last = errors.pop();
        errors.iter().for_each(|error| _ = output::fail(error));
        last.map_or(Ok(()), Err)
    }

    fn refusal(&self) -> String {
        format!("cannot use {}", self.device)
    }

    /// Starts the thread pool.
    pub fn apply(&self) -> Result<()> {
        if let Some(threads) = self.threads {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads.into())
                .build_global()
                .with_context(|| format!("cannot start {threads} threads"))?;
        }
        Ok(())
    }
}
