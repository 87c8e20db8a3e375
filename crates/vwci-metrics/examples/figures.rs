//! Every figure and calibrator on one set of logits, for `tests/metrics/compare.py`.
//!
//! Reads `{"logits": [[…], …], "labels": […]}` from stdin and prints one JSON object. Calibrators
//! and conformal sets are fitted on the first half of the rows and applied to the second, which
//! also plays the unfamiliar rows, with its logits shrunk.

use serde::Deserialize;
use serde_json::json;
use vwci_metrics::{
    CalibrationPlan, ConformalMethod, ConformalPlan, DEFAULT_BINS as BINS, Method, OodDetection,
    OodScore, Predictions, Resampling, ScoreKind,
};

/// Nearly none, to compare with plain maximum likelihood.
const PENALTY: f64 = 1e-9;

#[derive(Deserialize)]
struct Input {
    logits: Vec<Vec<f64>>,
    labels: Vec<i64>,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Input { logits, labels } = serde_json::from_reader(std::io::stdin().lock())?;
    let classes = logits.first().map_or(0, Vec::len);
    let all = Predictions::from_logits(logits.concat(), classes, &labels)?;
    let half = all.rows() / 2;
    let first = all.select(0..half)?;
    let second = logits[half..].concat();

    let reliability = all.reliability(BINS)?;
    let curve = all.risk_coverage();
    let resampling = Resampling::new().resamples(4000);
    let mut out = json!({
        "summary": all.summary(BINS)?,
        "top_2": all.top_k_accuracy(2)?,
        "squared_error": reliability.squared_error(),
        "debiased_ece": reliability.debiased_ece(),
        "adaptive_debiased_ece": all.adaptive_reliability(BINS)?.debiased_ece(),
        "adaptive_ece": all.adaptive_ece(BINS)?,
        "classwise_ece": all.classwise_ece(BINS)?,
        "smooth_ece": all.smooth_ece(),
        "positive_class_ece": all.positive_class_ece(BINS).ok(),
        "aurc": curve.aurc(),
        "augrc": curve.augrc(),
        "coverage_at_5": curve.threshold_for_risk(0.05)?.map(|point| point.coverage),
        "intervals": resampling.intervals(&all)?,
    });
    for &score in OodScore::all() {
        let shrunk: Vec<f64> = second.iter().map(|logit| 0.75 * logit).collect();
        let unfamiliar = score.of_unlabelled(ScoreKind::Logits, shrunk, classes)?;
        out[score.name()] = json!(OodDetection::from_scores(&score.of(&first)?, &unfamiliar)?);
    }
    for &method in Method::all() {
        // Without a penalty, many classes leave these no optimum worth comparing.
        if method == Method::Auto
            || (classes > 10 && matches!(method, Method::Vector | Method::Matrix))
        {
            continue;
        }
        let calibrator = CalibrationPlan::new(method).penalty(PENALTY).fit(&first)?;
        out[method.name()] = json!({
            "temperature": calibrator.temperature(),
            "fitted_nll": calibrator.apply(&first)?.summary(BINS)?.nll,
            "probabilities": calibrator.probabilities(ScoreKind::Logits, second.clone(), classes)?,
        });
    }
    for &method in ConformalMethod::all() {
        let conformal = ConformalPlan::new(method, 0.1)
            .randomised(false)
            .fit(&first)?;
        let (summary, _) = conformal.evaluate(&all.select(half..all.rows())?)?;
        out[method.name()] = json!({ "threshold": conformal.threshold(), "summary": summary });
    }
    println!("{out}");
    Ok(())
}
