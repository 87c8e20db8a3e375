//! Columns that name their rows: handing them on, and joining two tables on them.

use std::collections::{HashMap, HashSet};

use vwci_files::table::{Column, Table};
use vwci_files::{Result, quoted};

use super::columns::{self, ROWS_FOR_A_PATTERN, is_called, is_index, is_unique};
use super::labels::Labels;
use super::loaded::{Identifier, Remarks};
use super::names::{self, is_identifier};

/// The value of [`Reader::id_column`](super::Reader::id_column) that turns identifiers off.
const NONE: &str = "none";
const MAX_CANDIDATES: usize = 8;

/// The column that the user named. Of two names, the first is the scores' and the last the labels'.
pub(super) fn named(table: &Table, flag: Option<&str>, is_labels: bool) -> Result<Option<usize>> {
    let flag = flag.filter(|&flag| flag != NONE);
    let (ours, theirs) = flag
        .map(|flag| flag.split_once(',').unwrap_or((flag, flag)))
        .unzip();
    columns::single(table, if is_labels { theirs } else { ours }, |_| false)
}

/// Adds to `used` the column `known` and any other with an identifier's heading, and keeps their
/// cells for the rows that `labels` doesn't ignore.
pub(super) fn collect(
    table: &Table,
    known: Option<usize>,
    used: &mut HashSet<usize>,
    labels: Option<&Labels>,
    remarks: &mut Remarks,
) {
    let is_named = |name: &str| is_identifier(name) || names::is_one_of(name, "index idx name");
    let is_one = |c: &Column| known == Some(c.place) || is_index(table, c) || is_named(&c.name);
    let places = table.find(|column| !used.contains(&column.place) && is_one(column));
    for &place in &places {
        let rows = (0..table.rows).filter(|&row| labels.is_none_or(|all| all.codes[row].is_some()));
        let cells = rows.map(|row| table.text(row, place).to_string()).collect();
        let name = table.columns[place].name.clone();
        remarks.identifiers.push(Identifier { name, cells });
    }
    let role = (!places.is_empty()).then(|| columns::role(table, &places));
    (remarks.roles).extend(role.map(|role| format!("identifier {role}")));
    used.extend(places);
}

pub(super) struct Join {
    /// The identifier's column in the scores and in the labels.
    pub columns: [usize; 2],
    /// For each row of scores, the row of its label.
    pub rows: Vec<usize>,
}

/// Pairs the rows of two tables by their identifiers, or gives `None` if they share none.
pub(super) fn join(
    tables: [&Table; 2],
    flag: Option<&str>,
    label: &[usize],
    remarks: &mut Remarks,
) -> Result<Option<Join>> {
    let [scores, labels] = tables;
    if flag == Some(NONE) || scores.is_array || labels.is_array || labels.columns.len() < 2 {
        return Ok(None);
    } else if let (Some(a), Some(b)) = (named(scores, flag, false)?, named(labels, flag, true)?) {
        return join_on(tables, [a, b], true);
    }
    let [ours, theirs] = [(scores, &[][..]), (labels, label)].map(|(table, taken)| {
        let is_long = table.rows >= ROWS_FOR_A_PATTERN;
        let is_key = |c: &Column| is_long && !names::is_class(&c.name) && is_unique(table, c.place);
        let is_free = |c: &Column| !c.has_fractions && !taken.contains(&c.place);
        let mut keys = table.find(|c| is_free(c) && (is_identifier(&c.name) || is_key(c)));
        keys.truncate(MAX_CANDIDATES);
        keys
    });
    let with_theirs = |&a: &usize| theirs.iter().map(move |&b| [a, b]);
    let mut pairs = Vec::from_iter(ours.iter().flat_map(with_theirs));
    let of = |[a, b]: [usize; 2]| [&scores.columns[a], &labels.columns[b]];
    let is_same = |[a, b]: [&Column; 2]| {
        !a.name.is_empty() && names::loosely(&a.name) == names::loosely(&b.name)
    };
    let is_count = |table, column| is_index(table, column) || is_called(column, names::BOOKKEEPING);
    let has_count = |[a, b]: [_; 2]| is_count(scores, a) || is_count(labels, b);
    // Names are better evidence than numbers, which may merely count the rows of each file.
    let are_words = |pair: [&Column; 2]| pair.iter().all(|column| column.is_text());
    let are_keys = |[a, b]: [usize; 2]| is_unique(scores, a) && is_unique(labels, b);
    pairs.sort_by_cached_key(|&pair| {
        (
            !are_keys(pair),
            !are_words(of(pair)),
            has_count(of(pair)),
            !is_same(of(pair)),
        )
    });
    let mut refusal = None;
    for (pair, columns) in pairs.into_iter().map(|pair| (pair, of(pair))) {
        let must_match = is_same(columns) && is_identifier(&columns[0].name);
        let is_doubtful = has_count(columns) && !are_words(columns);
        match join_on(tables, pair, must_match) {
            // After a shuffled split, pandas numbers the scores afresh and leaves the labels' old numbers.
            Ok(Some(join))
                if is_doubtful && [0, 1].iter().any(|&at| ascends(tables[at], pair[at])) =>
            {
                remarks.warnings.extend((!join.rows.is_sorted()).then(|| labels.origin.note(
                    "the row numbers aren't in the same order as the scores', and were not used; if they belong together, name them as the identifier",
                )));
            }
            Ok(Some(join)) => return Ok(Some(join)),
            Err(error) if must_match || (are_words(columns) && are_keys(pair)) => {
                return Err(refusal.unwrap_or(error));
            }
            Err(error) if !is_doubtful => refusal = refusal.or(Some(error)),
            _ => {}
        }
    }
    refusal.map_or(Ok(None), Err)
}

fn ascends(table: &Table, place: usize) -> bool {
    (0..table.rows)
        .map(|row| table.number(row, place))
        .is_sorted()
}

/// Without its folder and file ending, and with a number in its plain spelling.
fn stem(cell: &str) -> String {
    let name = cell.rsplit(['/', '\\']).next().unwrap_or(cell);
    let is_ending = |ending: &str| {
        ending == "0" || (ending.len() <= 4 && ending.starts_with(char::is_alphabetic))
    };
    let split = name
        .rsplit_once('.')
        .filter(|(_, ending)| is_ending(ending));
    names::fold(split.map_or(name, |(stem, _)| stem).trim_start_matches('0'))
}

/// Identifiers that mostly correspond must do so wholly. Others may be unrelated, unless they `must_match`.
fn join_on(
    [scores, labels]: [&Table; 2],
    columns: [usize; 2],
    must_match: bool,
) -> Result<Option<Join>> {
    let digits = |cell: &str| stem(&stem(cell).replace(|c: char| !c.is_ascii_digit(), ""));
    let spellings: [&dyn Fn(&str) -> String; 3] = [&str::to_owned, &stem, &digits];
    let mut closest = Vec::new();
    // `img_7` is `7` only where the headings say so, and `train_7` is never `test_7`.
    let has_numbers =
        !scores.columns[columns[0]].is_text() || !labels.columns[columns[1]].is_text();
    // One row too many may be a header that nothing else gave away.
    let may_have_heading = !labels.has_header() && labels.rows == scores.rows + 1;
    for spell in &spellings[..2 + usize::from(must_match && has_numbers)] {
        let cells = |table: &Table, place| {
            Vec::from_iter((0..table.rows).map(|row| spell(&table.text(row, place))))
        };
        let (ours, theirs) = (cells(scores, columns[0]), cells(labels, columns[1]));
        let mut places: HashMap<&String, usize> = theirs.iter().zip(0..).collect();
        let is_unique = places.len() == theirs.len();
        if ours == theirs && (is_unique || closest.is_empty()) {
            let rows = (0..ours.len()).collect();
            return Ok(Some(Join { columns, rows }));
        }
        let found = Vec::from_iter(ours.iter().map(|cell| places.remove(cell)));
        let is_whole =
            ours.len() == theirs.len() || (may_have_heading && !found.contains(&Some(0)));
        if is_whole && !found.contains(&None) {
            let rows = found.into_iter().flatten().collect();
            return Ok(Some(Join { columns, rows }));
        } else if found.iter().flatten().count() >= closest.iter().flatten().count() {
            closest = found;
        }
    }
    if !must_match && closest.iter().flatten().count() * 2 <= scores.rows {
        return Ok(None);
    }
    let (file, title) = (&labels.origin.file, labels.columns[columns[1]].title());
    let advice = "list the same rows in both files, or give \"none\" as the identifier if they are in the same order";
    Err(match closest.iter().position(Option::is_none) {
        Some(row) => scores.origin.error_in_row(
            row,
            format!(
                "{} in column {} has no row of its own in column {title} of {file}; {advice}",
                quoted(&scores.text(row, columns[0])),
                scores.columns[columns[0]].title()
            ),
        ),
        None => labels.origin.error(format!(
            "column {title} lists {} rows, but the scores have only {} of them; {advice}",
            labels.rows, scores.rows
        )),
    })
}
