//! How well scores tell out-of-distribution rows from familiar ones.

use serde::{Deserialize, Serialize};
use vwci_metrics::{OodDetection, OodScore, Predictions, Result, ScoreKind};

/// How well one score finds the unfamiliar rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Detection {
    /// The score's name.
    pub score: String,
    /// AUROC, AUPR and FPR95.
    #[serde(flatten)]
    pub figures: OodDetection,
}

impl Detection {
    /// Measures a score that is meant to be higher for the unfamiliar rows.
    pub fn new(score: &str, familiar: &[f64], unfamiliar: &[f64]) -> Result<Self> {
        let score = score.into();
        let figures = OodDetection::from_scores(familiar, unfamiliar)?;
        Ok(Self { score, figures })
    }
}

/// Measures every score that the predictions can give.
pub(super) fn detect(
    familiar: &Predictions,
    unfamiliar: &Predictions,
    is_calibrated: bool,
) -> Result<Vec<Detection>> {
    let available = |score: &&OodScore| match score {
        OodScore::MaxProbability => true,
        // A calibrator may shift each row's logits as it likes, which leaves the energy meaningless.
        OodScore::Energy => !is_calibrated && familiar.score_kind() == Some(ScoreKind::Logits),
        _ => familiar.has_all_scores(),
    };
    let measure = |score: &OodScore| {
        Detection::new(score.name(), &score.of(familiar)?, &score.of(unfamiliar)?)
    };
    OodScore::all()
        .iter()
        .filter(available)
        .map(measure)
        .collect()
}
