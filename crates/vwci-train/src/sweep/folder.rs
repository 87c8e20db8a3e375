//! The sweep's folder: a recipe, a log and a run folder for each run.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use vwci_eval::sweep::{Results, RunResult, State};
use vwci_run::folder::write_atomically;
use vwci_run::{Error as RunError, RunFolder};

use super::grid::{self, Run};
use crate::{Error, Recipe, Result};

/// These head a stored recipe, so that no other grid takes its run for one by an earlier release's defaults.
const NEW_DEFAULTS: &str = "# Made when guided was the default rule.\n";
const ALPHA_WAS_GIVEN: &str = "# The grid gave alpha.\n";

/// The files in which `vwci sweep` saves the figures of each run, and their summary.
pub const TABLES: [&str; 2] = ["runs.csv", "summary.csv"];

/// The runs of a grid, and the folder that they are trained in.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub(super) runs: Vec<Run>,
    pub(super) folder: PathBuf,
}

/// What a [`Sweep`] tells its observer.
#[derive(Clone, Copy, Debug)]
pub enum SweepEvent<'a> {
    /// A few steps of this run are about to be timed.
    Timing(&'a Run),
    /// A run's process is about to start.
    Starting {
        /// The run.
        run: &'a Run,
        /// Its place among the unfinished runs, from 1.
        number: usize,
        /// Where its progress goes.
        log: &'a Path,
    },
    /// A run's process has ended by itself.
    Ended(&'a Run, &'a RunResult),
    /// The runs under way have been asked to save and stop.
    Stopping,
    /// Slurm could not be asked about the queue, and will be asked again.
    Retrying(&'a Error),
}

impl Sweep {
    /// Reads a grid and checks every run. It writes nothing.
    ///
    /// No default depends on this machine's device, since the runs may be trained on another.
    pub fn open(grid: impl AsRef<Path>, folder: impl Into<PathBuf>) -> Result<Self> {
        let mut sweep = Self {
            runs: grid::read(grid.as_ref())?,
            folder: folder.into(),
        };
        sweep.adopt_earlier_runs();
        Ok(sweep)
    }

    /// A run's name follows from its settings, and earlier releases had other defaults. What one of them
    /// began here keeps its settings and its name.
    fn adopt_earlier_runs(&mut self) {
        let names: HashSet<String> = self.runs.iter().map(|run| run.name.clone()).collect();
        for place in 0..self.runs.len() {
            let run = &self.runs[place];
            let with_rule = |alpha| {
                let settings = run.settings.with_former_defaults(Some(alpha));
                Run {
                    name: grid::folder_name(settings.recipe()),
                    label: run.label.clone(),
                    settings,
                    is_adopted: true,
                }
            };
            let was_default = |earlier: &Run| {
                let Ok(text) = fs::read_to_string(self.recipe(earlier)) else {
                    return false;
                };
                let is_other_rule =
                    text.starts_with(ALPHA_WAS_GIVEN) && run.settings.given.alpha.is_none();
                !names.contains(&earlier.name) && !text.starts_with(NEW_DEFAULTS) && !is_other_rule
            };
            let former_rule = if run.settings.given.init.is_some() {
                "hellinger"
            } else {
                "steered"
            };
            if let Some(earlier) = [former_rule, "normalized"]
                .map(with_rule)
                .into_iter()
                .find(was_default)
            {
                self.runs[place] = earlier;
            }
        }
    }

    /// Every run. Combinations that come to the same settings are one run.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// The runs that are not started, under way, stopped or failed.
    pub fn unfinished(&self) -> Vec<&Run> {
        let is_unfinished = |run: &&Run| self.result(run).state != State::Finished;
        self.runs.iter().filter(is_unfinished).collect()
    }

    /// The figures so far.
    pub fn results(&self) -> Results {
        Results::gather(self.runs.iter().map(|run| {
            let mut kind = run.settings.recipe().clone();
            kind.seed = None;
            (kind, self.result(run))
        }))
    }

    pub(super) fn result(&self, run: &Run) -> RunResult {
        let path = self.run_folder(run);
        let recipe = run.settings.recipe();
        let pending = RunResult::pending(&run.label, recipe.seed.unwrap_or_default(), &path);
        match RunFolder::open(&path) {
            Ok(found)
                if Recipe::stored(found.manifest(), &path)
                    .is_ok_and(|stored| stored == *recipe) =>
            {
                let metrics = found.metrics();
                pending.finished(&metrics.test, metrics.validation.as_ref(), metrics.seconds)
            }
            Ok(_) => pending.failed(format!("{} holds another run", path.display())),
            Err(error @ (RunError::Damaged { .. } | RunError::NewerFormat { .. })) => {
                pending.failed(error.to_string())
            }
            Err(_) => match last_error(&self.log(run)) {
                Some(error) => pending.failed(error),
                None => pending,
            },
        }
    }

    /// Writes the recipes of the unfinished runs, and returns those runs.
    pub(super) fn prepare(&self) -> Result<Vec<&Run>> {
        // Without its recipes, the folder is no sweep's yet, and its tables are someone else's.
        if !self.folder.join("recipes").is_dir()
            && let Some(path) = TABLES
                .iter()
                .map(|name| self.folder.join(name))
                .find(|path| path.exists())
        {
            return Err(RunError::Occupied { path }.into());
        }
        for folder in ["logs", "recipes"].map(|name| self.folder.join(name)) {
            fs::create_dir_all(&folder).map_err(Error::io("create the folder", &folder))?;
        }
        let unfinished = self.unfinished();
        for run in &unfinished {
            let path = self.recipe(run);
            let recipe = run.settings.recipe().clone().spelt_out();
            let text = toml::to_string(&recipe).map_err(RunError::unwritable(&path))?;
            let head = match (run.is_adopted, &run.settings.given.alpha) {
                (false, _) => NEW_DEFAULTS,
                (true, Some(_)) => ALPHA_WAS_GIVEN,
                (true, None) => "",
            };
            write_atomically(&path, format!("{head}{text}"))?;
        }
        Ok(unfinished)
    }

    pub(super) fn run_folder(&self, run: &Run) -> PathBuf {
        self.folder.join("runs").join(&run.name)
    }

    pub(super) fn recipe(&self, run: &Run) -> PathBuf {
        self.folder.join(format!("recipes/{}.toml", run.name))
    }

    pub(super) fn log(&self, run: &Run) -> PathBuf {
        self.folder.join(format!("logs/{}.log", run.name))
    }
}

fn last_error(log: &Path) -> Option<String> {
    let bytes = fs::read(log).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    Some(text.lines().last()?.strip_prefix("error: ")?.to_owned())
}
