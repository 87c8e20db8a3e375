//! `vwci threshold`: the rule that answers the most rows while it keeps a promised error rate.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use vwci_eval::{Fitted, ThresholdRequest};
use vwci_run::{Purpose, Runs, Sampling, Split};

use crate::global::Global;
use crate::input::flags::inner_share;
use crate::input::{Beside, One, Source};
use crate::{output, save};

const EXAMPLES: &str = "\
Examples:
  vwci threshold runs/pets --max-error 5% --out rule.json
  vwci threshold --logits val.npy --labels val-labels.npy --max-error 2% --calibrator calibrator.json --out rule.json
  vwci threshold --probabilities scans.csv --groups patient --max-error 5% --per-class

Give rows that the model was not trained on. A run folder is fitted on its validation rows.
Give the result to `predict`, `export`, `evaluate`, `apply` or `monitor` as --rule.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
// A guarantee needs rows that count alike.
#[command(mut_arg("weights", |flag| flag.hide(true)))]
#[command(mut_arg("runs", One::allow_labels))]
pub struct Args {
    #[command(flatten)]
    input: One,
    /// The share of the answers that may be wrong, such as 2%
    #[arg(long, value_name = "SHARE", value_parser = inner_share)]
    max_error: f64,
    /// How certain the promise must be
    #[arg(long, value_name = "SHARE", default_value = "0.9", value_parser = inner_share)]
    level: f64,
    /// Make the promise for each predicted class by itself, with a threshold of its own
    #[arg(long)]
    per_class: bool,
    #[command(flatten)]
    beside: Beside,
    /// Judge the confidences after this calibrator, which becomes part of the rule
    #[arg(long, value_name = "FILE.json")]
    calibrator: Option<PathBuf>,
    /// Fit a run on these new labelled photos or features, in place of its validation rows
    #[arg(long, visible_alias = "features", value_name = "PHOTOS|F")]
    data: Option<PathBuf>,
    /// Where to save the rule; without this, it is only shown
    #[arg(long, value_name = "RULE.json")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let source = args.input.source();
    let mut inputs = source.files();
    let is_test = |file: &PathBuf| {
        file.ends_with("test-logits.npy") && file.parent().is_some_and(Runs::is_run)
    };
    if matches!(source, Source::File(_)) && inputs.iter().any(is_test) {
        return Err(output::usage(
            "these are a run's test rows, and fitting on them would spoil their figures; give the run's folder",
        ));
    }
    inputs.extend(args.calibrator.iter().chain(&args.data).cloned());
    inputs.extend(args.beside.files());
    save::check_outputs(&[args.out.as_deref()], &inputs)?;

    let request = ThresholdRequest {
        max_error: args.max_error,
        level: args.level,
        per_class: args.per_class,
        calibrator: args
            .calibrator
            .as_deref()
            .map(Fitted::read_calibrator)
            .transpose()?,
    };
    let flag = args.data.as_ref().map(|_| "--data");
    let mut unreadable = 0;
    let with_data = |runs| {
        args.input
            .with_data(runs, args.data.as_deref(), Purpose::Fitting)
    };
    let runs = args.input.runs(flag, global)?.map(with_data).transpose()?;
    let (held_out, test) = match runs.filter(|_| args.data.is_some()) {
        Some(runs) => {
            unreadable = runs.unreadable_photos();
            let rows = runs.input(Split::Test, Sampling::default())?;
            (
                args.beside
                    .of_run(rows, &runs, Split::Test, &args.input.reading)?,
                None,
            )
        }
        None => {
            args.beside
                .held_out(&args.input, Split::Validation, Sampling::default(), global)?
        }
    };
    let (rule, mut result) = request.run(&held_out, test.as_ref())?;
    let saved = args
        .out
        .as_ref()
        .map(|path| save::text(path, &rule.to_json()));
    match (&args.out, &saved) {
        (Some(path), Some(Ok(()))) => result.out = Some(path.to_string_lossy().into()),
        (None, _) => output::status("Nothing is saved without --out RULE.json."),
        _ => {}
    }
    global.finish(&result, &result.context, saved)?;
    ensure!(
        !result.promise.withdrawn,
        "the test rows break the promise, so the rule answers nothing"
    );
    output::all_read(unreadable)
}
