//! Every figure of `vwci evaluate`. Field names are its JSON keys.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;
use vwci_metrics::{
    Bin, BrierDecomposition, CalibrationPlan, Calibrator, Intervals, Method, OodDetection,
    OodScore, PerfectCalibration, Predictions, RiskPoint, ScoreKind, Summary,
};
use vwci_report::Model;

use super::Args;
use super::probed::Probed;
use crate::input::flags::Measuring;
use crate::output;

/// With more scores than this, two folds estimate one temperature's effect as well as five do.
const MANY_SCORES: usize = 5_000_000;

#[derive(Serialize)]
pub struct Evaluation {
    #[serde(flatten)]
    pub summary: Summary,
    pub classes: usize,
    pub ignored_rows: usize,
    pub overconfidence: f64,
    pub adaptive_ece: f64,
    pub classwise_ece: Option<f64>,
    pub debiased_ece: f64,
    pub smooth_ece: f64,
    pub aurc: f64,
    pub augrc: f64,
    pub brier_decomposition: Option<BrierDecomposition>,
    pub perfect_calibration: PerfectCalibration,
    pub miscalibrated: bool,
    pub verdict: String,
    pub intervals: Option<Bootstrapped>,
    pub temperature_scaling: Option<TemperatureTrial>,
    pub uncalibrated: Option<Summary>,
    pub top_k_accuracy: BTreeMap<usize, f64>,
    pub positive_class_ece: Option<f64>,
    pub selective: Option<Selective>,
    pub ood: Option<Vec<Detection>>,
    #[serde(flatten)]
    pub probed: Probed,
    pub worst_classes: Vec<vwci_report::ClassFigures>,
    pub reliability: Vec<Bin>,
}

#[derive(Serialize)]
pub struct Bootstrapped {
    pub resamples: usize,
    #[serde(flatten)]
    pub figures: Intervals,
}

#[derive(Serialize)]
pub struct TemperatureTrial {
    pub temperature: f64,
    pub folds: usize,
    pub after: Summary,
}

#[derive(Serialize)]
pub struct Selective {
    pub max_error: f64,
    /// Absent when no threshold is strict enough.
    pub best: Option<RiskPoint>,
}

#[derive(Serialize)]
pub struct Detection {
    pub score: &'static str,
    #[serde(flatten)]
    pub figures: OodDetection,
}

impl Evaluation {
    pub fn measure(
        args: &Args,
        model: &Model,
        rows: &Predictions,
        unfamiliar: Option<&Predictions>,
    ) -> Result<Self> {
        let bins = args.measuring.bins;
        // What was asked for by name comes first, so that a refusal is prompt.
        let top_k = args.top_k.iter().map(|&k| Ok((k, rows.top_k_accuracy(k)?)));
        let top_k_accuracy = top_k.collect::<Result<_>>().context("--top-k")?;
        let positive_class_ece = args
            .positive_class_ece
            .then(|| rows.positive_class_ece(bins))
            .transpose()?;
        let ood = unfamiliar
            .map(|unfamiliar| detect(rows, unfamiliar, args))
            .transpose()?;
        let curve = rows.risk_coverage();
        let selective = match args.max_error {
            Some(max_error) => Some(Selective {
                max_error,
                best: curve.threshold_for_risk(max_error)?,
            }),
            None => None,
        };

        let classwise = rows
            .has_all_scores()
            .then(|| optional("class-wise ECE", rows.classwise(bins)))
            .flatten();
        let reliability = rows.reliability(bins)?;
        let intervals = (!args.quick).then(|| {
            args.bootstrap
                .resampling(&args.measuring, rows.rows())
                .intervals(rows)
        });
        let resamples = args.bootstrap.resamples(rows.rows());
        let worth_a_trial = !args.quick
            && args.calibrator.is_none()
            && rows.has_all_scores()
            && model.is_miscalibrated();
        let trial = worth_a_trial.then(|| {
            optional(
                "the trial of temperature scaling",
                try_temperature(rows, &args.measuring),
            )
        });
        Ok(Self {
            summary: model.summary().clone(),
            classes: rows.classes(),
            ignored_rows: rows.ignored_rows(),
            overconfidence: model.summary().overconfidence(),
            adaptive_ece: rows.adaptive_ece(bins)?,
            classwise_ece: classwise.as_ref().map(|classwise| classwise.ece()),
            debiased_ece: reliability.debiased_ece(),
            smooth_ece: rows.smooth_ece(),
            aurc: curve.aurc(),
            augrc: curve.augrc(),
            brier_decomposition: classwise.map(|classwise| classwise.brier_decomposition()),
            perfect_calibration: model.perfect_calibration(),
            miscalibrated: model.is_miscalibrated(),
            verdict: model.verdict(),
            intervals: intervals
                .transpose()?
                .map(|figures| Bootstrapped { resamples, figures }),
            temperature_scaling: trial.flatten(),
            uncalibrated: None,
            top_k_accuracy,
            positive_class_ece,
            selective,
            ood,
            probed: Probed::default(),
            worst_classes: model.worst_classes().to_vec(),
            reliability: reliability.bins().to_vec(),
        })
    }
}

/// A figure that nobody asked for by name is not worth losing the others over.
fn optional<T>(what: &str, figure: vwci_metrics::Result<T>) -> Option<T> {
    figure
        .inspect_err(|error| output::warn(format_args!("{what} is left out: {error}")))
        .ok()
}

fn try_temperature(
    rows: &Predictions,
    measuring: &Measuring,
) -> vwci_metrics::Result<TemperatureTrial> {
    let folds = if rows.rows() * rows.classes() > MANY_SCORES {
        2
    } else {
        5
    };
    let temperature = Calibrator::fit(Method::Temperature, rows)?
        .temperature()
        .unwrap_or(f64::NAN);
    let plan = CalibrationPlan::new(Method::Temperature)
        .folds(folds)
        .seed(measuring.seed);
    let after = plan.cross_validate(rows)?.summary(measuring.bins)?;
    Ok(TemperatureTrial {
        temperature,
        folds: folds.min(rows.rows()),
        after,
    })
}

pub fn detect(
    familiar: &Predictions,
    unfamiliar: &Predictions,
    args: &Args,
) -> Result<Vec<Detection>> {
    // A calibrator may shift each row's logits as it likes, which leaves the energy meaningless.
    let has_energy = args.calibrator.is_none() && familiar.score_kind() == Some(ScoreKind::Logits);
    let available = |score: &&OodScore| match score {
        OodScore::MaxProbability => true,
        OodScore::Energy => has_energy,
        _ => familiar.has_all_scores(),
    };
    let measure = |&score: &OodScore| {
        let figures = OodDetection::from_scores(&score.of(familiar)?, &score.of(unfamiliar)?)?;
        Ok(Detection {
            score: score.name(),
            figures,
        })
    };
    OodScore::all()
        .iter()
        .filter(available)
        .map(measure)
        .collect()
}
