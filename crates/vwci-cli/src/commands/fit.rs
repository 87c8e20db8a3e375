//! `vwci fit`: from photos or features to a classifier that keeps its promise.

use std::path::PathBuf;

use anyhow::Result;
use vwci_fit::{Error, Fit};

use super::embed::EmbedFlags;
use crate::global::Global;
use crate::input::flags::inner_share;
use crate::progress::fitting;

const EXAMPLES: &str = "\
Examples:
  vwci fit photos --max-error 5% --out runs/shop
  vwci fit photos --like new-photos --max-error 5% --out runs/shop
  vwci fit photos --other misc --max-error 5% --per-class --out runs/shop
  vwci fit photos.csv --groups patient --out runs/skin
  vwci fit --features embeddings.npy --labels labels.csv --out runs/tickets

`predict`, `evaluate`, `monitor` and `export` then use the run's calibration and rule unasked.
Features are cached, so a fit that was stopped, or one with more photos, costs only what is new.
With no network, give --backbone FILE, or --backbone none to train from scratch.
To fine-tune a network on the photos, use `vwci train --init`.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
#[command(group = clap::ArgGroup::new("rows").required(true))]
pub struct Args {
    /// A folder for each class, perhaps inside train, val and test; or a table of files and classes
    #[arg(group = "rows")]
    photos: Option<PathBuf>,
    /// The run folder. An earlier fit in it is replaced in one step, and other files are left alone
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
    /// Abstain where need be, so that at most this share of the answers are wrong, such as 5%
    #[arg(long, value_name = "SHARE", value_parser = inner_share)]
    max_error: Option<f64>,
    /// Make that promise for each predicted class by itself, with a threshold of its own
    #[arg(long, requires = "max_error")]
    per_class: bool,
    /// The class whose examples are "none of these"; the classifier abstains on what it takes for that class
    #[arg(long, value_name = "CLASS")]
    other: Option<String>,
    /// Unlabelled photos like those to come, or their features, which show how much care the rule needs
    #[arg(long, value_name = "PHOTOS")]
    like: Option<PathBuf>,
    /// What keeps photos together: a column of the table, a file, FILE:COLUMN, or none [default: any column such as patient]
    #[arg(long, value_name = "COLUMN")]
    groups: Option<String>,
    /// Replace an earlier fit with a sound rule even if the new rule answers nothing, or is broken on the test photos
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    embed: EmbedFlags,
    /// Rows x features, in place of photos. F is .npy, FILE.npz:KEY, safetensors, Parquet, CSV, Excel or JSON Lines, or - for standard input
    #[arg(long, value_name = "F", group = "rows", conflicts_with_all = ["backbone", "precision", "skip_unreadable", "file_column"])]
    features: Option<String>,
    /// The labels of those rows [default: those in the file of features]
    #[arg(long, value_name = "F", conflicts_with_all = ["photos", "label_column"])]
    labels: Option<String>,
    /// A table's column of files: its heading, or its place from 1
    #[arg(long, value_name = "COLUMN", help_heading = "Reading tables")]
    file_column: Option<String>,
    /// Its column of classes
    #[arg(long, value_name = "COLUMN", help_heading = "Reading tables")]
    label_column: Option<String>,
    /// Its column that says train, val or test; `none` ignores it
    #[arg(long, value_name = "COLUMN", help_heading = "Reading tables")]
    split_column: Option<String>,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let fit = Fit {
        embed: args.embed.get(global)?,
        max_error: args.max_error,
        per_class: args.per_class,
        other: args.other,
        like: args.like,
        groups: args.groups,
        replace: args.replace,
        file_column: args.file_column,
        label_column: args.label_column,
        split_column: args.split_column,
    };
    let outcome = match (&args.photos, args.features.as_deref().unwrap_or_default()) {
        (Some(photos), _) => fit.photos(photos, &args.out, fitting("fit")),
        (None, features) => {
            fit.feature_file(features, args.labels.as_deref(), &args.out, fitting("fit"))
        }
    };
    if let Some(result) = outcome.as_ref().err().and_then(Error::result) {
        global.finish(result, &Default::default(), [])?;
    }
    global.finish(&outcome?, &Default::default(), [])
}
