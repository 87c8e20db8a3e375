//! Which methods [`Method::Auto`] tries, and how much each must gain to be chosen.
//!
//! Structured scaling spans the other scalings, and estimates how much of that span to use. Trying
//! them too would only add to the noise of the choice.

use super::{Method, structured};
use crate::{Predictions, Result, Summary};

/// A curve can reach 0, where one new row adds about this much to the summed NLL. The rows at hand
/// may well hold no such row.
const CURVE_HANDICAP: f64 = 15.0;
/// A curve cannot be exported and ties many rows, so it must also gain 1%.
const CURVE_FACTOR: f64 = 1.01;
/// Unlike a temperature, structured scaling changes predictions, so it must gain more than chance does.
const STRUCTURED_HANDICAP: f64 = 3.0;
/// The most rows and scores that the choice is made on, which bound its time.
const MOST_ROWS: usize = 1 << 16;
const MOST_SCORES: usize = 1 << 22;

/// How one method did in cross-validation.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The method.
    pub method: Method,
    /// Its cross-validated figures, or why there are none.
    pub summary: Result<Summary>,
    /// What `Auto` ranks by: the NLL or, for top-label predictions, the NLL of being right or
    /// wrong. Infinite where there are no figures.
    pub loss: f64,
}

/// The rows to choose on.
pub(super) fn sample(held_out: &Predictions, seed: u64) -> Result<Predictions> {
    let most = (MOST_SCORES / held_out.classes()).clamp(1024, MOST_ROWS);
    if held_out.rows() <= most {
        return Ok(held_out.clone());
    }
    let mut rows = fastrand::Rng::with_seed(seed).choose_multiple(0..held_out.rows(), most);
    rows.sort_unstable();
    held_out.select(rows)
}

/// The methods that suit the rows, from the simplest on.
pub(super) fn methods(held_out: &Predictions) -> &'static [Method] {
    use Method::{Histogram, Isotonic, Structured, Temperature};
    if !held_out.has_all_scores() {
        &[Structured, Isotonic, Histogram]
    } else if structured::absent_classes(held_out).is_empty() {
        &[Temperature, Structured, Isotonic, Histogram]
    } else {
        // A curve rules out a class that has no rows, and cross-validation would reward that.
        &[Temperature, Structured]
    }
}

/// The candidate for which this is lowest is chosen.
pub(super) fn rank(candidate: &Candidate, rows: f64) -> f64 {
    match candidate.method {
        Method::Isotonic | Method::Histogram => {
            CURVE_FACTOR * candidate.loss + CURVE_HANDICAP / rows
        }
        Method::Structured => candidate.loss + STRUCTURED_HANDICAP / rows,
        _ => candidate.loss,
    }
}
