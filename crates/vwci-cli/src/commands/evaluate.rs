//! `vwci evaluate`: how far a model's confidences can be believed.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use vwci_data::Corruption;
use vwci_eval::files::write_mistakes_csv;
use vwci_eval::{EvaluateRequest, Fitted, Input};
use vwci_run::{NetworkRequest, Purpose, Split, Unfamiliar};

use crate::global::Global;
use crate::input::flags::{Bootstrap, Measuring, between, share};
use crate::input::{Beside, One, Source, file_column};
use crate::output;
use crate::save::{self, ReportFlags};

const EXAMPLES: &str = "\
Examples:
  vwci evaluate runs/first
  vwci evaluate runs/pets --rule rule.json --data new-labelled-photos --report report.html
  vwci evaluate runs/first --passes 20 --corruptions --fgsm 1,4 --unfamiliar noise
  vwci evaluate runs/seed-0 runs/seed-1 runs/seed-2
  vwci evaluate --logits logits.npy --labels labels.npy --report report.html
  vwci evaluate --probabilities out.npz:probs --labels out.npz:labels --top-k 5 --groups sites.csv
  vwci evaluate --logits test.npy --labels test-labels.npy --calibrator calibrator.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
#[command(mut_arg("runs", One::allow_labels))]
pub struct Args {
    #[command(flatten)]
    input: One,
    #[command(flatten)]
    measuring: Measuring,
    /// Measure the predictions after this calibrator, which `vwci calibrate` saved
    #[arg(long, value_name = "FILE.json")]
    calibrator: Option<PathBuf>,
    /// Add what this rule from `vwci threshold` does, after the calibrator that it holds
    #[arg(long, value_name = "RULE.json")]
    rule: Option<PathBuf>,
    #[command(flatten)]
    beside: Beside,
    /// Add the share of rows whose label is among the K likeliest classes; K may be a list: 3,5
    #[arg(long, value_name = "K", value_delimiter = ',', value_parser = between(1, u32::MAX as usize))]
    top_k: Vec<usize>,
    /// Add the ECE of class 1's probability, which many tools call binary ECE (two classes only)
    #[arg(long)]
    positive_class_ece: bool,
    /// Find the threshold that gives these very rows this error rate; `vwci threshold` promises one for new rows
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_error: Option<f64>,
    /// The model's scores on out-of-distribution rows, of the same kind as the input
    #[arg(long, value_name = "F", conflicts_with_all = ["confidences", "passes"])]
    ood: Option<String>,
    #[command(flatten)]
    bootstrap: Bootstrap,
    /// Skip the bootstrap intervals and the trials of calibrators
    #[arg(long, conflicts_with_all = ["resamples", "level"])]
    quick: bool,
    /// Save the probabilities that were measured, as .npy or .csv
    #[arg(long, value_name = "FILE", value_parser = save::probabilities_path)]
    save_probabilities: Option<PathBuf>,
    /// Save every mistake, the surest first, and whether its label looks wrong
    #[arg(long, value_name = "FILE.csv", value_parser = save::table_path)]
    save_mistakes: Option<PathBuf>,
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
    /// Measure these labelled photos, in a folder for each class or in a table, or these labelled features, in place of the test rows
    #[arg(
        long,
        visible_alias = "features",
        value_name = "PHOTOS|F",
        conflicts_with = "split"
    )]
    data: Option<PathBuf>,
    /// The rows to measure [default: test]
    #[arg(long, ignore_case = true, value_parser = split())]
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

fn split() -> impl TypedValueParser<Value = Split> {
    let validation = PossibleValue::new("validation").alias("val");
    let names = PossibleValuesParser::new(["test".into(), validation, "train".into()]);
    names.map(|name| Split::named(&name).unwrap_or(Split::Test))
}

impl NetworkFlags {
    fn first_given(&self) -> Option<&'static str> {
        let flags = [
            self.passes.map(|_| "--passes"),
            self.corruptions.as_ref().map(|_| "--corruptions"),
            self.fgsm.first().map(|_| "--fgsm"),
            self.unfamiliar.first().map(|_| "--unfamiliar"),
            self.split.map(|_| "--split"),
            self.data.as_ref().map(|_| "--data"),
        ];
        flags.into_iter().flatten().next()
    }

    fn request(&self) -> NetworkRequest {
        NetworkRequest {
            passes: self.passes,
            keep_moments: self.save_passes.is_some(),
            corruptions: match self.corruptions.as_deref() {
                Some([]) => Corruption::all().to_vec(),
                named => named.unwrap_or_default().to_vec(),
            },
            fgsm: self.fgsm.clone(),
            unfamiliar: self.unfamiliar.clone(),
        }
    }
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let source = args.input.source();
    let reading = &args.input.reading;
    let ood = args.ood.as_deref().map(|file| args.input.more(file));
    let probabilities = args.save_probabilities.as_deref();
    let mistakes = args.save_mistakes.as_deref();
    let passes = args.network.save_passes.as_deref();
    let mut inputs = source.files();
    inputs.extend(
        ood.iter()
            .flat_map(|file| file.paths())
            .chain(args.beside.files()),
    );
    inputs.extend(
        [&args.calibrator, &args.rule, &args.network.data]
            .into_iter()
            .flatten()
            .cloned(),
    );
    args.report
        .check(&[probabilities, mistakes, passes], &inputs)?;

    let mut request = args.request()?;
    let mut unreadable = 0;
    let mut measured = None;
    let mut keep = |input: &mut Input| {
        input.name = args.name.clone().unwrap_or(input.name.clone());
        measured = Some(input.clone());
    };
    let runs = args.input.runs(args.network.first_given(), global)?;
    let (evaluation, moments) = match &source {
        Source::Runs(_) => {
            let runs = runs.context("there is no run to evaluate")?;
            let runs =
                args.input
                    .with_data(runs, args.network.data.as_deref(), Purpose::Measuring)?;
            unreadable = runs.unreadable_photos();
            request.ood = ood
                .map(|file| reading.unlabelled(&file, None))
                .transpose()?;
            let rows = args.network.split.unwrap_or(Split::Test);
            let more = args.network.request();
            let is_table = probabilities.is_some_and(|path| save::ends_in(path, "csv"));
            let needs_files =
                is_table || mistakes.is_some() || args.report.has_page() || args.beside.is_given();
            let prepare = |input: &mut Input| {
                output::note_all(&input.notes);
                output::warn_all(&input.warnings);
                input
                    .identifiers
                    .extend(needs_files.then(|| file_column(&runs, rows)).flatten());
                args.beside.add_to(input, reading).map(|()| keep(input))
            };
            let (mut evaluation, moments) = runs.evaluate(rows, prepare, &request, &more)?;
            if args.report.has_page() {
                runs.add_thumbnails(&mut evaluation);
            }
            (evaluation, moments)
        }
        Source::File(file) => {
            let mut input = args.beside.read_with(file, reading)?;
            keep(&mut input);
            request.ood = ood.map(|file| reading.further(&file, &input)).transpose()?;
            if let Some(path) = probabilities {
                save::check_form(path, &input.predictions)?;
            }
            (request.run(&input)?, None)
        }
    };

    let mut saved = Vec::new();
    if let Some((mut input, (_, rows))) = measured.zip(evaluation.context.plotted.last()) {
        saved.extend(mistakes.map(|path| {
            save::stream(path, |file| {
                Ok(write_mistakes_csv(
                    file,
                    &vwci_eval::mistakes(rows),
                    &input,
                )?)
            })
        }));
        if let Some(path) = probabilities {
            if input.averaging.is_some() {
                let labels = rows
                    .outcomes()
                    .iter()
                    .map(|row| rows.class_name(row.label()).into());
                input.identifiers.push(("label".into(), labels.collect()));
                input.identifiers.retain(|_| save::ends_in(path, "csv"));
            }
            saved.push(save::probabilities(path, rows, &input.identifiers));
        }
    }
    if let Some((path, moments)) = passes.zip(moments) {
        saved.push(save::stream(path, |file| Ok(moments.write(file)?)));
    }
    saved.extend(args.report.write(&evaluation));
    global.finish(&evaluation, &evaluation.context, saved)?;
    output::all_read(unreadable)
}

impl Args {
    fn request(&self) -> Result<EvaluateRequest> {
        let calibrator = self.calibrator.as_deref().map(Fitted::read_calibrator);
        Ok(EvaluateRequest {
            measuring: self.measuring.get(),
            bootstrap: self.bootstrap.get(),
            quick: self.quick,
            positive_class_ece: self.positive_class_ece,
            top_k: self.top_k.clone(),
            max_error: self.max_error,
            calibrator: calibrator.transpose()?,
            rule: self
                .input
                .rule(self.rule.as_deref(), self.calibrator.is_some())?,
            ood: None,
        })
    }
}
