//! Platt, beta and structured scaling: one slope for all classes, and departures from it that are
//! as large as the rows give evidence for.
//!
//! The departures are a bias for each class (Platt, 1999), a slope for each class too (beta; Kull
//! et al., 2017), or a whole matrix. As in structured matrix scaling (Berta et al., 2025), biases,
//! diagonal and off-diagonal each have their own penalty. Here the penalties are estimated from the
//! rows, by MacKay's (1992) update with the diagonal of the Hessian.
//!
//! A class with no rows is left out of the softmax, and gets the shared slope alone. Its absence
//! may be an accident of the split, and cross-validation cannot see the harm of pushing it down.

use super::affine::{Affine, LOWEST_FLOOR};
use super::regression::{Regression, Role, Rows, Shape};
use crate::{Predictions, Result};

/// The slope is expected to change the spread of a row's logits by about this much. That is loose,
/// but keeps it finite where no row is wrong.
const SLOPE_DEVIATION: f64 = 8.0;
/// The precisions that the estimates start from. Off the diagonal it is times the number of classes.
const BIAS_PRECISION: f64 = 3.0;
const DIAGONAL_PRECISION: f64 = 50.0;
const OFF_DIAGONAL_PRECISION: f64 = 15.0;
/// Those count for as much as this many well-measured parameters.
const GUESS_WEIGHT: f64 = 0.3;
const UPDATES: usize = 4;
/// A row's log-probabilities rise and fall together. Taking out most of their mean lets the matrix
/// see which classes are confused.
const CENTRING: f64 = 0.75;
/// A full matrix costs rows × classes² a step, and cannot help with few rows in a class.
const MAX_FULL_CLASSES: usize = 128;
const FULL_ROWS_PER_CLASS: usize = 10;
/// The first floor is at a chance of one in this × rows × classes, which the rows cannot tell from 0.
/// Each further one is `FLOOR_RATIO` times as deep.
const FLOOR_MARGIN: f64 = 100.0;
const FLOOR_RATIO: f64 = 0.8;
/// The last floor is at this log-probability, in the given scores or the sharpened ones.
const HIGHEST_FLOOR: f64 = -2.0;
/// Any floor but the first, or having none, must lower the summed NLL by this much.
const FLOOR_EVIDENCE: f64 = 2.0;
/// Far below the noise in the NLL of a million rows.
const TOLERANCE: f64 = 1e-7;

/// The classes that no row of any weight has as its label.
pub(super) fn absent_classes(held_out: &Predictions) -> Vec<usize> {
    let mut is_absent = vec![true; held_out.classes()];
    for row in held_out.outcomes().iter().filter(|row| row.weight > 0.0) {
        is_absent[row.label()] = false;
    }
    (0..is_absent.len())
        .filter(|&class| is_absent[class])
        .collect()
}

/// Fits the entries of `shape`. [`Shape::Full`] also fits the floor, and falls back on the diagonal
/// where a matrix cannot help. `penalty` multiplies the precisions.
pub(super) fn fit(shape: Shape, penalty: f64, held_out: &Predictions) -> Result<Affine> {
    if held_out.has_all_scores() {
        return fit_classes(shape, penalty, held_out, &absent_classes(held_out));
    }
    let rows = || held_out.outcomes().iter();
    let scores: Vec<_> = rows()
        .flat_map(|row| [1.0 - row.confidence, row.confidence])
        .collect();
    let labels: Vec<_> = rows().map(|row| u8::from(row.is_correct())).collect();
    let weights: Vec<_> = rows().map(|row| row.weight).collect();
    let wrong_or_right =
        Predictions::from_probabilities(scores, 2, &labels)?.with_weights(&weights)?;
    Ok(Affine {
        top_label: true,
        ..fit_classes(shape, penalty, &wrong_or_right, &[])?
    })
}

fn fit_classes(
    mut shape: Shape,
    penalty: f64,
    held_out: &Predictions,
    absent: &[usize],
) -> Result<Affine> {
    let classes = held_out.classes();
    let rows = Rows::new(held_out, held_out.table("")?);
    let mut fit = Fit::new(rows, absent, penalty, &vec![0.0; 1 + classes])?;
    if shape == Shape::Full {
        fit = fit.with_best_floor()?;
        if classes > MAX_FULL_CLASSES || held_out.rows() < FULL_ROWS_PER_CLASS * classes {
            shape = Shape::Diagonal;
        }
    }
    fit.with_departures(shape)
}

/// The precision of a role's prior, before the rows have a say.
fn first_guess(role: Role, classes: usize, spread: f64) -> f64 {
    match role {
        Role::Slope => (spread / SLOPE_DEVIATION).powi(2),
        Role::Bias => BIAS_PRECISION,
        Role::Diagonal => DIAGONAL_PRECISION,
        Role::OffDiagonal => OFF_DIAGONAL_PRECISION * classes as f64,
    }
}

/// The first guesses times `penalty`. A large penalty should leave temperature scaling, so it
/// spares the slope.
fn precisions(shape: Shape, penalty: f64, classes: usize, spread: f64) -> Vec<f64> {
    let precision = |role| match role {
        Role::Slope => penalty.min(1.0) * first_guess(role, classes, spread),
        _ => penalty * first_guess(role, classes, spread),
    };
    shape.roles(classes).into_iter().map(precision).collect()
}

/// The shared slope and the biases, fitted at one floor.
#[derive(Clone)]
struct Fit<'a> {
    regression: Regression<'a>,
    penalty: f64,
    spread: f64,
    point: Vec<f64>,
    loss: f64,
}

impl<'a> Fit<'a> {
    fn new(rows: Rows<'a>, left_out: &'a [usize], penalty: f64, start: &[f64]) -> Result<Self> {
        let classes = rows.table.classes;
        // Uniform scores have no spread, and the slope still needs a prior.
        let spread = rows.spread().max(1e-6);
        let regression = Regression {
            rows,
            slope: 1.0,
            fits_slope: true,
            centring: 0.0,
            means: vec![0.0; classes],
            scales: Vec::new(),
            left_out,
            precisions: precisions(Shape::Empty, penalty, classes, spread),
        };
        let (point, loss) = regression.solve(start, &regression.curvatures(start), TOLERANCE)?;
        Ok(Self {
            regression,
            penalty,
            spread,
            point,
            loss,
        })
    }

    /// What turns log-probabilities into calibrated logits, kept from 0 where the scores mislead.
    fn scale(&self) -> f64 {
        (self.regression.slope + self.point[0]).max(0.5 / self.spread)
    }

    /// Past some point, a lower score seldom means a rarer mistake. Without a floor, a few sure
    /// mistakes would flatten the slope for all rows.
    fn with_best_floor(self) -> Result<Self> {
        let Regression { rows, left_out, .. } = self.regression.clone();
        let lowest = -(FLOOR_MARGIN * rows.count * rows.table.classes as f64).ln() / self.scale();
        let lowest = lowest.max(LOWEST_FLOOR);
        let highest = HIGHEST_FLOOR / self.scale().max(1.0);
        let floors = (0..).map(|step| lowest * FLOOR_RATIO.powi(step));
        let mut best = (self.loss + FLOOR_EVIDENCE, self.clone());
        let mut start = self.point;
        for floor in floors.take_while(|&floor| floor < highest) {
            let mut rows = rows.clone();
            rows.floor = floor;
            let fit = Self::new(rows, left_out, self.penalty, &start)?;
            start.clone_from(&fit.point);
            let loss = fit.loss + if floor > lowest { FLOOR_EVIDENCE } else { 0.0 };
            if loss < best.0 {
                best = (loss, fit);
            } else if loss > best.0 + 3.0 * FLOOR_EVIDENCE {
                break;
            }
        }
        Ok(best.1)
    }

    /// Adds the entries of `shape`, and fits them and their precisions in turn.
    fn with_departures(self, shape: Shape) -> Result<Affine> {
        let classes = self.regression.means.len();
        let scale = self.scale();
        let roles = shape.roles(classes);
        let guess = |role| first_guess(role, classes, self.spread);
        let mut regression = Regression {
            centring: if shape == Shape::Full { CENTRING } else { 0.0 },
            means: self.regression.rows.means(|_, value| value),
            scales: vec![scale; classes],
            precisions: precisions(shape, self.penalty, classes, self.spread),
            ..self.regression
        };
        let mut point = self.point;
        point.resize(roles.len(), 0.0);
        (point, _) = regression.solve(&point, &regression.curvatures(&point), TOLERANCE)?;
        for _ in 0..UPDATES {
            let curvatures = regression.curvatures(&point);
            for role in [Role::Bias, Role::Diagonal, Role::OffDiagonal] {
                let members = || (0..roles.len()).filter(|&index| roles[index] == role);
                // How far the rows, and not the prior, decide a parameter.
                let share =
                    |at: usize| curvatures[at] / (curvatures[at] + regression.precisions[at]);
                // The softmax ignores what is added to every class.
                let measured = members().map(share).sum::<f64>() * (1.0 - 1.0 / classes as f64);
                let squares: f64 = members().map(|index| point[index].powi(2)).sum();
                let precision = (measured + GUESS_WEIGHT) / (squares + GUESS_WEIGHT / guess(role));
                members().for_each(|index| regression.precisions[index] = self.penalty * precision);
            }
            (point, _) = regression.solve(&point, &curvatures, TOLERANCE)?;
        }
        Ok(regression.affine(&point))
    }
}
