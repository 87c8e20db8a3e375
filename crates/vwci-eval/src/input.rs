//! Predictions with where they came from.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use vwci_metrics::{Predictions, ScoreKind};

use crate::error::{Error, Result};
use crate::number::counted;

/// One model's predictions, with what results and messages need to say about them.
#[derive(Clone, Debug)]
pub struct Input {
    /// The scores and labels.
    pub predictions: Predictions,
    /// Where they came from, as the user gave it.
    pub source: String,
    /// What tables and plots call the model; by default the last part of `source`.
    pub name: String,
    /// One line that says how many rows of what these are.
    pub description: String,
    /// The choices made in reading them, a line each.
    pub notes: Vec<String>,
    /// Signs that they were misread, a line each.
    pub warnings: Vec<String>,
    /// Columns that name the rows, which a saved table begins with.
    pub identifiers: Vec<Column>,
    /// Further columns of their file, which may hold groups.
    pub others: Vec<Column>,
    /// The headings of the scores in their file.
    pub headings: Option<Vec<String>>,
    /// Whether the rows stand alone whatever those say. Otherwise a column whose rows err together makes groups.
    pub is_independent: bool,
    /// Whether each row was predicted by a sibling of the model, which was fitted without that row.
    pub is_cross_validated: bool,
    /// What they are the mean of, if they came from runs.
    pub averaging: Option<Averaging>,
    /// Any text that tells this model from others. What is fitted on them remembers it.
    pub model: Option<String>,
    /// What a row is called: "row", or "photo".
    pub noun: &'static str,
    /// The rows of their file that were left out for their label, counted from 0.
    pub ignored: Vec<usize>,
}

/// The value of `--groups` that lets every row stand alone.
pub const NO_GROUPS: &str = "none";

/// A heading, and a cell for each row.
pub type Column = (String, Vec<String>);

impl Input {
    /// Predictions from `source`, which is a path or any other name.
    pub fn new(source: impl Into<String>, predictions: Predictions) -> Self {
        let scores = match predictions.score_kind() {
            Some(ScoreKind::Logits) => "logits",
            Some(_) => "probabilities",
            None => "top-label confidences",
        };
        Self::described(source, predictions, "row", scores)
    }

    /// The same with other words for a row and for the scores, such as "test row".
    pub fn described(
        source: impl Into<String>,
        predictions: Predictions,
        row: &str,
        scores: &str,
    ) -> Self {
        let source = source.into();
        let ignored = match predictions.ignored_rows() {
            0 => String::new(),
            rows => format!(
                ", after leaving out {} with the ignored label",
                counted(rows, "row")
            ),
        };
        let rows = counted(predictions.rows(), row);
        let classes = predictions.classes();
        let last = Path::new(&source).file_name();
        Self {
            name: last.map_or(source.clone(), |last| last.to_string_lossy().into()),
            description: format!("{source}: {rows} of {scores}, {classes} classes{ignored}."),
            source,
            predictions,
            notes: Vec::new(),
            warnings: Vec::new(),
            identifiers: Vec::new(),
            others: Vec::new(),
            headings: None,
            is_independent: false,
            is_cross_validated: false,
            averaging: None,
            model: None,
            noun: "row",
            ignored: Vec::new(),
        }
    }

    /// The cells that name a row, or else its place in its file, from 0.
    pub fn row_name(&self, row: usize) -> String {
        let cells = self
            .identifiers
            .iter()
            .filter_map(|(_, cells)| cells.get(row));
        let name = cells.map(String::as_str).collect::<Vec<_>>().join(" ");
        if name.is_empty() {
            format!("index {}", self.file_row(row))
        } else {
            name
        }
    }

    /// A row's place in its file, from 0, where the ignored rows count too.
    pub(crate) fn file_row(&self, row: usize) -> usize {
        // The ignored row at `place` has `ignored[place] - place` kept rows above it.
        let mut low = 0;
        let mut high = self.ignored.len();
        while low < high {
            let place = low.midpoint(high);
            if self.ignored[place] - place <= row {
                low = place + 1
            } else {
                high = place
            }
        }
        row + low
    }

    /// Refuses scores that can't be from the model behind `known`.
    pub(crate) fn check_same_model(&self, known: &Predictions) -> Result<()> {
        let source = &self.source;
        let found = self.predictions.classes();
        let expected = known.classes();
        if found != expected {
            return Err(Error::Unsuited(format!(
                "{source} has {found} classes, but the input has {expected}; give the same model's scores"
            )));
        }
        let names = known.class_names().unwrap_or_default();
        (self.predictions.check_class_names(names)).map_err(Error::step(source))
    }
}

/// How many runs and passes were averaged. A mean is less confident than one pass of one run, so a
/// calibrator that suits the one harms the other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Averaging {
    /// The number of runs.
    pub runs: usize,
    /// The passes with the masks on, or `None` for one plain pass.
    pub passes: Option<usize>,
}

impl fmt::Display for Averaging {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = counted(self.runs, "run");
        match self.passes {
            Some(passes) => write!(formatter, "the mean of {passes} passes of {runs}"),
            None => write!(formatter, "one plain pass of {runs}"),
        }
    }
}

/// What a result knows beyond its JSON. It is empty in a result that was deserialised.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// What the model is called.
    pub name: String,
    /// What was measured, a line each.
    pub notes: Vec<String>,
    /// What the user should be told besides the figures.
    pub warnings: Vec<String>,
    /// The named predictions that a page plots. They share their scores with the inputs.
    pub plotted: Vec<(String, Predictions)>,
    /// How the files were read, and where any calibrator or rule came from, a line each.
    pub sources: Vec<String>,
    noun: Option<&'static str>,
}

impl Context {
    /// What a row is called: "row", or "photo".
    pub fn noun(&self) -> &'static str {
        self.noun.unwrap_or("row")
    }

    pub(crate) fn of(input: &Input) -> Self {
        Self {
            name: input.name.clone(),
            notes: vec![input.description.clone()],
            sources: input.notes.clone(),
            noun: Some(input.noun),
            ..Self::default()
        }
    }

    pub(crate) fn plot(&mut self, name: &str, predictions: &Predictions) {
        self.plotted.push((name.into(), predictions.clone()));
    }

    /// A figure that nobody asked for by name is not worth losing the others over.
    pub(crate) fn optional<T>(&mut self, what: &str, figure: vwci_metrics::Result<T>) -> Option<T> {
        let warn = |error| self.warnings.push(format!("{what} is left out: {error}"));
        figure.map_err(warn).ok()
    }
}
