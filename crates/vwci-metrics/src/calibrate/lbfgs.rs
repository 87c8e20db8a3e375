//! L-BFGS for a smooth, strongly convex function, where backtracking is line search enough.

use std::collections::VecDeque;

use crate::math::{add_scaled, dot};
use crate::{Error, Result};

const MEMORY: usize = 20;
const MAX_STEPS: usize = 2_000;

struct Secant {
    step: Vec<f64>,
    change: Vec<f64>,
    curvature: f64,
}

/// Minimises `function`, which returns its value and gradient, from `start`, until a step promises
/// to lower it by less than `tolerance`. `diagonal` approximates the diagonal of its Hessian.
/// Returns the point and the value there.
pub(super) fn minimise(
    start: &[f64],
    diagonal: &[f64],
    tolerance: f64,
    function: impl Fn(&[f64]) -> (f64, Vec<f64>),
) -> Result<(Vec<f64>, f64)> {
    let mut point = start.to_vec();
    let (mut value, mut gradient) = function(&point);
    let mut history = VecDeque::new();
    for _ in 0..MAX_STEPS {
        let mut step = direction(&gradient, &history, diagonal);
        let (next, next_value, next_gradient) = loop {
            let promised = -dot(&step, &gradient);
            if !promised.is_finite() {
                return Err(Error::NotConverged {
                    steps: history.len(),
                });
            }
            if promised <= tolerance {
                return Ok((point, value));
            }
            let mut next = point.clone();
            add_scaled(&mut next, 1.0, &step);
            let (next_value, next_gradient) = function(&next);
            if next_value <= value - 1e-4 * promised {
                break (next, next_value, next_gradient);
            }
            step.iter_mut().for_each(|part| *part *= 0.25);
        };
        let mut change = next_gradient.clone();
        add_scaled(&mut change, -1.0, &gradient);
        let curvature = dot(&step, &change);
        if curvature > 0.0 {
            history.push_front(Secant {
                step,
                change,
                curvature,
            });
            history.truncate(MEMORY);
        }
        point = next;
        value = next_value;
        gradient = next_gradient;
    }
    Err(Error::NotConverged { steps: MAX_STEPS })
}

/// The two-loop recursion. `history` holds the newest pair first.
fn direction(gradient: &[f64], history: &VecDeque<Secant>, diagonal: &[f64]) -> Vec<f64> {
    let mut direction: Vec<f64> = gradient.iter().map(|part| -part).collect();
    let mut weights = Vec::with_capacity(history.len());
    for secant in history {
        let weight = dot(&secant.step, &direction) / secant.curvature;
        add_scaled(&mut direction, -weight, &secant.change);
        weights.push(weight);
    }
    let scale = history.front().map_or(1.0, |newest| {
        let squares = newest
            .change
            .iter()
            .zip(diagonal)
            .map(|(change, entry)| change * change / entry);
        newest.curvature / squares.sum::<f64>()
    });
    direction
        .iter_mut()
        .zip(diagonal)
        .for_each(|(part, entry)| *part *= scale / entry);
    for (secant, weight) in history.iter().zip(weights).rev() {
        let correction = dot(&secant.change, &direction) / secant.curvature;
        add_scaled(&mut direction, weight - correction, &secant.step);
    }
    direction
}
