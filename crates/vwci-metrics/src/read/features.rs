//! Rows of features, such as a network's embeddings.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use vwci_files::quoted;
use vwci_files::spelling::Split;
use vwci_files::table::{Column, Floats, Table, number};

use super::columns::{self, bad_cell, is_bookkeeping, is_called};
use super::error::Result;
use super::loaded::{Identifier, Loaded, Remarks};
use super::location::Location;
use super::names::{self, LABELS, has_word, is_one_of};
use super::settings::Reader;
use super::{families, identifiers, join, splits};

const ARRAYS: &str = "features feature embeddings embedding x";
const NAME_THEM: &str = "name the features with FILE:COLUMN,COLUMN,… (* matches any text)";
/// With fewer rows, a column may count by chance.
const ROWS_FOR_COUNTING: usize = 20;

/// Finite numbers, as many for each row.
#[derive(Clone, Debug, PartialEq)]
pub struct FeatureRows {
    /// Row after row.
    pub values: Vec<f32>,
    /// The length of a row.
    pub width: usize,
    /// What each row is called, if columns name the rows.
    pub names: Option<Vec<String>>,
    /// Each row's set, if a column or an array beside the features gives it.
    pub splits: Option<Vec<Split>>,
    /// A column such as `patient`, whose values repeat.
    pub families: Option<Identifier>,
    /// Whether a key chose the columns.
    pub are_chosen: bool,
}

impl Reader {
    /// Reads features from `PATH` or `PATH:KEY`. Where no key names a table's columns, they are those of the
    /// [expected headings](Self::expected_headings), or its vectors, or else its numbers that have no other role.
    pub fn features(&self, file: impl AsRef<Path>) -> Result<Loaded<FeatureRows>> {
        let at = Location::parse(file.as_ref(), None);
        let table = self.open(&at, ARRAYS, None)?;
        let mut archived = None;
        if let Some(key) = splits::array(&table, self.split_column.as_deref()) {
            let key = Some(key.to_owned());
            let sets = self.open(&Location { key, ..at.clone() }, "", None)?;
            if sets.rows != table.rows {
                return Err(sets
                    .origin
                    .error("this must have a set for each row of features")
                    .into());
            }
            let cells = (0..sets.rows).map(|row| splits::cell(&sets, row, 0));
            archived = Some((cells.collect::<vwci_files::Result<_>>()?, sets.origin));
        }
        let key = at.key.as_deref().filter(|_| !table.is_array);
        let mut loaded = self.features_in(table, key)?;
        if let Some((splits, origin)) = archived {
            loaded.value.splits = Some(splits);
            loaded.notes.push(origin.note("sets in the array"));
        }
        Ok(loaded)
    }

    /// The same for a table that is in memory.
    pub fn features_in(&self, mut table: Table, key: Option<&str>) -> Result<Loaded<FeatureRows>> {
        let aside = self.aside.iter().filter(|_| !table.is_array);
        let mut taken: Vec<_> = aside
            .flat_map(|key| columns::select(&table, key).unwrap_or_default())
            .collect();
        // A column that the user names may be in the table of labels.
        let split_key = self.split_column.as_deref();
        let is_elsewhere = split_key.is_some_and(|key| columns::select(&table, key).is_err());
        let mut split = None;
        if !table.is_array && !is_elsewhere {
            split = splits::column(&table, split_key, &taken)?;
        }
        taken.extend(split);
        let places = match (key, &self.expected_headings) {
            _ if table.is_array => table.find(|_| true),
            (Some(key), _) => columns::select(&table, key)?,
            (None, Some(_)) if table.has_header() => table.find(|_| true),
            _ => choose(&table, &taken)?,
        };
        let places = match self
            .expected_headings
            .as_deref()
            .filter(|_| table.has_header())
        {
            None => places,
            Some(headings) => {
                columns::by_headings(&table, &places, headings).map_err(|heading| {
                    table.origin.error(format!(
                        "one of the features is {}, and no single column is called so",
                        quoted(heading)
                    ))
                })?
            }
        };
        for row in 0..table.rows {
            if let Some(&place) = places
                .iter()
                .find(|&&place| !(table.number(row, place) as f32).is_finite())
            {
                return Err(bad_cell(&table, row, place, "a feature: a finite number").into());
            }
        }

        let mut remarks = Remarks::on(&table);
        remarks
            .roles
            .push(format!("features {}", columns::role(&table, &places)));
        remarks
            .roles
            .extend(split.map(|place| format!("sets {}", columns::role(&table, &[place]))));
        let splits = split.map(|place| {
            (0..table.rows)
                .map(|row| splits::cell(&table, row, place))
                .collect::<vwci_files::Result<_>>()
        });
        let splits = splits.transpose()?;
        describe_others(&table, &places, taken, &mut remarks);
        let families = families::column(&table);
        table.keep(&places);
        let headings = table.columns.iter().map(|column| column.name.clone());
        remarks.headings = table.has_header().then(|| headings.collect());
        let rows = FeatureRows {
            values: match table.numbers {
                Floats::F32(values) => values,
                Floats::F64(values) => values.into_iter().map(|value| value as f32).collect(),
            },
            width: places.len(),
            names: row_names(&remarks.identifiers),
            splits,
            families,
            are_chosen: key.is_some(),
        };
        remarks.finish(rows, &table.origin, self.insists)
    }
}

/// The features' columns. Those that are `taken` have another role.
fn choose(table: &Table, taken: &[usize]) -> vwci_files::Result<Vec<usize>> {
    let is_free = |column: &Column| !taken.contains(&column.place);
    let is_output = |column: &Column| {
        let name = column.name.rsplit_once('[').map_or("", |(name, _)| name);
        names::is_class(name)
            || is_one_of(name, names::SCORES)
            || has_word(name, "label labels target ids mask")
    };
    let mut places = table.find(|c| is_free(c) && c.is_spread && !is_output(c));
    if places.is_empty() {
        places = table.find(|c| is_free(c) && c.is_spread && c.has_fractions);
    }
    let has_vectors = !places.is_empty();
    for column in table
        .columns
        .iter()
        .filter(|c| is_free(c) && c.is_text() && !has_role(table, c))
    {
        let is_meant =
            |text: &str| looks_like_vector(text) || (!has_vectors && looks_like_number(text));
        if let Some(row) = unreadable(column, is_meant) {
            let expected = format!(
                "a plain number, or a whole vector as long as the others; or else {NAME_THEM}"
            );
            return Err(bad_cell(table, row, column.place, &expected));
        }
    }
    if !has_vectors {
        places = table.find(|c| {
            is_free(c) && !c.is_spread && !c.is_text() && !has_role(table, c) && !counts(table, c)
        });
    }
    if places.is_empty() {
        let all = columns::all_titles(table);
        return Err(table.origin.error(format!(
            "none of the columns {all} holds features; {NAME_THEM}"
        )));
    }
    Ok(places)
}

/// Whether its heading says that it names, places or labels the rows.
fn has_role(table: &Table, column: &Column) -> bool {
    let is_code = !column.has_fractions && has_word(&column.name, "label labels target");
    is_bookkeeping(table, column)
        || is_called(column, LABELS)
        || is_code
        || names::position_words(&column.name) > 0
}

/// Whether it only says which row this is: it holds the rows' numbers in any order, or mostly moves by one step.
fn counts(table: &Table, column: &Column) -> bool {
    let rows = table.rows;
    let value = |row| table.number(row, column.place);
    let steps = || (1..rows).map(|row| value(row) - value(row - 1));
    let is_like =
        |step: f64| move |other: &f64| step != 0.0 && (other - step).abs() < 1e-3 * step.abs();
    let is_usual = |step: f64, among: usize| {
        4 * steps().take(among).filter(is_like(step)).count() >= 3 * among
    };
    if rows < ROWS_FOR_COUNTING || !table.has_header() {
        return false;
    } else if steps()
        .take(3)
        .any(|step| is_usual(step, ROWS_FOR_COUNTING - 1) && is_usual(step, rows - 1))
    {
        return true;
    } else if column.has_fractions {
        return false;
    }
    let mut seen = HashSet::new();
    let are_distinct = (0..rows).all(|row| seen.insert(value(row) as i64));
    let span = || {
        seen.iter()
            .max()
            .zip(seen.iter().min())
            .map_or(0, |(high, low)| high.abs_diff(*low))
    };
    are_distinct && span() < 2 * rows as u64
}

/// The first row that `is_meant` as a value and is none, if most of the column's different cells are meant so.
fn unreadable(column: &Column, is_meant: impl Fn(&str) -> bool) -> Option<usize> {
    let mut distinct = HashMap::new();
    for (row, text) in column.texts().filter(|(_, text)| number(text).is_none()) {
        distinct.entry(text).or_insert(row);
    }
    let meant = distinct
        .iter()
        .filter(|(text, _)| is_meant(text))
        .map(|(_, &row)| row);
    let is_mostly = 2 * (meant.clone().count() + column.numbers) > distinct.len() + column.numbers;
    meant
        .min()
        .or(distinct.values().min().copied())
        .filter(|_| is_mostly)
}

/// Such as `2,699.17`, `$5` or `12 kg`, but no date or name.
fn looks_like_number(text: &str) -> bool {
    let inside = text.trim_start_matches(['$', '€', '£', '¥', '-', '+', '(', '<', '>', '~', ' ']);
    let digits = inside.trim_end_matches(|c: char| !c.is_ascii_digit());
    let unit = &inside[digits.len()..];
    let mut groups = digits
        .split([',', '.', '\'', ' ', '\u{a0}', '\u{202f}'])
        .rev()
        .skip(1)
        .peekable();
    let is_digits =
        |group: &str| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit());
    // All groups but the first and the last are thousands.
    while let Some(group) = groups.next() {
        if !is_digits(group) || (groups.peek().is_some() && group.len() != 3) {
            return false;
        }
    }
    let last = digits
        .rsplit([',', '.', '\'', ' ', '\u{a0}', '\u{202f}'])
        .next();
    last.is_some_and(is_digits) && unit.chars().count() <= 4 && !unit.starts_with('.')
}

/// Such as `[0.1 0.2 ... 0.9]`.
fn looks_like_vector(text: &str) -> bool {
    let is_bracketed = ["[", "array(", "tensor("]
        .iter()
        .any(|start| text.starts_with(start));
    let mut parts = text
        .split([',', ' ', '[', ']', '(', ')'])
        .filter(|part| part.contains('.') && number(part).is_some());
    parts.nth(if is_bracketed { 0 } else { 3 }).is_some()
        && (is_bracketed || !text.contains(char::is_alphabetic))
}

/// Hands on the columns that name the rows, and lists those that have no role.
fn describe_others(table: &Table, features: &[usize], taken: Vec<usize>, remarks: &mut Remarks) {
    let mut used: HashSet<_> = features.iter().copied().chain(taken).collect();
    identifiers::collect(table, None, &mut used, None, remarks);
    if !remarks.identifiers.is_empty() {
        let is_listed = |c: &Column| {
            remarks
                .identifiers
                .iter()
                .chain(&remarks.others)
                .any(|known| known.name == c.name)
        };
        let keys = table.find(|c| join::may_be_key(c) && !c.is_spread && !is_listed(c));
        let keys = keys.into_iter().take(identifiers::MAX_CANDIDATES);
        remarks
            .others
            .extend(keys.map(|place| Identifier::of_column(table, place, 0..table.rows)));
    }
    let others = table.find(|column| !used.contains(&column.place) && !is_called(column, LABELS));
    if !others.is_empty() {
        let note = format!(
            "left out of the features: column {}",
            columns::titles(table, &others)
        );
        remarks.notes.push(table.origin.note(note));
    }
}

/// The cells of the last identifier that has a heading, with those that say where in it the row lies.
fn row_names(identifiers: &[Identifier]) -> Option<Vec<String>> {
    let (positions, own): (Vec<_>, Vec<_>) = identifiers
        .iter()
        .partition(|column| names::position_words(&column.name) > 0);
    let main = own.into_iter().max_by_key(|column| !column.name.is_empty());
    let parts: Vec<_> = main.into_iter().chain(positions).collect();
    let name = |row: usize| {
        parts
            .iter()
            .map(|column| column.cells[row].as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    Some((0..parts.first()?.cells.len()).map(name).collect())
}
