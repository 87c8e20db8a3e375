//! Signs that valid predictions were misread. They come from the values, whatever the file's format.

use std::collections::{BTreeMap, HashMap, HashSet};

use vwci_files::table::{Column, Table, number};
use vwci_files::{Origin, listed, quoted};

use super::columns::{ROWS_FOR_A_PATTERN, titles, varies};
use super::loaded::Remarks;
use super::names::{split_score_name, whole_number};
use super::scores::LIST_THEM;
use crate::{Outcome, Predictions, ScoreKind};

/// The log of the odds against a better pairing being luck, after allowing for how many were tried.
const EVIDENCE: f64 = 5.0;

/// Rows of label and predicted class.
type Pairs = [(usize, usize)];

/// The accuracy, and what it would be if the same labels and predictions were independent.
fn accuracy_and_chance(pairs: &Pairs) -> (f64, f64) {
    let mut counts = BTreeMap::<usize, [f64; 2]>::new();
    let rows = pairs.len() as f64;
    for &(label, predicted) in pairs {
        counts.entry(label).or_default()[0] += 1.0 / rows;
        counts.entry(predicted).or_default()[1] += 1.0 / rows;
    }
    let right = pairs.iter().filter(|pair| pair.0 == pair.1).count();
    (
        right as f64 / rows,
        counts.values().map(|[a, b]| a * b).sum(),
    )
}

/// Gives each predicted class the label that it most often has, and no label to two of them.
fn best_pairing(pairs: &Pairs) -> BTreeMap<usize, usize> {
    let mut counts = HashMap::<(usize, usize), i64>::new();
    pairs
        .iter()
        .for_each(|&pair| *counts.entry(pair).or_default() += 1);
    let mut cells: Vec<_> = counts.into_iter().collect();
    cells.sort_unstable_by_key(|&((label, predicted), count)| {
        (-count, label != predicted, label, predicted)
    });
    let mut pairing = BTreeMap::new();
    let mut taken = HashSet::new();
    for ((label, predicted), _) in cells {
        if !pairing.contains_key(&predicted) && taken.insert(label) {
            pairing.insert(predicted, label);
        }
    }
    pairing
}

/// Doubts an accuracy near chance where shifted rows, shifted labels or another pairing of columns
/// and classes does far better. If the accuracy is well above chance, that is only a warning.
pub(super) fn pairing(predictions: &Predictions, origin: &Origin, remarks: &mut Remarks) {
    let pairs: Vec<_> = predictions
        .outcomes()
        .iter()
        .map(|row| (row.label(), row.predicted()))
        .collect();
    let (accuracy, chance) = accuracy_and_chance(&pairs);
    let rows = pairs.len() as f64;
    let mut found: Option<(f64, f64, String)> = None;
    let mut try_other = |other: Vec<(usize, usize)>, log_choices: f64, how: String| {
        let (better, luck) = accuracy_and_chance(&other);
        let term = |p: f64, q: f64| if p > 0.0 { p * (p / q).ln() } else { 0.0 };
        // Chernoff's bound on the chance of so many right rows.
        let evidence = rows * (term(better, luck) + term(1.0 - better, 1.0 - luck));
        let to_beat = found.as_ref().map_or(accuracy + 0.1, |found| found.0);
        if better > to_beat.max(luck) && evidence > EVIDENCE + log_choices {
            found = Some((better, better - accuracy, how));
        }
    };
    // Nothing can be far better than an accuracy this high.
    if accuracy > 0.9 || pairs.len() < ROWS_FOR_A_PATTERN {
        return;
    }
    if let Some(rows) = remarks
        .indexed_rows
        .take()
        .filter(|rows| rows.len() == pairs.len())
    {
        let joined = rows
            .iter()
            .zip(&pairs)
            .map(|(&row, own)| (pairs[row].0, own.1));
        let how = "the files were joined on their row numbers, by naming those as the identifier";
        try_other(joined.collect(), 0.0, how.to_owned());
    }
    for (shift, name) in [(1, "next"), (-1, "previous")] {
        let moved = |at: usize, count: usize| (at + count).wrapping_add_signed(shift) % count;
        let rows = (0..pairs.len()).map(|row| (pairs[moved(row, pairs.len())].0, pairs[row].1));
        try_other(
            rows.collect(),
            2.0,
            format!("each row took the label of the {name} row"),
        );
        let labels = pairs
            .iter()
            .map(|&(label, top)| (moved(label, predictions.classes()), top));
        if predictions.classes() > 2 {
            try_other(
                labels.collect(),
                2.0,
                format!("each label meant the {name} class"),
            );
        }
    }
    let best = best_pairing(&pairs);
    let moved: Vec<_> = best.iter().filter(|(from, to)| from != to).collect();
    let name = |class: &usize| quoted(&predictions.class_name(*class));
    let how = listed(
        moved
            .iter()
            .map(|(from, to)| format!("{} as {}", name(from), name(to))),
    );
    let log_choices = (0..moved.len())
        .map(|taken| ((predictions.classes() - taken) as f64).ln())
        .sum();
    let other = pairs
        .iter()
        .map(|(label, top)| (*label, *best.get(top).unwrap_or(&usize::MAX)));
    try_other(
        other.collect(),
        log_choices,
        format!("the predictions were read with {how}"),
    );

    let Some((better, gain, how)) = found else {
        return;
    };
    let [now, by_chance, then] =
        [accuracy, chance, better].map(|share| format!("{:.1}%", 100.0 * share));
    let text = origin.note(format!(
        "the accuracy is {now}, where chance gives {by_chance}, but it would be {then} if {how}; check that \
         rows and classes are in the same order for scores and labels"
    ));
    if gain > 2.0 * (accuracy - chance) && gain > 0.2 {
        remarks.doubts.push(text);
    } else if gain * rows.sqrt() > 3.0 {
        remarks.warnings.push(text);
    }
}

/// A true class that is never predicted, and mostly taken for one that is never true, has two names.
pub(super) fn synonyms(
    [truth, predicted]: [Vec<i64>; 2],
    names: &[String],
    origin: &Origin,
    remarks: &mut Remarks,
) {
    let mut counts = vec![[0; 2]; names.len()];
    let mut pairs = BTreeMap::<[usize; 2], usize>::new();
    for (label, top) in truth.into_iter().zip(predicted).filter(|pair| pair.0 >= 0) {
        counts[label as usize][0] += 1;
        counts[top as usize][1] += 1;
        *pairs.entry([label as usize, top as usize]).or_default() += 1;
    }
    for ([label, top], rows) in pairs {
        if counts[label][1] + counts[top][0] == 0 && rows >= 4 && 2 * rows > counts[label][0] {
            let [label, top] = [label, top].map(|class| quoted(&names[class]));
            return remarks.doubts.push(origin.note(format!(
                "{label} is never predicted and {top} is never true, so they may be one class; spell it \
                 alike in both columns"
            )));
        }
    }
}

/// How the column of labels was found.
pub(super) enum Found {
    /// By a flag or a usual heading, or in a file of its own.
    Named,
    /// As the only column that could hold them.
    Guessed,
    /// By a usual heading, beside this column without a role, which has the same cell in this share of the rows.
    Beside(String, f64),
}

/// Whether every value of one group is below every value of the other, with enough in each to mean something.
fn are_separated(rows: impl Iterator<Item = (bool, f64)>) -> bool {
    let mut groups = [(0, f64::INFINITY, f64::NEG_INFINITY); 2];
    for (group, value) in rows {
        let (count, low, high) = &mut groups[usize::from(group)];
        *count += 1;
        *low = value.min(*low);
        *high = value.max(*high);
    }
    let [a, b] = groups;
    a.0.min(b.0) >= ROWS_FOR_A_PATTERN && (a.2 < b.1 || b.2 < a.1)
}

/// Labels that follow from the scores may be the model's answers. Guessed ones that have nothing to do
/// with the scores are some other column.
pub(super) fn labels(
    predictions: &Predictions,
    origin: &Origin,
    found: &Found,
    remarks: &mut Remarks,
) {
    let outcomes = predictions.outcomes();
    let rows = predictions.rows();
    let pairs: Vec<_> = outcomes
        .iter()
        .map(|row| (row.label(), row.predicted()))
        .collect();
    let (accuracy, chance) = accuracy_and_chance(&pairs);
    let positive = |row: &Outcome| {
        (
            row.label() == 1,
            (f64::from(row.predicted() == 0) - row.confidence()).abs(),
        )
    };
    let sign = match found {
        _ if rows < ROWS_FOR_A_PATTERN => return,
        _ if accuracy == 1.0 => "equal the predicted class in every row",
        // Where they are reversed, the pairing is named instead.
        _ if predictions.classes() == 2
            && accuracy > chance
            && are_separated(outcomes.iter().map(positive)) =>
        {
            "follow from a threshold on the score in every row"
        }
        Found::Beside(_, share) if accuracy > 0.98 && *share < accuracy - 0.02 => {
            "equal the predicted class in nearly every row"
        }
        Found::Guessed if rows >= 100 && accuracy < chance + 1.0 / (rows as f64).sqrt() => {
            let text = "the labels were guessed, and the predictions are no better than chance on them; \
                name the column of labels";
            return remarks.doubts.push(origin.note(text));
        }
        _ => return,
    };
    let text = format!("the labels {sign}; check that they are the true labels, not the model's");
    match found {
        Found::Guessed => remarks.doubts.push(origin.note(text)),
        Found::Beside(other, share) if *share < accuracy - 0.02 => {
            remarks.doubts.push(origin.note(format!(
                "{text}, and name the column of labels, which may be {other}"
            )))
        }
        _ => remarks.warnings.push(origin.note(text)),
    }
}

/// Of two classes, "confidences" that are all lower for one predicted class than for the other are the
/// positive class's probability.
pub(super) fn positive_probability(
    predictions: &Predictions,
    origin: &Origin,
    remarks: &mut Remarks,
) {
    let rows = predictions.outcomes();
    let classes: HashSet<usize> = rows.iter().map(Outcome::predicted).collect();
    let by_class = rows
        .iter()
        .map(|row| (row.predicted() == rows[0].predicted(), row.confidence()));
    if classes.len() == 2
        && rows.iter().any(|row| row.confidence() < 0.5)
        && are_separated(by_class)
    {
        remarks.doubts.push(origin.note(
            "the confidence decides the predicted class, so it seems to be the positive class's probability; \
             give the table as probabilities",
        ));
    }
}

/// Scores in which the same class always leads may be sorted, with their classes in columns `left_out`.
/// Two classes are often like that, so there the labels must disagree too.
pub(super) fn order(
    predictions: &Predictions,
    origin: &Origin,
    left_out: &Option<String>,
    has_labels: bool,
    remarks: &mut Remarks,
) {
    let rows = predictions.rows();
    let outcomes = predictions.outcomes();
    let are_all = |test: fn(&f64, &f64) -> bool| {
        (0..rows).all(|row| {
            predictions
                .probabilities(row)
                .is_ok_and(|all| all.is_sorted_by(test))
        })
    };
    let levels = || {
        outcomes
            .iter()
            .map(|row| row.confidence().to_bits())
            .collect::<HashSet<u64>>()
            .len()
    };
    if !(are_all(f64::ge) || are_all(f64::le)) || levels() < ROWS_FOR_A_PATTERN {
        return;
    }
    let excess: f64 = outcomes
        .iter()
        .map(|row| row.confidence() - f64::from(row.is_correct()))
        .sum();
    let disagrees = has_labels && excess > (0.15 * rows as f64).max((rows as f64).sqrt());
    if predictions.classes() > 2 || disagrees {
        let others: String = left_out
            .iter()
            .map(|columns| format!(" ({columns})"))
            .collect();
        remarks.doubts.push(origin.note(format!(
            "the scores are sorted in every row, so they may go by rank and not by class{others}; give one \
             column for each class, or the top class and its score as confidences"
        )));
    }
}

/// A lone score that is never below a half, although both classes are predicted, is the predicted class's.
pub(super) fn lone_score(
    table: &Table,
    kind: ScoreKind,
    places: [usize; 2],
    remarks: &mut Remarks,
) {
    let half = if kind == ScoreKind::Logits { 0.0 } else { 0.5 };
    let dips = (0..table.rows).any(|row| table.number(row, places[0]) < half);
    if !dips && table.rows >= ROWS_FOR_A_PATTERN && varies(table, places[1]) {
        let [score, predicted] = places.map(|place| table.columns[place].title());
        remarks.doubts.push(table.origin.note(format!(
            "column {score} is never below {half}, although {predicted} varies, so it seems to be the \
             predicted class's score and not the positive class's; give the table as confidences"
        )));
    }
}

/// Names that were given go by the order of the columns, which headings such as `p_3,p_1,p_2,p_0` call into question.
pub(super) fn numbering(table: &Table, scores: &[usize], remarks: &mut Remarks) {
    let own_number = |&place: &usize| {
        let name = &table.columns[place].name;
        whole_number(split_score_name(name).map_or(name, |split| split.1))
    };
    let numbers: Option<Vec<_>> = scores.iter().map(own_number).collect();
    if numbers.is_some_and(|numbers| !numbers.is_sorted()) {
        remarks.doubts.push(table.origin.note(format!(
            "the columns {} are numbered out of order, and the classes' names go by their order; sort them",
            titles(table, scores)
        )));
    }
}

/// Headings such as `old_0,old_1,new_0,new_1` form a grid. If the labels span only one side of it, the
/// other side lists models, and not classes.
pub(super) fn several_models(table: &Table, labelled: &[i64], remarks: &mut Remarks) {
    let width = table.columns.len();
    let halves = table
        .columns
        .iter()
        .map(|column| column.name.rsplit_once(['_', '.', '-', ' ']));
    let Some((firsts, lasts)): Option<(HashSet<_>, HashSet<_>)> = halves.collect() else {
        return;
    };
    let sides = [firsts.len(), lasts.len()];
    let is_grid = !sides.contains(&1) && sides[0] * sides[1] == width;
    let is_spanned =
        |&side: &usize| labelled.len() == side && labelled.iter().all(|&class| class < side as i64);
    if is_grid && sides.iter().any(is_spanned) {
        remarks.doubts.push(table.origin.note(format!(
            "the labels use {} of these {width} columns, which may be the scores of several models; list one \
             model's with --score-columns",
            labelled.len()
        )));
    }
}

/// In a table of nothing but logits, a column that is no class changes every figure without failing
/// any check. `labelled` holds the classes that occur among the labels.
pub(super) fn strays(table: &Table, labelled: &[i64], is_by_name: bool, remarks: &mut Remarks) {
    let rows = table.rows;
    let width = table.columns.len();
    let is_label = |place: usize| labelled.contains(&(place as i64));
    let is_absent = |place: usize| !labelled.is_empty() && !is_label(place);
    let stem = |c: &Column| c.name.replace(|c: char| c.is_ascii_digit(), "");
    let mut stems = HashMap::<String, usize>::new();
    (table.columns.iter()).for_each(|c| *stems.entry(stem(c)).or_default() += 1);
    let is_numbered =
        |c: &Column| number(&c.name).is_some() || (stem(c) != c.name && stems[&stem(c)] > 1);
    let mut suspects = table.find(|column| !is_numbered(column));
    suspects.retain(|&at| !(is_label(at) && (is_by_name || !table.has_header())));
    let remark = |place: usize, why| {
        let title = table.columns[place].title();
        (table.origin).note(format!(
            "column {title} {why}, so it may not be a logit; {LIST_THEM}"
        ))
    };
    let is_mostly = |test: &dyn Fn(&Column) -> bool| table.find(test).len() * 2 > width;
    let are_bare = is_mostly(&|column| number(&column.name).is_some());
    let is_odd = |at: usize| are_bare || (is_absent(at) && is_mostly(&is_numbered));
    if let Some(&place) = suspects.first().filter(|&&place| is_odd(place)) {
        return (remarks.doubts).push(remark(place, "stands among numbered classes"));
    } else if suspects.is_empty()
        || width < 3
        || rows < ROWS_FOR_A_PATTERN
        || !(0..width).any(|at| varies(table, at))
    {
        return;
    }
    let top =
        |row| (0..width).max_by(|&a, &b| table.number(row, a).total_cmp(&table.number(row, b)));
    let tops: Vec<_> = (0..rows).flat_map(top).collect();
    let leaders: HashSet<usize> = tops.iter().copied().collect();
    // A large measurement before the classes leads every row, and moves each label one place down.
    let is_shifted = leaders.len() == 1 && is_absent(width - 1);
    suspects.retain(|&at| leaders.contains(&at) == is_shifted || is_absent(at));
    // Many absent classes are a small sample, and one of them would look odd by chance.
    for &place in suspects.iter().filter(|_| suspects.len() <= 4) {
        // It should be like the scores of other classes where they don't lead, or rule a class out.
        let cells = (0..rows).flat_map(|row| (0..width).map(move |at| (row, at)));
        let others = cells.filter(|&(row, at)| at != place && at != tops[row]);
        let others = others.map(|(row, at)| table.number(row, at));
        let [usual, usual_spread, usually_positive] = shape(others.filter(|&logit| logit > -1e4));
        let [mean, spread, positive] = shape((0..rows).map(|row| table.number(row, place)));
        let is_unlike = !(0.25..4.0).contains(&(spread / usual_spread))
            || mean > usual + 3.0 * usual_spread
            || (positive == 1.0 && usually_positive.powf(rows as f64) < 1e-3);
        // A constant 0 is the reference class of a regression.
        if is_unlike && mean > usual - usual_spread && (mean, spread) != (0.0, 0.0) {
            (remarks.doubts).push(remark(place, "is unlike the other columns"));
        } else if is_absent(place) && !leaders.contains(&place) {
            (remarks.warnings).push(remark(place, "is never the top score or a label"));
        }
    }
}

/// The mean, the standard deviation and the share that isn't negative.
fn shape(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut count = 0.0;
    let mut sum = 0.0;
    let mut squares = 0.0;
    let mut positive = 0.0;
    for value in values.filter(|value| value.is_finite()) {
        count += 1.0;
        sum += value;
        squares += value * value;
        positive += f64::from(value >= 0.0);
    }
    let variance = squares / count - (sum / count) * (sum / count);
    [sum / count, variance.max(0.0).sqrt(), positive / count]
}
