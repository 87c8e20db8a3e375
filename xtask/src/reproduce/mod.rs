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
use self::document::Document;
use self::ledger::Ledger;
use self::preset::Preset;
use self::run::{Run, Source};
use self::studies::Target;
use self::sweep::{SweepFlags, Trainer};
use crate::files;

/// The command line of `reproduce`.
#[derive(clap::Args)]
pub struct Arguments {
    /// What to reproduce
    target: Target,
    /// The scale: quick, cpu, whole, gpu, paper, or a preset file of your own
    #[arg(long, default_value = "quick")]
    preset: PathBuf,
    /// Where the runs and tables go [default: runs/reproduce/PRESET]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where each run's figures are kept; a run that is there is not trained again [default: DIR/results]
    #[arg(long, value_name = "DIR")]
    results: Option<PathBuf>,
    /// Train only the runs whose names hold this text, such as cifar100-vgg16; may be repeated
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
    let study = || -> Result<(Document, Ledger)> {
        let ledger = Ledger::open(&results)?;
        Ok((arguments.target.document(&preset, &ledger)?, ledger))
    };
    let (mut document, mut ledger) = study()?;
    let is_chosen = |name: &str| {
        arguments.only.is_empty() || arguments.only.iter().any(|text| name.contains(text))
    };
    ensure!(
        ledger.wanted().iter().any(|run| is_chosen(&run.name)),
        "--only matches none of this study's runs, which are named like {}. \
         The benchmark's further seeds and rounds can be chosen only once the runs before them are finished",
        ledger.wanted().first().map_or("", |run| &run.name)
    );

    // A study may want more runs once it has seen the first, so this goes on until none is new.
    let (mut tried, mut failure) = (Vec::new(), None);
    while !arguments.status && failure.is_none() {
        let mut runs = with_parents(ledger.missing(), is_chosen);
        runs.retain(|run| !tried.contains(&run.name));
        if runs.is_empty() {
            break;
        }
        let trainer = Trainer::new(&arguments.sweep, &preset, &out, &results)?;
        if arguments.dry_run {
            return trainer.estimate(&runs);
        }
        failure = trainer.train(&runs).err();
        tried.extend(runs.into_iter().map(|run| run.name));
        (document, ledger) = study()?;
    }
    if arguments.dry_run {
        println!("There is nothing left to train.");
        return Ok(());
    }
    let name = arguments.target.name();
    if !ledger.used().is_empty() {
        document.save(&out, &name)?;
        print!("{}", document.markdown(""));
        eprintln!(
            "\nWrote {name}.html and {name}.md, with their tables and plots, in {}",
            out.display()
        );
    } else if failure.is_none() {
        bail!("{} holds no figures of this study yet", results.display());
    }
    failure.map_or(Ok(()), Err)
}

/// The chosen ones of `missing`, and those that they need, which would else be trained unrecorded.
fn with_parents(mut missing: Vec<Run>, is_chosen: impl Fn(&str) -> bool) -> Vec<Run> {
    let chosen = missing.iter().filter(|run| is_chosen(&run.name));
    let needed = chosen.flat_map(|run| match &run.source {
        Source::After(parent) => std::slice::from_ref(&**parent),
        _ => run.members(),
    });
    let needed = Vec::from_iter(needed.map(|run| run.name.clone()));
    missing.retain(|run| is_chosen(&run.name) || needed.contains(&run.name));
    missing
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chosen_run_brings_the_one_that_it_goes_on_from() {
        let preset = Preset::parse(preset::tests::EXAMPLE).unwrap();
        let new = |loss| Run::new(preset.tables.settings().next().unwrap(), loss);
        let tuned = Run {
            source: Source::After(Box::new(new("ce"))),
            ..new("vwci")
        };
        let runs = with_parents(vec![new("ce"), new("ci"), tuned], |name| {
            name.ends_with("vwci")
        });
        let names = Vec::from_iter(runs.iter().map(|run| run.name.as_str()));
        assert_eq!(names, ["sample-vgg16-ce", "sample-vgg16-vwci"]);
    }
}
