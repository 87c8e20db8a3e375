//! The column, such as `patient`, whose heading says that the rows come in groups.

use std::collections::HashSet;
use std::path::Path;

use vwci_files::spelling::is_missing;
use vwci_files::table::{Column, Table};

use super::loaded::Identifier;
use super::location::Location;
use super::names;
use super::settings::Reader;

/// Fewer groups can't fill the folds of a fit.
const FEWEST_FAMILIES: usize = 5;

impl Reader {
    /// The heading of that column in a file, if the file is a table and has one.
    pub fn family_column(&self, file: &Path) -> Option<String> {
        let location = Location::parse(file, None);
        let table = self.open(&location, "", Some("*")).ok()?;
        Some(column(&table)?.name)
    }
}

/// Of several, the one with the fewest values, since its groups tend to hold the others'.
pub(super) fn column(table: &Table) -> Option<Identifier> {
    let is_headed = |column: &Column| !column.has_fractions && names::is_family(&column.name);
    let counted = |place: usize| {
        let mut column = Identifier::of_column(table, place, 0..table.rows);
        for (row, cell) in column.cells.iter_mut().enumerate() {
            if is_missing(cell) {
                *cell = format!("row {row} alone");
            }
        }
        let count = column.cells.iter().collect::<HashSet<_>>().len();
        (count, column)
    };
    let candidates = table.find(is_headed).into_iter().map(counted);
    candidates
        .filter(|(count, _)| (FEWEST_FAMILIES..table.rows).contains(count))
        .min_by_key(|(count, _)| *count)
        .map(|(_, column)| column)
}
