use candle_core::Tensor;

use crate::error::share;
use crate::{DeviceEvaluation, Error, Objective, Result, terms};

/// How one pass's images were mixed with each other.
#[derive(Clone, Debug, PartialEq)]
pub struct Mixture {
    partners: Vec<u32>,
    own_shares: Vec<f32>,
}

impl Mixture {
    /// From each row's partner in the batch, and the share of its image that is its own.
    pub fn new(rows: impl IntoIterator<Item = (usize, f32)>) -> Result<Self> {
        let (partners, own_shares): (Vec<usize>, Vec<f32>) = rows.into_iter().unzip();
        for (&partner, &own_share) in partners.iter().zip(&own_shares) {
            share("a row's own share", own_share.into())?;
            if partner >= partners.len() {
                return Err(Error::Setting {
                    name: "a row's partner",
                    found: partner as f64,
                    expected: "a row of the batch",
                });
            }
        }
        Ok(Self {
            partners: Vec::from_iter(partners.into_iter().map(|partner| partner as u32)),
            own_shares,
        })
    }

    /// Mixes rows × classes values as the images were.
    pub(crate) fn apply(&self, values: &Tensor) -> Result<Tensor> {
        let device = values.device();
        let others = values.index_select(&Tensor::new(&*self.partners, device)?, 0)?;
        let own = Tensor::new(&*self.own_shares, device)?.to_dtype(values.dtype())?;
        Ok(((values - &others)?.broadcast_mul(&own.unsqueeze(1)?)? + others)?)
    }
}

/// How many passes come before the mixed ones.
pub(crate) fn plain_passes(logits: &Tensor, mixtures: &[Mixture]) -> Result<usize> {
    let [passes, rows, _] = terms::checked_shape(logits)?;
    let fits = |mixture: &Mixture| mixture.partners.len() == rows;
    match passes > mixtures.len() && mixtures.iter().all(fits) {
        true => Ok(passes - mixtures.len()),
        false => Err(Error::Mixtures { passes, rows }),
    }
}

/// Another objective on the first passes, and on each of the last the cross-entropy with its mixed
/// labels. All passes weigh the same.
#[derive(Clone, Debug)]
pub struct MixedPasses<O> {
    inner: O,
    mixtures: Vec<Mixture>,
}

impl<O: Objective> MixedPasses<O> {
    /// The objective with a mixture for each of the last passes. At least one pass must be plain.
    pub fn new(inner: O, mixtures: Vec<Mixture>) -> Self {
        Self { inner, mixtures }
    }

    /// The plain passes' logits, and their share of all passes.
    fn plain(&self, logits: &Tensor) -> Result<(Tensor, f64)> {
        let plain = plain_passes(logits, &self.mixtures)?;
        Ok((
            logits.narrow(0, 0, plain)?,
            plain as f64 / logits.dim(0)? as f64,
        ))
    }

    /// The mixed passes' part of the mean over all.
    fn mixed_fit(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let log_p = terms::log_probabilities(logits)?;
        let (passes, rows, _) = log_p.dims3()?;
        let one_hot = terms::one_hot(labels, &log_p)?;
        let mut targets = vec![one_hot.zeros_like()?; passes - self.mixtures.len()];
        for mixture in &self.mixtures {
            targets.push(mixture.apply(&one_hot)?);
        }
        let total = (log_p * Tensor::stack(&targets, 0)?)?.sum_all()?;
        Ok((total / -((passes * rows) as f64))?)
    }
}

impl<O: Objective> Objective for MixedPasses<O> {
    fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let (plain, weight) = self.plain(logits)?;
        Ok(((self.inner.loss(&plain, labels)? * weight)? + self.mixed_fit(logits, labels)?)?)
    }

    fn evaluate_on_device(&self, logits: &Tensor, labels: &Tensor) -> Result<DeviceEvaluation> {
        let (plain, weight) = self.plain(logits)?;
        let inner = self.inner.evaluate_on_device(&plain, labels)?;
        let mixed = DeviceEvaluation::of(logits, |logits| self.mixed_fit(logits, labels))?;
        let by_plain = (inner.gradient * weight)?.pad_with_zeros(0, 0, self.mixtures.len())?;
        Ok(DeviceEvaluation {
            loss: ((inner.loss * weight)? + mixed.loss)?,
            gradient: (by_plain + mixed.gradient)?,
            ..inner
        })
    }
}
