//! A dry run: a few steps of each kind of run, timed, in a folder that is thrown away.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use candle_core::Device;
use serde::{Deserialize, Serialize};

use super::folder::{Sweep, SweepEvent};
use super::grid::Run;
use crate::run::last_data::LastData;
use crate::{Error, Event, Recipe, Result, Training};

/// The first step also allocates, so it isn't timed.
const FEWEST_STEPS: usize = 2;
const LEAST_TIME: Duration = Duration::from_millis(500);

/// How long a sweep would take, which is what `vwci sweep --dry-run --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The unfinished runs.
    pub runs: Vec<RunEstimate>,
    /// How many others there are.
    pub finished: usize,
    /// The time of those that would not fail, one after another.
    pub seconds: f64,
}

/// How long one run would take from its start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunEstimate {
    /// As in [`Run::name`].
    pub name: String,
    /// As in [`Run::label`].
    pub label: String,
    /// Its time, unless it would fail.
    pub seconds: Option<f64>,
    /// Why it would fail.
    pub error: Option<String>,
}

impl Sweep {
    /// Times a few steps of each kind of unfinished run, in this process.
    pub fn estimate(
        &self,
        device: &Device,
        data_dir: Option<&Path>,
        mut observer: impl FnMut(SweepEvent<'_>),
    ) -> Estimate {
        let mut timed: Vec<(Recipe, Result<f64>)> = Vec::new();
        let mut last = LastData::default();
        let estimate = |run: &Run| {
            let kind = run.settings.recipe().costly_settings();
            let known = timed.iter().position(|(other, _)| *other == kind);
            let place = known.unwrap_or_else(|| {
                observer(SweepEvent::Timing(run));
                timed.push((kind, time(run, device, data_dir, &mut last)));
                timed.len() - 1
            });
            let seconds = timed[place].1.as_ref();
            RunEstimate {
                name: run.name.clone(),
                label: run.label.clone(),
                seconds: seconds.ok().copied(),
                error: seconds.err().map(Error::to_string),
            }
        };
        let runs: Vec<_> = self.unfinished().into_iter().map(estimate).collect();
        Estimate {
            finished: self.runs.len() - runs.len(),
            seconds: (runs.iter().filter_map(|run| run.seconds)).fold(0.0, |sum, one| sum + one),
            runs,
        }
    }
}

impl Recipe {
    fn costly_settings(&self) -> Self {
        let mut kind = self.clone();
        kind.seed = None;
        kind.lr = None;
        kind.weight_decay = None;
        kind.beta = None;
        kind.alpha = None;
        kind
    }
}

fn time(run: &Run, device: &Device, data_dir: Option<&Path>, last: &mut LastData) -> Result<f64> {
    let scratch = tempfile::tempdir().map_err(Error::io("write in", &std::env::temp_dir()))?;
    let mut steps = 0;
    let mut start = Instant::now();
    let mut per_step = 0.0;
    let training = Training::new(run.settings.clone(), scratch.path())
        .device(device.clone())
        .data_dir(data_dir.map(Path::to_owned));
    let outcome = training.run_sharing(last, |event| {
        match event {
            Event::Started {
                epochs,
                steps_per_epoch,
                ..
            } => steps = epochs * steps_per_epoch,
            Event::Step { steps_done: 1, .. } => start = Instant::now(),
            Event::Step { steps_done, .. } => {
                per_step = start.elapsed().as_secs_f64() / (steps_done - 1) as f64;
                if steps_done >= FEWEST_STEPS && start.elapsed() >= LEAST_TIME {
                    return ControlFlow::Break(());
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    match outcome {
        Ok(_) | Err(Error::Stopped { .. }) => Ok(per_step * steps as f64),
        Err(error) => Err(error),
    }
}
