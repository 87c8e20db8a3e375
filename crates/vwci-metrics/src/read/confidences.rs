//! Tables of the true label, the predicted label and the confidence in it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use vwci_files::spelling::is_missing;
use vwci_files::table::{Table, normalise, number};
use vwci_files::{Result, listed, quoted};

use super::columns::{self, ROWS_FOR_A_PATTERN, single};
use super::loaded::{Loaded, Remarks};
use super::location::Location;

use super::labels::{IGNORED, Labels};
use super::names::{self, is_one_of};
use super::settings::Reader;
use super::{doubt, error, identifiers};
use crate::{Error, Predictions};

impl Reader {
    /// Reads a table of `true_label`, `pred_label` and `confidence`.
    pub fn confidences(&self, file: impl AsRef<Path>) -> error::Result<Loaded<Predictions>> {
        let at = Location::parse(file.as_ref(), None);
        let table = self.open(&at, names::CONFIDENCES, Some("*"))?;
        super::check_room(table.rows, 1).map_err(|cause| table.origin.error(cause))?;
        let mut remarks = Remarks::on(&table);
        let places = choose(&table, at.key.as_deref().filter(|_| !table.is_array), self)?;
        let [label, predicted, share] = places;
        let mut rows: Vec<_> = (0..table.rows).collect();
        let shares: Vec<_> = rows.iter().map(|&row| table.number(row, share)).collect();
        let truth = Labels::read(&table, &[label], &rows, self.ignore_label)?;
        // An ignored row's prediction may be anything, so it is read from a row that is kept.
        let kept = truth.codes.iter().position(Option::is_some).unwrap_or(0);
        (rows.iter_mut()).for_each(|row| *row = truth.codes[*row].map_or(kept, |_| *row));
        let guesses = Labels::read(&table, &[predicted], &rows, None)?;
        let (classes, names) = number_classes(&table, places, [&truth, &guesses], &mut remarks)?;

        let id = identifiers::named(&table, self.id_column.as_deref(), false)?;
        identifiers::collect(&table, id, &mut places.into(), Some(&truth), &mut remarks);
        let how = if names.is_some() { "name" } else { "number" };
        let [a, b, c] = places.map(|place| columns::role(&table, &[place]));
        let roles = format!("confidences {c}; predicted labels {b}; labels {a}, matched by {how}");
        remarks.roles.push(roles);

        let labels = truth.indices(&classes[0]);
        let guesses = guesses.indices(&classes[1]);
        let builder = Predictions::builder().ignore_label(IGNORED);
        let built = (builder.class_names(names)).confidences(&shares, &guesses, &labels);
        let value = built.map_err(|cause| match cause {
            Error::BadProbability { row, value } if value.is_nan() => {
                columns::bad_cell(&table, row, share, "a number").into()
            }
            Error::BadProbability { row, value } if (1.0..=100.0).contains(&value) => {
                let expected = "a confidence from 0 to 1, or a percentage with its % sign";
                columns::bad_cell(&table, row, share, expected).into()
            }
            _ => error::invalid(&table.origin, cause),
        })?;
        doubt::positive_probability(&value, &table.origin, &mut remarks);
        doubt::labels(&value, &table.origin, &doubt::Found::Named, &mut remarks);
        doubt::pairing(&value, &table.origin, &mut remarks);
        remarks.finish(value, &table.origin, self.insists)
    }
}

/// The columns of the true label, the predicted label and the confidence. `key` lists all three,
/// and the `reader` may name any.
fn choose(table: &Table, key: Option<&str>, reader: &Reader) -> Result<[usize; 3]> {
    let flags = [
        &reader.label_column,
        &reader.predicted_column,
        &reader.score_columns,
    ];
    let flags = flags.map(Option::as_deref);
    let roles = [
        [names::LABELS, "true"],
        [names::PREDICTED, "guess"],
        [
            names::CONFIDENCES,
            "probability prob proba score predictionscore",
        ],
    ];
    let mut chosen = Vec::new();
    if let Some(key) = key {
        chosen = columns::select(table, key)?;
    } else if table.has_header() || flags.iter().any(Option::is_some) {
        for ([usual, fallback], flag) in roles.into_iter().zip(flags) {
            chosen.extend(
                match single(table, flag, |column| is_one_of(&column.name, usual))? {
                    None => single(table, None, |column| is_one_of(&column.name, fallback))?,
                    found => found,
                },
            );
        }
    } else {
        chosen = table
            .find(|column| table.columns.len() == 3 || !columns::is_bookkeeping(table, column));
    }
    chosen.try_into().map_err(|_| table.origin.error(format!(
        "expected the columns true_label, pred_label and confidence, but found {}; rename them, or list them in that order as FILE:A,B,C",
        columns::all_titles(table)
    )))
}

/// The class of each distinct true and predicted label, and the classes' names.
type Numbering = ([Vec<i64>; 2], Option<Vec<String>>);

/// Numbers names in alphabetical order. With no header to check a name against, a slip would become
/// a class of its own, so the likely slips are refused.
fn number_classes(
    table: &Table,
    places: [usize; 3],
    labels: [&Labels; 2],
    remarks: &mut Remarks,
) -> Result<Numbering> {
    if let [Some(truth), Some(predicted)] = labels.map(Labels::numbers) {
        return Ok(([truth, predicted], None));
    }
    let [truth, mut predicted] = labels.map(|all| {
        all.distinct
            .iter()
            .map(|name| normalise(name))
            .collect::<Vec<_>>()
    });
    let [ours, theirs] =
        [&truth, &predicted].map(|all| all.iter().map(String::as_str).collect::<Vec<_>>());
    let find = names::finder(&ours);
    if theirs.iter().all(|name| find(name).is_none()) {
        let [these, those] =
            [&ours, &theirs].map(|all| listed(all.iter().map(|name| quoted(name))));
        match names::match_all(&theirs, &ours) {
            Some((found, _)) => predicted = found.into_iter().map(|at| truth[at].clone()).collect(),
            None if table.rows < ROWS_FOR_A_PATTERN && theirs.len() < 2 => {}
            None => remarks.doubts.push(table.origin.note(format!(
                "none of the predicted labels, {those}, is among the true ones, {these}; spell the classes alike in both columns"
            ))),
        }
    }
    let seen =
        [&truth, &predicted].map(|all| all.iter().map(String::as_str).collect::<HashSet<&str>>());
    let is_shared = |name: &str| seen.iter().all(|names| names.contains(name));
    let has_indices = places[..2]
        .iter()
        .any(|&at| !table.columns[at].is_text() && !table.columns[at].has_fractions)
        && !truth.iter().any(|name| {
            name.eq_ignore_ascii_case("true") || (is_shared(name) && number(name).is_none())
        });
    for (side, all) in [&truth, &predicted].into_iter().enumerate() {
        let is_slip = |name: &String| {
            !is_shared(name) && (is_missing(name) || (has_indices && number(name).is_none()))
        };
        if let Some(code) = all.iter().position(is_slip) {
            let row = labels[side]
                .codes
                .iter()
                .position(|&found| found == Some(code as u32));
            let expected = if has_indices {
                "a class number, like the other labels"
            } else {
                "a class name"
            };
            return Err(columns::bad_cell(
                table,
                row.unwrap_or(0),
                places[side],
                expected,
            ));
        }
    }

    let mut alike: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for name in truth.iter().chain(
        predicted
            .iter()
            .filter(|name| !seen[0].contains(name.as_str())),
    ) {
        alike.entry(names::loosely(name)).or_default().push(name);
    }
    let mut names = Vec::new();
    let mut indices = HashMap::new();
    for spellings in alike.values_mut() {
        spellings.sort_unstable();
        spellings.dedup();
        let are_distinct = spellings.iter().all(|name| is_shared(name));
        let has_several = |names: &HashSet<&str>| {
            spellings
                .iter()
                .filter(|name| names.contains(*name))
                .count()
                > 1
        };
        if !are_distinct && seen.iter().any(has_several) {
            let spellings = listed(spellings.iter().map(|name| quoted(name)));
            return Err(table.origin.error(format!("the labels {spellings} may be one class or several; spell them alike, or use class numbers")));
        }
        for (place, &name) in spellings.iter().enumerate() {
            names.extend((place == 0 || are_distinct).then(|| name.to_owned()));
            indices.insert(name, names.len() as i64 - 1);
        }
    }
    let classes = [&truth, &predicted].map(|all| {
        all.iter()
            .map(|name| indices[name.as_str()])
            .collect::<Vec<_>>()
    });
    doubt::synonyms(
        [0, 1].map(|side| labels[side].indices(&classes[side])),
        &names,
        &table.origin,
        remarks,
    );
    Ok((classes, Some(names)))
}
