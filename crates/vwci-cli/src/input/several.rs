//! The flags that give several models' predictions.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::ArgMatches;
use vwci_eval::Input;
use vwci_eval::files::PredictionFile;
use vwci_eval::number::counted;
use vwci_metrics::ScoreKind;
use vwci_run::Runs;

use super::source::{Reading, Source};
use crate::output;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("models").required(true).multiple(true))]
pub struct Several {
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
    #[command(flatten)]
    reading: Reading,
    /// What to call the models; repeat for each, in their order
    #[arg(long = "name", value_name = "NAME")]
    names: Vec<String>,
}

impl Several {
    /// The models in the order of the command line, which only `matches` has kept.
    pub fn sources(&self, matches: &ArgMatches) -> Result<Vec<Source>> {
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let mut placed = Vec::new();
        for (place, folder) in places("runs").zip(&self.runs) {
            // A folder of runs stands for each of them.
            let inside = Some(Runs::inside(folder.as_ref())).filter(|runs| !runs.is_empty());
            let runs = inside.unwrap_or(vec![folder.into()]).into_iter();
            placed.extend(runs.map(|run| (place, Source::Runs(vec![run]))));
        }
        for (id, files, kind) in [
            ("logits", &self.logits, Some(ScoreKind::Logits)),
            (
                "probabilities",
                &self.probabilities,
                Some(ScoreKind::Probabilities),
            ),
            ("confidences", &self.confidences, None),
        ] {
            let files = files
                .iter()
                .map(|file| Source::File(PredictionFile::new(kind, file)));
            placed.extend(places(id).zip(files));
        }
        placed.sort_by_key(|&(place, _)| place);
        let mut labels = self.labels.iter().cycle();
        for (_, source) in &mut placed {
            if let Source::File(file @ PredictionFile { kind: Some(_), .. }) = source {
                file.labels = labels.next().cloned();
            }
        }
        self.check(placed.len())?;
        Ok(placed.into_iter().map(|(_, source)| source).collect())
    }

    /// Without `--name`, the models are called by the ends of their paths, where those differ.
    pub fn read(&self, sources: &[Source]) -> Result<Vec<Input>> {
        let inputs = sources.iter().map(|source| source.read(&self.reading));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        let are_alike = inputs
            .iter()
            .map(|input| &input.name)
            .collect::<BTreeSet<_>>()
            .len()
            < inputs.len();
        for (place, input) in inputs.iter_mut().enumerate() {
            if let Some(name) = self.names.get(place).or(are_alike.then_some(&input.source)) {
                input.name = name.clone();
            }
        }
        Ok(inputs)
    }

    fn check(&self, models: usize) -> Result<()> {
        let names = self.names.len();
        let labels = self.labels.len();
        let scores = self.logits.len() + self.probabilities.len();
        let fault = if names > 0 && names != models {
            format!("found {names} --name for {models} models; give one for each, or none")
        } else if labels > 0 && scores == 0 {
            "--labels goes with --logits or --probabilities, and neither was given".into()
        } else if labels > 1 && labels != scores {
            let files = counted(scores, "score file");
            format!("found {labels} --labels for {files}; give one for each, or one for all")
        } else if self.reading.ignore_label.is_some() && !self.runs.is_empty() {
            "--ignore-label does not apply to a run folder; give its test-logits.npy with --logits"
                .into()
        } else {
            return Ok(());
        };
        Err(output::usage(fault))
    }
}
