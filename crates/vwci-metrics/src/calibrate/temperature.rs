//! Temperature scaling: softmax(z / T), with the T that minimises NLL (Guo et al., 2017).
//!
//! Call max(z) − z a class's *depth*. NLL is convex in β = 1 / T, and is least where the expected
//! depth under softmax(βz) equals the true class's depth, both summed over the rows. The expected
//! depth falls from the plain mean at β = 0 to nothing at β = ∞, so one pass decides whether an
//! optimum exists. Its logarithm is nearly linear in ln β, so Newton's method needs few more.

use crate::error::check_setting;
use crate::math::{sum_by, tilted_moments};
use crate::predictions::Table;
use crate::sum::Sum;
use crate::{Error, Predictions, Result};

/// Newton's method doubles the correct digits, so a last step this small leaves about 1e-10.
const LAST_STEP: f64 = 1e-5;
const MAX_PASSES: usize = 200;

pub(super) fn check(temperature: f64) -> Result<()> {
    let valid = temperature > 0.0 && temperature.is_finite();
    check_setting(
        valid,
        "the temperature",
        temperature,
        "a finite number above 0",
    )
}

pub(super) fn fill(temperature: f64, table: &Table, row: usize, out: &mut [f64]) {
    table.logits(row, out);
    out.iter_mut().for_each(|logit| *logit /= temperature);
}

pub(super) fn fit(held_out: &Predictions) -> Result<f64> {
    let table = held_out.table("temperature scaling")?;
    let rows = held_out
        .outcomes()
        .iter()
        .filter(|outcome| outcome.nll.is_infinite())
        .count();
    if rows > 0 {
        return Err(Error::ImpossibleLabels { rows });
    }
    check_optimum_exists(held_out, table)?;

    let mut lower = f64::NEG_INFINITY;
    let mut upper = f64::INFINITY;
    let mut log_beta = 0.0;
    let mut reach = 1.0;
    for _ in 0..MAX_PASSES {
        let [expected, variance, observed] = depths(held_out, table, f64::exp(log_beta));
        let excess = (expected / observed).ln();
        let step = excess * expected / variance;
        if step.abs() <= LAST_STEP {
            return Ok(f64::exp(-log_beta - step));
        }
        *(if excess > 0.0 { &mut lower } else { &mut upper }) = log_beta;
        if upper - lower <= LAST_STEP * LAST_STEP {
            return Ok(f64::exp(-log_beta));
        }
        log_beta = if step.abs() <= reach && lower < log_beta + step && log_beta + step < upper {
            log_beta + step
        } else if (upper - lower).is_finite() {
            lower.midpoint(upper)
        } else {
            reach *= 2.0;
            if excess > 0.0 {
                log_beta + reach
            } else {
                log_beta - reach
            }
        };
    }
    Err(Error::NotConverged { steps: MAX_PASSES })
}

fn check_optimum_exists(held_out: &Predictions, table: &Table) -> Result<()> {
    let [lead, scale, mistakes] = sum_rows(held_out, table, |logits, label, predicted| {
        let mut mean = sum_by(logits, |logit| logit) / logits.len() as f64;
        if mean == f64::NEG_INFINITY {
            let possible = || logits.iter().filter(|logit| logit.is_finite());
            mean = possible().sum::<f64>() / possible().count() as f64;
        }
        let lead = logits[label] - mean;
        [
            lead,
            lead.abs(),
            f64::from(logits[label] < logits[predicted]),
        ]
    });
    // A lead within rounding of 0 would give a huge temperature that means nothing.
    if lead <= 1e-12 * scale && lead < f64::INFINITY {
        return Err(Error::TemperatureUnbounded);
    }
    if mistakes == 0.0 {
        return Err(Error::TemperatureVanishes);
    }
    Ok(())
}

/// Sums of the depth's mean and variance under softmax(βz), and of the true class's depth, all in
/// units of 1 / β.
fn depths(held_out: &Predictions, table: &Table, beta: f64) -> [f64; 3] {
    sum_rows(held_out, table, |logits, label, predicted| {
        let top = logits[predicted];
        let observed = beta * (top - logits[label]);
        let (mean, variance) = tilted_moments(logits, top, beta);
        [-mean, variance, observed]
    })
}

/// Sums `terms(logits, label, predicted class)` over the rows, each times its weight.
fn sum_rows(
    held_out: &Predictions,
    table: &Table,
    terms: impl Fn(&mut [f64], usize, usize) -> [f64; 3] + Sync,
) -> [f64; 3] {
    let outcomes = held_out.outcomes();
    let sums = table.fold_rows(
        outcomes.len(),
        || [Sum::default(); 3],
        |sums, row, logits| {
            table.logits(row, logits);
            let terms = terms(logits, outcomes[row].label(), outcomes[row].predicted());
            sums.iter_mut()
                .zip(terms)
                .for_each(|(sum, term)| sum.add(outcomes[row].weight * term));
        },
        |sums, more| {
            sums.iter_mut()
                .zip(&more)
                .for_each(|(sum, more)| sum.merge(more))
        },
    );
    sums.map(|sum| sum.value())
}
