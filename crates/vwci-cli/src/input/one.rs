//! The flags that give one model's predictions.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::Resettable;
use vwci_eval::Fitted;
use vwci_eval::files::PredictionFile;
use vwci_fit::{FeatureFiles, Labelled};
use vwci_metrics::read::Reader;
use vwci_metrics::{Rule, ScoreKind};
use vwci_run::{NewFeatures, Purpose, Runs};

use super::source::{Reading, Source, on_device, open};
use crate::global::Global;
use crate::{fitting, output};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("predictions").required(true))]
pub struct One {
    /// A run folder, or several as an ensemble
    #[arg(value_name = "RUN", group = "predictions", conflicts_with_all = ["labels", "ignore_label", "label_column", "predicted_column"])]
    runs: Vec<PathBuf>,
    /// Rows x classes logits. F is .npy, FILE.npz:KEY, safetensors, Parquet, CSV, Excel or JSON Lines, or - for standard input
    #[arg(long, value_name = "F", group = "predictions")]
    logits: Option<String>,
    /// Rows x classes probabilities, or one column of the positive class's
    #[arg(long, value_name = "F", group = "predictions")]
    probabilities: Option<String>,
    /// A table of true_label, pred_label and confidence
    #[arg(long, value_name = "F", group = "predictions")]
    confidences: Option<String>,
    /// The true labels [default: those in the file of scores]
    #[arg(long, value_name = "F", conflicts_with = "confidences")]
    labels: Option<String>,
    #[command(flatten)]
    pub reading: Reading,
    /// The runs are opened once, so that a refit can't come between their rule and their rows.
    #[arg(skip)]
    opened: OnceCell<Runs>,
}

impl One {
    pub fn source(&self) -> Source {
        let mut file = match (&self.logits, &self.probabilities, &self.confidences) {
            (Some(file), ..) => PredictionFile::new(ScoreKind::Logits, file),
            (_, Some(file), _) => PredictionFile::new(ScoreKind::Probabilities, file),
            (.., Some(file)) => PredictionFile::new(None, file),
            _ => return Source::Runs(self.runs.clone()),
        };
        file.labels = self.labels.clone();
        Source::File(file)
    }

    /// For `mut_arg("runs", …)` in a command whose `--data` may be features with labels of their own.
    pub fn allow_labels(runs: clap::Arg) -> clap::Arg {
        runs.conflicts_with(Resettable::Reset)
            .conflicts_with_all(["ignore_label", "predicted_column"])
    }

    /// The `runs` with any new labelled photos or features as their test rows.
    pub fn with_data(&self, runs: Runs, data: Option<&Path>, purpose: Purpose) -> Result<Runs> {
        let labels = self
            .labels
            .as_deref()
            .or(self.reading.label_column.as_deref());
        let run = runs.first();
        let Some(data) = data.filter(|_| run.is_probe() && !run.is_on_photos()) else {
            if labels.is_some() {
                return Err(output::usage(
                    "a run folder has its own labels; --labels and --label-column go with a file of scores or with --features",
                ));
            }
            return Ok(match data {
                Some(photos) => runs.with_photos(photos, purpose)?,
                None => runs,
            });
        };
        let source = &data.to_string_lossy();
        let files = FeatureFiles {
            features: source,
            labels,
            groups: None,
        };
        let reader = Reader::new().expected_headings(run.feature_headings().map(<[_]>::to_vec));
        let rows = Labelled::read(reader, files, fitting("reading"))?;
        let new = NewFeatures {
            source,
            values: &rows.features.values,
            names: &rows.features.names,
            labels: &rows.labels,
            splits: rows.features.splits.as_deref(),
        };
        Ok(runs.with_features(new, purpose)?)
    }

    /// Takes out the paths after the first that are not runs.
    pub fn take_photos(&mut self) -> Vec<PathBuf> {
        let after_first = self.runs.len().min(1)..;
        self.runs
            .extract_if(after_first, |path| !Runs::is_run(path))
            .collect()
    }

    /// A file of further scores, which are of the same kind as these.
    pub fn more(&self, file: &str) -> PredictionFile {
        match self.source() {
            Source::Runs(_) => PredictionFile::new(ScoreKind::Logits, file),
            Source::File(own) => PredictionFile::new(own.kind, file),
        }
    }

    /// The runs, if these are runs. `flag` is one that needs their networks, and so refuses a file.
    pub fn runs(&self, flag: Option<&str>, global: &Global) -> Result<Option<Runs>> {
        match (
            self.opened()?
                .map(|runs| runs.clone().data_dir(global.data_dir.clone())),
            flag,
        ) {
            (runs, None) => Ok(runs),
            (Some(runs), Some(_)) => on_device(runs, global).map(Some),
            (None, Some(flag)) => Err(output::usage(format_args!(
                "{flag} needs a run folder, not a file of predictions"
            ))),
        }
    }

    /// The rule in `file`, or else a run's own, unless another calibrator would void it.
    pub fn rule(&self, file: Option<&Path>, has_calibrator: bool) -> Result<Option<Fitted<Rule>>> {
        if let Some(file) = file {
            return Ok(Some(Fitted::read_rule(file)?));
        }
        let Some(runs) = self.opened()? else {
            return Ok(None);
        };
        let (rule, warning) = runs.own_rule(has_calibrator)?;
        output::warn_all(warning);
        Ok(rule)
    }

    fn opened(&self) -> Result<Option<&Runs>> {
        if self.opened.get().is_none() && !self.runs.is_empty() {
            let _ = self.opened.set(open(&self.runs)?);
        }
        Ok(self.opened.get())
    }
}
