//! Calibrators: maps from a model's scores to better probabilities, fitted on held-out rows.

mod affine;
mod auto;
mod curve;
mod histogram;
mod isotonic;
mod json;
mod lbfgs;
mod method;
mod plan;
mod regression;
mod structured;
mod temperature;
mod vector;
pub(crate) mod weights;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use affine::AffineMap;
pub use auto::Candidate;
pub use method::Method;
pub use plan::{Calibration, CalibrationPlan};

use crate::error::check_lengths;
use crate::predictions::{RowSource, Table};
use crate::{Predictions, Result, ScoreKind, Scores};
use affine::Affine;
use curve::Curves;

/// A fitted calibrator. [`CalibrationPlan`] makes one with settings and cross-validated figures.
///
/// ```
/// use vwci_metrics::{Calibrator, Method, Predictions};
///
/// // 90% sure, and right three times in four.
/// let held_out = Predictions::from_probabilities([0.9, 0.1].repeat(4), 2, &[0, 0, 0, 1])?;
/// let saved = Calibrator::fit(Method::Temperature, &held_out)?.to_json();
///
/// let calibrator = Calibrator::from_json(&saved)?;
/// assert!((calibrator.temperature().unwrap() - 2.0).abs() < 1e-9);
/// assert!(calibrator.apply(&held_out)?.summary(15)?.ece < 1e-9);
/// # Ok::<(), vwci_metrics::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Calibrator {
    map: Arc<Map>,
    /// Absent where any number of classes will do.
    classes: Option<usize>,
    class_names: Option<Vec<String>>,
}

/// The fitted numbers, as they are stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "snake_case")]
enum Map {
    Temperature { temperature: f64 },
    Vector(Affine),
    Matrix(Affine),
    Isotonic(Curves<isotonic::Knots>),
    Histogram(Curves<histogram::Steps>),
    Platt(Affine),
    Beta(Affine),
    Structured(Affine),
}

impl Map {
    fn affine(&self) -> Option<&Affine> {
        match self {
            Self::Vector(affine)
            | Self::Matrix(affine)
            | Self::Platt(affine)
            | Self::Beta(affine)
            | Self::Structured(affine) => Some(affine),
            _ => None,
        }
    }

    /// What the map writes, or `None` if it maps the top label's confidence alone.
    fn output(&self) -> Option<ScoreKind> {
        match self {
            Self::Isotonic(Curves::TopLabel(_)) | Self::Histogram(Curves::TopLabel(_)) => None,
            Self::Isotonic(_) | Self::Histogram(_) => Some(ScoreKind::Probabilities),
            _ if self.affine().is_some_and(|affine| affine.top_label) => None,
            _ => Some(ScoreKind::Logits),
        }
    }

    fn fill(&self, table: &Table, row: usize, out: &mut [f64]) {
        match self {
            Self::Temperature { temperature } => temperature::fill(*temperature, table, row, out),
            Self::Vector(affine)
            | Self::Matrix(affine)
            | Self::Platt(affine)
            | Self::Beta(affine)
            | Self::Structured(affine) => affine.fill(table, row, out),
            Self::Isotonic(curves) => curves.fill(table, row, out),
            Self::Histogram(curves) => curves.fill(table, row, out),
        }
    }

    fn confidence(&self, confidence: f64) -> f64 {
        match self {
            Self::Isotonic(curves) => curves.confidence(confidence),
            Self::Histogram(curves) => curves.confidence(confidence),
            _ => self
                .affine()
                .map_or(confidence, |affine| affine.confidence(confidence)),
        }
    }
}

impl Calibrator {
    /// Divides logits by a given temperature, which must be finite and above 0.
    pub fn from_temperature(temperature: f64) -> Result<Self> {
        temperature::check(temperature)?;
        Ok(Self {
            map: Arc::new(Map::Temperature { temperature }),
            classes: None,
            class_names: None,
        })
    }

    fn fitted(map: Map, held_out: &Predictions) -> Self {
        let per_class = map.output().map(|_| held_out);
        Self {
            map: Arc::new(map),
            classes: per_class.map(Predictions::classes),
            class_names: per_class
                .and_then(Predictions::class_names)
                .map(<[String]>::to_vec),
        }
    }

    /// The method that was fitted; never [`Method::Auto`].
    pub fn method(&self) -> Method {
        match *self.map {
            Map::Temperature { .. } => Method::Temperature,
            Map::Vector(_) => Method::Vector,
            Map::Matrix(_) => Method::Matrix,
            Map::Isotonic(_) => Method::Isotonic,
            Map::Histogram(_) => Method::Histogram,
            Map::Platt(_) => Method::Platt,
            Map::Beta(_) => Method::Beta,
            Map::Structured(_) => Method::Structured,
        }
    }

    /// The temperature, if this is temperature scaling.
    pub fn temperature(&self) -> Option<f64> {
        match *self.map {
            Map::Temperature { temperature } => Some(temperature),
            _ => None,
        }
    }

    /// The weights and biases, if this is vector, matrix, Platt, beta or structured scaling of
    /// every class's score.
    pub fn affine(&self) -> Option<AffineMap<'_>> {
        let affine = self.map.affine().filter(|affine| !affine.top_label);
        affine.map(Affine::map)
    }

    /// Whether it maps the top label's confidence alone, and so gives no other probabilities.
    pub fn is_top_label_only(&self) -> bool {
        self.map.output().is_none()
    }

    /// The names of the classes that it was fitted for, if they had any.
    pub fn class_names(&self) -> Option<&[String]> {
        self.class_names.as_deref()
    }

    /// The number of classes that it was fitted for, or `None` if it suits any.
    pub fn classes(&self) -> Option<usize> {
        self.classes
    }

    /// The calibrated predictions: a view that shares its scores with `predictions`. A calibrator
    /// that was fitted on top-label predictions gives top-label predictions.
    pub fn apply(&self, predictions: &Predictions) -> Result<Predictions> {
        self.check_suits(predictions)?;
        apply_by_row(
            vec![self.map.clone()],
            vec![0; predictions.rows()],
            predictions,
        )
    }

    /// Calibrated probabilities, rows × `classes`, for scores that have no labels.
    pub fn probabilities(
        &self,
        kind: ScoreKind,
        scores: impl Into<Scores>,
        classes: usize,
    ) -> Result<Vec<f64>> {
        let calibrated = self.apply(&Predictions::unlabelled(kind, scores.into(), classes)?)?;
        let table = calibrated.table("a row of calibrated probabilities")?;
        let mut probabilities = vec![0.0; calibrated.rows() * classes];
        for (row, out) in probabilities.chunks_exact_mut(classes).enumerate() {
            table.probabilities(row, out);
        }
        Ok(probabilities)
    }

    fn check_suits(&self, predictions: &Predictions) -> Result<()> {
        if self.map.output().is_some() {
            predictions.table("this calibrator")?;
        }
        if let Some(classes) = self.classes {
            check_lengths(
                classes,
                "classes in the calibrator",
                predictions.classes(),
                "in the predictions",
            )?;
        }
        match &self.class_names {
            // A temperature treats all classes alike.
            Some(names) if self.method() != Method::Temperature => {
                predictions.check_class_names(names)
            }
            _ => Ok(()),
        }
    }
}

struct Calibrated {
    original: Table,
    maps: Vec<Arc<Map>>,
    map_of_row: Vec<u8>,
}

impl RowSource for Calibrated {
    fn fill(&self, row: usize, out: &mut [f64]) {
        self.maps[usize::from(self.map_of_row[row])].fill(&self.original, row, out);
    }
}

/// Gives each row its own one of `maps`, which are all of one kind.
fn apply_by_row(
    maps: Vec<Arc<Map>>,
    map_of_row: Vec<u8>,
    predictions: &Predictions,
) -> Result<Predictions> {
    let Some(kind) = maps[0].output() else {
        let calibrate =
            |row: usize, confidence| maps[usize::from(map_of_row[row])].confidence(confidence);
        return Ok(predictions.with_confidences(calibrate));
    };
    let original = predictions.table("this calibrator")?.clone();
    let classes = original.classes;
    let source = Arc::new(Calibrated {
        original,
        maps,
        map_of_row,
    });
    predictions.with_table(Table {
        source,
        kind,
        classes,
    })
}
