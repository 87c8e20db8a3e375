use candle_core::Tensor;

use crate::error::non_negative;
use crate::mixed_passes::plain_passes;
use crate::{DeviceEvaluation, Evaluation, Mixture, Objective, Result, terms};

/// Another objective, plus a pull of each pass towards their mean `p̄`: `weight × (1/T) Σ_j KL(p̄‖p_j)`.
///
/// No gradient flows through `p̄`. With mixed passes, around the cross-entropy in
/// [`MixedPasses`](crate::MixedPasses), it is the loss that `vwci train` calls `vwci-plus`:
///
/// ```
/// use candle_core::{Device, Tensor};
/// use vwci_loss::{Agreement, CrossEntropy, MixedPasses, Mixture, Objective};
///
/// // In the second of two passes, each of two images is a quarter the other one.
/// let mixtures = vec![Mixture::new([(1, 0.75), (0, 0.75)])?];
/// let fit = MixedPasses::new(CrossEntropy::new(), mixtures.clone());
/// let plus = Agreement::new(fit, 1.0)?.mixed(mixtures);
///
/// let logits = Tensor::randn(0f32, 1., (2, 2, 10), &Device::Cpu)?;
/// let loss = plus.loss(&logits, &Tensor::new(&[3u32, 7], &Device::Cpu)?)?;
/// assert!(loss.to_scalar::<f32>()? > 0.0);
/// # Ok::<(), vwci_loss::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Agreement<O> {
    inner: O,
    weight: f64,
    mixtures: Vec<Mixture>,
}

impl<O: Objective> Agreement<O> {
    /// The objective for a finite `weight` of 0 or more.
    pub fn new(inner: O, weight: f64) -> Result<Self> {
        let weight = non_negative("agreement", weight)?;
        Ok(Self {
            inner,
            weight,
            mixtures: Vec::new(),
        })
    }

    /// Says that the last passes saw images mixed like this, as for [`MixedPasses`](crate::MixedPasses).
    /// `p̄` is then the mean of the others, and a mixed pass is pulled towards the same mix of its rows.
    #[must_use]
    pub fn mixed(self, mixtures: Vec<Mixture>) -> Self {
        Self { mixtures, ..self }
    }

    fn pull(&self, logits: &Tensor) -> Result<Tensor> {
        let plain = plain_passes(logits, &self.mixtures)?;
        let log_p = terms::log_probabilities(logits)?;
        let mean = log_p.detach().narrow(0, 0, plain)?.exp()?.mean(0)?;
        let mut targets = vec![mean.clone(); plain];
        for mixture in &self.mixtures {
            targets.push(mixture.apply(&mean)?);
        }
        let targets = Tensor::stack(&targets, 0)?;
        // So that 0 ln 0 is 0.
        let log_targets = targets.maximum(f32::MIN_POSITIVE)?.log()?;
        let divergence = (targets * (log_targets - log_p)?)?.sum(2)?;
        Ok((divergence.mean_all()? * self.weight)?)
    }
}

impl<O: Objective> Objective for Agreement<O> {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        Ok((self.inner.loss(logits, labels)? + self.pull(logits)?)?)
    }

    fn evaluate(&self, logits: &Tensor, labels: &Tensor) -> Result<Evaluation> {
        let inner = self.inner.evaluate(logits, labels)?;
        let pull = DeviceEvaluation::of(logits, |logits| self.pull(logits))?.read()?;
        Ok(Evaluation {
            loss: inner.loss + pull.loss,
            gradient: (inner.gradient + pull.gradient)?,
            ..inner
        })
    }

    fn evaluate_on_device(&self, logits: &Tensor, labels: &Tensor) -> Result<DeviceEvaluation> {
        let inner = self.inner.evaluate_on_device(logits, labels)?;
        let pull = DeviceEvaluation::of(logits, |logits| self.pull(logits))?;
        Ok(DeviceEvaluation {
            loss: (inner.loss + pull.loss)?,
            gradient: (inner.gradient + pull.gradient)?,
            ..inner
        })
    }
}
