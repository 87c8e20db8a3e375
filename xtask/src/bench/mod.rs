//! `cargo xtask bench`: time vwci and its peers in turn, and report the ratios.

mod cases;
mod journal;
mod measure;
mod peer;
mod report;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use clap::ValueEnum;
use tempfile::TempDir;

use self::cases::{Case, Network, Plan};
use self::journal::{Conditions, Journal};
use self::measure::Meter;
use self::peer::Peer;
use crate::files;
use crate::vwci::Vwci;

const MODELS: [&str; 4] = ["resnet34", "vgg16", "wrn16-8", "densenet40-12"];

/// The command line of `bench`.
#[derive(clap::Args)]
pub struct Arguments {
    /// What to compare, separated by commas [default: everything]
    #[arg(long, value_delimiter = ',')]
    case: Vec<Case>,
    /// Networks, separated by commas; `onnx` and `fine-tuning` have their own
    #[arg(long, value_delimiter = ',', value_parser = MODELS, default_values = MODELS)]
    model: Vec<String>,
    /// Widths, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = positive, default_value = "0.25,1")]
    width: Vec<f64>,
    /// How often each side is timed
    #[arg(long, value_name = "N", default_value = "3")]
    rounds: NonZeroUsize,
    /// About how long one timing of ours lasts; it is never less than a step
    #[arg(long, value_parser = positive, default_value = "1")]
    seconds: f64,
    /// Threads for both sides
    #[arg(long, value_name = "N", default_value = "2")]
    threads: NonZeroUsize,
    /// The data set of the `epoch` case
    #[arg(long, default_value = "sample")]
    data: String,
    /// A Python that has PyTorch [default: one set up in .venv]
    #[arg(long, value_name = "FILE")]
    python: Option<PathBuf>,
    /// Where measurements and bench.md are kept [default: runs/bench]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Discard what was already measured with this binary and these settings
    #[arg(long)]
    fresh: bool,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok();
    let valid = number.filter(|number: &f64| number.is_finite() && *number > 0.0);
    valid.ok_or("expected a number above 0")
}

impl Arguments {
    fn cases(&self) -> Vec<Case> {
        let all = Case::value_variants().iter().copied();
        all.filter(|case| self.case.is_empty() || self.case.contains(case))
            .collect()
    }

    fn networks(&self) -> Vec<Network> {
        let mut networks = Vec::new();
        for &width in &self.width {
            for model in self.model.iter().cloned() {
                let network = Network { model, width };
                if !networks.contains(&network) {
                    networks.push(network);
                }
            }
        }
        networks
    }
}

/// Takes the measurements that are missing, then writes and prints the report.
pub fn run(arguments: &Arguments) -> Result<()> {
    let default_out = || files::root().join("runs/bench");
    let out = arguments.out.clone().unwrap_or_else(default_out);
    let mut plan = Plan::new(&arguments.cases(), &arguments.networks(), arguments.threads)?;
    let vwci = Vwci::build()?;

    let scratch =
        scratch_folder(&out).with_context(|| format!("cannot write in {}", out.display()))?;
    // A rebuild during the benchmark must not change what is being timed.
    let vwci = vwci.copy_into(scratch.path())?;
    let conditions = Conditions::new(
        &vwci,
        arguments.threads.get(),
        arguments.seconds,
        &arguments.data,
    )?;
    let peer = plan
        .needs_pytorch()
        .then(|| Peer::start(arguments.python.as_deref()));
    let peer = peer.transpose()?;
    if !peer.as_ref().is_some_and(|peer| peer.about().bf16) {
        plan.skip_bf16();
    }

    let mut journal = Journal::open(&out, conditions, arguments.fresh)?;
    if let Some(peer) = &peer {
        journal.expect_pytorch(&peer.about().version)?;
    }
    let mut meter = Meter {
        vwci,
        peer,
        journal,
        scratch: scratch.path(),
    };
    meter.take_all(&plan, arguments.rounds.get())?;

    let page = report::markdown(&plan, &meter.journal, arguments.rounds.get());
    files::write(&out.join("bench.md"), &page)?;
    print!("{page}");
    Ok(())
}

/// A folder that is removed when dropped or, after an interruption, by the next benchmark.
fn scratch_folder(out: &Path) -> io::Result<TempDir> {
    const NAME: &str = ".bench-scratch";
    fs::create_dir_all(out.join(NAME))?;
    fs::remove_dir_all(out.join(NAME))?;
    tempfile::Builder::new()
        .prefix(NAME)
        .rand_bytes(0)
        .tempdir_in(out)
}
