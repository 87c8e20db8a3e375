//! `cargo xtask reproduce`: a preset says at what scale, and each study says which runs it needs.

mod docs;
mod document;
mod figures;
mod ledger;
mod measure;
mod preset;
mod record;
mod run;
mod studies;
mod sweep;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

pub use self::docs::write_docs;
use self::ledger::Ledger;
use self::preset::Preset;
use self::run::Run;
use self::studies::Target;
use self::sweep::{SweepFlags, Trainer};
use crate::files;

const SMOKE_RUN: &str = "quick";

/// The command line of `reproduce`.
#[derive(clap::Args)]
#[command(after_help = "Our other experiments are grids for `vwci sweep`, in data/grids.")]
pub struct Arguments {
    /// What to reproduce
    target: Target,
    /// The scale: quick, cpu, whole, gpu, paper, or a preset file of your own
    #[arg(long, default_value = SMOKE_RUN)]
    preset: PathBuf,
    /// Where the runs and tables go [default: runs/reproduce/PRESET]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where each run's figures are kept; a run that is there is not trained again [default: DIR/results]
    #[arg(long, value_name = "DIR")]
    results: Option<PathBuf>,
    /// Train only the runs whose names hold this text, such as cifar100-vgg16; a final $ marks a name's end; may be repeated
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Take a few steps of each missing run, and say how long they would take
    #[arg(long)]
    dry_run: bool,
    /// Write the tables from the figures so far, and train nothing
    #[arg(long, conflicts_with = "dry_run")]
    status: bool,
    #[command(flatten)]
    sweep: SweepFlags,
}

/// Trains what is missing, writes the tables and plots, and prints the tables.
pub fn run(arguments: &Arguments) -> Result<()> {
    let preset = Preset::load(&arguments.preset)?;
    let default_out = || files::root().join("runs/reproduce").join(&preset.name);
    let out = arguments.out.clone().unwrap_or_else(default_out);
    let results = arguments
        .results
        .clone()
        .unwrap_or_else(|| out.join("results"));
    let mut ledger = Ledger::open(&results)?;
    let mut document = arguments.target.document(&preset, &ledger)?;
    let only = &arguments.only;
    let wanted = ledger.wanted();
    ensure!(
        wanted.iter().any(|run| is_chosen(only, &run.name)),
        "--only matches none of this study's runs, which are named like {}",
        wanted.first().map_or("", |run| &run.name)
    );

    let runs = to_record(&ledger, only);
    let mut failure = None;
    if !arguments.status && !runs.is_empty() {
        let trainer = Trainer::new(&arguments.sweep, &preset, &out, &results)?;
        if arguments.dry_run {
            return trainer.estimate(&runs);
        }
        failure = trainer.train(&runs).err();
        ledger = Ledger::open(&results)?;
        document = arguments.target.document(&preset, &ledger)?;
    }
    if arguments.dry_run {
        println!("There is nothing left to train.");
        return Ok(());
    }
    let name = arguments.target.name();
    if !ledger.used().is_empty() {
        if arguments.target == Target::Table1 && preset.name == SMOKE_RUN {
            document.append(studies::recorded()?);
        }
        document.save(&out, &name)?;
        print!("{}", document.markdown());
        eprintln!(
            "\nWrote {name}.html and {name}.md, with their tables and plots, in {}",
            out.display()
        );
    } else if failure.is_none() {
        bail!("{} holds no figures of this study yet", results.display());
    }
    failure.map_or(Ok(()), Err)
}

/// Whether `--only` lets the run of this name through.
fn is_chosen(only: &[String], name: &str) -> bool {
    let name = format!("{name}$");
    only.is_empty() || only.iter().any(|text| name.contains(text))
}

/// The chosen runs that have no figures, and those that they need, which would else be trained unrecorded.
///
/// A baseline whose folder is gone is trained again, and may end differently. So it and its other
/// fine-tunings are recorded again with a new fine-tuning, and all their figures are of one network.
fn to_record(ledger: &Ledger, only: &[String]) -> Vec<Run> {
    let mut chosen = ledger.missing();
    chosen.retain(|run| is_chosen(only, &run.name));
    let parents: Vec<&Run> = chosen.iter().filter_map(Run::parent).collect();
    let is_parent = |run: &Run| parents.iter().any(|parent| parent.name == run.name);
    let mut runs = ledger.wanted();
    runs.retain(|run| {
        if ledger.records().contains_key(&run.name) {
            is_parent(run.parent().unwrap_or(run))
        } else {
            is_parent(run) || is_chosen(only, &run.name)
        }
    });
    runs
}

#[cfg(test)]
mod tests {
    use super::record::{FORMAT_VERSION, Record};
    use super::*;

    /// Of a baseline `ce`, its fine-tunings `long` and `short`, and `ce-val`.
    fn check(recorded: &[&str], only: &str, expected: &[&str]) {
        let preset = Preset::parse(preset::tests::EXAMPLE).unwrap();
        let new = |loss| Run::new(preset.tables.settings().next().unwrap(), loss);
        let tuned = |loss| Run {
            parent: Some(Box::new(new("ce"))),
            ..new(loss)
        };
        let folder = tempfile::tempdir().unwrap();
        let record = Record {
            version: FORMAT_VERSION,
            ..Record::default()
        };
        for loss in recorded {
            Ledger::save(folder.path(), &new(loss), &record).unwrap();
        }
        let ledger = Ledger::open(folder.path()).unwrap();
        ledger.some(&[new("ce"), new("ce-val"), tuned("long"), tuned("short")]);
        let runs = to_record(&ledger, &[only.to_owned()]);
        let names = runs.iter().map(|run| run.name.replace("sample-vgg16-", ""));
        assert_eq!(names.into_iter().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_chosen_run_brings_the_one_that_it_goes_on_from() {
        check(&[], "long", &["ce", "long"]);
    }

    #[test]
    fn a_new_fine_tuning_is_recorded_with_its_baseline_and_the_others() {
        check(&["ce"], "long", &["ce", "long"]);
        check(&["ce", "ce-val", "short"], "", &["ce", "long", "short"]);
        check(&["ce", "long", "short"], "", &["ce-val"]);
    }

    #[test]
    fn a_dollar_sign_marks_the_end_of_a_name() {
        check(&[], "vgg16-ce", &["ce", "ce-val"]);
        check(&[], "vgg16-ce$", &["ce"]);
    }
}
