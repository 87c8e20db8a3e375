//! `vwci monitor`: whether new rows, which have no labels, are still like those that were measured.

use std::path::PathBuf;

use anyhow::Result;
use vwci_eval::{Fitted, MonitorRequest};
use vwci_fit::Features;
use vwci_run::{Sampling, image_files};

use crate::global::Global;
use crate::input::{One, noted};
use crate::{fitting, output};

const EXAMPLES: &str = "\
Examples:
  vwci monitor runs/pets new-photos --rule rule.json
  vwci monitor --logits val.npy --labels val-labels.npy --new today.npy

The reference is labelled rows that the model was not trained on. For a run folder, it is the
validation rows, or the test rows if there are none. For a run from `vwci fit` it is the test
photos, or else the cross-validated ones. A shift doesn't change the exit code.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
#[command(mut_arg("runs", |flag| flag.value_name("RUN NEW_PHOTOS").help("A run folder, and then new image files or folders of them")))]
#[command(mut_arg("confidences", |flag| flag.hide(true)))]
pub struct Args {
    #[command(flatten)]
    input: One,
    /// The same model's scores on new rows, of the same kind as the reference; they need no labels
    #[arg(long, value_name = "F")]
    new: Option<String>,
    /// New rows of features, for a run that was fitted on such rows
    #[arg(long, value_name = "F", requires = "runs")]
    features: Option<String>,
    /// Add how many rows this rule from `vwci threshold` answers
    #[arg(long, value_name = "RULE.json")]
    rule: Option<PathBuf>,
    /// Compare the predictions after this calibrator
    #[arg(long, value_name = "FILE.json")]
    calibrator: Option<PathBuf>,
    /// Seeds the permutations of the test
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

pub fn run(mut args: Args, global: &Global) -> Result<()> {
    let photos = args.input.take_photos();
    let given = [
        !photos.is_empty(),
        args.new.is_some(),
        args.features.is_some(),
    ];
    if given.into_iter().filter(|&is_given| is_given).count() != 1 {
        return Err(output::usage(
            "give the new rows once: as photos after the run folder, as scores with --new F, or with --features F",
        ));
    }
    let request = MonitorRequest {
        seed: args.seed,
        rule: args
            .input
            .rule(args.rule.as_deref(), args.calibrator.is_some())?,
        calibrator: args
            .calibrator
            .as_deref()
            .map(Fitted::read_calibrator)
            .transpose()?,
    };
    let classifying = args.new.is_none().then_some("classifying new rows");
    let runs = args.input.runs(classifying, global)?;
    let reference = match &runs {
        Some(runs) => runs.input(runs.reference_rows(), Sampling::default())?,
        _ => args.input.source().read(&args.input.reading)?,
    };
    let mut unreadable = 0;
    let new = match (runs, &args.new, &args.features) {
        (Some(runs), _, Some(file)) => {
            let rows = Features::read_for(&runs.classifier()?, file, fitting("monitor"))?;
            runs.unlabelled_features(file, &rows.values, rows.width)?
        }
        (Some(runs), None, _) => {
            let names: Vec<_> = photos.iter().map(|path| path.to_string_lossy()).collect();
            let source = if names.len() > 3 {
                "The new photos".into()
            } else {
                names.join(", ")
            };
            let files = image_files(&photos)?;
            let new = noted(runs.unlabelled(&source, &files)?);
            unreadable = files.len() - new.predictions.rows();
            new
        }
        (_, new, _) => {
            let file = args.input.more(new.as_deref().unwrap_or_default());
            args.input.reading.further(&file, &reference)?
        }
    };
    let found = request.run(&reference, &new)?;
    global.finish(&found, &found.context, [])?;
    output::all_read(unreadable)
}
