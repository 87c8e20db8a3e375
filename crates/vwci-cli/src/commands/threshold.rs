//! `vwci threshold`: the rule that answers the most rows while it keeps a promised error rate.

use std::path::{Path, PathBuf};

use anyhow::Result;
use vwci_eval::{Fitted, Input, ThresholdRequest};
use vwci_run::{Runs, Sampling, Split};

use crate::global::Global;
use crate::input::flags::inner_share;
use crate::input::{One, Source, noted};
use crate::{output, save};

const EXAMPLES: &str = "\
Examples:
  vwci threshold runs/pets --max-error 5% --out rule.json
  vwci threshold --logits val.npy --labels val-labels.npy --max-error 2% --calibrator calibrator.json --out rule.json

Give rows that the model was not trained on. A run folder is fitted on its validation rows.
Give the result to `predict`, `export`, `evaluate`, `apply` or `monitor` as --rule.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    input: One,
    /// The share of the answers that may be wrong, such as 2%
    #[arg(long, value_name = "SHARE", value_parser = inner_share)]
    max_error: f64,
    /// How certain the promise must be
    #[arg(long, value_name = "SHARE", default_value = "0.9", value_parser = inner_share)]
    level: f64,
    /// Judge the confidences after this calibrator, which becomes part of the rule
    #[arg(long, value_name = "FILE.json")]
    calibrator: Option<PathBuf>,
    /// Fit a run on these new labelled photos, in place of its validation rows
    #[arg(long, value_name = "PHOTOS")]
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
    inputs.extend(args.calibrator.clone());
    save::check_outputs(&[args.out.as_deref()], &inputs)?;

    let request = ThresholdRequest {
        max_error: args.max_error,
        level: args.level,
        calibrator: args
            .calibrator
            .as_deref()
            .map(Fitted::read_calibrator)
            .transpose()?,
    };
    let flag = args.data.as_ref().map(|_| "--data");
    let (held_out, test) = match args.input.runs(flag, global)?.zip(args.data) {
        Some((runs, photos)) => (new_photos(runs, &photos)?, None),
        None => (args.input).held_out(Split::Validation, Sampling::default(), global)?,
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
    global.finish(&result, &result.context, saved)
}

fn new_photos(runs: Runs, photos: &Path) -> Result<Input> {
    if runs.shares_photos_with(photos) {
        return Err(output::usage(format_args!(
            "{} holds photos that the run was trained or tested on; give new ones",
            photos.display()
        )));
    }
    let runs = runs.with_test_photos(photos)?;
    Ok(noted(runs.input(Split::Test, Sampling::default())?))
}
