//! Which methods [`Method::Auto`] tries, and how much each must gain to be chosen.
//!
//! Structured scaling spans the other scalings, and estimates how much of that span to use. Trying
//! them too would only add to the noise of the choice.

use super::{Method, structured};
use crate::Predictions;

/// A curve can reach 0, where one new row adds about this much to the summed NLL. The rows at hand
/// may well hold no such row.
const CURVE_HANDICAP: f64 = 15.0;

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

/// What is added to a method's cross-validated NLL, summed over the rows, before they are ranked.
pub(super) fn handicap(method: Method) -> f64 {
    match method {
        Method::Isotonic | Method::Histogram => CURVE_HANDICAP,
        _ => 0.0,
    }
}
