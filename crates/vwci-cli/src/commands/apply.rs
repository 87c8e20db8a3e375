//! `vwci apply`: calibrated probabilities for new scores, which need no labels.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use vwci_eval::Fitted;
use vwci_eval::files::PredictionFile;
use vwci_eval::number::counted;
use vwci_metrics::ScoreKind;
use vwci_report::printable;

use crate::global::Global;
use crate::input::{Reading, ScoreFlags};
use crate::{output, save};

const EXAMPLES: &str = "\
Examples:
  vwci apply --calibrator calibrator.json --logits new.npy --out probabilities.npy
  vwci apply --calibrator calibrator.json --probabilities new.csv --out calibrated.csv

A CSV keeps the columns that name the rows, such as id or file.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("scores").required(true))]
pub struct Args {
    /// The calibrator that `vwci calibrate` saved
    #[arg(long, value_name = "FILE.json")]
    calibrator: PathBuf,
    /// Rows x classes logits
    #[arg(long, value_name = "F", group = "scores")]
    logits: Option<String>,
    /// Rows x classes probabilities
    #[arg(long, value_name = "F", group = "scores")]
    probabilities: Option<String>,
    /// Where to save the calibrated probabilities, as .npy or .csv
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
    let inputs = [file.paths(), vec![args.calibrator.clone()]].concat();
    save::check_outputs(&[Some(&args.out)], &inputs)?;
    let calibrator = Fitted::read_calibrator(&args.calibrator)?;
    let mut reading = Reading::default();
    reading.scores = args.reading;
    let input = reading.unlabelled(&file)?;
    let calibrated = calibrator.apply(&input.predictions)?;
    save::probabilities(&args.out, &calibrated, &input.identifiers)?;

    let (rows, classes, out) = (
        calibrated.rows(),
        calibrated.classes(),
        args.out.to_string_lossy(),
    );
    if global.json {
        return output::json(&json!({"rows": rows, "classes": classes, "out": out}));
    }
    let (rows, calibrator) = (counted(rows, "row"), calibrator.describe());
    output::text(printable(&format!(
        "Calibrated {rows} of {classes} classes with {calibrator}."
    )))
}
