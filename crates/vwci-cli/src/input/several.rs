//! Several models' predictions, in the order of the command line.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use vwci_metrics::{Predictions, ScoreKind};
use vwci_report::number::counted;

use super::source::{Source, runs_inside};
use crate::output;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("models").required(true).multiple(true))]
struct Flags {
    /// Run folders, or folders of them
    #[arg(value_name = "RUN", group = "models")]
    runs: Vec<String>,
    /// A model's logits; repeat for each model. F is as for `vwci evaluate`
    #[arg(long, value_name = "F", group = "models")]
    logits: Vec<String>,
    /// A model's probabilities; repeat for each model
    #[arg(long, value_name = "F", group = "models")]
    probabilities: Vec<String>,
    /// A model's table of true_label, pred_label and confidence; repeat for each model
    #[arg(long, value_name = "F", group = "models")]
    confidences: Vec<String>,
    /// The true labels: once for all files of scores, or once for each, in their order
    #[arg(long, value_name = "F")]
    labels: Vec<String>,
    /// Leave out the rows with this label, such as -100
    #[arg(long, value_name = "N")]
    ignore_label: Option<i64>,
    /// What to call the models; repeat for each, in their order
    #[arg(long = "name", value_name = "NAME")]
    names: Vec<String>,
}

/// The derived parser groups values by flag, which would lose which model came first.
pub struct Several {
    sources: Vec<Source>,
    labels: Vec<String>,
    ignore_label: Option<i64>,
    names: Vec<String>,
}

pub struct Named {
    pub name: String,
    pub description: String,
    pub predictions: Predictions,
}

impl Several {
    /// The files that no output may replace.
    pub fn files(&self) -> Vec<PathBuf> {
        self.labelled()
            .flat_map(|(source, labels)| source.files(labels))
            .collect()
    }

    /// At least one model.
    pub fn read(&self) -> Result<Vec<Named>> {
        self.check()?;
        let mut models = Vec::new();
        for ((source, labels), name) in self.labelled().zip(self.names()) {
            let predictions = source.read(labels, self.ignore_label)?;
            models.push(Named {
                name,
                description: source.describe(&predictions),
                predictions,
            });
        }
        Ok(models)
    }

    /// Each source with its file of labels, if it takes one.
    fn labelled(&self) -> impl Iterator<Item = (&Source, Option<&str>)> {
        let mut labels = self.labels.iter().cycle();
        self.sources.iter().map(move |source| match source {
            Source::Scores(..) => (source, labels.next().map(String::as_str)),
            _ => (source, None),
        })
    }

    fn check(&self) -> Result<()> {
        let (names, labels, models) = (self.names.len(), self.labels.len(), self.sources.len());
        let count = |wanted: fn(&&Source) -> bool| self.sources.iter().filter(wanted).count();
        let scores = count(|source| matches!(source, Source::Scores(..)));
        let fault = if names > 0 && names != models {
            format!("found {names} --name for {models} models; give one for each, or none")
        } else if labels > 0 && scores == 0 {
            "--labels goes with --logits or --probabilities, and neither was given".into()
        } else if labels > 1 && labels != scores {
            format!(
                "found {labels} --labels for {}; give one for each, or one for all",
                counted(scores, "score file")
            )
        } else if self.ignore_label.is_some()
            && count(|source| matches!(source, Source::Runs(_))) > 0
        {
            "--ignore-label does not apply to a run folder; give its test-logits.npy with --logits"
                .into()
        } else {
            return Ok(());
        };
        Err(output::usage(fault))
    }

    /// The names given or else, where it tells the models apart, the end of each path.
    fn names(&self) -> Vec<String> {
        if !self.names.is_empty() {
            return self.names.clone();
        }
        let short: Vec<_> = self.sources.iter().map(Source::short_name).collect();
        if BTreeSet::from_iter(&short).len() == short.len() {
            return short;
        }
        self.sources.iter().map(Source::name).collect()
    }
}

impl FromArgMatches for Several {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flags = Flags::from_arg_matches(matches)?;
        let mut placed = Vec::new();
        let mut add = |id, values: Vec<String>, make: fn(String) -> Source| {
            let places = matches.indices_of(id).into_iter().flatten();
            placed.extend(places.zip(values.into_iter().map(make)));
        };
        add("runs", flags.runs, |folder| {
            Source::Runs(vec![folder.into()])
        });
        add("logits", flags.logits, |file| {
            Source::Scores(ScoreKind::Logits, file)
        });
        add("probabilities", flags.probabilities, |file| {
            Source::Scores(ScoreKind::Probabilities, file)
        });
        add("confidences", flags.confidences, Source::Confidences);
        placed.sort_by_key(|&(place, _)| place);
        let sources = placed.into_iter().flat_map(|(_, source)| expand(source));
        Ok(Self {
            sources: sources.collect(),
            labels: flags.labels,
            ignore_label: flags.ignore_label,
            names: flags.names,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

/// A folder of runs stands for each of them.
fn expand(source: Source) -> Vec<Source> {
    let runs = match &source {
        Source::Runs(folders) => runs_inside(&folders[0]),
        _ => Vec::new(),
    };
    match runs.is_empty() {
        true => vec![source],
        false => runs
            .into_iter()
            .map(|run| Source::Runs(vec![run]))
            .collect(),
    }
}

impl Args for Several {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}
