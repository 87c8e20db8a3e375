//! Fitting a calibrator, and finding out by cross-validation what it is worth.

use super::auto::{self, Candidate};
use super::regression::Shape;
use super::weights::{effective_rows, rows_that_count};
use super::{
    Calibrator, Map, Method, apply_by_row, histogram, isotonic, structured, temperature, vector,
};
use crate::bins::check_bins;
use crate::error::check_setting;
use crate::sum::total;
use crate::{DEFAULT_BINS, Error, Predictions, Result, Summary};

/// Bounds the histograms of all folds, which are held at once, to 512 MiB.
const MAX_FOLD_CELLS: usize = 1 << 25;

/// A method with its settings.
///
/// ```
/// use vwci_metrics::{CalibrationPlan, Method, Predictions};
///
/// let held_out = Predictions::from_probabilities([0.99, 0.01].repeat(40), 2, &[0, 0, 0, 1].repeat(10))?;
/// let calibration = CalibrationPlan::new(Method::Auto).run(&held_out)?;
/// assert!(calibration.after?.ece < calibration.before.ece);
/// # Ok::<(), vwci_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct CalibrationPlan {
    method: Method,
    bins: usize,
    folds: usize,
    seed: u64,
    penalty: f64,
}

/// A fitted calibrator and its effect.
#[derive(Clone, Debug)]
pub struct Calibration {
    /// Fitted on all the rows.
    pub calibrator: Calibrator,
    /// The figures of the rows as given.
    pub before: Summary,
    /// The figures when each row is calibrated by a fit that did not see it, or why some fold
    /// could not be fitted.
    pub after: Result<Summary>,
    /// The number of folds behind `after`.
    pub folds: usize,
    /// Every method that was tried: one, unless the plan was for [`Method::Auto`].
    pub candidates: Vec<Candidate>,
}

impl Calibrator {
    /// Fits `method` with its default settings on all the rows given.
    pub fn fit(method: Method, held_out: &Predictions) -> Result<Self> {
        CalibrationPlan::new(method).fit(held_out)
    }
}

impl CalibrationPlan {
    /// The defaults: 15 bins, 5 folds, seed 0 and penalty 1.
    pub fn new(method: Method) -> Self {
        Self {
            method,
            bins: DEFAULT_BINS,
            folds: 5,
            seed: 0,
            penalty: 1.0,
        }
    }

    /// The number of bins in the figures and in histogram binning.
    pub fn bins(self, bins: usize) -> Self {
        Self { bins, ..self }
    }

    /// The number of folds, from 2 to 100. With fewer rows or groups than this, each is a fold.
    pub fn folds(self, folds: usize) -> Self {
        Self { folds, ..self }
    }

    /// Decides which rows share a fold. Folds are stratified by label and ignore the rows' order.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// How firmly the affine methods are held near temperature scaling; above 0.
    pub fn penalty(self, penalty: f64) -> Self {
        Self { penalty, ..self }
    }

    /// Fits on all the rows.
    pub fn fit(&self, held_out: &Predictions) -> Result<Calibrator> {
        self.check()?;
        let held_out = &match self.method {
            Method::Auto => held_out.clone(),
            _ => rows_that_count(held_out)?,
        };
        let map = match self.method {
            Method::Auto => return Ok(self.choose(held_out)?.0),
            Method::Temperature => Map::Temperature {
                temperature: temperature::fit(held_out)?,
            },
            Method::Vector => Map::Vector(vector::fit(Shape::Diagonal, self.penalty, held_out)?),
            Method::Matrix => Map::Matrix(vector::fit(Shape::Full, self.penalty, held_out)?),
            Method::Isotonic => Map::Isotonic(isotonic::fit(held_out)),
            Method::Histogram => Map::Histogram(histogram::fit(self.bins, held_out)?),
            Method::Platt => Map::Platt(structured::fit(Shape::Empty, self.penalty, held_out)?),
            Method::Beta => Map::Beta(structured::fit(Shape::Diagonal, self.penalty, held_out)?),
            Method::Structured => {
                Map::Structured(structured::fit(Shape::Full, self.penalty, held_out)?)
            }
        };
        Ok(Calibrator::fitted(map, held_out))
    }

    /// The rows in their own order, each calibrated by a fit on the other folds.
    pub fn cross_validate(&self, held_out: &Predictions) -> Result<Predictions> {
        self.check()?;
        let rows = held_out.rows();
        let (fold_of_row, folds) = held_out.folds(self.folds, self.seed)?;
        let plan = match self.method {
            Method::Auto => self.with_method(self.fit(held_out)?.method()),
            _ => *self,
        };
        if plan.method == Method::Histogram && held_out.has_all_scores() {
            let cells = folds
                .saturating_mul(held_out.classes())
                .saturating_mul(self.bins);
            let expected = format_args!("at most {MAX_FOLD_CELLS}; use fewer folds or bins");
            let what = "folds × classes × bins";
            check_setting(cells <= MAX_FOLD_CELLS, what, cells as f64, expected)?;
        }
        let fit_without = |fold: usize| {
            let others =
                held_out.select((0..rows).filter(|&row| usize::from(fold_of_row[row]) != fold))?;
            let in_fold = |cause| Error::Fold {
                fold,
                folds,
                cause: Box::new(cause),
            };
            Ok(plan.fit(&others).map_err(in_fold)?.map)
        };
        let maps = (0..folds).map(fit_without).collect::<Result<_>>()?;
        apply_by_row(maps, fold_of_row, held_out)
    }

    /// Fits on all the rows and cross-validates. Only a failure of the first is an error.
    pub fn run(&self, held_out: &Predictions) -> Result<Calibration> {
        self.check()?;
        let (calibrator, candidates) = match self.method {
            Method::Auto => self.choose(held_out)?,
            _ => (self.fit(held_out)?, vec![self.candidate(held_out)]),
        };
        let chosen = candidates
            .iter()
            .find(|candidate| candidate.method == calibrator.method());
        let before = held_out.summary(self.bins)?;
        let mut after = chosen.map_or(Err(Error::NoRows), |candidate| candidate.summary.clone());
        // The choice may have been made on a sample.
        if after.as_ref().is_ok_and(|after| after.rows < before.rows) {
            after = self
                .with_method(calibrator.method())
                .candidate(held_out)
                .summary;
        }
        Ok(Calibration {
            before,
            after,
            folds: held_out
                .folds(self.folds, self.seed)
                .map_or(1, |(_, folds)| folds),
            calibrator,
            candidates,
        })
    }

    fn choose(&self, held_out: &Predictions) -> Result<(Calibrator, Vec<Candidate>)> {
        let sample = &auto::sample(held_out, self.seed)?;
        let candidates: Vec<_> = auto::methods(sample)
            .iter()
            .map(|&method| self.with_method(method).candidate(sample))
            .collect();
        // The sort is stable, so a tie goes to the simpler method.
        let mut ranked: Vec<_> = candidates.iter().collect();
        let rows = effective_rows(sample);
        ranked.sort_by(|a, b| auto::rank(a, rows).total_cmp(&auto::rank(b, rows)));
        let mut fitted = Err(Error::NoRows);
        for candidate in ranked {
            fitted = fitted.or_else(|_| self.with_method(candidate.method).fit(held_out));
        }
        Ok((fitted?, candidates))
    }

    fn candidate(&self, held_out: &Predictions) -> Candidate {
        let mut loss = f64::INFINITY;
        let summary = self.cross_validate(held_out).and_then(|calibrated| {
            let summary = calibrated.summary(self.bins)?;
            loss = summary.nll.unwrap_or_else(|| top_label_nll(&calibrated));
            Ok(summary)
        });
        Candidate {
            method: self.method,
            summary,
            loss,
        }
    }

    fn with_method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    fn check(&self) -> Result<()> {
        check_bins(self.bins)?;
        check_setting(
            (2..=100).contains(&self.folds),
            "the number of folds",
            self.folds as f64,
            "from 2 to 100",
        )?;
        let valid = self.penalty > 0.0 && self.penalty.is_finite();
        check_setting(
            valid,
            "the penalty",
            self.penalty,
            "a finite number above 0",
        )
    }
}

fn top_label_nll(predictions: &Predictions) -> f64 {
    let rows = predictions.outcomes().iter().filter(|row| row.weight > 0.0);
    let losses = rows.map(|row| {
        if row.is_correct() {
            -row.weight * row.confidence.ln()
        } else {
            -row.weight * (1.0 - row.confidence).ln()
        }
    });
    total(losses) / predictions.total_weight()
}
