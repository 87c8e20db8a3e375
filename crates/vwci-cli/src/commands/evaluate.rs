//! `vwci evaluate`: how far a model's confidences can be believed.

use std::path::PathBuf;

use anyhow::Result;
use vwci_data::Corruption;
use vwci_eval::{Column, EvaluateRequest, Fitted};
use vwci_metrics::Predictions;
use vwci_train::{NetworkRequest, Rows, Runs, Unfamiliar};

use crate::global::Global;
use crate::input::One;
use crate::input::flags::{Bootstrap, Measuring, between, share};
use crate::output;
use crate::save::{self, ReportFlags};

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
    input: One,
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
    #[arg(long, value_name = "FILE", value_parser = save::probabilities_path)]
    save_probabilities: Option<PathBuf>,
    /// What to call the model on the page and the plots [default: the input's file name]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    network: NetworkFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For a run folder")]
struct NetworkFlags {
    /// The rows to measure [default: test]
    #[arg(long, ignore_case = true)]
    split: Option<Split>,
    /// Measure the mean of this many passes with the masks on (Monte Carlo inference)
    #[arg(long, value_name = "T", value_parser = between(2, 1000))]
    passes: Option<usize>,
    /// Save each row's mean, covariance, alpha, entropy and mutual information over the passes
    #[arg(long, value_name = "FILE.safetensors", requires = "passes", value_parser = save::passes_path)]
    save_passes: Option<PathBuf>,
    /// Add the figures under noise, blur, contrast and jpeg at five strengths, or only some: blur,jpeg
    #[arg(long, value_name = "KINDS", value_delimiter = ',', num_args = 0..=1)]
    corruptions: Option<Vec<Corruption>>,
    /// Add the figures under FGSM noise of so many grey levels out of 255, such as 1,2,4
    #[arg(long, value_name = "LEVELS", value_delimiter = ',', value_parser = levels)]
    fgsm: Vec<u8>,
    /// Add how well it spots unseen-classes, noise, another data set or a folder of images; may be repeated
    #[arg(long, value_name = "NAME|FOLDER")]
    unfamiliar: Vec<Unfamiliar>,
}

fn levels(text: &str) -> Result<u8, &'static str> {
    let levels = text.strip_suffix("/255").unwrap_or(text).parse().ok();
    levels
        .filter(|&levels| levels > 0)
        .ok_or("expected a whole number of levels from 1 to 255, such as 8 for 8/255")
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Split {
    Test,
    #[value(alias = "val")]
    Validation,
    Train,
}

impl NetworkFlags {
    fn first_given(&self) -> Option<&'static str> {
        let flags = [
            self.passes.map(|_| "--passes"),
            self.corruptions.as_ref().map(|_| "--corruptions"),
            self.fgsm.first().map(|_| "--fgsm"),
            self.unfamiliar.first().map(|_| "--unfamiliar"),
            self.split.map(|_| "--split"),
        ];
        flags.into_iter().flatten().next()
    }

    fn request(&self) -> (Rows, NetworkRequest) {
        let mut request = NetworkRequest::default();
        (request.passes, request.keep_moments) = (self.passes, self.save_passes.is_some());
        (request.fgsm, request.unfamiliar) = (self.fgsm.clone(), self.unfamiliar.clone());
        request.corruptions = match self.corruptions.as_deref() {
            Some([]) => Corruption::all().to_vec(),
            named => named.unwrap_or_default().to_vec(),
        };
        let rows = match self.split {
            None | Some(Split::Test) => Rows::Test,
            Some(Split::Validation) => Rows::Validation,
            Some(Split::Train) => Rows::Train,
        };
        (rows, request)
    }
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let (source, ood) = (
        args.input.source(),
        args.ood.map(|file| args.input.more(&file)),
    );
    let (probabilities, passes) = (
        args.save_probabilities.as_deref(),
        args.network.save_passes.as_deref(),
    );
    let mut inputs = source.files();
    inputs.extend(
        ood.iter()
            .flat_map(|file| file.paths())
            .chain(args.calibrator.clone()),
    );
    args.report.check(&[probabilities, passes], &inputs)?;

    let mut request = EvaluateRequest::default();
    (request.measuring, request.bootstrap) = (args.measuring.get(), args.bootstrap.get());
    (request.quick, request.positive_class_ece) = (args.quick, args.positive_class_ece);
    (request.top_k, request.max_error) = (args.top_k, args.max_error);
    request.calibrator = args
        .calibrator
        .as_deref()
        .map(Fitted::read_calibrator)
        .transpose()?;
    request.ood = ood
        .map(|file| args.input.reading.unlabelled(&file))
        .transpose()?;
    let (rows, more) = args.network.request();
    let runs = args.input.runs(args.network.first_given(), global)?;
    let mut identifiers = Vec::new();
    let (evaluation, moments) = if let Some(runs) = &runs {
        runs.evaluate(rows, args.name.as_deref(), &request, &more)?
    } else {
        let mut input = source.read(&args.input.reading)?;
        input.name = args.name.unwrap_or(input.name);
        identifiers = std::mem::take(&mut input.identifiers);
        if let Some(path) = probabilities {
            save::check_form(path, &input.predictions)?;
        }
        (request.run(&input)?, None)
    };

    let mut saved = Vec::new();
    if let Some((path, (_, measured))) = probabilities.zip(evaluation.context.plotted.last()) {
        if let Some(runs) = runs.filter(|_| save::ends_in(path, "csv")) {
            identifiers = files_and_labels(&runs, rows, measured);
        }
        saved.push(save::probabilities(path, measured, &identifiers));
    }
    if let Some((path, moments)) = passes.zip(moments) {
        saved.push(save::stream(path, |file| Ok(moments.write(file)?)));
    }
    saved.extend(args.report.write(&evaluation));
    global.finish(&evaluation, &evaluation.context, saved)
}

fn files_and_labels(runs: &Runs, rows: Rows, measured: &Predictions) -> Vec<Column> {
    let files = runs.image_files(rows).unwrap_or_else(|error| {
        output::warn(format_args!("the photos' files are left out: {error}"));
        None
    });
    let labels = measured
        .outcomes()
        .iter()
        .map(|row| measured.class_name(row.label()).into());
    let files = files.map(|files| ("file".into(), files)).into_iter();
    files.chain([("label".into(), labels.collect())]).collect()
}
