use std::fmt::{self, Display};
use std::str::FromStr;

use candle_core::Tensor;

use crate::fused::{self, Row};
use crate::{Error, Result, terms};

/// How the disagreement between a row's passes becomes its weight α.
///
/// All rules start from the Bhattacharyya coefficient between each pass and their mean `p̄`, and
/// give 0 when the passes agree. The first two are variances, and fade to almost nothing once a
/// network has memorised its rows. Prefer [`GuidedVwci`](crate::GuidedVwci) if you can hold rows
/// out, and otherwise [`Hellinger`](Self::Hellinger).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AlphaRule {
    /// The raw α over its upper bound, so that it spans 0 to 1 for any number of passes.
    Normalized,
    /// `1 − (1/T) Σ_j Σ_c √(p_jc p̄_c)`, which is at most `1 − 1/√T`.
    Raw,
    /// The square root of the raw α: the passes' root-mean-square Hellinger distance from their mean.
    #[default]
    Hellinger,
    /// The Hellinger rule times a gain, which starts at 1 and is moved by [`Vwci::steer`](crate::Vwci::steer).
    Steered,
}

impl AlphaRule {
    /// Every rule.
    pub const ALL: &[Self] = &[Self::Steered, Self::Hellinger, Self::Normalized, Self::Raw];

    /// Each row's α, from `passes × rows × classes` logits. No gradient flows through it.
    ///
    /// ```
    /// use candle_core::{Device, Tensor};
    /// use vwci_loss::AlphaRule;
    ///
    /// // Two passes, each sure of another class.
    /// let logits = Tensor::new(&[[[50f32, 0.]], [[0., 50.]]], &Device::Cpu)?;
    /// let alpha = AlphaRule::Normalized.alpha(&logits)?.to_vec1::<f32>()?;
    /// assert!((alpha[0] - 1.0).abs() < 1e-6);
    /// # Ok::<(), vwci_loss::Error>(())
    /// ```
    pub fn alpha(self, logits: &Tensor) -> Result<Tensor> {
        let scale = self.scale(logits)?;
        let p = terms::log_probabilities(&logits.detach())?.exp()?;
        let mean = p.mean_keepdim(0)?;
        if self.takes_root() {
            let squares = p.sqrt()?.broadcast_sub(&mean.sqrt()?)?.sqr()?;
            return Ok((squares.sum(2)?.mean(0)? / 2.0)?.sqrt()?);
        }
        let agreement = p.broadcast_mul(&mean)?.sqrt()?.sum(2)?.mean(0)?;
        Ok(agreement.affine(-scale, scale)?.clamp(0.0, 1.0)?)
    }

    /// One row's α, before it is scaled.
    pub(crate) fn unscaled(self, row: &Row) -> f64 {
        if self.takes_root() {
            hellinger(row)
        } else {
            raw_alpha(row)
        }
    }

    /// These rules take the raw α as `(1/2T) Σ_j Σ_c (√p_jc − √p̄_c)²`. As a difference from 1 it has
    /// a rounding error of 1e-7, whose root is 3e-4.
    fn takes_root(self) -> bool {
        matches!(self, Self::Hellinger | Self::Steered)
    }

    /// What the rule multiplies by.
    pub(crate) fn scale(self, logits: &Tensor) -> Result<f64> {
        match (self, terms::checked_shape(logits)?) {
            (_, [1, ..]) => Err(Error::OnePass),
            (Self::Normalized, [passes, ..]) => Ok(1.0 / (1.0 - (passes as f64).powf(-0.5))),
            _ => Ok(1.0),
        }
    }
}

fn hellinger(row: &Row) -> f64 {
    let passes = row.probabilities.chunks_exact(row.classes);
    let mut roots = vec![0f32; row.classes];
    for pass in passes.clone() {
        roots.iter_mut().zip(pass).for_each(|(sum, p)| *sum += p);
    }
    for root in &mut roots {
        *root = (*root / row.passes() as f32).sqrt();
    }
    let mut squares = vec![0f32; row.classes];
    for pass in passes {
        for ((square, root), p) in squares.iter_mut().zip(&roots).zip(pass) {
            *square += (p.sqrt() - root).powi(2);
        }
    }
    (f64::from(fused::sum(&squares)) / (2 * row.passes()) as f64).sqrt()
}

/// The raw α of one row, as `1 − T^(−3/2) Σ_c (Σ_j √p_jc) √(Σ_j p_jc)`.
fn raw_alpha(row: &Row) -> f64 {
    let mut sums = vec![0f32; row.classes];
    let mut roots = vec![0f32; row.classes];
    for pass in row.probabilities.chunks_exact(row.classes) {
        for ((sum, root), p) in sums.iter_mut().zip(&mut roots).zip(pass) {
            *sum += p;
            *root += p.sqrt();
        }
    }
    for (root, sum) in roots.iter_mut().zip(&sums) {
        *root *= sum.sqrt();
    }
    let passes = row.passes() as f64;
    1.0 - f64::from(fused::sum(&roots)) / (passes * passes.sqrt())
}

impl Display for AlphaRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Normalized => "normalized",
            Self::Raw => "raw",
            Self::Hellinger => "hellinger",
            Self::Steered => "steered",
        })
    }
}

impl FromStr for AlphaRule {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let spelt = name.to_ascii_lowercase().replace("ised", "ized");
        let known = Self::ALL.iter().find(|rule| rule.to_string() == spelt);
        (known.copied()).ok_or_else(|| Error::UnknownAlphaRule(name.to_owned()))
    }
}
