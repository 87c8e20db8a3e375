//! The learning rate at each step.

use std::f64::consts::PI;

use super::declarations::Recipe;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    peak: f64,
    epochs: usize,
    steps_per_epoch: usize,
    warmup: f64,
    /// The last share of the steps, in which the rate is held.
    averaged: f64,
    /// The milestones and their factor, or `None` for a cosine.
    drops: Option<(Vec<usize>, f64)>,
}

impl Schedule {
    pub fn new(recipe: &Recipe, steps_per_epoch: usize) -> Result<Self> {
        let milestones = recipe.milestones();
        if !milestones.is_sorted() || milestones.first() == Some(&0) {
            return Err(Error::setting(
                "milestones",
                &milestones,
                "epochs from 1 up, in order",
            ));
        }
        Ok(Self {
            peak: recipe.lr(),
            epochs: recipe.epochs(),
            steps_per_epoch,
            warmup: recipe.warmup(),
            averaged: recipe.average(),
            drops: recipe
                .falls_in_steps()
                .then(|| (milestones, recipe.gamma())),
        })
    }

    /// The first step after which the weights join the average, if there is to be one.
    pub fn first_averaged(&self) -> Option<usize> {
        let steps = self.epochs * self.steps_per_epoch;
        (self.averaged > 0.0).then(|| steps - (self.averaged * steps as f64).ceil() as usize)
    }

    /// The milestones that come only once the run has ended, or the rate is held.
    pub fn late_milestones(&self) -> Vec<usize> {
        let held_from = self.epochs as f64 - self.averaged * self.epochs as f64;
        let late = |&at: &usize| at >= self.epochs || at as f64 > held_from;
        (self
            .drops
            .iter()
            .flat_map(|(milestones, _)| milestones)
            .copied())
        .filter(late)
        .collect()
    }

    /// The rate of `step`, counted from 0. It is never 0, so that no step is wasted.
    pub fn rate(&self, step: usize) -> f64 {
        let steps = self.epochs * self.steps_per_epoch;
        let step = step.min(self.first_averaged().unwrap_or(step));
        let rising = (self.warmup * steps as f64).round() as usize;
        let rise = ((step + 1) as f64 / rising.max(1) as f64).min(1.0);
        let fall = match &self.drops {
            None => {
                let done = step.saturating_sub(rising) as f64 / (steps - rising).max(1) as f64;
                0.5 * (1.0 + (PI * done).cos())
            }
            Some((milestones, gamma)) => {
                let passed = milestones
                    .iter()
                    .filter(|&&at| step / self.steps_per_epoch >= at);
                gamma.powi(passed.count() as i32)
            }
        };
        self.peak * rise * fall
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(text: &str, epochs: usize, steps_per_epoch: usize) -> Schedule {
        let recipe = Recipe::from_toml(&format!("{text}\nepochs = {epochs}")).unwrap();
        Schedule::new(&recipe, steps_per_epoch).unwrap()
    }

    #[track_caller]
    fn check(recipe: &str, epochs: usize, want: &[f64]) {
        let schedule = schedule(recipe, epochs, want.len() / epochs);
        for (step, want) in want.iter().enumerate() {
            let got = schedule.rate(step);
            assert!((got - want).abs() < 1e-12, "step {step}: {got}, not {want}");
        }
    }

    #[test]
    fn cosine_rises_then_falls() {
        // Two steps up, then (1 + cos kπ/3) / 2.
        check("lr = 2\nwarmup = 0.4", 5, &[1.0, 2.0, 2.0, 1.5, 0.5]);
        check(
            "lr = 2\nwarmup = 0.4\naverage = 0.4",
            5,
            &[1.0, 2.0, 2.0, 1.5, 1.5],
        );
        check("lr = 2", 1, &[2.0]);
        check("lr = 2\nwarmup = 0.9", 1, &[2.0]);
    }

    #[test]
    fn step_drops_after_each_milestone() {
        let recipe = "lr = 1\nschedule = 'step'\nmilestones = [1, 2]\ngamma = 0.5";
        check(recipe, 3, &[1.0, 1.0, 0.5, 0.5, 0.25, 0.25]);
    }

    #[test]
    fn milestones_are_late_past_the_end_or_under_averaging() {
        let late = |average: f64| {
            let recipe =
                format!("schedule = 'step'\nmilestones = [1, 2, 3, 4]\naverage = {average}");
            let schedule = schedule(&recipe, 4, 10);
            // Exactly the others have lowered the last step's rate.
            let drops = 4 - schedule.late_milestones().len() as i32;
            assert_eq!(schedule.rate(39), 0.1 * 0.2f64.powi(drops));
            schedule.late_milestones()
        };
        assert_eq!(late(0.0), [4]);
        assert_eq!(late(0.5), [3, 4]);
        assert_eq!(late(0.6), [2, 3, 4]);
    }

    #[test]
    fn default_milestones_scale_with_the_epochs() {
        let (milestones, _) = schedule("schedule = 'step'", 30, 1).drops.unwrap();
        assert_eq!(milestones, [6, 12, 16, 20, 25]);
    }
}
