//! Chores of the workspace. Each starts the `vwci` binary or a script, so this crate links no candle.
//!
//! ```sh
//! cargo xtask reproduce table1
//! ```

mod bench;
mod files;
mod gpu_bundle;
#[cfg(test)]
mod grids;
mod process;
mod reproduce;
mod statistics;
mod vwci;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::vwci::Vwci;

/// Chores of the vwci workspace
#[derive(Parser)]
#[command(
    bin_name = "cargo xtask",
    after_help = "Set VWCI_BIN to use that binary instead of building the release `vwci`."
)]
enum Task {
    /// Download a data set, check it and unpack it
    Download {
        /// A data set that `vwci data list` names
        name: String,
        /// Where data sets are kept [default: VWCI_DATA_DIR, else the user's cache folder]
        #[arg(long, value_name = "DIR")]
        data_dir: Option<PathBuf>,
    },
    /// Train the runs behind the authors' tables and figures
    Reproduce(Box<reproduce::Arguments>),
    /// Write the tables and plots of docs/results.md from the records in data/results
    Results,
    /// Time vwci against PyTorch and ONNX Runtime
    Bench(bench::Arguments),
    /// Pack a CUDA build with a script that proves it on a GPU
    GpuBundle(gpu_bundle::Arguments),
    /// Run the checks that every change must pass (.ci/run)
    Ci,
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Download { name, data_dir } => {
            let vwci = Vwci::build()?.option("--data-dir", data_dir);
            process::run(vwci.command("data").args(["fetch", &name]))
        }
        Task::Reproduce(arguments) => reproduce::run(&arguments),
        Task::Results => reproduce::write_docs(),
        Task::Bench(arguments) => bench::run(&arguments),
        Task::GpuBundle(arguments) => gpu_bundle::run(&arguments),
        Task::Ci => process::run(&mut process::in_workspace(files::root().join(".ci/run"))),
    }
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
