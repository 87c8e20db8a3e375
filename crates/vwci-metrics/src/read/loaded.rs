//! What a reading gives back, and what its steps have to say on the way.

use vwci_files::Origin;
use vwci_files::table::Table;

use super::error::{Error, Result};
use crate::Scores;

/// What was read, with the choices made on the way.
#[derive(Clone, Debug)]
pub struct Loaded<T> {
    /// What was asked for.
    pub value: T,
    /// One line that says which columns had which role, and how labels were matched to classes.
    pub reading: String,
    /// One line for each choice that a user may want to check, such as a column left out.
    pub notes: Vec<String>,
    /// One line for each sign that the file was misread.
    pub warnings: Vec<String>,
    /// The columns that name the rows of predictions, without the ignored rows.
    pub identifiers: Vec<Identifier>,
    /// The same for a few columns of words or whole numbers that have no role, and may hold groups.
    pub others: Vec<Identifier>,
    /// The file's rows that have the ignored label, counted from 0 and in order.
    pub ignored: Vec<usize>,
    /// The headings of the scores or the features, if they have any.
    pub headings: Option<Vec<String>>,
}

/// Rows of scores without labels.
#[derive(Clone, Debug, PartialEq)]
pub struct ScoreRows {
    /// Rows × classes values.
    pub scores: Scores,
    /// The length of a row: at least 2.
    pub classes: usize,
    /// The classes' names, where a header gave them.
    pub class_names: Option<Vec<String>>,
    /// The columns of a table that name its rows.
    pub identifiers: Vec<Identifier>,
}

/// A column that names the rows, such as `id` or `file`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identifier {
    /// Its heading, which is empty for the index that pandas writes.
    pub name: String,
    /// Each row's cell, as it was written.
    pub cells: Vec<String>,
}

impl Identifier {
    /// A column with this heading and these cells.
    pub fn new(name: String, cells: Vec<String>) -> Self {
        Self { name, cells }
    }

    pub(super) fn of_column(
        table: &Table,
        place: usize,
        rows: impl Iterator<Item = usize>,
    ) -> Self {
        Self {
            name: table.columns[place].name.clone(),
            cells: rows.map(|row| table.text(row, place).to_string()).collect(),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Remarks {
    /// One phrase for each role.
    pub roles: Vec<String>,
    pub identifiers: Vec<Identifier>,
    pub others: Vec<Identifier>,
    pub ignored: Vec<usize>,
    pub headings: Option<Vec<String>>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// Errors, unless the user insists.
    pub doubts: Vec<String>,
    /// The row of each label, by row numbers that were not trusted to join the tables.
    pub indexed_rows: Option<Vec<usize>>,
}

impl Remarks {
    /// Begins with what was noted in reading the `table`.
    pub fn on(table: &Table) -> Self {
        Self {
            notes: table.notes.clone(),
            ..Self::default()
        }
    }

    pub fn finish<T>(mut self, value: T, origin: &Origin, insists: bool) -> Result<Loaded<T>> {
        if !insists && !self.doubts.is_empty() {
            return Err(Error::Doubtful(self.doubts.swap_remove(0)));
        }
        Ok(Loaded {
            value,
            reading: origin.note(self.roles.join("; ")),
            notes: self.notes,
            warnings: [self.doubts, self.warnings].concat(),
            identifiers: self.identifiers,
            others: self.others,
            ignored: self.ignored,
            headings: self.headings,
        })
    }
}
