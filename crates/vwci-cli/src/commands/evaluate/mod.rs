//! `vwci evaluate`: how far a model's confidences can be believed.

mod figures;
mod monte_carlo;
mod probe;
mod probed;
mod words;

use std::path::PathBuf;

use anyhow::Result;
use vwci_report::{Model, Report, printable, wrap};

use self::figures::Evaluation;
use self::probe::ProbeFlags;
use self::probed::Probed;
use crate::global::Global;
use crate::input::flags::{Bootstrap, Measuring, between, share};
use crate::input::{self, Input};
use crate::output;
use crate::save::{self, ProbabilityFile, ReportFlags};

const EXAMPLES: &str = "\
Examples:
  vwci evaluate runs/first
  vwci evaluate runs/first --passes 20 --corruptions --fgsm 1,4 --unfamiliar noise
  vwci evaluate runs/seed-0 runs/seed-1 runs/seed-2
  vwci evaluate --logits logits.npy --labels labels.npy --report report.html
  vwci evaluate --probabilities out.npz:probs --labels out.npz:labels --top-k 5 --max-error 1%
  vwci evaluate --logits test.npy --labels test-labels.npy --calibrator calibrator.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    measuring: Measuring,
    /// Measure the predictions after this calibrator, which `vwci calibrate` saved
    #[arg(long, value_name = "FILE.json")]
    calibrator: Option<PathBuf>,
    /// Add the share of rows whose label is among the K likeliest classes; K may be a list: 3,5
    #[arg(long, value_name = "K", value_delimiter = ',', value_parser = between(1, u32::MAX as usize))]
    top_k: Vec<usize>,
    /// Add the ECE of class 1's probability, which many tools call binary ECE (two classes only)
    #[arg(long)]
    positive_class_ece: bool,
    /// Find the confidence threshold that answers the most rows at this error rate
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_error: Option<f64>,
    /// The model's scores on out-of-distribution rows, of the same kind as the input
    #[arg(long, value_name = "F", conflicts_with_all = ["confidences", "passes"])]
    ood: Option<String>,
    #[command(flatten)]
    bootstrap: Bootstrap,
    /// Skip the bootstrap intervals and the trial of temperature scaling
    #[arg(long, conflicts_with_all = ["resamples", "level"])]
    quick: bool,
    /// Save the probabilities that were measured, as .npy or .csv
    #[arg(long, value_name = "FILE", value_parser = ProbabilityFile::parse)]
    save_probabilities: Option<ProbabilityFile>,
    /// What to call the model on the page and the plots [default: the input's file name]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    probe: ProbeFlags,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let mut inputs = args.input.files();
    inputs.extend(args.calibrator.clone());
    inputs.extend(args.ood.as_deref().map(input::file_of));
    let saved = args.save_probabilities.as_ref();
    save::check_outputs(
        &[
            args.report.page(),
            saved.map(ProbabilityFile::path),
            args.probe.output(),
        ],
        &inputs,
    )?;

    let calibrator = args
        .calibrator
        .as_deref()
        .map(input::SavedCalibrator::read)
        .transpose()?;
    if let Some(path) = &args.calibrator {
        args.input.averaging(args.probe.passes).warn_if_unlike(path);
    }
    let source = args.input.source()?;
    let calibrate = |rows| match &calibrator {
        Some(calibrator) => calibrator.apply(&rows),
        None => Ok(rows),
    };
    let (given, probed) = match args.probe.first_given() {
        Some(flag) => args
            .probe
            .run(&args.input.runs(flag, global)?, &args, &calibrate)?,
        None => (args.input.read(&source)?, Probed::default()),
    };
    let predictions = calibrate(given.clone())?;
    let unfamiliar = args
        .ood
        .as_deref()
        .map(|file| input::read_more(file, &given));
    let unfamiliar = match unfamiliar.transpose()? {
        Some((kind, rows)) => Some(calibrate(input::without_labels(kind, rows)?)?),
        None => None,
    };

    let name = args.name.clone().unwrap_or_else(|| source.short_name());
    let model = Model::new(&name, &predictions, args.measuring.bins)?;
    let mut evaluation = Evaluation::measure(&args, &model, &predictions, unfamiliar.as_ref())?;
    evaluation.probed = probed;
    let mut notes = vec![source.describe_rows(&given, args.probe.split(), args.probe.passes)];
    if let Some(calibrator) = &calibrator {
        notes.push(format!("After {calibrator}."));
        evaluation.uncalibrated = Some(given.summary(args.measuring.bins)?);
    }
    input::warn_of_symptoms(&name, model.summary(), predictions.classes());

    let (findings, tables) = (words::findings(&evaluation), words::tables(&evaluation));
    if let Some(file) = saved {
        file.write(&predictions, &[])?;
    }
    args.report.write(|| {
        let mut report = Report::new(format!("Calibration of {name}")).bins(args.measuring.bins);
        report = match calibrator {
            Some(_) => report
                .model("Uncalibrated", &given)
                .model("Calibrated", &predictions),
            None => report.model(&name, &predictions),
        };
        report = notes.iter().fold(report, Report::note);
        report = findings.iter().fold(report, Report::finding);
        let suffix = if calibrator.is_some() {
            ", calibrated"
        } else {
            ""
        };
        let tables = tables.iter();
        Ok(tables.fold(report, |report, (heading, table)| {
            let suffix = if *heading == monte_carlo::HEADING {
                ""
            } else {
                suffix
            };
            report.table(format!("{heading}{suffix}"), table.clone())
        }))
    })?;

    if global.json {
        return output::json(&evaluation);
    }
    let notes: Vec<_> = notes.iter().map(|note| printable(note)).collect();
    let mut parts = vec![notes.join("\n")];
    parts.extend(tables.iter().map(|(_, table)| table.to_string()));
    let sentences = [&evaluation.verdict].into_iter().chain(&findings);
    parts.push(
        sentences
            .map(|sentence| wrap(sentence))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    output::text(parts.join("\n\n"))
}
