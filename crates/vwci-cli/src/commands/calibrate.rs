//! `vwci calibrate`: fit a calibrator on held-out rows, and save it.

use std::path::PathBuf;

use anyhow::Result;
use vwci_eval::{CalibrateRequest, Error};
use vwci_metrics::Method;
use vwci_run::{Sampling, Split};

use crate::global::Global;
use crate::input::flags::{Measuring, between, positive};
use crate::input::{Beside, One};
use crate::output;
use crate::save::{self, ReportFlags};

const EXAMPLES: &str = "\
Examples:
  vwci calibrate --logits val.npy --labels val-labels.npy --out calibrator.json
  vwci calibrate runs/first --method temperature --out calibrator.json

Give rows that the model was not trained on. A run folder is fitted on its validation rows.
Give the result to `predict`, `export`, `evaluate` or `apply` as --calibrator.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    input: One,
    /// temperature, vector, matrix (Dirichlet), isotonic, histogram, platt, beta, structured, or auto
    /// for the best that these rows support [default: auto]
    #[arg(long)]
    method: Option<Method>,
    /// Where to save the calibrator; without this, its effect is only shown
    #[arg(long, value_name = "FILE.json")]
    out: Option<PathBuf>,
    /// Fit on a run's training rows, which makes it worse, and is there to show just that
    #[arg(long)]
    on_training_rows: bool,
    /// Calibrate the mean of this many passes with a run's masks on, for `evaluate --passes`
    #[arg(long, value_name = "T", value_parser = between(2, 1000))]
    passes: Option<usize>,
    /// If no calibrator can be fitted, warn and succeed; the JSON is then null
    #[arg(long)]
    if_possible: bool,
    /// Folds of cross-validation
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = between(2, 100))]
    folds: usize,
    /// How firmly vector, matrix, platt, beta and structured scaling are held near a temperature [default: 1]
    #[arg(long, value_name = "X", value_parser = positive)]
    penalty: Option<f64>,
    #[command(flatten)]
    beside: Beside,
    #[command(flatten)]
    measuring: Measuring,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let source = args.input.source();
    let inputs: Vec<_> = source
        .files()
        .into_iter()
        .chain(args.beside.files())
        .collect();
    args.report.check(&[args.out.as_deref()], &inputs)?;
    let request = CalibrateRequest {
        method: args.method,
        folds: Some(args.folds),
        penalty: args.penalty,
        measuring: args.measuring.get(),
    };
    let rows = if args.on_training_rows {
        Split::Train
    } else {
        Split::Validation
    };
    let passes = args.passes;
    let seed = request.measuring.seed;
    let (held_out, test) =
        args.beside
            .held_out(&args.input, rows, Sampling { passes, seed }, global)?;
    let (calibrator, mut result) = match request.run(&held_out, test.as_ref()) {
        Err(error @ Error::Calibrate { .. }) if args.if_possible => {
            output::warn(error);
            return if global.json {
                output::json(&())
            } else {
                Ok(())
            };
        }
        Err(error) if test.is_some() && rows == Split::Validation => {
            output::status(
                "A run works without a calibrator: leave out --calibrator. For more validation rows, \
                 add images or train with a larger --val-fraction.",
            );
            return Err(error.into());
        }
        fitted => fitted?,
    };
    let mut saved = Vec::new();
    if let Some(path) = &args.out {
        saved.push(save::text(path, &calibrator.to_json()));
        result.out = saved[0].is_ok().then(|| path.to_string_lossy().into());
    } else {
        output::status("Nothing is saved without --out FILE.json.");
    }
    saved.extend(args.report.write(&result));
    global.finish(&result, &result.context, saved)
}
