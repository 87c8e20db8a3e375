//! Learn then Test (Angelopoulos et al., 2021) for one confidence threshold.
//!
//! Thresholds are tested from the strictest down, each by an exact binomial test of the rows that it
//! answers, and a sequence of tests ends at its first failure. One early mistake would end a single
//! sequence, so further ones start at an eighth, a quarter and half of the rows. The starts share the
//! allowed doubt, and a sequence that reaches the next start hands its share on (Wiens, 2003).

use crate::Predictions;
use crate::evidence::Evidence;

/// The first start's share of the doubt, where there are others.
const FIRST_SHARE: f64 = 0.3;

/// Where a sequence starts, which depends on no label.
struct Start {
    rows: usize,
    pieces: usize,
    doubt: f64,
}

/// The fewest rows that can pass, which they do only with no error among them.
pub(super) fn least_rows(max_error: f64, doubt: f64) -> usize {
    (doubt.ln() / (-max_error).ln_1p()).ceil() as usize
}

fn starts(all: &Evidence<'_>, max_error: f64, doubt: f64) -> Vec<Start> {
    let pieces = least_rows(max_error, FIRST_SHARE * doubt);
    let is_apart = |part: &usize| (all.pieces() / part) as f64 > 1.5 * pieces as f64;
    let later: Vec<usize> = [8, 4, 2].into_iter().filter(is_apart).collect();
    if later.is_empty() {
        return vec![Start {
            rows: 0,
            pieces: least_rows(max_error, doubt),
            doubt,
        }];
    }
    let mut starts = vec![Start {
        rows: 0,
        pieces,
        doubt: FIRST_SHARE * doubt,
    }];
    starts.extend(later.iter().map(|part| Start {
        rows: all.rows / part,
        pieces,
        doubt: (1.0 - FIRST_SHARE) * doubt / later.len() as f64,
    }));
    starts
}

/// The last threshold that passes on these `rows` of the predictions, if any does.
pub(super) fn test(all: &Predictions, rows: &[usize], max_error: f64, doubt: f64) -> Option<f64> {
    let starts = starts(&Evidence::of(all, rows.iter().copied()), max_error, doubt);
    let mut starts = starts.into_iter().peekable();
    let key = |&row: &usize| {
        let outcome = all.outcomes()[row];
        (outcome.confidence, outcome.is_correct(), row as u32)
    };
    let mut rows: Vec<_> = rows.iter().map(key).collect();
    rows.sort_unstable_by_key(|row| row.0.to_bits());

    let mut answers = Evidence::among(all);
    let mut allowed = 0.0;
    let mut answered = None;
    // The pieces and the wrong pieces of the test before, if it passed.
    let mut last: Option<(usize, f64)> = None;
    for tied in rows.chunk_by(|a, b| a.0 == b.0).rev() {
        for &(_, is_right, row) in tied {
            answers.push(row as usize, is_right);
        }
        let now = (answers.pieces(), answers.wrong_pieces());
        let is_reached = |start: &Start| start.rows <= answers.rows && start.pieces <= now.0;
        while let Some(start) = starts.next_if(is_reached) {
            allowed += start.doubt;
        }
        let is_no_worse = last.is_some_and(|last| now.0 >= last.0 && now.1 <= last.1);
        if is_no_worse || (allowed > 0.0 && answers.chance_of_so_few(max_error) <= allowed) {
            answered = Some(answers.rows);
            last = Some(now);
        } else {
            allowed = 0.0;
            last = None;
        }
    }
    let (refused, kept) = rows.split_at(rows.len() - answered?);
    Some(
        refused
            .last()
            .map_or(0.0, |next| roundest(next.0, kept[0].0)),
    )
}

/// The number with the fewest decimals above `below` and up to `most`. All of them answer the same rows.
pub(crate) fn roundest(below: f64, most: f64) -> f64 {
    let scales = (1..16).map(|decimals| 10f64.powi(decimals));
    let mut rounded = scales.map(|scale| (most * scale).floor() / scale);
    rounded
        .find(|&value| value > below && value <= most)
        .unwrap_or(most)
}
