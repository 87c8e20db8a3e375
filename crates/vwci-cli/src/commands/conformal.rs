//! `vwci conformal`: sets of classes that hold the label with a chosen probability.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;
use vwci_metrics::{Conformal, ConformalMethod, ConformalPlan, Predictions};
use vwci_report::number::{count, percent};
use vwci_report::{Table, printable, wrap};

use crate::global::Global;
use crate::input::flags::{inner_share, spell_share};
use crate::input::{self, Input};
use crate::output;
use crate::save::{self, NamedRows};

const EXAMPLES: &str = "\
Examples:
  vwci conformal runs/pets --coverage 95% --out conformal.json
  vwci conformal --logits val.npy --labels val-labels.npy --coverage 95%
  vwci conformal --logits val.npy --labels val-labels.npy --method aps --new new.npy --out sets.csv

Give rows that the model was not trained on. A run folder is fitted on its validation rows.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
// Sets need every class's score.
#[command(mut_arg("confidences", |flag| flag.hide(true)))]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// threshold (the smallest sets), aps (larger for harder rows) or raps (aps, kept short)
    #[arg(long, default_value = "threshold")]
    method: ConformalMethod,
    /// How often a set must hold the label
    #[arg(long, value_name = "SHARE", default_value = "0.9", value_parser = inner_share)]
    coverage: f64,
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
    /// FILE.json to save the predictor, for `vwci predict --conformal`. With --new, FILE.csv to
    /// save those sets: a line for each class in each row's set, likeliest first
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    if let Some(out) = &args.out {
        let is_json = (out.extension()).is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
        if is_json == args.new.is_some() {
            return Err(output::usage(
                "give --out FILE.json to save the predictor, or --new F --out FILE.csv to save sets",
            ));
        }
    }
    let mut inputs = args.input.files();
    inputs.extend(args.new.as_deref().map(input::file_of));
    save::check_outputs(&[args.out.as_deref()], &inputs)?;
    let source = args.input.source()?;
    let (held_out, test) = args.input.read_held_out(&source)?;

    let plan = ConformalPlan::new(args.method, 1.0 - args.coverage)
        .allow_empty(args.allow_empty)
        .rank_penalty(args.rank_penalty, args.free_ranks)
        .seed(args.seed);
    let failure = || format!("cannot make sets from {}", source.name());
    let conformal = plan.fit(&held_out).with_context(failure)?;
    let (measured, how) = match &test {
        Some(test) => (conformal.evaluate(test), "on the test rows"),
        None => (
            plan.cross_validate(&held_out),
            "on each half of the rows, with a threshold from the other half",
        ),
    };
    let measured = measured.with_context(failure)?;
    let (threshold, wanted) = (conformal.threshold(), spell_share(args.coverage));
    if threshold.is_trivial() {
        output::warn(format_args!(
            "{} rows are too few for {wanted} coverage, so every set holds all classes; give more rows or lower --coverage",
            threshold.rows,
        ));
    } else if measured.trivial {
        output::warn(format_args!(
            "half of {} rows is too few for {wanted} coverage, so the sets that were measured hold all classes",
            threshold.rows,
        ));
    }
    match (&args.new, &args.out) {
        (Some(new), Some(out)) => save_sets(&conformal, &held_out, new, out)?,
        (None, Some(out)) => {
            save::text(out, &args.input.averaging(None).stamp(conformal.to_json())?)?
        }
        (_, None) => {}
    }

    if global.json {
        return output::json(&json!({
            "method": args.method,
            "wanted_coverage": args.coverage,
            "coverage": measured.coverage,
            "mean_size": measured.mean_size,
            "rows": measured.rows,
            "threshold": threshold,
        }));
    }
    let mut table = Table::new(["Method", "Rows", "Wanted", "Coverage", "Mean size"]);
    let size = format!("{:.2}", measured.mean_size);
    table.row([
        args.method.to_string(),
        count(measured.rows),
        wanted,
        percent(measured.coverage),
        size,
    ]);
    let mut reading = format!(
        "Coverage and size were measured {how}. The promise holds on average over rows like these, \
         not for each row or class."
    );
    if !args.allow_empty && measured.coverage > args.coverage + 0.01 {
        reading += " Every set keeps its top label, which can raise the coverage; --allow-empty turns that off.";
    }
    output::text(format_args!(
        "{}\n\n{table}\n\n{}",
        printable(&source.describe_held_out(&held_out)),
        wrap(&reading)
    ))
}

fn save_sets(conformal: &Conformal, held_out: &Predictions, new: &str, out: &Path) -> Result<()> {
    let (kind, rows) = input::read_more(new, held_out)?;
    let sets = conformal
        .sets(kind, rows.scores, rows.classes)
        .with_context(|| new.to_owned())?;
    save::stream(out, |file| {
        let mut table = NamedRows::new(file, &rows.identifiers);
        table.header(["row", "set_size", "class"])?;
        for (row, set) in sets.iter().enumerate() {
            if set.is_empty() {
                table.row(row, (row, 0, ""))?;
            }
            for &class in set {
                let name = held_out.class_name(class);
                table.row(row, (row, set.len(), save::spreadsheet_text(&name)))?;
            }
        }
        table.finish()
    })
}
