//! Where the commands get their predictions, networks and calibrators.

mod averaging;
pub mod flags;
mod model;
mod runs;
mod several;
mod source;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use vwci_metrics::read::{Reader, ScoreRows};
use vwci_metrics::{Calibrator, Conformal, Predictions, ScoreKind, Summary};
use vwci_report::number::{counted, percent, significant};
use vwci_train::{Rows, ensemble_predictions};

use self::averaging::Averaging;
pub use self::model::Model;
pub use self::runs::{Runs, Sampling, Split, Uncertainty};
pub use self::several::Several;
pub use self::source::{Source, file_of, is_run};
use crate::global::Global;
use crate::output;

/// Far above a matrix calibrator for a thousand classes.
const MAX_JSON_BYTES: u64 = 256 << 20;

/// One model's predictions.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("predictions").required(true))]
pub struct Input {
    /// A run folder, or several as an ensemble
    #[arg(value_name = "RUN", group = "predictions", conflicts_with_all = ["labels", "ignore_label"])]
    runs: Vec<PathBuf>,
    /// Rows x classes logits. F is .npy, FILE.npz:KEY, FILE.safetensors:KEY, CSV, TSV or Parquet
    #[arg(long, value_name = "F", group = "predictions")]
    logits: Option<String>,
    /// Rows x classes probabilities, or one column of the positive class's
    #[arg(long, value_name = "F", group = "predictions")]
    probabilities: Option<String>,
    /// A table of true_label, pred_label and confidence
    #[arg(
        long,
        value_name = "F",
        group = "predictions",
        conflicts_with = "labels"
    )]
    confidences: Option<String>,
    /// The true labels [default: those in the file of scores]
    #[arg(long, value_name = "F")]
    labels: Option<String>,
    /// Leave out the rows with this label, such as -100
    #[arg(long, value_name = "N")]
    ignore_label: Option<i64>,
}

impl Input {
    pub fn source(&self) -> Result<Source> {
        let scores =
            |kind, file: &Option<String>| file.clone().map(|file| Source::Scores(kind, file));
        let source = ((!self.runs.is_empty()).then(|| Source::Runs(self.runs.clone())))
            .or(scores(ScoreKind::Logits, &self.logits))
            .or(scores(ScoreKind::Probabilities, &self.probabilities))
            .or(self.confidences.clone().map(Source::Confidences));
        source.ok_or_else(|| {
            output::usage("give a run folder, --logits, --probabilities or --confidences")
        })
    }

    /// The files that no output may replace.
    pub fn files(&self) -> Vec<PathBuf> {
        self.source()
            .map(|source| source.files(self.labels.as_deref()))
            .unwrap_or_default()
    }

    /// What its predictions are the mean of.
    pub fn averaging(&self, passes: Option<usize>) -> Averaging {
        Averaging {
            runs: self.runs.len(),
            passes,
        }
    }

    /// The runs, for work that `flag` asks of their networks.
    pub fn runs<'a>(&self, flag: &str, global: &'a Global) -> Result<Runs<'a>> {
        match self.runs.is_empty() {
            true => Err(output::usage(format_args!(
                "{flag} needs a run folder, not a file of predictions"
            ))),
            false => Ok(Runs::new(source::open_runs(&self.runs)?, global)),
        }
    }

    /// The rows to measure: for a run, its test rows.
    pub fn read(&self, source: &Source) -> Result<Predictions> {
        source.read(self.labels.as_deref(), self.ignore_label)
    }

    /// The rows to fit on and, for a run, its test rows, which must never be fitted on.
    pub fn read_held_out(&self, source: &Source) -> Result<(Predictions, Option<Predictions>)> {
        let Source::Runs(folders) = source else {
            return Ok((self.read(source)?, None));
        };
        let runs = source::open_runs(folders)?;
        if let Some(run) = runs.iter().find(|run| run.metrics().validation.is_none()) {
            bail!(
                "{} has no validation rows, and fitting on its test rows would spoil their figures; \
                 train with --val-fraction 0.1",
                run.path().display(),
            );
        }
        if let [run] = &runs[..]
            && let Some(folded) = run.metrics().folded_temperature
        {
            output::status(format_args!(
                "A temperature of {folded:.2} from these validation rows is already folded into the run."
            ));
        }
        let validation = ensemble_predictions(&runs, Rows::Validation)?;
        Ok((validation, Some(ensemble_predictions(&runs, Rows::Test)?)))
    }
}

/// Reads scores that need no labels.
pub fn read_unlabelled(kind: ScoreKind, file: &str) -> Result<ScoreRows> {
    Ok(source::noted(Reader::new().scores(kind, file)?))
}

/// Reads further scores of the model behind `known`: the same kind, and the same classes in the
/// same order.
pub fn read_more(file: &str, known: &Predictions) -> Result<(ScoreKind, ScoreRows)> {
    let kind = known
        .score_kind()
        .context("further scores need an input of logits or probabilities")?;
    let rows = read_unlabelled(kind, file)?;
    let (found, expected) = (rows.classes, known.classes());
    ensure!(
        found == expected,
        "{file} has {found} classes, but the input has {expected}; give the same model's scores"
    );
    if let (Some(found), Some(expected)) = (&rows.class_names, known.class_names()) {
        let moved = found
            .iter()
            .zip(expected)
            .find(|(name, wanted)| name != wanted && expected.contains(name));
        if let Some((name, wanted)) = moved {
            bail!(
                "{file} has the class {name:?} where the input has {wanted:?}; put the columns in the same order"
            );
        }
    }
    Ok((kind, rows))
}

/// Scores as predictions whose labels are placeholders, for work that reads no label.
pub fn without_labels(kind: ScoreKind, rows: ScoreRows) -> Result<Predictions> {
    let labels = vec![0u8; rows.scores.len() / rows.classes];
    let builder = Predictions::builder().class_names(rows.class_names);
    Ok(builder.scores(kind, rows.scores, rows.classes, &labels)?)
}

/// Whether there are enough rows to say that a model does no better than guessing.
pub fn is_at_chance(summary: &Summary, classes: usize) -> bool {
    summary.rows >= 100 && summary.accuracy < 1.1 / classes as f64 + 0.01
}

/// Warns of figures that more often come from a faulty file than from a faulty model.
pub fn warn_of_symptoms(name: &str, summary: &Summary, classes: usize) {
    if is_at_chance(summary, classes) {
        let advice = match summary.overconfidence() > 0.25 {
            true => "check that the labels are in the order of these rows and classes",
            false => "a low ECE then says nothing for the model",
        };
        output::warn(format_args!(
            "{name}: an accuracy of {} is about chance or less; {advice}",
            percent(summary.accuracy),
        ));
    }
    if summary.zero_probability_rows > 0 {
        output::warn(format_args!(
            "{name}: NLL is infinite, since the true class has a probability of 0 in {}; \
             if rounding did that, save logits instead",
            counted(summary.zero_probability_rows, "row"),
        ));
    }
}

/// Reads the file that `vwci COMMAND` saved.
fn read_json<T>(
    path: &Path,
    command: &str,
    parse: fn(&str) -> vwci_metrics::Result<T>,
) -> Result<T> {
    let read = || -> Result<T> {
        let file = File::open(path)?;
        let advice = format!("give the JSON file that `vwci {command}` wrote");
        ensure!(
            file.metadata()?.len() <= MAX_JSON_BYTES,
            "it is over {} MiB; {advice}",
            MAX_JSON_BYTES >> 20
        );
        let mut bytes = Vec::new();
        file.take(MAX_JSON_BYTES).read_to_end(&mut bytes)?;
        let text = String::from_utf8(bytes)
            .ok()
            .with_context(|| format!("it is not UTF-8 text; {advice}"))?;
        Ok(parse(&text)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Reads a saved conformal predictor.
pub fn read_conformal(path: &Path) -> Result<Conformal> {
    let conformal = read_json(path, "conformal", Conformal::from_json)?;
    if conformal.threshold().is_trivial() {
        output::warn(format_args!(
            "{} was fitted on too few rows for its coverage, so every set holds all classes",
            path.display()
        ));
    }
    Ok(conformal)
}

/// A calibrator that names its file in errors and when displayed.
pub struct SavedCalibrator {
    path: PathBuf,
    calibrator: Calibrator,
}

impl SavedCalibrator {
    pub fn read(path: &Path) -> Result<Self> {
        let calibrator = read_json(path, "calibrate", Calibrator::from_json)?;
        Ok(Self {
            path: path.into(),
            calibrator,
        })
    }

    pub fn apply(&self, predictions: &Predictions) -> Result<Predictions> {
        let applied = self.calibrator.apply(predictions);
        applied.with_context(|| format!("cannot apply {}", self.path.display()))
    }
}

impl fmt::Display for SavedCalibrator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} from {}",
            describe_calibrator(&self.calibrator),
            self.path.display()
        )
    }
}

/// "a temperature of 2.16", or "the isotonic calibrator".
pub fn describe_calibrator(calibrator: &Calibrator) -> String {
    match calibrator.temperature() {
        Some(temperature) => format!("a temperature of {}", significant(temperature)),
        None => format!("the {} calibrator", calibrator.method()),
    }
}
