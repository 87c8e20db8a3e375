//! Vector and matrix scaling (Dirichlet calibration; Kull et al., 2019).
//!
//! The fit is s / T + V x + c, where T is the fitted temperature and x is the log-probabilities s
//! standardised class by class, with a fixed prior that holds V and c near 0. Few rows leave
//! temperature scaling; many outweigh the prior.

use super::affine::Affine;
use super::regression::{Regression, Role, Rows, Shape};
use super::temperature;
use crate::error::check_setting;
use crate::{Error, Predictions, Result};

/// A step of the matrix fit costs rows × classes².
const MAX_MATRIX_CLASSES: usize = 256;
/// The prior's precision off the diagonal is this times the number of classes, so that together
/// the other classes are expected to move a logit by about a third.
const OFF_DIAGONAL_PRECISION: f64 = 10.0;
const TOLERANCE: f64 = 1e-12;

/// `penalty` multiplies the prior's precision.
pub(super) fn fit(shape: Shape, penalty: f64, held_out: &Predictions) -> Result<Affine> {
    let classes = held_out.classes();
    let table = held_out.table("vector or matrix scaling")?;
    check_setting(
        shape == Shape::Diagonal || classes <= MAX_MATRIX_CLASSES,
        "the number of classes",
        classes as f64,
        format_args!("at most {MAX_MATRIX_CLASSES} for matrix scaling; use vector scaling"),
    )?;
    let rows = Rows::new(held_out, table);
    let slope = match temperature::fit(&held_out.with_table(rows.table.clone())?) {
        Ok(temperature) => temperature.recip(),
        // Biases and negative weights can still make something of such scores.
        Err(Error::TemperatureUnbounded) => 0.0,
        Err(error) => return Err(error),
    };
    let means = rows.means(|_, value| value);
    let variances = rows.means(|class, value| (value - means[class]).powi(2));
    let scale = |variance: f64| {
        if variance > 1e-16 {
            variance.sqrt().recip()
        } else {
            0.0
        }
    };
    let precision = |role| match role {
        Role::OffDiagonal => penalty * OFF_DIAGONAL_PRECISION * classes as f64,
        _ => penalty,
    };
    let regression = Regression {
        rows,
        slope,
        fits_slope: false,
        centring: 0.0,
        means,
        scales: variances.into_iter().map(scale).collect(),
        left_out: &[],
        precisions: shape.roles(classes).into_iter().map(precision).collect(),
    };
    let origin = vec![0.0; regression.precisions.len()];
    let (optimum, _) = regression.solve(&origin, &regression.curvatures(&origin), TOLERANCE)?;
    Ok(regression.affine(&optimum))
}
