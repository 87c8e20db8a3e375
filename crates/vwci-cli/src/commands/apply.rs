//! `vwci apply`: probabilities, decisions and sets for new scores, which need no labels.

use std::path::PathBuf;

use anyhow::Result;
use vwci_eval::files::PredictionFile;
use vwci_eval::{ApplyRequest, Fitted, Prior};
use vwci_metrics::read::Reader;
use vwci_metrics::{Predictions, ScoreKind};

use crate::global::Global;
use crate::input::{Reading, ScoreFlags};
use crate::{output, save};

const EXAMPLES: &str = "\
Examples:
  vwci apply --calibrator calibrator.json --logits new.npy --out probabilities.npy
  vwci apply --rule rule.json --probabilities new.csv --out answers.csv
  vwci apply --calibrator calibrator.json --logits new.npy --prior estimate --costs costs.csv --out decisions.csv

A CSV keeps the columns that name the rows, such as id or file.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("scores").required(true))]
#[command(group = clap::ArgGroup::new("steps").required(true).multiple(true))]
pub struct Args {
    /// The calibrator that `vwci calibrate` saved
    #[arg(long, value_name = "FILE.json", group = "steps")]
    calibrator: Option<PathBuf>,
    /// Answer or abstain by this rule from `vwci threshold`
    #[arg(long, value_name = "RULE.json", group = "steps")]
    rule: Option<PathBuf>,
    /// Add each row's set of classes, by this file from `vwci conformal`
    #[arg(long, value_name = "FILE.json", group = "steps")]
    conformal: Option<PathBuf>,
    /// Adjust to these class shares: a file, a list such as 0.95,0.05, or `estimate` to find them from the rows
    #[arg(
        long,
        value_name = "F|estimate",
        group = "steps",
        allow_hyphen_values = true
    )]
    prior: Option<String>,
    /// The class shares that the scores assume [default: the calibrator's]
    #[arg(long, value_name = "F", requires = "prior")]
    old_prior: Option<String>,
    /// Take the decision of least expected cost. F has a row for each true class, and a column for each decision
    #[arg(long, value_name = "F", group = "steps")]
    costs: Option<String>,
    /// Rows x classes logits
    #[arg(long, value_name = "F", group = "scores")]
    logits: Option<String>,
    /// Rows x classes probabilities
    #[arg(long, value_name = "F", group = "scores")]
    probabilities: Option<String>,
    /// Where to save the probabilities, as .npy or .csv. Decisions and sets need .csv
    #[arg(long, value_name = "FILE", value_parser = save::probabilities_path)]
    out: PathBuf,
    #[command(flatten)]
    reading: ScoreFlags,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let file = match args.logits {
        Some(file) => PredictionFile::new(ScoreKind::Logits, file),
        None => PredictionFile::new(
            ScoreKind::Probabilities,
            args.probabilities.unwrap_or_default(),
        ),
    };
    let decides = args.rule.is_some() || args.conformal.is_some() || args.costs.is_some();
    if decides && !save::ends_in(&args.out, "csv") {
        return Err(output::usage(
            "an array has no room for decisions or sets; give --out FILE.csv",
        ));
    }
    let mut inputs = file.paths();
    inputs.extend(
        [&args.calibrator, &args.rule, &args.conformal]
            .into_iter()
            .flatten()
            .cloned(),
    );
    inputs.extend(
        [&args.prior, &args.old_prior, &args.costs]
            .into_iter()
            .flatten()
            .map(|file| vwci_files::locate(file).0),
    );
    save::check_outputs(&[Some(&args.out)], &inputs)?;

    let mut request = ApplyRequest {
        calibrator: args
            .calibrator
            .as_deref()
            .map(Fitted::read_calibrator)
            .transpose()?,
        rule: args.rule.as_deref().map(Fitted::read_rule).transpose()?,
        conformal: args
            .conformal
            .as_deref()
            .map(Fitted::read_conformal)
            .transpose()?,
        ..ApplyRequest::default()
    };
    let reading = Reading::of_scores(args.reading);
    let mut input = reading.unlabelled(&file, request.class_names())?;
    // With a calibrator alone, the headings stay prob_0, prob_1, …, which programs rely on.
    if decides || args.prior.is_some() {
        input.predictions = request.named(input.predictions);
    }
    let named = &input.predictions;
    request.prior = match args.prior.as_deref() {
        Some(word) if word.eq_ignore_ascii_case("estimate") => Some(Prior::Estimate),
        given => given
            .map(|given| shares(given, named))
            .transpose()?
            .map(Prior::Known),
    };
    request.old_prior = args
        .old_prior
        .map(|given| shares(&given, named))
        .transpose()?;
    let costs = args
        .costs
        .map(|file| Reader::new().costs(file, named))
        .transpose()?;
    request.costs = costs.map(|table| (table.decisions, table.costs));

    let (rows, mut result) = request.run(&input)?;
    let columns = [input.identifiers, result.columns(&rows)].concat();
    let saved = save::probabilities(&args.out, &rows, &columns);
    result.out = saved.is_ok().then(|| args.out.to_string_lossy().into());
    global.finish(&result, &result.context, [saved])
}

/// A list of numbers, or else a file.
fn shares(given: &str, named: &Predictions) -> Result<Vec<f64>> {
    let listed = given
        .split(',')
        .map(vwci_files::table::number)
        .collect::<Option<_>>();
    listed.map_or_else(|| Ok(Reader::new().prior(given, named)?), Ok)
}
