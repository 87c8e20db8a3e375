//! `vwci predict`: the classes of new images.

mod formats;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;
use vwci_eval::Fitted;
use vwci_eval::number::{count, counted};
use vwci_fit::{Features, Shard};
use vwci_run::{Classifier, Error, Prediction, PredictionLayout, Runs, image_files};

use self::formats::{Format, Unreadable, Writer};
use crate::global::Global;
use crate::input::Model;
use crate::input::flags::{between, share};
use crate::progress::{Meter, fitting};
use crate::{output, save};

const EXAMPLES: &str = "\
Examples:
  vwci predict runs/pets cat.jpg more-photos/
  vwci predict runs/pets photos/ --rule rule.json --out found.csv
  vwci predict runs/pets photos/ --conformal conformal.json --passes 20 --json
  vwci predict runs/seed-0 runs/seed-1 runs/seed-2 photos/

An image that can't be read is named and the others are classified; the exit code is then 1.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    model: Model,
    /// Image files, or folders to search through. More run folders make an ensemble
    #[arg(value_name = "IMAGE_OR_FOLDER", required_unless_present = "features")]
    images: Vec<PathBuf>,
    /// Rows of features in place of images, for a run that was fitted on such rows
    #[arg(long, value_name = "F", conflicts_with_all = ["images", "passes"])]
    features: Option<String>,
    /// Take only every Nth image, starting with image I, counted from 0
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Save the results as .csv, .tsv or .json, and print only a summary
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,
    /// How to write the results [default: by the ending of --out, else a table]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// How many of the likeliest classes to list
    #[arg(long, value_name = "K", default_value_t = 3, value_parser = between(1, u32::MAX as usize))]
    top_k: usize,
    /// Name no class where the confidence is below this, such as 0.8 or 80%. Unlike --rule, it promises nothing
    #[arg(long, value_name = "SHARE", value_parser = share, conflicts_with = "rule")]
    abstain_below: Option<f64>,
    /// Add each image's set of classes, by this file from `vwci conformal`
    #[arg(long, value_name = "FILE.json")]
    conformal: Option<PathBuf>,
    /// Add the uncalibrated mean, variance and alpha of this many passes with the masks on
    #[arg(long, value_name = "T", value_parser = between(2, 1000))]
    passes: Option<usize>,
    /// Seeds the masks of those passes
    #[arg(long, value_name = "N", default_value_t = 0, requires = "passes")]
    seed: u64,
}

type Results<'a> = Box<dyn Iterator<Item = vwci_run::Result<Prediction>> + 'a>;

#[derive(Default)]
struct Tally {
    rows: usize,
    abstained: usize,
    unreadable: Vec<Unreadable>,
}

pub fn run(mut args: Args, global: &Global) -> Result<()> {
    (args.model.others, args.images) = args.images.into_iter().partition(|path| Runs::is_run(path));
    let format = args.format(global)?;
    let classifier = args.classifier(global)?;
    let files = image_files(&args.images)?;
    if files.is_empty() && args.features.is_none() {
        return Err(output::usage(
            "these are all run folders; add the images to classify",
        ));
    }
    if let Some(out) = &args.out {
        let mut inputs = args.model.files();
        inputs.extend(args.features.iter().map(|file| vwci_files::locate(file).0));
        inputs.extend(args.conformal.iter().chain(&files).cloned());
        save::check_outputs(&[Some(out)], &inputs)?;
    }
    let layout = PredictionLayout::new(&classifier, args.top_k, args.abstain_below);

    let shard = args.shard.unwrap_or(Shard::WHOLE);
    let files = shard.take(files);
    let mut values;
    let (names, results): (Vec<String>, Results<'_>) = match &args.features {
        Some(file) => {
            let rows = Features::read_for(&classifier, file, fitting("predict"))?;
            values = rows.values;
            if args.shard.is_some() {
                values = shard.take(values.chunks(rows.width)).concat();
            }
            (
                shard.take(rows.names),
                Box::new(classifier.stream_features(&values, rows.width)?),
            )
        }
        None => (
            files
                .iter()
                .map(|file| file.to_string_lossy().into())
                .collect(),
            Box::new(classifier.predict_files(&files)?),
        ),
    };

    let mut tally = Tally::default();
    let on_terminal = args.out.is_none() && io::stdout().is_terminal();
    let write = |out: &mut dyn Write| {
        let writer = Writer::new(format, &layout, out, on_terminal)?;
        tally.write(&names, results, &layout, writer)
    };
    match &args.out {
        Some(out) => save::stream(out, write)?,
        None => output::stream(write)?,
    }
    args.summarise(&tally, &classifier, global)?;
    ensure!(
        tally.unreadable.is_empty(),
        "{} of {} could not be read",
        count(tally.unreadable.len()),
        counted(files.len(), "image")
    );
    Ok(())
}

impl Args {
    fn format(&self, global: &Global) -> Result<Format> {
        match (self.format, &self.out) {
            (Some(format), None) if global.json && format != Format::Json => Err(output::usage(
                "--json and --format both say what to print; give one, or add --out FILE",
            )),
            (Some(format), _) => Ok(format),
            (None, Some(out)) => Format::of_file(out).ok_or_else(|| {
                output::usage(format_args!(
                    "the output {} doesn't end in .csv, .tsv or .json; rename it, or give --format",
                    out.display()
                ))
            }),
            (None, None) if global.json => Ok(Format::Json),
            (None, None) => Ok(Format::Table),
        }
    }

    fn classifier(&self, global: &Global) -> Result<Classifier> {
        let mut attachments = self.model.attachments()?;
        attachments.conformal = self
            .conformal
            .as_deref()
            .map(Fitted::read_conformal)
            .transpose()?;
        let classifier = self.model.open(&attachments, global.device()?, global)?;
        Ok(match self.passes {
            Some(passes) => classifier.with_passes(passes, self.seed)?,
            None => classifier,
        })
    }

    fn summarise(&self, tally: &Tally, classifier: &Classifier, global: &Global) -> Result<()> {
        let Some(out) = &self.out else {
            return Ok(());
        };
        if global.json {
            return output::json(&json!({
                "rows": tally.rows,
                "abstained": tally.abstained,
                "unreadable": tally.unreadable,
                "out": out.to_string_lossy(),
            }));
        }
        let abstained = if self.abstain_below.is_some()
            || classifier.rule().is_some()
            || classifier.run().is_probe()
        {
            format!(", and abstained on {} of them", count(tally.abstained))
        } else {
            String::new()
        };
        let images = counted(
            tally.rows,
            if self.features.is_some() {
                "row"
            } else {
                "image"
            },
        );
        output::text(format_args!("Classified {images}{abstained}."))
    }
}

impl Tally {
    fn write(
        &mut self,
        files: &[String],
        results: Results<'_>,
        layout: &PredictionLayout<'_>,
        mut writer: Writer<'_>,
    ) -> Result<()> {
        let mut meter = Meter::new("predicting", 0, files.len() as u64);
        for ((file, result), done) in files.iter().zip(results).zip(1..) {
            match result {
                Ok(prediction) => {
                    let row = layout.row(file, &prediction);
                    self.rows += 1;
                    self.abstained += usize::from(row.class.is_none());
                    writer.push(&row)?;
                }
                Err(Error::Data(error)) => {
                    meter.line(&format!("warning: {error}"));
                    let file = file.clone();
                    let error = error.to_string();
                    self.unreadable.push(Unreadable { file, error });
                }
                Err(error) => return Err(error.into()),
            }
            if !writer.shows_progress() {
                meter.set(done, &format!("{done} of {} images", files.len()));
            }
        }
        drop(meter);
        writer.finish(self.rows, self.abstained, &self.unreadable)
    }
}
