//! Which labels are probably wrong.
//!
//! A share of the labels is taken to be drawn at random, and the others to follow the model's probabilities
//! at some temperature. Both are fitted by their likelihood, and Bayes' rule then judges each label. So the
//! mistakes of a model that is merely unsure, or overconfident, cast no doubt on the labels.

use rayon::prelude::*;

use crate::Predictions;

/// The most rows and scores that the share and the temperature are fitted on.
const MOST_ROWS: usize = 4096;
const MOST_SCORES: usize = 1 << 19;
/// The temperatures are powers of this, from about a quarter to six.
const TEMPERATURE_STEP: f64 = 1.2;
const POWERS: std::ops::RangeInclusive<i32> = -8..=10;
const ROUNDS: usize = 30;
/// Beyond this, the labels would say too little to be judged by.
const MOST_NOISE: f64 = 0.5;

struct Noise {
    temperature: f64,
    share: f64,
    log_likelihood: f64,
}

impl Predictions {
    /// For each row, the chance that its label is wrong. It is 0 where the model agrees with the label.
    pub fn label_doubts(&self) -> Vec<f64> {
        let classes = self.classes() as f64;
        let most = (MOST_SCORES / self.classes()).clamp(256, MOST_ROWS);
        let sample: Vec<usize> = (0..self.rows())
            .step_by(self.rows().div_ceil(most))
            .collect();
        let fit = |power: i32| {
            let temperature = TEMPERATURE_STEP.powi(power);
            let chances = sample.iter().map(|&row| self.tempered(row, temperature));
            Noise::fit(temperature, &chances.collect::<Vec<_>>(), classes)
        };
        let fits: Vec<Noise> = POWERS.into_par_iter().map(fit).collect();
        let likeliest = |a: &&Noise, b: &&Noise| a.log_likelihood.total_cmp(&b.log_likelihood);
        let Some(noise) = fits.iter().max_by(likeliest) else {
            return Vec::new();
        };
        let doubt = |row: usize| {
            if self.outcomes()[row].is_correct() {
                return 0.0;
            }
            let chance = self.tempered(row, noise.temperature);
            (1.0 - chance) * drawn_at_random(noise.share, chance, classes)
        };
        (0..self.rows()).into_par_iter().map(doubt).collect()
    }

    /// The probability of a row's label at a temperature. Classes without a score share what is left evenly.
    fn tempered(&self, row: usize, temperature: f64) -> f64 {
        let outcome = self.outcomes()[row];
        let weight =
            |probability: f64| (probability / outcome.confidence).powf(temperature.recip());
        if let Ok(probabilities) = self.probabilities(row) {
            let sum: f64 = probabilities.iter().copied().map(weight).sum();
            return weight(probabilities[outcome.label()]) / sum;
        }
        let others = (self.classes().max(2) - 1) as f64;
        let each = weight((1.0 - outcome.confidence) / others).min(1.0);
        let own = if outcome.is_correct() { 1.0 } else { each };
        own / (1.0 + others * each)
    }
}

impl Noise {
    /// By expectation and maximisation, from the `chances` that the model gives the labels.
    fn fit(temperature: f64, chances: &[f64], classes: f64) -> Self {
        let mut share = 0.02;
        for _ in 0..ROUNDS {
            let drawn = chances
                .iter()
                .map(|&chance| drawn_at_random(share, chance, classes));
            share = (drawn.sum::<f64>() / chances.len() as f64).clamp(1e-9, MOST_NOISE);
        }
        let likelihood = |chance: &f64| share / classes + (1.0 - share) * chance;
        Self {
            temperature,
            share,
            log_likelihood: chances.iter().map(likelihood).map(f64::ln).sum(),
        }
    }
}

/// The probability that a label of this `chance` is one of the `share` that were drawn at random.
fn drawn_at_random(share: f64, chance: f64, classes: f64) -> f64 {
    let drawn = share / classes;
    drawn / (drawn + (1.0 - share) * chance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flipped_labels_are_doubted_and_honest_mistakes_are_not() {
        // Of five classes, the first has 99.6% in a thousand rows, and 60% in a thousand more.
        let sure = [0.996, 0.001, 0.001, 0.001, 0.001].repeat(1000);
        let unsure = [0.6, 0.1, 0.1, 0.1, 0.1].repeat(1000);
        let honest = [0, 0, 0, 0, 0, 0, 1, 2, 3, 4].repeat(100);
        let labels = [vec![3; 50], vec![0; 950], honest].concat();
        let rows = Predictions::from_probabilities([sure, unsure].concat(), 5, &labels).unwrap();
        let doubts = rows.label_doubts();
        assert!(doubts[..50].iter().all(|&doubt| doubt > 0.8));
        assert!(doubts[50..].iter().all(|&doubt| doubt < 0.2));
    }
}
