//! The weighted sum of several models' logits that has the lowest NLL. For one model, that is a temperature.

use rayon::prelude::*;

use crate::matrix::Matrix;

const STEPS: usize = 60;
/// In nats, over all the rows.
const TOLERANCE: f64 = 1e-4;
const TASK_ROWS: usize = 256;

/// Several models' logits for the same labelled rows.
pub(crate) struct Blend<'a> {
    pub logits: &'a [Matrix],
    pub labels: &'a [u32],
    /// So many of the first weights are drawn towards their mean.
    pub peers: usize,
}

/// How firmly, in nats for each squared unit. A few rows then can't favour one peer by chance.
const PULL: f64 = 10.0;

impl<'a> Blend<'a> {
    pub fn alone(logits: &'a Matrix, labels: &'a [u32]) -> Self {
        Self {
            logits: std::slice::from_ref(logits),
            labels,
            peers: 0,
        }
    }

    /// None is negative. It is Newton's method, with each step found one weight at a time.
    pub fn weights(&self) -> Vec<f64> {
        let count = self.logits.len();
        let mut weights = vec![0.0; count];
        let mut here = self.expand(&weights);
        for _ in 0..STEPS {
            let (gradient, hessian) = here[1..].split_at(count);
            let mut step = vec![0.0; count];
            for own in (0..count).cycle().take(200 * count) {
                let row = &hessian[own * count..][..count];
                let slope = gradient[own] + row.iter().zip(&step).map(|(a, b)| a * b).sum::<f64>();
                if row[own] > 0.0 {
                    step[own] = (step[own] - slope / row[own]).max(-weights[own]);
                }
            }
            let halved = (0..20).map(|halvings| {
                let next: Vec<_> = weights
                    .iter()
                    .zip(&step)
                    .map(|(weight, step)| weight + step * 0.5f64.powi(halvings))
                    .collect();
                (self.expand(&next), next)
            });
            let promised = -gradient.iter().zip(&step).map(|(a, b)| a * b).sum::<f64>();
            match halved
                .take_while(|_| promised > TOLERANCE)
                .find(|(there, _)| there[0] < here[0])
            {
                Some(better) => (here, weights) = better,
                None => break,
            }
        }
        weights
    }

    /// The loss, then its gradient, then its Hessian.
    fn expand(&self, weights: &[f64]) -> Vec<f64> {
        let count = weights.len();
        let rows: Vec<_> = (0..self.labels.len()).collect();
        let parts: Vec<_> = rows
            .par_chunks(TASK_ROWS)
            .map(|rows| self.expand_rows(weights, rows))
            .collect();
        let mut sums: Vec<_> = (0..parts[0].len())
            .map(|at| parts.iter().map(|part| part[at]).sum::<f64>())
            .collect();
        let mean = weights[..self.peers].iter().sum::<f64>() / self.peers as f64;
        for own in 0..self.peers {
            sums[0] += PULL / 2.0 * (weights[own] - mean).powi(2);
            sums[1 + own] += PULL * (weights[own] - mean);
            for other in 0..self.peers {
                sums[1 + count + own * count + other] +=
                    PULL * (f64::from(own == other) - 1.0 / self.peers as f64);
            }
        }
        sums
    }

    fn expand_rows(&self, weights: &[f64], rows: &[usize]) -> Vec<f64> {
        let count = weights.len();
        let classes = self.logits[0].width;
        // As in Laplace's rule, so that rows which are all right don't give certainty.
        let smoothing = 1.0 / (self.labels.len() + 2) as f64;
        let mut sums = vec![0.0; 1 + count + count * count];
        for &row in rows {
            // Each class's logits, relative to the label's.
            let relative = |class: usize| {
                let label = self.labels[row] as usize;
                self.logits
                    .iter()
                    .map(move |logits| f64::from(logits.row(row)[class] - logits.row(row)[label]))
            };
            let gaps: Vec<_> = (0..classes).flat_map(relative).collect();
            let blend = |gaps: &[f64]| {
                gaps.iter()
                    .zip(weights)
                    .map(|(gap, weight)| gap * weight)
                    .sum::<f64>()
            };
            let blended: Vec<_> = gaps.chunks(count).map(blend).collect();
            let top = blended.iter().copied().fold(0.0, f64::max);
            let log_sum = top
                + blended
                    .iter()
                    .map(|logit| (logit - top).exp())
                    .sum::<f64>()
                    .ln();
            let mut means = vec![0.0; count];
            let spread = smoothing / classes as f64;
            sums[0] += log_sum - spread * blended.iter().sum::<f64>();
            let (gradient, hessian) = sums[1..].split_at_mut(count);
            for (gaps, logit) in gaps.chunks(count).zip(blended) {
                let chance = (logit - log_sum).exp();
                for (own, row) in hessian.chunks_mut(count).enumerate() {
                    means[own] += chance * gaps[own];
                    gradient[own] += (chance - spread) * gaps[own];
                    row.iter_mut()
                        .zip(gaps)
                        .for_each(|(sum, other)| *sum += chance * gaps[own] * other);
                }
            }
            hessian
                .iter_mut()
                .enumerate()
                .for_each(|(at, sum)| *sum -= means[at / count] * means[at % count]);
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_temperature_is_as_worked_by_hand() {
        // Eight rows with a margin of 2. The smoothing is a tenth, so the share to match is 0.9 × right + 0.05.
        let logits = [Matrix {
            values: [2.0, 0.0].repeat(8),
            width: 2,
        }];
        for (right, odds) in [(6, 0.725 / 0.275), (8, 19.0), (2, 1f64)] {
            let labels: Vec<_> = (0..8).map(|row| u32::from(row >= right)).collect();
            let found = Blend {
                logits: &logits,
                labels: &labels,
                peers: 0,
            }
            .weights()[0];
            assert!(
                (found - odds.ln() / 2.0).abs() < 1e-2,
                "{found} for {right}"
            );
        }
    }

    #[test]
    fn the_gradient_and_hessian_agree_with_finite_differences() {
        let mut random = fastrand::Rng::with_seed(0);
        let logits = [0; 3].map(|_| Matrix::from_fn(5, 4, |_, _| 4.0 * random.f32()));
        let blend = Blend {
            logits: &logits,
            labels: &[0, 3, 1, 1, 2],
            peers: 2,
        };
        let at = [0.3, 0.9, 0.5];
        let here = blend.expand(&at);
        for own in 0..3 {
            let [up, down] = [1e-5, -1e-5].map(|step| {
                let mut moved = at;
                moved[own] += step;
                blend.expand(&moved)
            });
            let wanted = [here[1 + own]]
                .into_iter()
                .chain(here[4 + 3 * own..][..3].to_vec());
            for (part, want) in wanted.enumerate() {
                let got = (up[part] - down[part]) / 2e-5;
                assert!((got - want).abs() < 1e-5, "{got}, not {want}");
            }
        }
    }
}
