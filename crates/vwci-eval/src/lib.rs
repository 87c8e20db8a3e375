//! The questions that people ask of a classifier's predictions.
//!
//! Each question is a request with a `run` method. Its result serialises to the JSON that the `vwci`
//! command of the same name prints, and `vwci-report` shows it as text or as a page.
//!
//! ```
//! use vwci_eval::{CalibrateRequest, EvaluateRequest, Input};
//! use vwci_metrics::Predictions;
//!
//! // 90% sure, and right three times in four.
//! let labels = [0, 0, 0, 1].repeat(50);
//! let rows = Predictions::from_probabilities([0.9, 0.1].repeat(200), 2, &labels)?;
//! let input = Input::new("my model", rows);
//!
//! let mut request = EvaluateRequest::default();
//! assert!(request.run(&input)?.miscalibrated);
//!
//! let (calibrator, _) = CalibrateRequest::default().run(&input, None)?;
//! request.calibrator = Some(calibrator);
//! assert!(request.run(&input)?.summary.ece < 1e-9);
//! # Ok::<(), vwci_eval::Error>(())
//! ```

mod apply;
mod calibrate;
mod compare;
mod conformal;
mod diagnosis;
mod error;
mod evaluate;
mod families;
#[cfg(feature = "files")]
pub mod files;
mod fit;
mod fitted;
mod input;
mod monitor;
pub mod number;
mod options;
mod provenance;
pub mod sweep;
mod threshold;

pub use apply::{Applied, ApplyRequest, Costs, Prior};
pub use calibrate::{BeforeAndAfter, CalibrateRequest, CalibrationResult, MethodTried};
pub use compare::{CompareRequest, Compared, Comparison};
pub use conformal::{ConformalRequest, ConformalResult, CoveredClass};
pub use diagnosis::{ClassFigures, Diagnosis, is_at_chance};
pub use error::{Error, Result};
pub use evaluate::EvaluateRequest;
pub use evaluate::classes::{ClassRecord, Classes, Confused, PositiveFigures};
pub use evaluate::groups::GroupFigures;
pub use evaluate::metrics::Metrics;
pub use evaluate::mistakes::{Mistake, Shown, doubtful, mistakes};
pub use evaluate::network::{
    Attacked, Corrupted, MonteCarloFigures, NetworkFigures, UnfamiliarSet, VarianceGroup,
};
pub use evaluate::ood::Detection;
pub use evaluate::result::{Bootstrapped, Evaluation, RuleFigures, Selective};
pub use evaluate::trials::{BeyondTemperature, TemperatureTrial};
pub use fit::{FitMethod, FitResult, FittedRule, HeadTried, HeldOut, HoldingOut, RunMetrics};
pub use fitted::{Fitted, describe_calibrator};
pub use input::{Averaging, Column, Context, Input, NO_GROUPS};
pub use monitor::{MonitorRequest, MonitoredRule, Monitoring};
pub use options::{Bootstrap, Measuring, affordable_resamples};
pub use provenance::{Provenance, fingerprint};
pub use threshold::{ClassThreshold, ClassUnderRule, ThresholdRequest, ThresholdResult};
