//! The learning rate at each step.

use std::f64::consts::PI;

use crate::network_settings::unless;
use crate::settings::within;
use crate::{Error, Recipe, Result};

/// The default milestones, as epochs of a 300-epoch run.
const MILESTONES_OF_300: [usize; 5] = [60, 120, 160, 200, 250];

#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    pub peak: f64,
    epochs: usize,
    warmup: f64,
    /// The last share of the steps, in which the rate is held.
    averaged: f64,
    decay: Decay,
}

#[derive(Clone, Debug)]
enum Decay {
    Cosine,
    Step { milestones: Vec<usize>, gamma: f64 },
}

impl Schedule {
    /// Reads the schedule from a recipe, filling in its defaults and removing unused settings.
    pub fn resolve(recipe: &mut Recipe, epochs: usize) -> Result<Self> {
        let peak = *recipe.lr.get_or_insert(0.1);
        if !(peak > 0.0 && peak.is_finite()) {
            return Err(Error::setting("lr", &peak, "a finite number above 0"));
        }
        let name = recipe.schedule.get_or_insert_with(|| "cosine".to_owned());
        name.make_ascii_lowercase();
        let (decay, warmup) = match name.as_str() {
            "cosine" => {
                (recipe.milestones, recipe.gamma) = (None, None);
                (Decay::Cosine, 0.15)
            }
            "step" => (step_decay(recipe, epochs)?, 0.0),
            _ => return Err(Error::setting("schedule", name, "cosine or step")),
        };
        let warmup = within("warmup", *recipe.warmup.get_or_insert(warmup), 0.0..1.0)?;
        Ok(Self {
            peak,
            epochs,
            warmup,
            averaged: within("average", unless(0.0, &mut recipe.average), 0.0..1.0)?,
            decay,
        })
    }

    /// The first step after which the weights join the average, if there is to be one.
    pub fn first_averaged(&self, steps_per_epoch: usize) -> Option<usize> {
        let steps = self.epochs * steps_per_epoch;
        (self.averaged > 0.0).then(|| steps - (self.averaged * steps as f64).ceil() as usize)
    }

    /// The milestones that come only once the run has ended, or the rate is held.
    pub fn late_milestones(&self) -> Vec<usize> {
        let Decay::Step { milestones, .. } = &self.decay else {
            return Vec::new();
        };
        let held_from = self.epochs as f64 - self.averaged * self.epochs as f64;
        let late = |&at: &usize| at >= self.epochs || at as f64 > held_from;
        milestones.iter().copied().filter(late).collect()
    }

    /// The rate of `step`, counted from 0. It is never 0, so that no step is wasted.
    pub fn rate(&self, step: usize, steps_per_epoch: usize) -> f64 {
        let steps = self.epochs * steps_per_epoch;
        let step = step.min(self.first_averaged(steps_per_epoch).unwrap_or(step));
        let rising = (self.warmup * steps as f64).round() as usize;
        let rise = ((step + 1) as f64 / rising.max(1) as f64).min(1.0);
        let fall = match &self.decay {
            Decay::Cosine => {
                let done = step.saturating_sub(rising) as f64 / (steps - rising).max(1) as f64;
                0.5 * (1.0 + (PI * done).cos())
            }
            Decay::Step { milestones, gamma } => {
                let passed = milestones
                    .iter()
                    .filter(|&&at| step / steps_per_epoch >= at);
                gamma.powi(passed.count() as i32)
            }
        };
        self.peak * rise * fall
    }
}

fn step_decay(recipe: &mut Recipe, epochs: usize) -> Result<Decay> {
    let scaled = || {
        MILESTONES_OF_300
            .map(|at| (at * epochs).div_ceil(300))
            .to_vec()
    };
    let milestones = recipe.milestones.get_or_insert_with(scaled).clone();
    if !milestones.is_sorted() || milestones.first() == Some(&0) {
        return Err(Error::setting(
            "milestones",
            &milestones,
            "epochs from 1 up, in order",
        ));
    }
    let gamma = *recipe.gamma.get_or_insert(0.2);
    if !(gamma > 0.0 && gamma <= 1.0) {
        return Err(Error::setting(
            "gamma",
            &gamma,
            "a number above 0 and at most 1",
        ));
    }
    Ok(Decay::Step { milestones, gamma })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(recipe: &str, epochs: usize, want: &[f64]) {
        let schedule = Schedule::resolve(&mut Recipe::from_toml(recipe).unwrap(), epochs).unwrap();
        let steps_per_epoch = want.len() / epochs;
        for (step, want) in want.iter().enumerate() {
            let got = schedule.rate(step, steps_per_epoch);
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
            let schedule = Schedule::resolve(&mut Recipe::from_toml(&recipe).unwrap(), 4).unwrap();
            // Exactly the others have lowered the last step's rate.
            let drops = 4 - schedule.late_milestones().len() as i32;
            assert_eq!(schedule.rate(39, 10), 0.1 * 0.2f64.powi(drops));
            schedule.late_milestones()
        };
        assert_eq!(late(0.0), [4]);
        assert_eq!(late(0.5), [3, 4]);
        assert_eq!(late(0.6), [2, 3, 4]);
    }

    #[test]
    fn default_milestones_scale_with_the_epochs() {
        let mut recipe = Recipe::from_toml("schedule = 'step'").unwrap();
        Schedule::resolve(&mut recipe, 30).unwrap();
        assert_eq!(recipe.milestones.unwrap(), [6, 12, 16, 20, 25]);
    }
}
