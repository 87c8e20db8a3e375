//! How far a network's passes disagree about one image.

use candle_core::{DType, Device, Tensor};
use serde::Deserialize;
use vwci_models::{Draw, Network};

use crate::folder::RunFolder;
use crate::{Error, Result};

const MAX_PASSES: usize = 1000;
/// Passes are made this many at a time, which bounds their memory. The masks depend on it.
const PASSES_AT_ONCE: usize = 8;

/// Statistics of the uncalibrated probabilities `p_j` of `T` passes with the masks on. Each head,
/// and each network of an ensemble, makes passes of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct MonteCarlo {
    /// Each class's mean, `p̄ = (1/T) Σ_j p_j`.
    pub mean: Vec<f64>,
    /// Each class's variance, `(1/T) Σ_j (p_j − p̄)²`.
    pub variance: Vec<f64>,
    /// The VWCI loss's weight, by the run's rule: 0 if the passes agree, and at most 1.
    pub alpha: f64,
    /// The entropy of the mean, in nats.
    pub entropy: f64,
    /// That entropy less the passes' mean entropy: the part that comes from their disagreement.
    pub mutual_information: f64,
    /// Each pass's probabilities.
    pub passes: Vec<Vec<f64>>,
}

impl MonteCarlo {
    /// The classes × classes covariance, `(1/T) Σ_j p_j p_jᵀ − p̄ p̄ᵀ`, row after row.
    pub fn covariance(&self) -> Vec<f64> {
        let classes = self.mean.len();
        let mut sums = vec![0.0; classes * classes];
        for pass in &self.passes {
            let gaps: Vec<_> = pass
                .iter()
                .zip(&self.mean)
                .map(|(p, mean)| p - mean)
                .collect();
            for (row, gap) in sums.chunks_mut(classes).zip(&gaps) {
                let weight = gap / self.passes.len() as f64;
                row.iter_mut()
                    .zip(&gaps)
                    .for_each(|(sum, other)| *sum += weight * other);
            }
        }
        sums
    }

    /// One for each row of passes × rows × classes logits.
    fn of(logits: &Tensor, rule: Disagreement) -> Result<Vec<Self>> {
        let logits = logits.to_device(&Device::Cpu)?.to_dtype(DType::F64)?;
        let log_sums = logits.log_sum_exp(2)?.unsqueeze(2)?;
        let rows = logits.broadcast_sub(&log_sums)?.exp()?.transpose(0, 1)?;
        let rows = rows.to_vec3()?.into_iter();
        Ok(rows.map(|passes| Self::of_row(passes, rule)).collect())
    }

    fn of_row(passes: Vec<Vec<f64>>, rule: Disagreement) -> Self {
        let over_passes = |term: &dyn Fn(&[f64]) -> f64| {
            passes.iter().map(|pass| term(pass)).sum::<f64>() / passes.len() as f64
        };
        let classes = 0..passes[0].len();
        let mean: Vec<_> = classes
            .clone()
            .map(|class| over_passes(&|pass| pass[class]))
            .collect();
        let variance = |class: usize| over_passes(&|pass| (pass[class] - mean[class]).powi(2));
        let squared_distance = |pass: &[f64]| {
            let gaps = pass
                .iter()
                .zip(&mean)
                .map(|(p, mean)| p.sqrt() - mean.sqrt());
            gaps.map(|gap| gap * gap).sum::<f64>() / 2.0
        };
        Self {
            variance: classes.map(variance).collect(),
            entropy: entropy(&mean),
            mutual_information: (entropy(&mean) - over_passes(&entropy)).max(0.0),
            alpha: rule.alpha(over_passes(&squared_distance), passes.len()),
            mean,
            passes,
        }
    }
}

fn entropy(probabilities: &[f64]) -> f64 {
    probabilities
        .iter()
        .filter(|&&p| p > 0.0)
        .map(|p| -p * p.ln())
        .sum()
}

/// The scale on which a run reports α: that of the rule that its recipe names.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Disagreement {
    #[default]
    Normalized,
    Raw,
    Hellinger,
    Steered,
    Guided,
    Flat,
}

impl Disagreement {
    pub fn of(run: &RunFolder) -> Result<Self> {
        #[derive(Deserialize)]
        struct Keys {
            #[serde(default)]
            alpha: Disagreement,
        }
        Ok(run.settings::<Keys>("masks")?.alpha)
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// `variance` is the passes' mean squared Hellinger distance from their mean.
    fn alpha(self, variance: f64, passes: usize) -> f64 {
        match self {
            Self::Raw => variance,
            Self::Normalized => (variance / (1.0 - (passes as f64).powf(-0.5))).min(1.0),
            Self::Hellinger | Self::Steered | Self::Guided | Self::Flat => variance.sqrt(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Sampler {
    passes: usize,
    seed: u64,
    rule: Disagreement,
}

impl Sampler {
    pub fn new(run: &RunFolder, networks: &[Network], passes: usize, seed: u64) -> Result<Self> {
        if !(2..=MAX_PASSES).contains(&passes) {
            let expected = format_args!("2 to {MAX_PASSES}");
            return Err(Error::setting("passes", &passes, expected));
        }
        if !networks.iter().any(Network::is_stochastic) {
            let expected = "none, since this network has no masks and its passes can't differ";
            return Err(Error::setting("passes", &passes, expected));
        }
        let rule = Disagreement::of(run)?;
        Ok(Self { passes, seed, rule })
    }

    /// Takes each network's input, and a number that tells this batch's masks from the next one's.
    pub fn run(
        self,
        networks: &[Network],
        inputs: &[Tensor],
        batch: usize,
    ) -> Result<Vec<MonteCarlo>> {
        let mut groups = Vec::new();
        for (member, (network, input)) in networks.iter().zip(inputs).enumerate() {
            for done in (0..self.passes).step_by(PASSES_AT_ONCE) {
                let draw = Draw {
                    seed: self.seed,
                    step: ((batch * inputs.len() + member) * MAX_PASSES + done) as u64,
                    passes: PASSES_AT_ONCE.min(self.passes - done),
                };
                groups.push(network.sample(input, draw)?);
            }
        }
        MonteCarlo::of(&Tensor::cat(&groups, 0)?, self.rule)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_statistics_are_as_worked_by_hand() {
        let third = [1f64 / 3.0; 3];
        let passes = Tensor::new(
            &[[third, [0.5, 0.5, 0.0]], [third, [0.1, 0.3, 0.6]]],
            &Device::Cpu,
        )
        .unwrap();
        let found =
            MonteCarlo::of(&(passes.log().unwrap() + 3.0).unwrap(), Disagreement::Raw).unwrap();
        let check = |got: &[f64], want: &[f64]| {
            assert_eq!(got.len(), want.len());
            assert!(
                got.iter()
                    .zip(want)
                    .all(|(got, want)| (got - want).abs() < 1e-5),
                "{got:?}, not {want:?}"
            );
        };
        let figures = |row: &MonteCarlo| [row.alpha, row.entropy, row.mutual_information];
        check(&figures(&found[0]), &[0.0, 3f64.ln(), 0.0]);
        // The passes lie (0.2, 0.1, −0.3) to either side of their mean, and have entropies of
        // 0.693147 and 0.897946.
        check(&found[1].mean, &[0.3, 0.4, 0.3]);
        check(&found[1].variance, &[0.04, 0.01, 0.09]);
        check(
            &found[1].covariance(),
            &[0.04, 0.02, -0.06, 0.02, 0.01, -0.03, -0.06, -0.03, 0.09],
        );
        let overlap: f64 = [0.15, 0.2, 0.03, 0.12, 0.18].map(f64::sqrt).iter().sum();
        check(
            &figures(&found[1]),
            &[1.0 - overlap / 2.0, 1.088_900, 0.293_353],
        );
    }
}
