//! A column with a cell for each row of predictions or features: their groups, weights or labels.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use vwci_files::table::{Table, is_missing};
use vwci_files::{Error, Result, quoted};

use super::columns::{self, all_titles, bad_cell, is_index, is_unique};
use super::error;
use super::identifiers::stem;
use super::loaded::{Identifier, Loaded, Remarks};
use super::location::Location;
use super::names::{LABELS, fold, is_identifier, is_one_of, loosely};
use super::settings::Reader;

const GROUPS: &str = "group groups groupid";
const WEIGHTS: &str = "weight weights sampleweight sampleweights w";

/// The rows of predictions that a column is to be paired with.
#[derive(Clone, Copy, Debug)]
pub struct Pairing<'a> {
    /// Their number, without the ignored rows.
    pub rows: usize,
    /// The columns that name them. A table with such a column too is joined on it.
    pub identifiers: &'a [Identifier],
    /// As in [`Loaded::ignored`].
    pub ignored: &'a [usize],
}

impl Reader {
    /// Reads each row's group from `PATH` or `PATH:COLUMN`.
    pub fn groups(
        &self,
        file: impl AsRef<Path>,
        pairing: Pairing<'_>,
    ) -> error::Result<Loaded<Vec<String>>> {
        let mut loaded = self.beside(
            file.as_ref(),
            "groups",
            GROUPS,
            pairing,
            |table, row, place| match table.text(row, place) {
                name if name.is_empty() => Err(bad_cell(table, row, place, "the row's group")),
                name => Ok(name.to_string()),
            },
        )?;
        // `North` and `north` may be one site or two, and either guess would change its figures unseen.
        let mut spellings = HashMap::new();
        let distinct: BTreeSet<_> = loaded.value.iter().collect();
        let alike = distinct.into_iter().find_map(|name| {
            Some([spellings.insert(fold(name), name)?, name].map(|name| quoted(name)))
        });
        loaded.warnings.extend(alike.map(|[first, second]| format!("the groups {first} and {second} are kept apart, though they differ only in spelling")));
        Ok(loaded)
    }

    /// Reads each row's label, as it is spelt, in the same way.
    pub fn labels(
        &self,
        file: impl AsRef<Path>,
        pairing: Pairing<'_>,
    ) -> error::Result<Loaded<Vec<String>>> {
        self.beside(
            file.as_ref(),
            "labels",
            LABELS,
            pairing,
            |table, row, place| match table.text(row, place) {
                name if name.is_empty() => Err(bad_cell(table, row, place, "a label")),
                name => Ok(name.to_string()),
            },
        )
    }

    /// Reads each row's weight in the same way.
    pub fn weights(
        &self,
        file: impl AsRef<Path>,
        pairing: Pairing<'_>,
    ) -> error::Result<Loaded<Vec<f64>>> {
        self.beside(
            file.as_ref(),
            "weights",
            WEIGHTS,
            pairing,
            |table, row, place| match table.number(row, place) {
                weight if weight.is_finite() && weight >= 0.0 => Ok(weight),
                _ => Err(bad_cell(
                    table,
                    row,
                    place,
                    "a weight: a finite number that isn't negative",
                )),
            },
        )
    }

    fn beside<T>(
        &self,
        file: &Path,
        role: &str,
        usual: &str,
        pairing: Pairing<'_>,
        cell: impl Fn(&Table, usize, usize) -> Result<T>,
    ) -> error::Result<Loaded<Vec<T>>> {
        let at = Location::parse(file, None)?;
        let headings = usual.split(' ').chain(at.key.as_deref()).map(String::from);
        let table = self
            .clone()
            .set_aside(headings)
            .open(&at, usual, Some("*"))?;
        let place = choose(
            &table,
            at.key.as_deref().filter(|_| !table.is_array),
            role,
            usual,
        )?;
        let mut remarks = Remarks {
            notes: table.notes.clone(),
            ..Remarks::default()
        };
        let joined =
            (self.id_column.as_deref() != Some("none")).then(|| join(&table, place, pairing));
        let (rows, paired) = match joined.transpose()?.flatten() {
            Some((key, rows)) => (
                rows,
                format!("joined on {}", columns::titles(&table, &[key])),
            ),
            None if self.only_joins => {
                let first = pairing
                    .identifiers
                    .iter()
                    .flat_map(|ours| ours.cells.first())
                    .next();
                let problem = format!(
                    "no column lists the rows, such as {}, so the {role} can't be matched to them",
                    quoted(first.map_or("", String::as_str))
                );
                return Err(table.origin.error(problem).into());
            }
            None => (
                in_order(&table, place, role, pairing)?,
                "in row order".into(),
            ),
        };
        remarks.roles.push(format!(
            "{role} {}, {paired}",
            columns::role(&table, &[place])
        ));
        let cells = rows.into_iter().map(|row| cell(&table, row, place));
        remarks.finish(cells.collect::<Result<_>>()?, &table.origin, self.insists)
    }
}

fn choose(table: &Table, key: Option<&str>, role: &str, usual: &str) -> Result<usize> {
    if let Some(place) = columns::single(table, key, |column| is_one_of(&column.name, usual))? {
        return Ok(place);
    }
    let all = table.find(|column| !is_index(table, column));
    let unnamed = table.find(|column| all.contains(&column.place) && !is_identifier(&column.name));
    match (&all[..], &unnamed[..]) {
        (&[place], _) | (_, &[place]) => Ok(place),
        _ => Err(table.origin.error(format!(
            "the {role} may be in any of {}; choose with --{role} FILE:COLUMN",
            all_titles(table)
        ))),
    }
}

/// The table's column that lists every row's identifier, and each row's place in it.
fn join(table: &Table, value: usize, pairing: Pairing<'_>) -> Result<Option<(usize, Vec<usize>)>> {
    let mut refusal = None;
    for ours in pairing
        .identifiers
        .iter()
        .filter(|ours| !ours.name.is_empty())
    {
        let is_same = |name: &str| loosely(name) == loosely(&ours.name);
        let keys = table.find(|c| {
            let may_name = is_same(&c.name)
                || (is_identifier(&c.name) && is_identifier(&ours.name))
                || c.is_text();
            c.place != value && may_name
        });
        for key in keys {
            let cells: Vec<_> = (0..table.rows).map(|row| table.text(row, key)).collect();
            let column = &table.columns[key];
            let is_named = is_same(&column.name) && is_identifier(&column.name);
            if !is_unique(table, key) {
                let kept = (0..table.rows).filter(|row| {
                    table.rows == pairing.rows || pairing.ignored.binary_search(row).is_err()
                });
                if is_named && !kept.map(|row| &*cells[row]).eq(&ours.cells) {
                    refusal = Some(table.origin.error(format!(
                        "column {} repeats its values, so it can't join the rows, and they are in another \
                         order than the predictions; sort both alike, or add a column that names each row",
                        column.title()
                    )));
                }
                continue;
            } else if cells.iter().map(|cell| &**cell).eq(&ours.cells) {
                return Ok(Some((key, (0..table.rows).collect())));
            }
            let found = look_up(&ours.cells, &cells);
            let Some(missing) = found.iter().position(Option::is_none) else {
                return Ok(Some((key, found.into_iter().flatten().collect())));
            };
            if is_named || 2 * found.iter().flatten().count() > found.len() {
                refusal = Some(table.origin.error(format!(
                    "column {} has no row of its own for {}; list every row, or give \"none\" as the \
                     identifier if they are in the same order",
                    column.title(),
                    quoted(&ours.cells[missing])
                )));
            }
        }
    }
    refusal
        .or_else(|| shuffled_index(table, pairing))
        .map_or(Ok(None), Err)
}

/// Row numbers in another order may be the key, or may be left over from a shuffle that both files had.
fn shuffled_index(table: &Table, pairing: Pairing<'_>) -> Option<Error> {
    let index = table
        .find(|column| is_index(table, column))
        .pop()
        .filter(|_| table.rows == pairing.rows)?;
    let ours = pairing.identifiers.iter().find(|ours| ours.name.is_empty());
    let mut ours = ours.map_or_else(
        || (0..table.rows).map(|row| row.to_string()).collect(),
        |ours| ours.cells.clone(),
    );
    let mut theirs: Vec<_> = (0..table.rows)
        .map(|row| table.text(row, index).to_string())
        .collect();
    let differs = ours != theirs;
    ours.sort_unstable();
    theirs.sort_unstable();
    (differs && ours == theirs).then(|| table.origin.error(
        "its rows are numbered in another order than the predictions'; sort both alike, or give \"none\" as \
         the identifier if they are in the same order",
    ))
}

/// The row of each identifier. A path may be listed without its first folders or its ending, as long
/// as two paths don't then share a row.
fn look_up(identifiers: &[String], cells: &[impl AsRef<str>]) -> Vec<Option<usize>> {
    let plain = |cell: &str| cell.replace('\\', "/").trim_start_matches("./").to_owned();
    let rows: HashMap<_, _> = cells
        .iter()
        .map(|cell| plain(cell.as_ref()))
        .zip(0..)
        .collect();
    let mut owners = HashMap::new();
    let find = |identifier| {
        let path = plain(identifier);
        let tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
        let row = *[&*path]
            .into_iter()
            .chain(tails)
            .find_map(|tail| rows.get(tail))
            .or_else(|| rows.get(&stem(&path)))?;
        (*owners.entry(row).or_insert(identifier) == identifier).then_some(row)
    };
    identifiers.iter().map(String::as_str).map(find).collect()
}

/// The table may list the ignored rows too, and may start with a heading that nothing gave away.
fn in_order(table: &Table, place: usize, role: &str, pairing: Pairing<'_>) -> Result<Vec<usize>> {
    let first = table.text(0, place);
    let all = pairing.rows + pairing.ignored.len();
    let is_word = table.number(0, place).is_nan() && !is_missing(&first);
    let is_heading = table.rows == all + 1
        && !table.has_header()
        && is_word
        && (1..table.rows).all(|row| table.text(row, place) != first);
    let skipped = usize::from(is_heading);
    if table.rows - skipped == all {
        let kept = (0..all).filter(|row| pairing.ignored.binary_search(row).is_err());
        return Ok(kept.map(|row| row + skipped).collect());
    } else if table.rows == pairing.rows {
        return Ok((0..table.rows).collect());
    }
    Err(table.origin.error(format!(
        "found {} rows of {role} but {all} rows of predictions; they must match one for one",
        table.rows
    )))
}
