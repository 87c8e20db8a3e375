//! Which columns hold the scores, and their values.

use std::collections::BTreeMap;

use vwci_files::table::{Column, Floats, Table, number};
use vwci_files::{Origin, Result};

use super::columns::{self, ROWS_FOR_A_PATTERN, all_titles, is_bookkeeping, is_called, titles};
use super::labels::Labels;
use super::loaded::Remarks;
use super::names::{self, is_one_of, split_score_name};
use crate::{ScoreKind, Scores};

pub(super) const LIST_THEM: &str =
    "remove it, or list the scores as FILE:COLUMN,COLUMN,… (* matches any text)";

/// Refuses an array of labels that was given as scores.
pub(super) fn refuse_labels(table: &Table) -> Result<()> {
    if table.is_integers && table.columns.len() == 1 {
        Err(table.origin.error("this is one column of integers, like labels; are the scores and labels swapped? Save scores as floats"))
    } else {
        Ok(())
    }
}

/// The scores' columns, in the order of the classes. Those that are `taken` have another role.
pub(super) fn choose(
    table: &Table,
    key: Option<&str>,
    kind: ScoreKind,
    taken: &[usize],
    labels: Option<&Labels>,
) -> Result<Vec<usize>> {
    let refuse = |problem: &str| Err(table.origin.error(problem));
    let is_free = |column: &Column| !taken.contains(&column.place);
    if table.is_array {
        return Ok(table.find(|_| true));
    } else if let Some(key) = key {
        let mut chosen = columns::select(table, key)?;
        chosen.retain(|place| !taken.contains(place));
        return if chosen.is_empty() {
            refuse("one column can't be both scores and labels")
        } else {
            Ok(chosen)
        };
    }
    let is_other =
        |c: &Column| c.is_text() || is_called(c, names::LABELS) || is_bookkeeping(table, c);
    let mut chosen =
        table.find(|column| is_free(column) && (column.is_spread || !is_other(column)));
    let names = labels.map(Labels::names).unwrap_or_default();
    drop_derived(table, &names, &mut chosen)?;
    if kind == ScoreKind::Probabilities
        && let Some(place) = lone_probability(table, &names, &chosen)
    {
        return Ok(vec![place]);
    }
    let mut chosen = best_family(table, kind, &names, chosen)?;
    drop_whole_numbers(table, kind, labels, &mut chosen)?;
    let expected = "numbers, since no other column holds scores";
    match table.find(|c| is_free(c) && c.is_text()).pop() {
        _ if !chosen.is_empty() => Ok(chosen),
        Some(place) => Err(columns::bad_cell(table, 0, place, expected)),
        None => refuse(&format!("none of {} holds scores", all_titles(table))),
    }
}

/// Drops `confidence`, `entropy` and their like from beside other scores, unless they are labels.
fn drop_derived(table: &Table, labels: &[&str], chosen: &mut Vec<usize>) -> Result<()> {
    let is = |place: usize, names| is_one_of(&table.columns[place].name, names);
    let is_label = |place: usize| labels.contains(&table.columns[place].name.as_str());
    let is_score = |&place: &usize| {
        !(is(place, names::CONFIDENCES) || is(place, names::DERIVED)) || is_label(place)
    };
    let scores: Vec<_> = chosen.iter().copied().filter(is_score).collect();
    if scores.len() > 1 {
        *chosen = scores;
    } else if chosen.iter().any(|&place| !is(place, names::DERIVED)) {
        chosen.retain(|&place| !is(place, names::DERIVED) || is_label(place));
    }
    let has_predicted = (0..table.columns.len()).any(|place| is(place, names::PREDICTED));
    match chosen[..] {
        [place] if is(place, names::CONFIDENCES) && has_predicted => Err(table.origin.error(
            "this table holds only the predicted class's confidence; give it as confidences",
        )),
        _ => Ok(()),
    }
}

/// The positive class's probability among a model's inputs: the only column that is headed as one, or else
/// the only one that lies between 0 and 1.
fn lone_probability(table: &Table, labels: &[&str], chosen: &[usize]) -> Option<usize> {
    let share = |test: &dyn Fn(usize) -> bool| {
        (0..table.rows).filter(|&row| test(row)).count() as f64 / table.rows as f64
    };
    let is_whole_set = |row| {
        let sum: f64 = chosen.iter().map(|&at| table.number(row, at)).sum();
        (sum - 1.0).abs() < 0.02 || (sum - 100.0).abs() < 2.0
    };
    if chosen.len() < 2
        || labels.len() > 2
        || table.rows < ROWS_FOR_A_PATTERN
        || share(&is_whole_set) > 0.5
    {
        return None;
    }
    let in_range = |at: usize| share(&|row| (0.0..=1.0).contains(&table.number(row, at)));
    let mut headed = chosen.to_vec();
    headed.retain(|&at| names::has_word(&table.columns[at].name, names::SCORES));
    if headed.is_empty() {
        headed = chosen.to_vec();
        headed.retain(|&at| table.columns[at].has_fractions && in_range(at) > 0.5);
    }
    match headed[..] {
        [place] if in_range(place) == 1.0 && !table.columns[place].is_spread => Some(place),
        _ => None,
    }
}

/// The fault of the first cell that is a word, in a table of nothing but scores.
pub(super) fn first_word(table: &Table) -> Option<vwci_files::Error> {
    let words = table
        .columns
        .iter()
        .enumerate()
        .filter_map(|(place, column)| {
            let (row, _) = column.texts().find(|(_, text)| number(text).is_none())?;
            Some((row, place))
        });
    let (row, place) = words.min()?;
    Some(columns::bad_cell(table, row, place, "a number"))
}

/// Where columns come in families, such as `logit_*`, `*_prob` or the places of a vector, keeps the
/// one that best fits the kind of scores and the labels.
fn best_family(
    table: &Table,
    kind: ScoreKind,
    labels: &[&str],
    chosen: Vec<usize>,
) -> Result<Vec<usize>> {
    let names_of = |places: &[usize]| {
        places
            .iter()
            .map(|&at| &*table.columns[at].name)
            .collect::<Vec<_>>()
    };
    let has_words = labels.iter().any(|label| number(label).is_none());
    let matched =
        |places: &[usize]| names::match_all(labels, &names_of(places)).filter(|_| has_words);
    // All are scores if each is a label, or if they share what must be skipped to find the labels.
    let is_whole_set =
        |names: Vec<&str>| labels.len() == chosen.len() || names != names_of(&chosen);
    if matched(&chosen).is_some_and(|(_, names)| is_whole_set(names)) {
        return Ok(chosen);
    }
    // Beside the probabilities of all the labels, other numbers are settings or measurements.
    let find_label = names::finder(labels);
    let mut named = chosen.clone();
    named.retain(|&at| find_label(&table.columns[at].name).is_some());
    let is_complete =
        |row| (named.iter().map(|&at| table.number(row, at)).sum::<f64>() - 1.0).abs() < 1e-4;
    // A class that no label names has next to no probability, which varies unless it is 0.
    let is_extra = |&at: &usize| {
        let is_set = table.number(0, at) > 0.0 && !columns::varies(table, at);
        !named.contains(&at) && (is_set || (0..table.rows).any(|row| table.number(row, at) > 5e-4))
    };
    if kind == ScoreKind::Probabilities
        && named.len() > 1
        && (0..table.rows).all(is_complete)
        && (named.len() == chosen.len() || chosen.iter().any(is_extra))
    {
        let is_class =
            |at: &usize| named.contains(at) || (!is_extra(at) && columns::varies(table, *at));
        return Ok(chosen.iter().copied().filter(is_class).collect());
    }
    let mut families = BTreeMap::<String, Vec<usize>>::new();
    for (&place, name) in chosen.iter().zip(names_of(&chosen)) {
        let family = match name.rsplit_once('[') {
            Some((vector, _)) if table.columns[place].is_spread => vector.to_lowercase() + "[",
            // `P1` and `P2` may be classes like any other.
            _ if find_label(name).is_some() => String::new(),
            _ if is_one_of(name, names::SCORES) => name.to_lowercase(),
            _ => split_score_name(name).unwrap_or_default().0,
        };
        families.entry(family).or_default().push(place);
    }
    // Of two columns that don't sum to 1, such as `logit` and `age`, one may be a family by itself.
    let sum = |row| chosen.iter().map(|&at| table.number(row, at)).sum::<f64>();
    let is_set = chosen.len() > 2 || (0..table.rows).all(|row| (sum(row) - 1.0).abs() < 0.02);
    let singles = families.extract_if(.., |_, all| all.len() == 1 && is_set);
    let mut rest: Vec<_> = singles.map(|(_, all)| all[0]).collect();
    rest.extend(families.remove("").unwrap_or_default());
    rest.sort_unstable();
    families.insert(String::new(), rest);
    let rank = |(family, places): (&String, &Vec<usize>)| {
        let has = |words: &[&str]| words.iter().any(|word| family.contains(word));
        let says = match () {
            _ if has(&["logit", "logprob", "log_prob", "rawprediction"]) => Some(ScoreKind::Logits),
            _ if has(&["prob"]) || family == "p" => Some(ScoreKind::Probabilities),
            _ => None,
        };
        let is_named = matched(places).is_some();
        // A vector with no telling name may be features, whereas one column alone is seldom all the scores.
        let is_lone_score = names_of(places)
            .iter()
            .any(|name| name.contains("prob") || is_one_of(name, names::SCORES));
        let telling = match () {
            _ if says.is_some() || has(&["score", "pred"]) => 3,
            _ if family.is_empty() => 2 * u8::from(places.len() > 1 || is_lone_score),
            _ => 1,
        };
        (
            (says == Some(kind), is_named, telling, places.len()),
            places.clone(),
        )
    };
    let mut ranked: Vec<_> = families.iter().map(rank).collect();
    ranked.sort_unstable();
    match &ranked[..] {
        [.., (second, others), (best, places)] if second == best => Err(table.origin.error(format!(
            "the scores may be {} or else {}; list them as FILE:COLUMN,COLUMN,… (* matches any text)",
            titles(table, others), titles(table, places)
        ))),
        _ => Ok(ranked.pop().unwrap_or_default().1),
    }
}

/// Among fractions, a column of whole numbers is a copy of the labels, or else is suspect: as a
/// logit, it would change every figure without failing any check.
fn drop_whole_numbers(
    table: &Table,
    kind: ScoreKind,
    labels: Option<&Labels>,
    chosen: &mut Vec<usize>,
) -> Result<()> {
    let is_whole =
        |place: usize| !table.columns[place].has_fractions && table.columns[place].numbers > 0;
    if chosen.iter().all(|&place| is_whole(place)) {
        return Ok(());
    }
    let is_plain = |c: &Column| !c.is_spread && split_score_name(&c.name).is_none();
    let is_unexplained =
        |&at: &usize| is_whole(at) && is_plain(&table.columns[at]) && columns::varies(table, at);
    if let Some(labels) = labels
        .and_then(|all| Some(all.indices(&all.numbers()?)))
        .filter(|_| table.rows > 2)
    {
        let repeats =
            |place| (0..table.rows).all(|row| table.number(row, place) == labels[row] as f64);
        chosen.retain(|place| !(is_unexplained(place) && repeats(*place)));
    }
    match chosen.iter().copied().find(is_unexplained) {
        Some(place) if kind == ScoreKind::Logits && table.rows >= ROWS_FOR_A_PATTERN => {
            Err(table.origin.error(format!(
                "column {} holds only whole numbers, so it may not be a logit; {LIST_THEM}",
                titles(table, &[place])
            )))
        }
        _ => Ok(()),
    }
}

/// Takes the values out of a table of nothing but scores. One column, the positive class's, becomes two.
pub(super) fn take(table: &mut Table, kind: ScoreKind, remarks: &mut Remarks) -> Scores {
    let width = table.columns.len();
    let is_like = |row| is_distribution((0..width).map(|place| table.number(row, place)));
    if kind == ScoreKind::Logits && (0..table.rows).all(is_like) {
        doubt_logits([table.rows, width], &table.origin, remarks);
    }
    if width == 1 {
        return both_classes(kind, (0..table.rows).map(|row| table.number(row, 0)));
    }
    match std::mem::replace(&mut table.numbers, Floats::F32(Vec::new())) {
        Floats::F32(values) => Scores::F32(values),
        Floats::F64(values) => Scores::F64(values),
    }
}

/// Whether a row could be probabilities: of all classes, or of the positive class alone.
pub(super) fn is_distribution(mut row: impl ExactSizeIterator<Item = f64> + Clone) -> bool {
    let is_whole = row.len() == 1 || (row.clone().sum::<f64>() - 1.0).abs() < 0.02;
    is_whole && row.all(|value| (0.0..=1.0).contains(&value))
}

/// Says that every row of these logits could be probabilities.
pub(super) fn doubt_logits([rows, width]: [usize; 2], origin: &Origin, remarks: &mut Remarks) {
    // In a few rows, or one column of a few dozen, logits may look so by chance.
    let is_sure = rows >= ROWS_FOR_A_PATTERN * if width == 1 { 4 } else { 1 };
    let list = if is_sure {
        &mut remarks.doubts
    } else {
        &mut remarks.notes
    };
    list.push(origin.note(
        "these look like probabilities, but were given as logits; if they are probabilities, every result is wrong",
    ));
}

/// Two scores for each of the positive class's.
pub(super) fn both_classes(kind: ScoreKind, positive: impl Iterator<Item = f64>) -> Scores {
    let both = |score: f64| match kind {
        ScoreKind::Logits => [0.0, score],
        // Clamped so that the check names the file's own value, not its complement.
        ScoreKind::Probabilities => [(1.0 - score).clamp(0.0, 1.0), score],
    };
    Scores::F64(positive.flat_map(both).collect())
}
