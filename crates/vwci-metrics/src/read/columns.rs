//! Finding a table's columns by a key, and telling those that hold neither scores nor labels.
//!
//! A name alone never decides: a column with fractions is no index, even if the class that it
//! scores is called `index`.

use std::collections::HashSet;

use vwci_files::table::{Column, Table};
use vwci_files::{Error, Result, listed, quoted};

use super::names::{self, is_one_of};

/// With fewer rows, almost any pattern may be chance.
pub(super) const ROWS_FOR_A_PATTERN: usize = 8;

const LONGEST_NAME: usize = 256;

pub(super) fn titles(table: &Table, places: &[usize]) -> String {
    listed(places.iter().map(|&place| table.columns[place].title()))
}

pub(super) fn all_titles(table: &Table) -> String {
    titles(table, &table.find(|_| true))
}

/// Where a role was found: its columns, or the first and last of many.
pub(super) fn role(table: &Table, places: &[usize]) -> String {
    let title = |place: &usize| table.columns[*place].title();
    match (places, places.len()) {
        (_, count) if table.is_array && count == table.columns.len() => "in the array".to_owned(),
        ([only], _) => format!("in column {}", title(only)),
        ([a, .., z], count @ 5..) => format!("in {count} columns, {} to {}", title(a), title(z)),
        _ => format!("in columns {}", titles(table, places)),
    }
}

/// Says that a cell is not what was `expected`.
pub(super) fn bad_cell(table: &Table, row: usize, place: usize, expected: &str) -> Error {
    let found = match &*table.text(row, place) {
        "" => "is empty or NaN".to_owned(),
        text => format!("holds {}", quoted(text)),
    };
    let title = table.columns[place].title();
    (table.origin).error_in_row(row, format!("column {title} {found}; expected {expected}"))
}

/// The columns that a key names: `label`, `cat,dog`, `logit_*`, or `2,3` where there is no header.
pub(super) fn select(table: &Table, key: &str) -> Result<Vec<usize>> {
    let mut chosen = matching(table, key);
    let is_list = chosen.is_empty();
    for part in key.split(',').map(str::trim).filter(|_| is_list) {
        let found = matching(table, part);
        let problem = match found.iter().find(|place| chosen.contains(place)) {
            Some(&again) => format!("column {} is asked for twice", titles(table, &[again])),
            None if found.is_empty() => format!(
                "there is no column {}; the columns are {}",
                quoted(part),
                all_titles(table)
            ),
            None => {
                chosen.extend(found);
                continue;
            }
        };
        return Err(table.origin.error(problem));
    }
    Ok(chosen)
}

fn matching(table: &Table, pattern: &str) -> Vec<usize> {
    let exact = table.find(|column| column.name == pattern || column.title() == pattern);
    let pattern = names::fold(pattern);
    let fits = |column: &Column| match (names::fold(&column.name), pattern.split_once('*')) {
        (name, Some((start, end))) => name
            .strip_prefix(start)
            .is_some_and(|rest| rest.ends_with(end)),
        (name, None) => {
            name == pattern || (column.is_spread && name.starts_with(&format!("{pattern}[")))
        }
    };
    if exact.is_empty() {
        table.find(fits)
    } else {
        exact
    }
}

/// The one column that a key names, or else the one that passes `test`, if there is one.
pub(super) fn single(
    table: &Table,
    key: Option<&str>,
    test: impl Fn(&Column) -> bool,
) -> Result<Option<usize>> {
    match key.map_or_else(|| Ok(table.find(test)), |key| select(table, key))?[..] {
        [] => Ok(None),
        [place] => Ok(Some(place)),
        ref several => Err(table.origin.error(format!(
            "the columns {} could each be the one meant; choose with FILE:COLUMN",
            titles(table, several)
        ))),
    }
}

/// Whether the column has no fractions, and one of these names.
pub(super) fn is_called(column: &Column, names: &str) -> bool {
    !column.has_fractions && is_one_of(&column.name, names)
}

/// The row names that pandas and R write.
pub(super) fn is_index(table: &Table, column: &Column) -> bool {
    let unnamed_first = column.place == 0 && column.name.is_empty() && table.has_header();
    unnamed_first
        || column.name.starts_with("Unnamed: ")
        || column.name.starts_with("__index_level_")
}

/// Whether it says where a row lies, as `start_time` does. One word, such as `stop`, may be a class.
pub(super) fn is_position(column: &Column) -> bool {
    !column.is_spread
        && (names::position_words(&column.name) > 1 || is_one_of(&column.name, "timestamp"))
}

pub(super) fn is_bookkeeping(table: &Table, column: &Column) -> bool {
    is_index(table, column)
        || is_position(column)
        || (!column.has_fractions
            && (names_bookkeeping(&column.name) || counts_rows(table, column)))
}

fn names_bookkeeping(heading: &str) -> bool {
    heading == "#"
        || names::is_identifier(heading)
        || is_one_of(heading, names::BOOKKEEPING)
        || is_one_of(heading, names::FAMILIES)
        || is_one_of(heading, names::PREDICTED)
}

/// Whether the first column runs 0, 1, 2, … or 1, 2, 3, … for too long to be anything else.
fn counts_rows(table: &Table, column: &Column) -> bool {
    let has_fractions = || table.columns.iter().any(|column| column.has_fractions);
    // Labels may count 0, 1, 2 too, but never past the number of columns.
    (column.place == 0 && table.columns.len() > 1)
        && table.rows > table.columns.len().clamp(3, 100)
        && (table.rows >= ROWS_FOR_A_PATTERN || has_fractions())
        && counts(table, 0)
}

pub(super) fn counts(table: &Table, place: usize) -> bool {
    let counts_from =
        |first| (0..table.rows).all(|row| table.number(row, place) == (first + row) as f64);
    counts_from(0) || counts_from(1)
}

/// Whether its cells could be names. Longer ones aren't worth copying, and a small Parquet file can repeat one without end.
pub(super) fn is_short(column: &Column) -> bool {
    column.texts().all(|(_, text)| text.len() <= LONGEST_NAME)
}

pub(super) fn varies(table: &Table, place: usize) -> bool {
    (1..table.rows).any(|row| table.text(row, place) != table.text(0, place))
}

/// Whether no two rows have the same cell.
pub(super) fn is_unique(table: &Table, place: usize) -> bool {
    let mut seen = HashSet::new();
    (0..table.rows).all(|row| seen.insert(table.text(row, place)))
}

/// The one of `places` that has each of the `headings`, in any letter case; or else the heading that none has.
pub(super) fn by_headings<'a>(
    table: &Table,
    places: &[usize],
    headings: &'a [String],
) -> Result<Vec<usize>, &'a str> {
    let own: Vec<_> = places
        .iter()
        .map(|&place| table.columns[place].name.as_str())
        .collect();
    if own == headings {
        return Ok(places.to_vec());
    }
    let find = names::finder(&own);
    let place = |heading: &'a String| find(heading).map(|at| places[at]).ok_or(heading.as_str());
    headings.iter().map(place).collect()
}
