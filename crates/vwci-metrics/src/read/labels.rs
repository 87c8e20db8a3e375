//! Which column holds the labels. They stay text until they are matched to classes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use vwci_files::table::{Column, Table, number};
use vwci_files::{Error, Origin, Result, quoted, spelling};

use super::columns::{self, ROWS_FOR_A_PATTERN, all_titles, is_bookkeeping, is_called, single};
use super::loaded::Remarks;
use super::names::{self, LABELS, is_one_of, loosely, whole_number};

/// The index that ignored rows get, since their own label may be another class's place.
pub(super) const IGNORED: i64 = i64::MIN;

pub(super) struct Labels {
    pub origin: Origin,
    /// Each spelling once. For one-hot labels, each column's heading or place.
    pub distinct: Vec<Arc<str>>,
    /// Each row's place in `distinct`, or `None` if it is ignored.
    pub codes: Vec<Option<u32>>,
    pub is_one_hot: bool,
}

impl Labels {
    /// Takes these `rows` of one column, or of several that are one-hot.
    pub fn read(
        table: &Table,
        places: &[usize],
        rows: &[usize],
        ignored: Option<i64>,
    ) -> Result<Self> {
        let mut origin = table.origin.clone();
        origin.lines = rows
            .iter()
            .flat_map(|&row| origin.lines.get(row))
            .copied()
            .collect();
        let mut distinct = Vec::new();
        let mut known = HashMap::new();
        let mut codes = Vec::with_capacity(rows.len());
        let is_one_hot = places.len() > 1;
        for &row in rows {
            let text = table.text(row, places[0]);
            let value = table.number(row, places[0]);
            codes.push(if is_one_hot {
                Some(place_of_one(table, places, row)?).filter(|&at| Some(at.into()) != ignored)
            } else if ignored.is_some_and(|label| label as f64 == value) {
                None
            } else if text.is_empty() {
                return Err(columns::bad_cell(table, row, places[0], "a label"));
            } else {
                Some(*known.entry(text).or_insert_with_key(|text| {
                    distinct.push(text.clone());
                    distinct.len() as u32 - 1
                }))
            });
        }
        if let Some(label) = ignored.filter(|_| codes.iter().all(Option::is_none)) {
            return Err(origin.error(crate::Error::AllRowsIgnored { label }));
        }
        let headings = places.iter().map(|&at| Arc::from(&*table.columns[at].name));
        distinct.extend(headings.filter(|_| is_one_hot));
        Ok(Self {
            origin,
            distinct,
            codes,
            is_one_hot,
        })
    }

    pub fn names(&self) -> Vec<&str> {
        self.distinct.iter().map(|name| &**name).collect()
    }

    /// An error in the first row with this label.
    pub fn fault(&self, code: usize, problem: &str) -> Error {
        let row = self
            .codes
            .iter()
            .position(|&found| found == Some(code as u32));
        let label = match &*self.distinct[code] {
            text if number(text).is_some() => text.to_owned(),
            text => quoted(text),
        };
        (self.origin).error_in_row(row.unwrap_or(0), format!("the label {label} {problem}"))
    }

    /// Each row's class, given the class of each spelling.
    pub fn indices(&self, classes: &[i64]) -> Vec<i64> {
        let class = |code: &Option<u32>| code.map_or(IGNORED, |code| classes[code as usize]);
        self.codes.iter().map(class).collect()
    }

    /// The labels as integers, if all are. `1` and `01` would be one, and may be two classes.
    pub fn numbers(&self) -> Option<Vec<i64>> {
        let mut seen = HashSet::new();
        let is_new = |text: &Arc<str>| text.parse::<i64>().ok().is_none_or(|n| seen.insert(n));
        let numbers = self.distinct.iter().map(|text| whole_number(text));
        self.distinct
            .iter()
            .all(is_new)
            .then(|| numbers.collect())?
    }
}

pub(super) fn is_one_hot(table: &Table, places: &[usize], row: usize) -> bool {
    spelling::place_of_one(places.iter().map(|&place| table.number(row, place))).is_some()
}

pub(super) fn place_of_one(table: &Table, places: &[usize], row: usize) -> Result<u32> {
    let values = places.iter().map(|&place| table.number(row, place));
    let count = places.len();
    spelling::place_of_one(values).map(|place| place as u32).ok_or_else(|| {
        table.origin.error_in_row(row, format!(
            "labels with {count} columns must be one-hot: a single 1 among zeros; for soft labels, save their argmax"
        ))
    })
}

/// The labels' column in a table that also holds the scores, and whether it is a guess.
pub(super) fn among_scores(
    table: &Table,
    key: Option<&str>,
    id: Option<usize>,
) -> Result<(usize, bool)> {
    // Classes may be called `0.5`, and a column of labels with one bad cell should name that cell.
    let is_heading =
        |text: &str| !text.is_empty() && table.columns.iter().any(|c| c.name.contains(text));
    let names_classes = |at| (0..table.rows.min(20)).all(|row| is_heading(&table.text(row, at)));
    let is_named_anyway = |c: &Column| {
        is_one_of(&c.name, "label labels truelabel ytrue")
            || (is_one_of(&c.name, LABELS) && names_classes(c.place))
    };
    let named = single(table, key, |column| is_called(column, LABELS))?;
    if let Some(place) =
        named.map_or_else(|| single(table, None, is_named_anyway), |_| Ok(named))?
    {
        return Ok((place, false));
    }
    let has_scores = table.columns.iter().any(|column| column.has_fractions);
    let is_discrete = |place| table.rows >= ROWS_FOR_A_PATTERN && columns::varies(table, place);
    let mut candidates = table.find(|column| {
        let is_described =
            is_bookkeeping(table, column) || names::split_score_name(&column.name).is_some();
        let is_free = !is_described && !column.is_spread && Some(column.place) != id;
        !column.has_fractions && is_free && (has_scores || column.is_text())
    });
    // Of several, the labels name the classes and aren't called a prediction.
    let is_predicted = |at: usize| table.columns[at].name.to_lowercase().contains("predict");
    let is_choice = candidates.len() > 1;
    candidates.retain(|&at| {
        !is_choice || (table.columns[at].is_text() && names_classes(at) && !is_predicted(at))
    });
    match candidates[..] {
        [place] if !table.has_header() || table.columns[place].is_text() || is_discrete(place) => Ok((place, true)),
        _ => Err(table.origin.error(format!(
            "found no column of labels among {}; name it with --label-column, or give the labels as FILE or FILE:COLUMN", all_titles(table)
        ))),
    }
}

/// Another column that could hold the labels, with the share of rows in which it agrees with them.
pub(super) fn rival(table: &Table, label: usize) -> Option<(usize, f64)> {
    let others = table.find(|c| c.place != label && !c.has_fractions && !is_bookkeeping(table, c));
    let mut shares = others.into_iter().map(|at| {
        let same = (0..table.rows).filter(|&row| table.text(row, at) == table.text(row, label));
        (at, same.count() as f64 / table.rows as f64)
    });
    shares.find(|&(at, share)| share > 0.6 && share < 1.0 && columns::varies(table, at))
}

/// The labels' columns in a table of their own: one, or several for one-hot labels.
pub(super) fn alone(table: &Table, keys: &[usize]) -> Result<Vec<usize>> {
    let all = table.find(|_| true);
    let data = table.find(|column| !keys.contains(&column.place) && !is_bookkeeping(table, column));
    let one_hot = (0..table.rows)
        .filter(|&row| is_one_hot(table, &data, row))
        .count();
    if all.len() == 1 || table.is_array {
        return Ok(all);
    } else if data.len() == 1 || one_hot == table.rows {
        return Ok(data);
    }
    match single(table, None, |column| is_one_of(&column.name, LABELS))? {
        Some(place) => Ok(vec![place]),
        // One-hot labels with a bad row: reading them will name that row.
        None if one_hot * 2 >= table.rows => Ok(data),
        None => Err(table.origin.error(format!(
            "the columns {} aren't one-hot labels, and none is called \"label\"; choose one with FILE:COLUMN", all_titles(table)
        ))),
    }
}

/// One row of labels for each row of scores, after dropping a heading that only the count gives away.
pub(super) fn rows_in_order(
    [scores, table]: [&Table; 2],
    place: usize,
    remarks: &mut Remarks,
) -> Result<Vec<usize>> {
    let first = table.text(0, place);
    let one_too_many = table.rows == scores.rows + 1;
    let may_have_heading = one_too_many && !table.has_header() && !table.origin.lines.is_empty();
    let has_column = |name: &str| {
        scores
            .columns
            .iter()
            .any(|c| loosely(&c.name) == loosely(name))
    };
    let is_heading = || match number(&first) {
        // pandas calls an unnamed column 0. Believe it only where pandas also wrote the scores.
        Some(_) => &*first == "0" && has_column("0"),
        None => !has_column(&first) && (1..table.rows).all(|row| table.text(row, place) != first),
    };
    let hint = match () {
        _ if table.rows == scores.rows => return Ok((0..table.rows).collect()),
        _ if may_have_heading && is_heading() => {
            let note = format!("took the first line, {}, as a header", quoted(&first));
            remarks.notes.push(table.origin.note(note));
            return Ok((1..table.rows).collect());
        }
        _ if one_too_many && scores.columns.iter().all(|c| number(&c.name).is_some()) => {
            "; if the scores' first line is data, not a header, write its numbers with a decimal point"
        }
        _ if may_have_heading => "; if the labels' first line is a header, call it \"label\"",
        _ if table.rows == scores.columns.len() => {
            "; if the scores are classes × rows, transpose them"
        }
        _ if table.rows + 1 == scores.rows && !scores.has_header() && !scores.is_array => {
            "; if the scores' first line is a header, put prob_ or logit_ before each name"
        }
        _ => "",
    };
    let labels = table.rows;
    let file = &scores.origin.file;
    let rows = scores.rows;
    Err(table.origin.error(format!("found {labels} labels, but {file} has {rows} rows of scores; they must match one for one{hint}")))
}
