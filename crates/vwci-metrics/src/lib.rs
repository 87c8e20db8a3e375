//! Measure and repair the calibration of a classifier.
//!
//! ```
//! use vwci_metrics::Predictions;
//!
//! // Four rows of two classes: 92% sure three times and right, certain once and wrong.
//! let probabilities = vec![0.92, 0.08, 0.92, 0.08, 0.92, 0.08, 1.0, 0.0];
//! let predictions = Predictions::from_probabilities(probabilities, 2, &[0, 0, 0, 1])?;
//!
//! let summary = predictions.summary(10)?;
//! assert_eq!(summary.accuracy, 0.75);
//! assert!((summary.ece - 0.19).abs() < 1e-12);
//! # Ok::<(), vwci_metrics::Error>(())
//! ```

mod adaptive;
mod binomial;
mod bins;
mod calibrate;
mod classes;
mod classwise;
mod conformal;
mod error;
mod evidence;
mod label_noise;
mod math;
mod mean_sd;
mod ood;
mod predictions;
mod prior;
#[cfg(feature = "read")]
pub mod read;
mod resample;
mod rule;
mod selective;
mod shift;
mod smooth;
mod stored;
mod sum;
mod summary;
mod top_k;

pub use bins::{Bin, DEFAULT_BINS, MAX_BINS, Reliability};
pub use calibrate::{AffineMap, Calibration, CalibrationPlan, Calibrator, Candidate, Method};
pub use classes::Confusion;
pub use classwise::{BrierDecomposition, ClassSummary, Classwise, ClasswiseAccumulator};
pub use conformal::{
    ClassCoverage, Conformal, ConformalMethod, ConformalPlan, ConformalSummary, ConformalThreshold,
};
pub use error::{Error, Result};
pub use mean_sd::MeanSd;
pub use ood::{OodDetection, OodScore};
pub use predictions::{Outcome, Predictions, PredictionsBuilder, ScoreKind, Scores};
pub use resample::{Interval, Intervals, PerfectCalibration, Resampling};
pub use rule::{Promise, Rule, RuleEffect, RulePlan};
pub use selective::{RiskCoverage, RiskPoint};
pub use shift::{Shift, ShiftTest};
pub use summary::{Accumulator, Summary};
