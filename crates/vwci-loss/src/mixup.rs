use candle_core::Tensor;

use crate::error::share;
use crate::{DeviceEvaluation, Objective, Result};

/// Mixup (Zhang et al., 2018) around another objective. Each image is λ of itself and 1 − λ of the
/// one before it in the batch, and its loss is the same mix of the losses for their two labels.
///
/// Draw a λ for each step, and give the network the images from [`blend`](Self::blend).
#[derive(Clone, Copy, Debug)]
pub struct Mixup<O> {
    inner: O,
    own_share: f64,
}

impl<O: Objective> Mixup<O> {
    /// The objective for a λ from 0 to 1.
    pub fn new(inner: O, own_share: f64) -> Result<Self> {
        let own_share = share("mixup's share", own_share)?;
        Ok(Self { inner, own_share })
    }

    /// Mixes a batch, whose first dimension is the rows. They must be in a random order.
    pub fn blend(&self, images: &Tensor) -> Result<Tensor> {
        self.mix(images, &images.roll(1, 0)?)
    }

    fn mix(&self, own: &Tensor, other: &Tensor) -> Result<Tensor> {
        Ok(((own * self.own_share)? + (other * (1.0 - self.own_share))?)?)
    }
}

impl<O: Objective> Objective for Mixup<O> {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let own = self.inner.loss(logits, labels)?;
        self.mix(&own, &self.inner.loss(logits, &labels.roll(1, 0)?)?)
    }

    fn evaluate_on_device(&self, logits: &Tensor, labels: &Tensor) -> Result<DeviceEvaluation> {
        let own = self.inner.evaluate_on_device(logits, labels)?;
        let other = self.inner.evaluate_on_device(logits, &labels.roll(1, 0)?)?;
        Ok(DeviceEvaluation {
            loss: self.mix(&own.loss, &other.loss)?,
            gradient: self.mix(&own.gradient, &other.gradient)?,
            ..own
        })
    }
}
