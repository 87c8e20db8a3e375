//! Scores and labels that are in memory already. They are matched and doubted as a file's are.

use std::collections::HashMap;
use std::ops::Range;

use rayon::prelude::*;
use vwci_files::table::number;
use vwci_files::{Origin, quoted};

use super::classes::{Classes, refuse_negative};
use super::doubt::{self, Found};
use super::error::{Result, invalid};
use super::labels::{IGNORED, Labels};
use super::loaded::{Loaded, Remarks};
use super::names::{
    self, BOOKKEEPING, CONFIDENCES, DERIVED, SCORES, is_identifier, is_one_of, split_score_name,
};
use super::scores::{both_classes, doubt_logits, is_distribution};
use super::settings::Reader;
use crate::error::check_lengths;
use crate::{Accumulator, Error, Predictions, ScoreKind, Scores, Summary};

/// So many scores stay in the cache between being copied and being measured.
const BATCH_SCORES: usize = 1 << 14;
/// A tenth of so many rows shows any misreading that all of them would.
const MANY_ROWS: usize = 200_000;
const SAMPLE_RUNS: usize = 16;
const ROWS_PER_RUN: usize = 128;
/// With so many rows for each class, a class that no label names is odd.
const ROWS_PER_CLASS: usize = 20;

/// Each row's label: a number or, where there are `names`, a place among them.
#[derive(Clone, Copy, Debug)]
pub struct LabelColumn<'a> {
    /// One for each row.
    pub values: &'a [i64],
    /// Empty if the labels are numbers.
    pub names: &'a [String],
}

/// Labels that have been matched to columns of scores, and wait for the scores themselves.
///
/// ```
/// use vwci_metrics::read::{LabelColumn, Reader};
/// use vwci_metrics::ScoreKind;
///
/// let labels = LabelColumn { values: &[0, 0], names: &["dog".into()] };
/// let headings = vec!["p_cat".into(), "p_dog".into()];
/// let matched = Reader::new().match_labels("pets", ScoreKind::Probabilities, headings, 2, Some(labels))?;
/// let loaded = matched.predictions(vec![0.9, 0.1, 0.2, 0.8].into())?;
/// assert_eq!(loaded.value.summary(15)?.accuracy, 0.5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Matched {
    origin: Origin,
    kind: ScoreKind,
    width: usize,
    classes: Classes,
    rows: usize,
    /// [`Labels::codes`], and the class of each code. Both are empty if there are no labels.
    codes: Vec<Option<u32>>,
    labelled: Vec<i64>,
    remarks: Remarks,
    insists: bool,
}

impl Reader {
    /// Matches `labels` to `rows` of scores with these `headings`, which are empty for an array's
    /// columns. Messages call the scores `source`.
    pub fn match_labels(
        &self,
        source: &str,
        kind: ScoreKind,
        headings: Vec<String>,
        rows: usize,
        labels: Option<LabelColumn<'_>>,
    ) -> Result<Matched> {
        let origin = Origin::new(source);
        let given = self.class_names.as_deref();
        if rows == 0 || headings.is_empty() {
            return Err(invalid(&origin, Error::NoRows));
        }
        refuse_negative(
            &headings,
            &origin,
            given.or(self.expected_classes.as_deref()),
        )?;
        let mut classes = Classes::of(headings.clone(), &origin, given)?;
        let mut labelled = Vec::new();
        let mut remarks = Remarks::default();
        let mut codes = Vec::new();
        if let Some(column) = labels {
            check_lengths(rows, "rows of scores", column.values.len(), "labels")
                .map_err(|cause| invalid(&origin, cause))?;
            let labels = encode(column, self.ignore_label, &origin)?;
            labelled = classes.find(&labels)?;
            if let Some(code) = labelled.iter().position(|&class| class == IGNORED) {
                let problem = "is what NaN becomes as an integer; leave that row out";
                return Err(labels.fault(code, problem).into());
            }
            codes = labels.codes;
        }
        if kind == ScoreKind::Logits && given.is_none() && labelled.len() < headings.len() {
            let expected = self.expected_classes.as_deref().unwrap_or_default();
            let is_class = |at: usize| {
                expected.contains(&headings[at])
                    || (classes.is_by_name && labelled.contains(&(at as i64)))
            };
            let is_telling = labels.is_some() && rows >= ROWS_PER_CLASS * headings.len();
            let is_absent = |at: usize| is_telling && !labelled.contains(&(at as i64));
            doubt_headings(&headings, is_class, is_absent, &origin, &mut remarks);
        }
        Ok(Matched {
            origin,
            kind,
            width: headings.len(),
            classes,
            rows,
            codes,
            labelled,
            remarks,
            insists: self.insists,
        })
    }

    /// Looks for signs that labelled top-label `predictions` were put together wrongly.
    pub fn doubt_confidences(
        &self,
        source: &str,
        predictions: Predictions,
    ) -> Result<Loaded<Predictions>> {
        let origin = Origin::new(source);
        let mut remarks = Remarks::default();
        doubt::positive_probability(&predictions, &origin, &mut remarks);
        doubt_labels(&predictions, &origin, &mut remarks);
        remarks.finish(predictions, &origin, self.insists)
    }
}

impl Matched {
    /// Refuses scores that there is no memory to work on. Call it before they are copied for [`predictions`](Self::predictions).
    pub fn check_room(&self) -> Result<()> {
        super::check_room(self.rows, self.width).map_err(|cause| self.origin.error(cause).into())
    }

    /// Checks all the rows of `scores`. Without labels, every row gets class 0 as a placeholder.
    pub fn predictions(mut self, scores: Scores) -> Result<Loaded<Predictions>> {
        if self.may_be_probabilities(&scores) {
            doubt_logits([self.rows, self.width], &self.origin, &mut self.remarks);
        }
        let mut value = self.measure(scores, 0..self.rows)?;
        let origin = self.origin;
        let mut remarks = self.remarks;
        let has_labels = !self.codes.is_empty();
        if let Some(names) = self.classes.names {
            value = (value.with_class_names(names)).map_err(|cause| invalid(&origin, cause))?;
        }
        doubt::order(&value, &origin, &None, has_labels, &mut remarks);
        if has_labels {
            doubt_labels(&value, &origin, &mut remarks);
        }
        let rows = 0..self.codes.len();
        remarks.ignored = rows.filter(|&row| self.codes[row].is_none()).collect();
        remarks.finish(value, &origin, self.insists)
    }

    /// The basic figures, from `scores` that are fetched a few rows at a time and never held whole.
    /// Only if a sample of them shows signs of a misreading are they all checked as [`predictions`](Self::predictions) are.
    pub fn summary(
        mut self,
        scores: impl Fn(Range<usize>) -> Scores + Sync,
        bins: usize,
    ) -> Result<Loaded<Summary>> {
        let rows = self.rows;
        let step = BATCH_SCORES.div_ceil(self.width);
        let batches: Vec<_> = (0..rows)
            .step_by(step)
            .map(|start| start..rows.min(start + step))
            .collect();
        if (batches.iter()).all(|batch| self.may_be_probabilities(&scores(batch.clone()))) {
            doubt_logits([rows, self.width], &self.origin, &mut self.remarks);
        }
        let fault = |cause| invalid(&self.origin, cause);
        let mut total = Accumulator::new(bins).map_err(fault)?;
        let count = |batches: &[Range<usize>]| {
            let mut part = total.clone();
            for batch in batches {
                if batch.clone().any(|row| self.class(row) != IGNORED) {
                    part.add(&self.measure(scores(batch.clone()), batch.clone())?);
                }
            }
            Ok(part)
        };
        let share = batches.len().div_ceil(8 * rayon::current_num_threads());
        // They are gathered in order, so that of several faulty rows the first is reported.
        let parts: Vec<Result<_>> = batches.par_chunks(share).map(count).collect();
        for part in parts {
            total.merge(&part?).map_err(fault)?;
        }
        let summary = total.summary().map_err(fault)?;
        if !self.insists && self.is_sample_doubtful(&scores) {
            self.check_room()?;
            self.clone().predictions(scores(0..rows))?;
        }
        self.remarks.finish(summary, &self.origin, self.insists)
    }

    /// The sample is of runs of rows, which keep their neighbours.
    fn is_sample_doubtful(&self, scores: impl Fn(Range<usize>) -> Scores) -> bool {
        let step = self.rows.div_ceil(SAMPLE_RUNS);
        let runs = (0..self.rows)
            .step_by(step)
            .map(|start| start..self.rows.min(start + step.min(ROWS_PER_RUN)));
        let mut values = Vec::new();
        for run in runs.clone() {
            match scores(run) {
                Scores::F32(own) => values.extend(own),
                Scores::F64(own) => values.extend(own.into_iter().map(|score| score as f32)),
            }
        }
        let mut found = Remarks::default();
        if let Ok(sample) = self.measure(Scores::F32(values), runs.flatten()) {
            doubt::order(&sample, &self.origin, &None, true, &mut found);
            doubt::pairing(&sample, &self.origin, &mut found);
        }
        !(found.doubts.is_empty() && found.warnings.is_empty())
    }

    fn measure(
        &self,
        scores: Scores,
        rows: impl Iterator<Item = usize> + Clone,
    ) -> Result<Predictions> {
        let scores = match (self.width, scores) {
            (1, Scores::F32(all)) => both_classes(self.kind, all.into_iter().map(f64::from)),
            (1, Scores::F64(all)) => both_classes(self.kind, all.into_iter()),
            (_, scores) => scores,
        };
        let builder = Predictions::builder().ignore_label(IGNORED);
        let first = rows.clone().next().unwrap_or(0);
        let labels: Vec<_> = rows.map(|row| self.class(row)).collect();
        let built = builder.scores(self.kind, scores, self.classes.count, &labels);
        built.map_err(|mut cause| {
            cause.row_mut().into_iter().for_each(|row| *row += first);
            invalid(&self.origin, cause)
        })
    }

    fn class(&self, row: usize) -> i64 {
        let class = |code: &Option<u32>| code.map_or(IGNORED, |code| self.labelled[code as usize]);
        self.codes.get(row).map_or(0, class)
    }

    fn may_be_probabilities(&self, scores: &Scores) -> bool {
        fn are_all<T: Copy + Into<f64>>(all: &[T], width: usize) -> bool {
            (all.chunks(width)).all(|row| is_distribution(row.iter().map(|&score| score.into())))
        }
        self.kind == ScoreKind::Logits
            && match scores {
                Scores::F32(all) => are_all(all, self.width),
                Scores::F64(all) => are_all(all, self.width),
            }
    }
}

/// Doubts the labels and their pairing with the rows. Over many rows that takes longer than a
/// temperature's fit, so it is first tried on a tenth of them, in runs that keep their neighbours.
fn doubt_labels(predictions: &Predictions, origin: &Origin, remarks: &mut Remarks) {
    let examine = |rows: &Predictions, remarks: &mut Remarks| {
        doubt::pairing(rows, origin, remarks);
        doubt::labels(rows, origin, &Found::Named, remarks);
    };
    let rows = predictions.rows();
    let mut found = Remarks::default();
    if rows >= MANY_ROWS
        && let Ok(sample) = predictions.select((0..rows).filter(|row| row % 1000 < 100))
    {
        examine(&sample, &mut found);
        if found.doubts.is_empty() && found.warnings.is_empty() {
            return;
        }
    }
    examine(predictions, remarks);
}

/// Spells each distinct label once.
fn encode(column: LabelColumn<'_>, ignored: Option<i64>, origin: &Origin) -> Result<Labels> {
    let mut distinct = Vec::new();
    let mut known = HashMap::new();
    let mut code_of = |value: i64| {
        *known.entry(value).or_insert_with(|| {
            let name = usize::try_from(value)
                .ok()
                .and_then(|at| column.names.get(at));
            let text = name.map_or_else(|| value.to_string(), String::clone);
            ignored
                .is_none_or(|label| number(&text) != Some(label as f64))
                .then(|| {
                    distinct.push(text.into());
                    distinct.len() as u32 - 1
                })
        })
    };
    // Hashing every label would take longer than measuring a row of two classes.
    let mut recent = [None; 1024];
    let codes: Vec<_> = column
        .values
        .iter()
        .map(
            |&value| match &mut recent[value.rem_euclid(1024) as usize] {
                Some((seen, code)) if *seen == value => *code,
                slot => slot.insert((value, code_of(value))).1,
            },
        )
        .collect();
    if let Some(label) = ignored.filter(|_| distinct.is_empty()) {
        return Err(invalid(origin, Error::AllRowsIgnored { label }));
    }
    Ok(Labels {
        origin: origin.clone(),
        distinct,
        codes,
        is_one_hot: false,
    })
}

/// Among logits, a column that is no class changes every figure without failing any check.
fn doubt_headings(
    headings: &[String],
    is_class: impl Fn(usize) -> bool,
    is_absent: impl Fn(usize) -> bool,
    origin: &Origin,
    remarks: &mut Remarks,
) {
    if headings.len() < 2 || headings[0].is_empty() {
        return;
    }
    let is_patterned = |name: &String| number(name).is_some() || split_score_name(name).is_some();
    let has_role = |name: &String| {
        let lists = [BOOKKEEPING, CONFIDENCES, DERIVED, SCORES];
        names::is_class(name) || is_identifier(name) || lists.iter().any(|all| is_one_of(name, all))
    };
    let patterned = headings.iter().filter(|name| is_patterned(name)).count();
    let is_odd = |name| !is_patterned(name) && patterned > 1 && 2 * patterned >= headings.len();
    let remark = |at: usize, why| {
        let title = quoted(&headings[at]);
        origin.note(format!(
            "column {title} {why}; give one column of logits for each class, and no other"
        ))
    };
    let mut suspects = (0..headings.len()).filter(|&at| !is_class(at));
    if let Some(at) =
        (suspects.clone()).find(|&at| has_role(&headings[at]) || is_odd(&headings[at]))
    {
        remarks
            .doubts
            .push(remark(at, "is not headed like a class"));
    } else if let Some(at) = suspects.find(|&at| is_absent(at) && !is_patterned(&headings[at])) {
        remarks
            .warnings
            .push(remark(at, "is never a label, so it may not be a class"));
    }
}
