use candle_core::{Device, Tensor};

use crate::error::{non_negative, share};
use crate::{Error, Objective, Result, terms};

/// The cross-entropy of images that were each mixed with a partner: `−w ln p_y − (1 − w) ln p_y′`,
/// the loss of `vwci-plus`.
///
/// An image that kept the share λ gives its own label the weight `w = λ^s / (λ^s + (1 − λ)^s)`.
/// A sharpness `s` of 1 is mixup's rule. More lets a slightly mixed image be almost certain.
///
/// ```
/// use candle_core::{Device, Tensor};
/// use vwci_loss::{MixedLabels, Objective};
///
/// // Each of two images is a quarter the other one.
/// let objective = MixedLabels::new([(1, 0.75), (0, 0.75)], 2.0)?;
/// let logits = Tensor::randn(0f32, 1., (1, 2, 10), &Device::Cpu)?;
/// let loss = objective.loss(&logits, &Tensor::new(&[3u32, 7], &Device::Cpu)?)?;
/// assert!(loss.to_scalar::<f32>()? > 0.0);
/// # Ok::<(), vwci_loss::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct MixedLabels {
    partners: Vec<usize>,
    own_weights: Vec<f64>,
}

impl MixedLabels {
    /// The objective for one batch, from each row's partner in it and λ. All passes share them.
    pub fn new(rows: impl IntoIterator<Item = (usize, f32)>, sharpness: f64) -> Result<Self> {
        let sharpness = non_negative("sharpness", sharpness)?;
        let (partners, own_shares): (Vec<usize>, Vec<f32>) = rows.into_iter().unzip();
        if let Some(&partner) = partners.iter().find(|&&row| row >= partners.len()) {
            return Err(Error::Setting {
                name: "a row's partner",
                found: partner as f64,
                expected: "a row of the batch",
            });
        }
        let weight = |own_share: f32| {
            let own = share("a row's own share", own_share.into())?;
            // As odds, since both powers can underflow.
            Ok(1.0 / (1.0 + ((1.0 - own) / own).powf(sharpness)))
        };
        Ok(Self {
            partners,
            own_weights: own_shares.into_iter().map(weight).collect::<Result<_>>()?,
        })
    }
}

impl Objective for MixedLabels {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let log_p = terms::log_probabilities(logits)?;
        let (_, rows, classes) = log_p.dims3()?;
        let found = self.partners.len();
        if found != rows {
            return Err(Error::Partners { found, rows });
        }
        let labels = terms::checked_labels(labels, rows, classes)?;
        let mut targets = vec![0.0; rows * classes];
        for (row, target) in targets.chunks_exact_mut(classes).enumerate() {
            target[labels[row] as usize] += self.own_weights[row];
            target[labels[self.partners[row]] as usize] += 1.0 - self.own_weights[row];
        }
        let targets = Tensor::from_vec(targets, (rows, classes), &Device::Cpu)?;
        let targets = targets.to_dtype(log_p.dtype())?.to_device(log_p.device())?;
        Ok(log_p.broadcast_mul(&targets)?.sum(2)?.mean_all()?.neg()?)
    }
}
