//! Columns that name their rows: handing them on, and joining two tables on them.

use std::collections::{HashMap, HashSet};

use vwci_files::table::{Column, Table};
use vwci_files::{Result, quoted};

use super::columns::{self, ROWS_FOR_A_PATTERN, is_called, is_index, is_unique};
use super::join::{self, Joined};
use super::labels::Labels;
use super::loaded::{Identifier, Remarks};
use super::names::{self, is_identifier};

/// The value of [`Reader::id_column`](super::Reader::id_column) that turns identifiers off.
pub(super) const NONE: &str = "none";
pub(super) const MAX_CANDIDATES: usize = 8;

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
    let is_one = |c: &Column| {
        known == Some(c.place)
            || is_index(table, c)
            || columns::is_position(c)
            || (names::names_rows(&c.name) && (!c.has_fractions || !names::is_family(&c.name)))
    };
    let rows = (0..table.rows).filter(|&row| labels.is_none_or(|all| all.codes[row].is_some()));
    let cells_of = |&place: &usize| Identifier::of_column(table, place, rows.clone());
    let places = table.find(|column| !used.contains(&column.place) && is_one(column));
    remarks.identifiers.extend(places.iter().map(cells_of));
    let others = table.find(|c| {
        let has_role = used.contains(&c.place) || is_one(c) || names::is_class(&c.name);
        !has_role && !c.has_fractions && columns::is_short(c) && !columns::is_bookkeeping(table, c)
    });
    let others = others.iter().take(MAX_CANDIDATES);
    remarks.others.extend(others.map(cells_of));
    let codes = labels
        .iter()
        .flat_map(|labels| labels.codes.iter().enumerate());
    remarks.ignored = codes
        .filter(|(_, code)| code.is_none())
        .map(|(row, _)| row)
        .collect();
    let role = (!places.is_empty()).then(|| columns::role(table, &places));
    (remarks.roles).extend(role.map(|role| format!("identifier {role}")));
    used.extend(places);
}

pub(super) struct Join {
    /// The identifier's columns in the scores and in the labels.
    pub columns: [Vec<usize>; 2],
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
    if let Some(join) = on_several(tables, label)? {
        return Ok(Some(join));
    }
    let mut pairs = candidates(tables, label);
    pairs.sort_by_key(|pair| {
        (
            !pair.are_unique,
            !pair.are_words,
            pair.has_index,
            !pair.is_same,
        )
    });
    let mut refusal = None;
    let mut agreeing = None;
    for pair in pairs {
        let is_named = pair.are_named && (pair.is_same || pair.are_words);
        let must_match = !pair.has_index && (is_named || (pair.is_same && !pair.are_unique));
        let is_fresh = |side: usize| columns::counts(tables[side], pair.columns[side]);
        match join_on(tables, pair.columns, must_match) {
            // After a shuffled split, pandas numbers the scores afresh and leaves the labels' old numbers.
            Ok(Some(join)) if pair.has_index && (is_fresh(0) || is_fresh(1)) => {
                remarks.indexed_rows = Some(join.rows).filter(|rows| !rows.is_sorted());
            }
            Ok(Some(join)) if pair.are_unique => return Ok(Some(join)),
            Ok(Some(join)) => agreeing = agreeing.or(Some(join)),
            Err(error) if pair.is_same && pair.are_words && pair.are_unique => return Err(error),
            Err(error) if !pair.has_index => refusal = refusal.or(Some(error)),
            _ => {}
        }
    }
    refusal.map_or(Ok(agreeing), Err)
}

fn on_several([scores, labels]: [&Table; 2], label: &[usize]) -> Result<Option<Join>> {
    let is_in = |table: &Table, name: &str| {
        table
            .columns
            .iter()
            .any(|c| names::loosely(&c.name) == names::loosely(name))
    };
    let places = scores.find(|column| join::may_be_key(column) && is_in(labels, &column.name));
    if places.len() < 2 || scores.rows != labels.rows {
        return Ok(None);
    }
    let ours: Vec<_> = places
        .iter()
        .map(|&place| Identifier::of_column(scores, place, 0..scores.rows))
        .collect();
    let joined = join::on_several(&ours.iter().collect::<Vec<_>>(), labels, label)?;
    let is_one_for_one =
        |joined: &Joined| joined.rows.iter().collect::<HashSet<_>>().len() == labels.rows;
    Ok(joined
        .filter(is_one_for_one)
        .map(|Joined { keys, rows }| Join {
            columns: [places, keys],
            rows,
        }))
}

/// A column of each table, on which they might be joined.
struct Pair {
    columns: [usize; 2],
    are_unique: bool,
    /// Words are better evidence than numbers, which may merely count the rows of each file.
    are_words: bool,
    /// Whether both have an identifier's heading, and whether it is the same heading.
    are_named: bool,
    is_same: bool,
    has_index: bool,
}

/// Pairs of columns that name their rows, or that have the same heading and so must agree.
fn candidates([scores, labels]: [&Table; 2], label: &[usize]) -> Vec<Pair> {
    let is_labels = |column: &Column| is_called(column, names::LABELS);
    let knows_labels = label.len() + labels.find(is_labels).len() == 1;
    let sides = [(scores, labels, &[][..]), (labels, scores, label)];
    let [ours, theirs] = sides.map(|(table, other, taken)| {
        let is_long = table.rows >= ROWS_FOR_A_PATTERN;
        let is_shared =
            |c: &Column| knows_labels && other.columns.iter().any(|theirs| theirs.name == c.name);
        let is_key = |c: &Column| is_long && (is_shared(c) || is_unique(table, c.place));
        let is_free =
            |c: &Column| !c.has_fractions && !taken.contains(&c.place) && !names::is_class(&c.name);
        let keys = table.find(|c| is_free(c) && (is_identifier(&c.name) || is_key(c)));
        let describe = |&place: &usize| {
            let column = &table.columns[place];
            let is_count = is_index(table, column) || is_called(column, names::BOOKKEEPING);
            (
                column,
                is_unique(table, place),
                is_count && !column.is_text(),
            )
        };
        keys.iter()
            .take(MAX_CANDIDATES)
            .map(describe)
            .collect::<Vec<_>>()
    });
    let pairs = ours
        .iter()
        .flat_map(|a| theirs.iter().map(move |b| (*a, *b)));
    let pairs = pairs.map(
        |((a, a_is_unique, a_counts), (b, b_is_unique, b_counts))| Pair {
            columns: [a.place, b.place],
            are_unique: a_is_unique && b_is_unique,
            are_words: a.is_text() && b.is_text(),
            are_named: is_identifier(&a.name) && is_identifier(&b.name),
            is_same: !a.name.is_empty() && names::loosely(&a.name) == names::loosely(&b.name),
            has_index: a_counts || b_counts,
        },
    );
    pairs
        .filter(|pair| pair.are_unique || pair.is_same)
        .collect()
}

/// Without its folder and file ending, and with a number in its plain spelling.
pub(super) fn stem(cell: &str) -> String {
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
    let joined = |rows| Join {
        columns: columns.map(|place| vec![place]),
        rows,
    };
    let mut closest = Vec::new();
    // `img_7` may be `7`, but `train_7` is never `test_7`.
    let has_numbers =
        !scores.columns[columns[0]].is_text() || !labels.columns[columns[1]].is_text();
    // One row too many may be a header that nothing else gave away.
    let may_have_heading = !labels.has_header() && labels.rows == scores.rows + 1;
    for (level, spell) in spellings
        .iter()
        .enumerate()
        .take(2 + usize::from(has_numbers))
    {
        let cells = |table: &Table, place| {
            (0..table.rows)
                .map(|row| spell(&table.text(row, place)))
                .collect::<Vec<_>>()
        };
        let ours = cells(scores, columns[0]);
        let theirs = cells(labels, columns[1]);
        let mut places: HashMap<&String, usize> = theirs.iter().zip(0..).collect();
        let is_unique = places.len() == theirs.len();
        if ours == theirs && (is_unique || closest.is_empty()) {
            let rows = (0..ours.len()).collect();
            return Ok(Some(joined(rows)));
        }
        let found: Vec<_> = ours.iter().map(|cell| places.remove(cell)).collect();
        let is_whole =
            ours.len() == theirs.len() || (may_have_heading && !found.contains(&Some(0)));
        if is_whole && !found.contains(&None) {
            let rows = found.into_iter().flatten().collect();
            return Ok(Some(joined(rows)));
        } else if level < 2 && found.iter().flatten().count() >= closest.iter().flatten().count() {
            closest = found;
        }
    }
    if !must_match && closest.iter().flatten().count() * 2 <= scores.rows {
        return Ok(None);
    }
    let file = &labels.origin.file;
    let title = labels.columns[columns[1]].title();
    let advice = "list the same rows in both files, or give \"none\" as the identifier if they are in the same order";
    Err(match closest.iter().position(Option::is_none) {
        Some(_) if !is_unique(labels, columns[1]) => labels.origin.error(format!(
            "column {title} repeats its values, so it can't join the rows, and they are in another order \
             than the scores; {advice}"
        )),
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
