//! `vwci compare`: several models side by side, and whether their differences are real.

use anyhow::Result;
use clap::ArgMatches;
use vwci_eval::CompareRequest;

use crate::global::Global;
use crate::input::flags::{Bootstrap, Measuring};
use crate::input::{Several, Source};
use crate::save::ReportFlags;

const EXAMPLES: &str = "\
Examples:
  vwci compare runs/baseline runs/vwci --report report.html
  vwci compare runs/demo
  vwci compare --logits old.npy --logits new.npy --labels labels.npy --name old --name new

Each model is compared with the first, row by row. A folder of runs gives them by name.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    inputs: Several,
    #[command(flatten)]
    measuring: Measuring,
    #[command(flatten)]
    bootstrap: Bootstrap,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn run(args: Args, matches: &ArgMatches, global: &Global) -> Result<()> {
    let sources = args.inputs.sources(matches)?;
    let inputs: Vec<_> = sources.iter().flat_map(Source::files).collect();
    args.report.check(&[], &inputs)?;
    let request = CompareRequest {
        measuring: args.measuring.get(),
        bootstrap: args.bootstrap.get(),
    };
    let comparison = request.run(&args.inputs.read(&sources)?)?;
    let saved = args.report.write(&comparison);
    global.finish(&comparison, &comparison.context, saved)
}
