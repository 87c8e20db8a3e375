//! Smooth ECE (Błasiok and Nakkiran, 2024): ∫ |mean over rows of K(t, confidence) × (correct −
//! confidence)| dt on [0, 1], where K is a Gaussian that reflects at 0 and 1. It has no bins.
//!
//! Reflecting at both ends is the same as smoothing a mirrored copy round a circle of length 2,
//! which is how it is computed, on a grid.

use crate::error::check_setting;
use crate::math::{add_scaled, sum_by};
use crate::sum::Sum;
use crate::{Predictions, Result};

const CELLS: usize = 2048;
const CIRCLE: usize = 2 * CELLS;
/// Two cells: the grid cannot show a narrower kernel.
const NARROWEST: f64 = 0.001;

impl Predictions {
    /// The top label's smooth ECE at the one bandwidth that equals the result, so that there is
    /// nothing to choose.
    pub fn smooth_ece(&self) -> f64 {
        let residuals = self.gridded_residuals();
        // The error falls as the bandwidth grows, so they cross once, below this.
        let mut lower = NARROWEST;
        let mut upper = smoothed_error(&residuals, NARROWEST);
        while upper - lower > 1e-6 {
            let middle = lower.midpoint(upper);
            *(if smoothed_error(&residuals, middle) > middle {
                &mut lower
            } else {
                &mut upper
            }) = middle;
        }
        smoothed_error(&residuals, upper.max(NARROWEST))
    }

    /// The top label's smooth ECE with a kernel of this standard deviation, from 0.001 to 10.
    pub fn smooth_ece_at(&self, bandwidth: f64) -> Result<f64> {
        let expected = format_args!("from {NARROWEST} to 10");
        check_setting(
            (NARROWEST..=10.0).contains(&bandwidth),
            "the bandwidth",
            bandwidth,
            expected,
        )?;
        Ok(smoothed_error(&self.gridded_residuals(), bandwidth))
    }

    /// Each row's residual, shared between the two nearest grid points and divided by the rows.
    fn gridded_residuals(&self) -> Vec<f64> {
        let mut sums = vec![Sum::default(); CELLS + 1];
        for outcome in self.outcomes() {
            let residual = outcome.weight * (f64::from(outcome.is_correct()) - outcome.confidence);
            let place = outcome.confidence * CELLS as f64;
            let cell = (place as usize).min(CELLS - 1);
            let share = place - cell as f64;
            sums[cell].add(residual * (1.0 - share));
            sums[cell + 1].add(residual * share);
        }
        let mass = self.total_weight();
        sums.iter().map(|sum| sum.value() / mass).collect()
    }
}

fn smoothed_error(residuals: &[f64], bandwidth: f64) -> f64 {
    let deviation = bandwidth * CELLS as f64;
    let reach = (8.0 * deviation) as isize;
    let mut kernel = vec![0.0; CIRCLE];
    for offset in -reach..=reach {
        kernel[offset.rem_euclid(CIRCLE as isize) as usize] +=
            (-0.5 * (offset as f64 / deviation).powi(2)).exp();
    }
    let mass = sum_by(&kernel, |weight| weight);
    let kernel = kernel.repeat(2);
    let mut smoothed = vec![0.0; CELLS + 1];
    for (point, &residual) in residuals
        .iter()
        .enumerate()
        .filter(|(_, residual)| **residual != 0.0)
    {
        add_scaled(&mut smoothed, residual, &kernel[CIRCLE - point..]);
        add_scaled(&mut smoothed, residual, &kernel[point..]);
    }
    let ends = smoothed[0].abs().midpoint(smoothed[CELLS].abs());
    (sum_by(&smoothed, f64::abs) - ends) / mass
}
