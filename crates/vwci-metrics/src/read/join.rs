//! Pairing rows that only several columns together name, such as a file and a start time.

use std::collections::HashMap;

use vwci_files::table::{Column, Table, number};
use vwci_files::{Result, quoted};

use super::columns::{self, is_unique};
use super::identifiers::stem;
use super::loaded::Identifier;
use super::names::{self, is_class, is_identifier, loosely};

pub(super) struct Joined {
    /// The table's columns that were used.
    pub keys: Vec<usize>,
    /// For each of our rows, the table's.
    pub rows: Vec<usize>,
}

/// Whether a column could help to name rows.
pub(super) fn may_be_key(column: &Column) -> bool {
    let is_discrete = !column.has_fractions || names::position_words(&column.name) > 0;
    is_discrete && !column.name.is_empty() && !is_class(&column.name) && columns::is_short(column)
}

/// Joins on all the headings that `table` shares with `ours`, or gives `None` if those are not what names its rows.
/// The columns that are `taken` have another role.
pub(super) fn on_several(
    ours: &[&Identifier],
    table: &Table,
    taken: &[usize],
) -> Result<Option<Joined>> {
    let counterpart = |own: &&'_ Identifier| {
        let is_same = |c: &Column| {
            may_be_key(c) && !taken.contains(&c.place) && loosely(&c.name) == loosely(&own.name)
        };
        table.find(is_same).pop()
    };
    let (ours, keys): (Vec<&Identifier>, Vec<usize>) = ours
        .iter()
        .filter_map(|own| Some((*own, counterpart(own)?)))
        .unzip();
    let has_identifier = ours
        .iter()
        .any(|own| is_identifier(&own.name) || names::is_one_of(&own.name, names::FAMILIES));
    if keys.len() < 2 || !has_identifier || keys.iter().any(|&key| is_unique(table, key)) {
        return Ok(None);
    }
    let mut refusal = None;
    for spell_word in [str::to_owned, stem] {
        let spell = |cell: &str| match number(cell) {
            Some(value) if value.abs() < 1e15 => value.to_string(),
            _ => spell_word(cell),
        };
        let name = |row| {
            keys.iter()
                .map(|&key| spell(&table.text(row, key)))
                .collect::<Vec<_>>()
        };
        let places: HashMap<_, _> = (0..table.rows).map(|row| (name(row), row)).collect();
        if places.len() < table.rows {
            break;
        }
        let own_name = |row: usize| {
            ours.iter()
                .map(|own| spell(&own.cells[row]))
                .collect::<Vec<_>>()
        };
        let found: Vec<_> = (0..ours[0].cells.len())
            .map(|row| places.get(&own_name(row)).copied())
            .collect();
        let Some(missing) = found.iter().position(Option::is_none) else {
            let rows = found.into_iter().flatten().collect();
            return Ok(Some(Joined { keys, rows }));
        };
        refusal.get_or_insert_with(|| {
            table.origin.error(format!(
                "the columns {} have no row for {}; list every row, or give \"none\" as the identifier if they are \
                 in the same order",
                columns::titles(table, &keys),
                quoted(&own_name(missing).join(", "))
            ))
        });
    }
    refusal.map_or(Ok(None), Err)
}
