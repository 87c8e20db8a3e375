//! `vwci conformal`: sets of classes that hold the label with a chosen probability.

use std::path::PathBuf;

use anyhow::Result;
use vwci_eval::files::write_sets_csv;
use vwci_eval::{ConformalRequest, Fitted};
use vwci_metrics::ConformalMethod;
use vwci_run::{Sampling, Split};

use crate::global::Global;
use crate::input::flags::inner_share;
use crate::input::{Beside, One};
use crate::{output, save};

const EXAMPLES: &str = "\
Examples:
  vwci conformal runs/pets --coverage 95% --out conformal.json
  vwci conformal --logits val.npy --labels val-labels.npy --coverage 95% --per-class
  vwci conformal --logits val.npy --labels val-labels.npy --method aps --new new.npy --out sets.csv

Give rows that the model was not trained on. A run folder is fitted on its validation rows.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
// Sets need every class's score.
#[command(mut_arg("confidences", |flag| flag.hide(true)))]
#[command(mut_arg("weights", |flag| flag.hide(true)))]
pub struct Args {
    #[command(flatten)]
    input: One,
    /// threshold (the smallest sets), aps (larger for harder rows) or raps (aps, kept short)
    #[arg(long, default_value = "threshold")]
    method: ConformalMethod,
    /// How often a set must hold the label
    #[arg(long, value_name = "SHARE", default_value = "0.9", value_parser = inner_share)]
    coverage: f64,
    /// Make the coverage hold for each class, and not only on average
    #[arg(long)]
    per_class: bool,
    #[command(flatten)]
    beside: Beside,
    /// Make the sets from the scores after this calibrator, which becomes part of the predictor
    #[arg(long, value_name = "FILE.json")]
    calibrator: Option<PathBuf>,
    /// Let a set be empty; by default it holds at least the top label
    #[arg(long)]
    allow_empty: bool,
    /// What raps adds to a class's score for each rank after the free ones
    #[arg(long, value_name = "X", default_value_t = 0.1)]
    rank_penalty: f64,
    /// How many of the likeliest classes raps does not penalise
    #[arg(long, value_name = "N", default_value_t = 1)]
    free_ranks: usize,
    /// Seeds the halves of cross-validation and the random part of aps and raps
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Scores to make sets for, of the same kind as the input; they need no labels
    #[arg(long, value_name = "F", requires = "out")]
    new: Option<String>,
    /// FILE.json to save the predictor, for `predict` or `apply`. With --new, FILE.csv to
    /// save those sets: a line for each class in each row's set, likeliest first
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let is_json = |out: &PathBuf| save::ends_in(out, "json");
    if args.out.as_ref().map(is_json) == Some(args.new.is_some()) {
        return Err(output::usage(
            "give --out FILE.json to save the predictor, or --new F --out FILE.csv to save sets",
        ));
    }
    let new = args.new.as_deref().map(|file| args.input.more(file));
    let mut inputs = args.input.source().files();
    inputs.extend(new.iter().flat_map(|file| file.paths()));
    inputs.extend(args.calibrator.clone());
    inputs.extend(args.beside.files());
    save::check_outputs(&[args.out.as_deref()], &inputs)?;

    let request = ConformalRequest {
        method: args.method,
        coverage: args.coverage,
        seed: args.seed,
        rank_penalty: args.rank_penalty,
        free_ranks: args.free_ranks,
        allow_empty: args.allow_empty,
        per_class: args.per_class,
        calibrator: args
            .calibrator
            .as_deref()
            .map(Fitted::read_calibrator)
            .transpose()?,
    };
    let (held_out, test) =
        args.beside
            .held_out(&args.input, Split::Validation, Sampling::default(), global)?;
    let (conformal, result) = request.run(&held_out, test.as_ref())?;
    let saved = match (&args.out, new) {
        (Some(out), Some(new)) => {
            let new = args.input.reading.further(&new, &held_out)?;
            let sets = conformal.sets(&new, &held_out)?;
            let named = &held_out.predictions;
            Some(save::stream(out, |file| {
                Ok(write_sets_csv(file, &sets, named, &new.identifiers)?)
            }))
        }
        (out, _) => out
            .as_ref()
            .map(|out| save::text(out, &conformal.to_json())),
    };
    global.finish(&result, &result.context, saved)
}
