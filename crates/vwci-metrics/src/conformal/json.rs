//! The stored form of a conformal predictor. Every version that has been written stays readable.

use serde::{Deserialize, Serialize};

use super::{Conformal, ConformalMethod, ConformalPlan, ConformalThreshold};
use crate::stored::{self, Format, Header};
use crate::{Calibrator, Result};

/// Version 2 adds thresholds for each class, and a calibrator. A predictor with neither is saved as 1.
const FORMAT: Format = Format {
    name: "vwci-conformal",
    version: 2,
    what: "conformal predictor",
    command: "conformal",
};

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    header: Header,
    classes: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    class_names: Option<Vec<String>>,
    method: ConformalMethod,
    miscoverage: f64,
    randomised: bool,
    allow_empty: bool,
    rank_penalty: f64,
    free_ranks: usize,
    seed: u64,
    rows: usize,
    rank: usize,
    /// `null` where the rank is above the rows, and the threshold therefore infinite.
    threshold: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    class_thresholds: Vec<ConformalThreshold>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    calibrator: Option<serde_json::Value>,
}

impl Conformal {
    /// The predictor as versioned JSON, from which it is restored exactly.
    pub fn to_json(&self) -> String {
        let Self {
            plan, threshold, ..
        } = self;
        let is_plain = self.class_thresholds.is_empty() && self.calibrator.is_none();
        stored::print(&Stored {
            header: FORMAT.header(if is_plain { 1 } else { FORMAT.version }),
            classes: self.classes,
            class_names: self.class_names.clone(),
            method: plan.method,
            miscoverage: plan.miscoverage,
            randomised: plan.randomised,
            allow_empty: plan.allow_empty,
            rank_penalty: plan.penalty,
            free_ranks: plan.free_ranks,
            seed: plan.seed,
            rows: threshold.rows,
            rank: threshold.rank,
            threshold: (!threshold.is_trivial()).then_some(threshold.value),
            class_thresholds: self.class_thresholds.clone(),
            calibrator: self.calibrator.as_ref().map(Calibrator::nest),
        })
    }

    /// Reads and checks what [`Self::to_json`] wrote.
    pub fn from_json(text: &str) -> Result<Self> {
        let stored: Stored = FORMAT.read(text)?;
        let plan = ConformalPlan::new(stored.method, stored.miscoverage)
            .randomised(stored.randomised)
            .allow_empty(stored.allow_empty)
            .per_class(!stored.class_thresholds.is_empty())
            .rank_penalty(stored.rank_penalty, stored.free_ranks)
            .seed(stored.seed);
        plan.check_penalty()?;
        let threshold = ConformalThreshold {
            rows: stored.rows,
            rank: stored.rank,
            value: stored.threshold.unwrap_or(f64::INFINITY),
        };
        if threshold.is_trivial() != stored.threshold.is_none() {
            return Err(FORMAT.bad("its threshold does not agree with its rank and rows"));
        }
        let Stored {
            classes,
            class_names,
            class_thresholds,
            calibrator,
            ..
        } = stored;
        if ![0, classes].contains(&class_thresholds.len()) {
            return Err(FORMAT.bad("it does not have one threshold for each class"));
        }
        if class_names
            .as_ref()
            .is_some_and(|names| names.len() != classes)
        {
            return Err(FORMAT.bad("it does not have one name for each class"));
        }
        Ok(Self {
            plan,
            classes,
            class_names,
            threshold,
            class_thresholds,
            calibrator: calibrator.map(Calibrator::unnest).transpose()?,
        })
    }
}
