//! A column with a cell for each row of predictions or features: their groups, weights or labels.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use vwci_files::spelling::{self, Split, is_missing};
use vwci_files::table::Table;
use vwci_files::{Error, Result, quoted};

use super::columns::{self, all_titles, bad_cell, is_index, is_unique};
use super::identifiers::{self, stem};
use super::loaded::{Identifier, Loaded, Remarks};
use super::location::Location;
use super::names::{LABELS, fold, has_word, is_identifier, is_one_of, loosely};
use super::settings::Reader;
use super::{error, join, labels, splits};

const GROUPS: Role = Role {
    name: "groups",
    headings: "group groups groupid",
};
const WEIGHTS: Role = Role {
    name: "weights",
    headings: "weight weights sampleweight sampleweights w",
};
const CLASSES: Role = Role {
    name: "labels",
    headings: LABELS,
};

#[derive(Clone, Copy)]
struct Role {
    name: &'static str,
    headings: &'static str,
}

/// The rows of predictions or features that a column is to be paired with.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pairing<'a> {
    /// Their number, without the ignored rows.
    pub rows: usize,
    /// The columns that name them. A table with such a column too is joined on it.
    pub identifiers: &'a [Identifier],
    /// As in [`Loaded::others`]. They help to join rows that no identifier names by itself.
    pub others: &'a [Identifier],
    /// As in [`Loaded::ignored`].
    pub ignored: &'a [usize],
    /// As in [`Loaded::headings`].
    pub headings: Option<&'a [String]>,
}

/// Each row's label, and its set if the table of labels gives one.
#[derive(Clone, Debug, PartialEq)]
pub struct LabelRows {
    /// The classes' names.
    pub labels: Vec<String>,
    /// Whether each row is for training, validation or testing.
    pub splits: Option<Vec<Split>>,
}

/// A table's columns for one role, and the table's row for each of ours.
struct Paired {
    table: Table,
    places: Vec<usize>,
    rows: Vec<usize>,
    remarks: Remarks,
}

impl Paired {
    fn cells<T>(&self, cell: impl Fn(&Table, usize, usize) -> Result<T>) -> Result<Vec<T>> {
        self.rows
            .iter()
            .map(|&row| cell(&self.table, row, self.places[0]))
            .collect()
    }

    fn finish<T>(self, value: T) -> error::Result<Loaded<T>> {
        self.remarks.finish(value, &self.table.origin, false)
    }
}

impl Reader {
    /// Reads each row's group from `PATH` or `PATH:COLUMN`.
    pub fn groups(
        &self,
        file: impl AsRef<Path>,
        pairing: Pairing<'_>,
    ) -> error::Result<Loaded<Vec<String>>> {
        let mut paired = self.beside(file.as_ref(), GROUPS, pairing)?;
        let groups =
            paired.cells(|table, row, place| name(table, row, place, "the row's group"))?;
        // `North` and `north` may be one site or two, and either guess would change its figures unseen.
        let mut spellings = HashMap::new();
        let distinct: BTreeSet<_> = groups.iter().collect();
        let alike = distinct.into_iter().find_map(|name| {
            Some([spellings.insert(fold(name), name)?, name].map(|name| quoted(name)))
        });
        paired.remarks.warnings.extend(alike.map(|[first, second]| format!("the groups {first} and {second} are kept apart, though they differ only in spelling")));
        paired.finish(groups)
    }

    /// Reads each row's label in the same way, from one column or from several that are one-hot.
    pub fn labels(
        &self,
        file: impl AsRef<Path>,
        pairing: Pairing<'_>,
    ) -> error::Result<Loaded<LabelRows>> {
        let mut paired = self.beside(file.as_ref(), CLASSES, pairing)?;
        let Paired {
            table,
            places,
            rows,
            ..
        } = &paired;
        let labels = if places.len() > 1 {
            let headings: Vec<_> = places
                .iter()
                .map(|&at| table.columns[at].name.as_str())
                .collect();
            let classes = spelling::one_hot_classes(&headings);
            paired.cells(|table, row, _| {
                Ok(classes[labels::place_of_one(table, places, row)? as usize].clone())
            })?
        } else {
            paired.cells(|table, row, place| name(table, row, place, "a label"))?
        };
        let mut splits = None;
        if !table.is_array
            && let Some(place) = splits::column(table, self.split_column.as_deref(), places)?
        {
            splits = Some(
                rows.iter()
                    .map(|&row| splits::cell(table, row, place))
                    .collect::<Result<_>>()?,
            );
            let role = format!("sets {}", columns::role(table, &[place]));
            paired.remarks.roles.push(role);
        }
        paired.finish(LabelRows { labels, splits })
    }

    /// Reads each row's weight in the same way.
    pub fn weights(
        &self,
        file: impl AsRef<Path>,
        pairing: Pairing<'_>,
    ) -> error::Result<Loaded<Vec<f64>>> {
        let paired = self.beside(file.as_ref(), WEIGHTS, pairing)?;
        let weights = paired.cells(|table, row, place| match table.number(row, place) {
            weight if weight.is_finite() && weight >= 0.0 => Ok(weight),
            _ => Err(bad_cell(
                table,
                row,
                place,
                "a weight: a finite number that isn't negative, with no thousands separator",
            )),
        })?;
        paired.finish(weights)
    }

    fn beside(&self, file: &Path, role: Role, pairing: Pairing<'_>) -> Result<Paired> {
        let at = Location::parse(file, None);
        let headings = role
            .headings
            .split(' ')
            .chain(at.key.as_deref())
            .map(String::from);
        let table = self
            .clone()
            .set_aside(headings)
            .open(&at, role.headings, Some("*"))?;
        let places = choose(&table, at.key.as_deref().filter(|_| !table.is_array), role)?;
        let mut joined = None;
        if self.id_column.as_deref() != Some(identifiers::NONE) {
            let ours: Vec<_> = pairing.identifiers.iter().chain(pairing.others).collect();
            joined = match join::on_several(&ours, &table, &places)? {
                Some(several) => Some((several.keys, several.rows)),
                None => join(&table, places[0], pairing)?.map(|(key, rows)| (vec![key], rows)),
            };
        }
        let (rows, how) = match joined {
            Some((keys, rows)) => (
                rows,
                format!("joined on {}", columns::titles(&table, &keys)),
            ),
            None if self.only_joins => {
                let first = pairing
                    .identifiers
                    .iter()
                    .flat_map(|ours| ours.cells.first())
                    .next();
                return Err(table.origin.error(format!(
                    "no column lists the rows, such as {}, so the {} can't be matched to them",
                    quoted(first.map_or("", String::as_str)),
                    role.name
                )));
            }
            None => (
                in_order(&table, places[0], role.name, pairing)?,
                "in row order".into(),
            ),
        };
        let mut remarks = Remarks::on(&table);
        remarks.roles.push(format!(
            "{} {}, {how}",
            role.name,
            columns::role(&table, &places)
        ));
        Ok(Paired {
            table,
            places,
            rows,
            remarks,
        })
    }
}

/// A cell that names a class or a group.
fn name(table: &Table, row: usize, place: usize, expected: &str) -> Result<String> {
    match table.text(row, place) {
        cell if spelling::is_no_label(&cell) => Err(bad_cell(table, row, place, expected)),
        cell => Ok(spelling::label(&cell)),
    }
}

/// One column, or several for one-hot labels.
fn choose(table: &Table, key: Option<&str>, role: Role) -> Result<Vec<usize>> {
    let may_be_one_hot = role.name == CLASSES.name;
    let all = table.find(|column| !is_index(table, column));
    let sets = splits::column(table, None, &[]).unwrap_or_default();
    let unnamed = table.find(|c| {
        let has_role = is_identifier(&c.name) || columns::is_position(c) || Some(c.place) == sets;
        !is_index(table, c) && !has_role
    });
    let one_hot_rows = |places: &[usize]| {
        let rows = (0..table.rows).filter(|_| may_be_one_hot && places.len() > 1);
        rows.filter(|&row| labels::is_one_hot(table, places, row))
            .count()
    };
    if let Some(key) = key.filter(|_| may_be_one_hot) {
        return columns::select(table, key);
    } else if one_hot_rows(&unnamed) == table.rows {
        // Even if a class is called `y` or `target`.
        return Ok(unnamed);
    } else if let Some(place) =
        columns::single(table, key, |column| is_one_of(&column.name, role.headings))?
    {
        return Ok(vec![place]);
    } else if let (&[place], _) | (_, &[place]) = (&all[..], &unnamed[..]) {
        return Ok(vec![place]);
    }
    // Beside features, columns of 0 and 1 may be features too, unless their headings say otherwise.
    let headed = table.find(|column| has_word(&column.name, "label labels class target"));
    [unnamed, headed]
        .into_iter()
        .find(|places| 2 * one_hot_rows(places) > table.rows)
        .ok_or_else(|| {
            let role = role.name;
            table.origin.error(format!(
                "the {role} may be in any of {}; choose with --{role} FILE:COLUMN",
                all_titles(table)
            ))
        })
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
    let is_alone = || (1..table.rows).all(|row| table.text(row, place) != first);
    // pandas calls an unnamed column 0. Believe it only where pandas also wrote our rows.
    let is_numbered = &*first == "0"
        && pairing
            .headings
            .is_some_and(|all| all.contains(&"0".into()));
    let is_heading = table.rows == all + 1
        && !table.has_header()
        && !table.is_array
        && (is_numbered || (is_word && is_alone()));
    let skipped = usize::from(is_heading);
    if table.rows - skipped == all {
        let kept = (0..all).filter(|row| pairing.ignored.binary_search(row).is_err());
        return Ok(kept.map(|row| row + skipped).collect());
    } else if table.rows == pairing.rows {
        return Ok((0..table.rows).collect());
    }
    Err(table.origin.error(format!(
        "found {} rows of {role} but {all} rows to go with them; they must match one for one",
        table.rows
    )))
}
