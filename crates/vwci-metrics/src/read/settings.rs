//! What a caller can declare about a file, so that it needn't be guessed.

use vwci_files::Result;
use vwci_files::table::{self, Hints, Table};

use super::location::Location;
use super::names::{self, is_one_of};

/// Turns files into [`Predictions`](crate::Predictions). A column is given by its heading or, with no header, by its
/// place from 1. Roles that aren't set are found from the headings and the values.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reader {
    pub(super) ignore_label: Option<i64>,
    pub(super) id_column: Option<String>,
    pub(super) label_column: Option<String>,
    pub(super) predicted_column: Option<String>,
    pub(super) score_columns: Option<String>,
    pub(super) class_names: Option<Vec<String>>,
    pub(super) expected_classes: Option<Vec<String>>,
    pub(super) expected_headings: Option<Vec<String>>,
    pub(super) split_column: Option<String>,
    pub(super) aside: Vec<String>,
    pub(super) insists: bool,
    pub(super) only_joins: bool,
}

impl Reader {
    /// A reader that keeps every row.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out the rows with this label, whatever their scores.
    pub fn ignore_label(mut self, label: impl Into<Option<i64>>) -> Self {
        self.ignore_label = label.into();
        self
    }

    /// The column that names the rows, on which scores and labels are joined. `"file,id"` gives the
    /// scores' and then the labels', and `"none"` pairs rows in their order.
    pub fn id_column(mut self, column: impl Into<Option<String>>) -> Self {
        self.id_column = column.into();
        self
    }

    /// The column or array of true labels.
    pub fn label_column(mut self, column: impl Into<Option<String>>) -> Self {
        self.label_column = column.into();
        self
    }

    /// The column of predicted labels.
    pub fn predicted_column(mut self, column: impl Into<Option<String>>) -> Self {
        self.predicted_column = column.into();
        self
    }

    /// The scores, as `"cat,dog"`, `"logit_*"` or an array's name; or the column of confidences.
    pub fn score_columns(mut self, columns: impl Into<Option<String>>) -> Self {
        self.score_columns = columns.into();
        self
    }

    /// The class of each column of scores, as the labels spell it, in place of the header's names.
    pub fn class_names(mut self, names: impl Into<Option<Vec<String>>>) -> Self {
        self.class_names = names.into();
        self
    }

    /// The classes of what the scores are to go with. A lone column that is headed by the first of two
    /// is then refused, since it would be taken for the second's.
    pub fn expected_classes(mut self, names: impl Into<Option<Vec<String>>>) -> Self {
        self.expected_classes = names.into();
        self
    }

    /// The headings of earlier scores or features that these are to go with. Columns with these headings
    /// are taken in this order.
    pub fn expected_headings(mut self, headings: impl Into<Option<Vec<String>>>) -> Self {
        self.expected_headings = headings.into();
        self
    }

    /// The column that says `train`, `val` or `test` beside features or their labels; `"none"` ignores any.
    pub fn split_column(mut self, column: impl Into<Option<String>>) -> Self {
        self.split_column = column.into();
        self
    }

    /// Headings of columns that are neither scores nor labels, such as those of groups or weights.
    pub fn set_aside(mut self, columns: impl IntoIterator<Item = String>) -> Self {
        self.aside.extend(columns);
        self
    }

    /// Never pairs groups, weights or labels with rows by their order, for rows whose order the user
    /// doesn't know.
    pub fn only_joins(mut self, only: bool) -> Self {
        self.only_joins = only;
        self
    }

    /// Turns each [`Error::Doubtful`](super::Error::Doubtful) into a warning.
    pub fn insist(mut self, insists: bool) -> Self {
        self.insists = insists;
        self
    }

    /// Turns a file into columns. `arrays` are the usual names in an archive, and `label` is a
    /// column whose cells are names, or `*` for all.
    pub(super) fn open(&self, at: &Location, arrays: &str, label: Option<&str>) -> Result<Table> {
        let id = self.id_column.as_deref();
        let predicted = self.predicted_column.as_deref();
        let given = [label.filter(|&label| label != "*"), id, predicted]
            .into_iter()
            .flatten()
            .chain(self.aside.iter().map(String::as_str));
        let given: Vec<_> = given
            .flat_map(|all| all.split(','))
            .map(names::fold)
            .collect();
        let is_usual = |name: &str| names::is_class(name) || names::is_identifier(name);
        let is_known = |name: &str| is_usual(name) || given.contains(&names::fold(name));
        let is_confidence = |name: &str| is_one_of(name, names::CONFIDENCES);
        let hints = Hints {
            is_wanted_array: &|name| is_one_of(name, arrays),
            is_heading: &|name| is_known(name) || is_confidence(name),
            holds_names: &|name| is_known(name) || (label == Some("*") && !is_confidence(name)),
        };
        table::open(&at.path, at.key.as_deref(), &hints)
    }
}
