//! The column that says whether each row is for training, validation or testing.

use vwci_files::Result;
use vwci_files::spelling::Split;
use vwci_files::table::{Column, Table};

use super::columns::{self, bad_cell};
use super::names::{is_class, is_one_of};

const NONE: &str = "none";
/// Headings of truth values, with the sets that true and false stand for.
const FLAGS: [(&str, Split, Split); 3] = [
    ("istest", Split::Test, Split::Train),
    ("istrain istraining", Split::Train, Split::Test),
    (
        "isval isvalid isvalidation",
        Split::Validation,
        Split::Train,
    ),
];

/// The column that `key` names, or else one that is headed or filled like a column of sets.
pub(super) fn column(table: &Table, key: Option<&str>, taken: &[usize]) -> Result<Option<usize>> {
    if key == Some(NONE) {
        return Ok(None);
    }
    let holds_sets = |column: &Column| {
        let named = column
            .texts()
            .filter(|(_, text)| Split::named(text).is_some())
            .count();
        // Not all, so that a misspelt set is refused rather than ignored.
        3 * named > 2 * table.rows || (named > 0 && is_usual(&column.name))
    };
    let is_flag = |column: &Column| {
        !column.has_fractions && !column.is_text() && flag(&column.name).is_some()
    };
    let is_free = |column: &Column| !taken.contains(&column.place) && !is_class(&column.name);
    match key.map_or_else(
        || Ok(table.find(|c| is_free(c) && (holds_sets(c) || is_flag(c)))),
        |key| columns::select(table, key),
    )?[..]
    {
        [] => Ok(None),
        [place] => Ok(Some(place)),
        ref several => Err(table.origin.error(format!(
            "the columns {} could each say which rows are for testing; choose with --split-column",
            columns::titles(table, several)
        ))),
    }
}

/// The array of an archive that holds them, as `sets` does in the output of `vwci embed`.
pub(super) fn array<'a>(table: &'a Table, key: Option<&'a str>) -> Option<&'a str> {
    let usual = || {
        table
            .archived
            .iter()
            .map(String::as_str)
            .find(|name| is_usual(name))
    };
    key.or_else(usual)
        .filter(|&key| key != NONE && !table.archived.is_empty())
}

pub(super) fn cell(table: &Table, row: usize, place: usize) -> Result<Split> {
    let by_flag = || match (flag(&table.columns[place].name)?, table.number(row, place)) {
        ([split, _], 1.0) | ([_, split], 0.0) => Some(split),
        _ => None,
    };
    let split = Split::named(&table.text(row, place)).or_else(by_flag);
    split.ok_or_else(|| {
        bad_cell(
            table,
            row,
            place,
            "train, val or test; --split-column none ignores it",
        )
    })
}

fn is_usual(heading: &str) -> bool {
    Split::HEADINGS
        .iter()
        .any(|usual| is_one_of(heading, usual))
}

fn flag(heading: &str) -> Option<[Split; 2]> {
    let (_, if_true, if_false) = FLAGS.iter().find(|flag| is_one_of(heading, flag.0))?;
    Some([*if_true, *if_false])
}
