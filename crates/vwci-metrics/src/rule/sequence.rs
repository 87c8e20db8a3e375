//! Learn then Test (Angelopoulos et al., 2021) for one confidence threshold.
//!
//! Thresholds are tested from the strictest down, each by an exact binomial test of the rows that it
//! answers, and a sequence of tests ends at its first failure. One early mistake would end a single
//! sequence, so further ones start at an eighth, a quarter and half of the rows. The starts share the
//! allowed doubt, and a sequence that reaches the next start hands its share on (Wiens, 2003).

use crate::binomial::RunningTail;

/// The first start's share of the doubt, where there are others.
const FIRST_SHARE: f64 = 0.3;

/// The last threshold that passed.
pub(super) struct Passed {
    pub threshold: f64,
    pub answered: usize,
    pub errors: usize,
}

/// The fewest rows that can pass, which they do only with no error among them.
pub(super) fn least_rows(max_error: f64, doubt: f64) -> usize {
    (doubt.ln() / (-max_error).ln_1p()).ceil() as usize
}

/// How many rows are answered where each sequence starts, and its doubt. They depend on no label.
fn starts(rows: usize, max_error: f64, doubt: f64) -> Vec<(usize, f64)> {
    let first = least_rows(max_error, FIRST_SHARE * doubt);
    let is_apart = |&start: &usize| start as f64 > 1.5 * first as f64;
    let later: Vec<_> = [rows / 8, rows / 4, rows / 2]
        .into_iter()
        .filter(is_apart)
        .collect();
    if later.is_empty() {
        return vec![(least_rows(max_error, doubt), doubt)];
    }
    let share = (1.0 - FIRST_SHARE) * doubt / later.len() as f64;
    let later = later.into_iter().map(|start| (start, share));
    [(first, FIRST_SHARE * doubt)]
        .into_iter()
        .chain(later)
        .collect()
}

/// Tests `rows`, which hold a confidence and whether it was right, from the least confident.
pub(super) fn test(rows: &[(f64, bool, f64)], max_error: f64, doubt: f64) -> Option<Passed> {
    let mut starts = starts(rows.len(), max_error, doubt).into_iter().peekable();
    let mut tail = RunningTail::new(max_error);
    let mut allowed = 0.0;
    let mut passed = None;
    let mut answered = 0;
    let mut errors = 0;
    for tied in rows.chunk_by(|a, b| a.0 == b.0).rev() {
        for &(_, is_right, _) in tied {
            tail.push(!is_right);
            errors += usize::from(!is_right);
        }
        answered += tied.len();
        while let Some((_, share)) = starts.next_if(|start| start.0 <= answered) {
            allowed += share;
        }
        if allowed > 0.0 && tail.value() <= allowed {
            passed = Some((answered, errors));
        } else {
            allowed = 0.0;
        }
    }
    passed.map(|(answered, errors)| {
        let (refused, kept) = rows.split_at(rows.len() - answered);
        let threshold = refused
            .last()
            .map_or(0.0, |next| roundest(next.0, kept[0].0));
        Passed {
            threshold,
            answered,
            errors,
        }
    })
}

/// The number with the fewest decimals above `below` and up to `most`. All of them answer the same rows.
pub(crate) fn roundest(below: f64, most: f64) -> f64 {
    let scales = (1..16).map(|decimals| 10f64.powi(decimals));
    let mut rounded = scales.map(|scale| (most * scale).floor() / scale);
    rounded
        .find(|&value| value > below && value <= most)
        .unwrap_or(most)
}
