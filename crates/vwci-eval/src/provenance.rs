//! What a calibrator, a conformal predictor or a rule was fitted on, to tell when it is misused.

use serde::{Deserialize, Serialize};
use vwci_metrics::{MeanSd, Predictions};

use crate::input::{Averaging, Input};
use crate::number::percent;

/// Mean confidences this many standard errors apart, and at least `LEAST_GAP`, are not of like rows.
const STANDARD_ERRORS: f64 = 4.0;
const LEAST_GAP: f64 = 0.01;

/// The `fitted_on` of a saved file. Older files know less, and so every part may be absent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// What the rows were the mean of, if they came from runs.
    #[serde(flatten)]
    pub averaging: Option<Averaging>,
    /// What the model was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The [`Input::model`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    held_out: Option<Profile>,
    /// For a calibrator, the class shares that its probabilities assume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prior: Option<Vec<f64>>,
}

/// Enough of some rows to know them again, and to notice unlike ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Profile {
    rows: usize,
    fingerprint: String,
    mean_confidence: f64,
    sd_confidence: f64,
}

impl Profile {
    fn of(rows: &Predictions) -> Self {
        let outcomes = rows.outcomes().iter();
        let spread = MeanSd::of(outcomes.clone().map(|row| row.confidence()));
        // Rounded, so that the saved file doesn't depend on the order of the rows.
        let round = |value: f64| (value * 1e6).round() / 1e6;
        let keys = outcomes
            .map(|row| (row.label() as u64) << 32 | u64::from((row.confidence() as f32).to_bits()));
        Self {
            rows: rows.rows(),
            fingerprint: fingerprint(keys),
            mean_confidence: round(spread.map_or(0.0, |spread| spread.mean)),
            sd_confidence: round(spread.and_then(|spread| spread.sd).unwrap_or(0.0)),
        }
    }
}

/// A short text that tells one collection of numbers from another, whatever their order. Saved
/// files hold these, so it must never change.
pub fn fingerprint(values: impl IntoIterator<Item = u64>) -> String {
    let mix = |value: u64| {
        let product = u128::from(value ^ 0x9e37_79b9_7f4a_7c15) * 0xd6e8_feb8_6659_fd93;
        (product >> 64) as u64 ^ product as u64
    };
    format!(
        "{:016x}",
        values.into_iter().map(mix).fold(0, u64::wrapping_add)
    )
}

impl Provenance {
    pub(crate) fn of(held_out: &Input) -> Self {
        Self {
            averaging: held_out.averaging,
            name: Some(held_out.name.clone()),
            model: held_out.model.clone(),
            held_out: Some(Profile::of(&held_out.predictions)),
            prior: None,
        }
    }

    /// Whether these are the very rows that it was fitted on.
    pub(crate) fn is_of(&self, rows: &Predictions) -> bool {
        let is_same = |own: &Profile| {
            own.rows == rows.rows() && own.fingerprint == Profile::of(rows).fingerprint
        };
        self.held_out.as_ref().is_some_and(is_same)
    }

    /// If it was fitted on another model, or another kind of mean: on what, and what this is.
    pub(crate) fn other_model(
        &self,
        averaging: Option<Averaging>,
        model: Option<&str>,
    ) -> Option<[String; 2]> {
        let kind = |mean: Averaging| (mean.runs, mean.passes.is_some());
        if let Some((then, now)) = self
            .averaging
            .zip(averaging)
            .filter(|&(a, b)| kind(a) != kind(b))
        {
            return Some([then.to_string(), now.to_string()]);
        }
        let name = self.name.as_deref().unwrap_or("unnamed");
        (self.model.as_deref()? != model?)
            .then(|| [format!("another model ({name})"), "this one".into()])
    }

    /// If these rows are far more or less confident than those that it was fitted on, says so.
    pub(crate) fn unlike_rows(&self, rows: &Predictions) -> Option<String> {
        let then = self.held_out.as_ref()?;
        let now = Profile::of(rows);
        let variance = then.sd_confidence.max(now.sd_confidence).powi(2);
        let error = (variance / then.rows as f64 + variance / now.rows as f64).sqrt();
        let gap = (now.mean_confidence - then.mean_confidence).abs();
        (then.rows.min(now.rows) >= 30 && gap > LEAST_GAP.max(STANDARD_ERRORS * error)).then(|| {
            let [then, now] = [then.mean_confidence, now.mean_confidence].map(percent);
            format!("scores that were {then} sure on average, and these are {now} sure")
        })
    }
}
