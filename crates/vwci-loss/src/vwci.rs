use candle_core::{DType, Tensor};

use crate::error::non_negative;
use crate::pulled::{Pulled, Weighing};
use crate::{AlphaRule, DeviceEvaluation, Evaluation, Objective, Result, fused, terms};

/// How far one call of [`Vwci::steer`] moves the gain, for each unit of the confidence gap.
const STEERING_RATE: f64 = 3.0;
/// Steering stops here, so that a gap which α can't close doesn't drown the labels.
const MAX_GAIN: f64 = 16.0;

/// The variance-weighted confidence-integrated loss of Seo, Seo and Han (CVPR 2019):
/// `(1/T) Σ_j [ −(1 − α) ln p_jy + α KL(U‖p_j) ]`.
///
/// A row is pulled towards the uniform distribution as far as its passes disagree. It needs at
/// least two passes, and treats α as a constant. This is the authors' form, with
/// [`AlphaRule::Hellinger`] unless you name another. If you can hold rows out, prefer
/// [`GuidedVwci`](crate::GuidedVwci).
#[derive(Clone, Copy, Debug)]
pub struct Vwci {
    rule: AlphaRule,
    gain: f64,
}

impl Default for Vwci {
    fn default() -> Self {
        Self::new(AlphaRule::default())
    }
}

impl Vwci {
    /// The objective with this rule for α.
    pub fn new(rule: AlphaRule) -> Self {
        Self { rule, gain: 1.0 }
    }

    /// What the rule's α is multiplied by, before it is capped at 1. Save it with a checkpoint.
    pub fn gain(&self) -> f64 {
        self.gain
    }

    /// Sets the gain, which is otherwise 1.
    pub fn with_gain(self, gain: f64) -> Result<Self> {
        let gain = non_negative("the gain on alpha", gain)?;
        Ok(Self { gain, ..self })
    }

    /// Raises the gain if the network is overconfident on rows that it isn't trained on, and lowers
    /// it if it is underconfident. Only the rule [`AlphaRule::Steered`] is moved.
    ///
    /// `logits` is `rows × classes`, from one pass with the masks off. Three times the confidence gap,
    /// the mean confidence less the accuracy, is added to the gain, which stays between 0 and 16. Call
    /// this every few dozen steps, with a hundred rows or more. A NaN among the logits changes nothing.
    ///
    /// ```
    /// use candle_core::{Device, Tensor};
    /// use vwci_loss::{AlphaRule, Vwci};
    ///
    /// // Sure of both rows, and right on one.
    /// let logits = Tensor::new(&[[50f32, 0.], [50., 0.]], &Device::Cpu)?;
    /// let mut objective = Vwci::new(AlphaRule::Steered);
    /// objective.steer(&logits, &Tensor::new(&[0u32, 1], &Device::Cpu)?)?;
    /// assert_eq!(objective.gain(), 2.5);
    /// # Ok::<(), vwci_loss::Error>(())
    /// ```
    pub fn steer(&mut self, logits: &Tensor, labels: &Tensor) -> Result<()> {
        let (rows, classes) = logits.dims2()?;
        let labels = terms::checked_labels(labels, rows, classes)?;
        let log_p = terms::log_probabilities(&logits.detach().unsqueeze(0)?)?.squeeze(0)?;
        let confidence = log_p.max(1)?.exp()?.mean_all()?.to_dtype(DType::F64)?;
        let predicted: Vec<u32> = log_p.argmax(1)?.to_vec1()?;
        let right = predicted.iter().zip(&labels).filter(|(a, b)| a == b);
        let gap = confidence.to_scalar::<f64>()? - right.count() as f64 / rows as f64;
        if self.rule == AlphaRule::Steered && gap.is_finite() {
            self.gain = (self.gain + STEERING_RATE * gap).clamp(0.0, MAX_GAIN);
        }
        Ok(())
    }

    /// The objective of one step, with `KL(q‖p_j)` in place of `KL(U‖p_j)`. `targets` holds each row's
    /// `q`, as `rows × classes` probabilities such as [`PastPredictions`](crate::PastPredictions) gives.
    /// No gradient flows through them.
    pub fn towards(self, targets: Tensor) -> impl Objective + 'static {
        self.pulled(Some(targets))
    }

    fn pulled(self, targets: Option<Tensor>) -> Pulled {
        Pulled {
            weighing: Weighing::Scaled(self.rule, self.gain),
            targets,
        }
    }
}

impl Objective for Vwci {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        self.pulled(None).loss(logits, labels)
    }

    fn evaluate_on_device(&self, logits: &Tensor, labels: &Tensor) -> Result<DeviceEvaluation> {
        self.pulled(None).evaluate_on_device(logits, labels)
    }

    fn evaluate(&self, logits: &Tensor, labels: &Tensor) -> Result<Evaluation> {
        let scale = self.gain * self.rule.scale(logits)?;
        let mut alpha_sum = 0.0;
        let mut evaluation = fused::evaluate(logits, labels, |row, weights| {
            let alpha = (scale * self.rule.unscaled(row)).clamp(0.0, 1.0);
            alpha_sum += alpha;
            row.mean_of(1.0 - alpha, alpha, weights)
        })?;
        evaluation.mean_alpha = Some(alpha_sum / labels.elem_count() as f64);
        Ok(evaluation)
    }
}
