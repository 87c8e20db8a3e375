//! Which classes must be kept to hold the label with a chosen probability?

use serde::{Deserialize, Serialize};
use vwci_metrics::{
    Calibrator, ClassCoverage, Conformal, ConformalMethod, ConformalPlan, ConformalThreshold,
};

use crate::error::{Error, Result};
use crate::fitted::Fitted;
use crate::input::{Context, Input};
use crate::number::spell_share;

/// Fits a conformal predictor, and measures its sets on rows that the fit did not see.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct ConformalRequest {
    /// How a class is scored; by default [`ConformalMethod::Threshold`].
    pub method: ConformalMethod,
    /// How often a set must hold the label; 0.9 by default.
    pub coverage: f64,
    /// Whether a set may be empty. By default it holds at least the top label.
    pub allow_empty: bool,
    /// What RAPS adds to a class's score for each rank after the free ones; 0.1 by default.
    pub rank_penalty: f64,
    /// How many of the likeliest classes RAPS does not penalise; 1 by default.
    pub free_ranks: usize,
    /// Seeds the halves of cross-validation, and the random part of APS and RAPS.
    pub seed: u64,
    /// Whether the coverage is to hold for each class, and not only on average.
    pub per_class: bool,
    /// Makes the sets from the scores after this calibrator, which becomes part of the predictor.
    #[serde(skip)]
    pub calibrator: Option<Fitted<Calibrator>>,
}

impl Default for ConformalRequest {
    fn default() -> Self {
        Self {
            method: ConformalMethod::Threshold,
            coverage: 0.9,
            allow_empty: false,
            rank_penalty: 0.1,
            free_ranks: 1,
            seed: 0,
            per_class: false,
            calibrator: None,
        }
    }
}

/// How the sets did: the JSON of `vwci conformal`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConformalResult {
    /// The method.
    pub method: ConformalMethod,
    /// The coverage that was asked for.
    pub wanted_coverage: f64,
    /// The share of the measured sets that hold the label.
    pub coverage: f64,
    /// The mean number of classes in them.
    pub mean_size: f64,
    /// The number of rows measured.
    pub rows: usize,
    /// The threshold, fitted on all the held-out rows.
    pub threshold: ConformalThreshold,
    /// Whether each half of the held-out rows was measured with the other's threshold, for want of test rows.
    #[serde(default)]
    pub cross_validated: bool,
    /// Whether a set may be empty.
    #[serde(default)]
    pub allow_empty: bool,
    /// Whether each class has a threshold of its own, in place of `threshold`.
    #[serde(default)]
    pub class_conditional: bool,
    /// The figures of each class that occurs among the measured labels.
    #[serde(default)]
    pub per_class: Vec<CoveredClass>,
    /// What is not in the JSON.
    #[serde(skip)]
    pub context: Context,
}

/// How the sets did on the rows of one class.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CoveredClass {
    /// The class.
    pub name: String,
    /// The number of measured rows that have it as their label.
    pub rows: usize,
    /// The share of their sets that hold it.
    pub coverage: f64,
    /// The mean number of classes in them.
    pub mean_size: f64,
}

impl ConformalRequest {
    /// Fits on `held_out`, which the model must not have been trained on, and measures any `test` rows.
    pub fn run(
        &self,
        held_out: &Input,
        test: Option<&Input>,
    ) -> Result<(Fitted<Conformal>, ConformalResult)> {
        let plan = ConformalPlan::new(self.method, 1.0 - self.coverage)
            .allow_empty(self.allow_empty)
            .per_class(self.per_class)
            .rank_penalty(self.rank_penalty, self.free_ranks)
            .seed(self.seed);
        let failure = || Error::step(format!("cannot make sets from {}", held_out.source));
        let given = &held_out.predictions;
        let mut context = Context::of(held_out);
        let mut scores = held_out.with_families(&mut context)?;
        if let Some(calibrator) = &self.calibrator {
            context.warnings.extend(calibrator.warnings(held_out));
            context
                .notes
                .push(format!("After {}.", calibrator.describe()));
            scores = calibrator.apply_fairly(&scores, &mut context)?;
        }
        let mut conformal = plan.fit(&scores).map_err(failure())?;
        if let Some(calibrator) = &self.calibrator {
            conformal = conformal.after(calibrator.value.clone());
        }
        let conformal = Fitted::on(held_out, conformal);
        let measured = match test {
            Some(test) => conformal.value.evaluate(&test.predictions),
            None => plan.cross_validate(&scores),
        };
        let (measured, by_class) = measured.map_err(failure())?;
        let threshold = conformal.value.threshold();
        let wanted = spell_share(self.coverage);
        let rows = match scores.groups().len() {
            0 => format!("{} rows", threshold.rows),
            groups => format!("{groups} groups"),
        };
        let name = |class| given.class_name(class).into_owned();
        if threshold.is_trivial() {
            context.warnings.push(format!(
                "{rows} are too few for {wanted} coverage, so every set holds all classes; give more \
                 rows or lower --coverage"
            ));
        } else if measured.trivial {
            context.warnings.push(format!(
                "half of {rows} is too few for {wanted} coverage, so the sets that were measured hold all classes"
            ));
        } else {
            context.warnings.extend(conformal.scarcity_warning(name));
        }
        let covered = |ClassCoverage { class, summary, .. }| CoveredClass {
            name: name(class),
            rows: summary.rows,
            coverage: summary.coverage,
            mean_size: summary.mean_size,
        };
        let result = ConformalResult {
            method: self.method,
            wanted_coverage: self.coverage,
            coverage: measured.coverage,
            mean_size: measured.mean_size,
            rows: measured.rows,
            threshold,
            cross_validated: test.is_none(),
            allow_empty: self.allow_empty,
            class_conditional: self.per_class,
            per_class: by_class.into_iter().map(covered).collect(),
            context,
        };
        Ok((conformal, result))
    }
}
