//! The figures of a sweep: one row for each run, and the mean ± sd over seeds.

use std::path::Path;

use serde::{Deserialize, Serialize};
use vwci_metrics::{MeanSd, Summary};

/// The figures of a sweep, which are what `vwci sweep --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// The rows of `runs.csv`.
    pub runs: Vec<RunResult>,
    /// The rows of `summary.csv`.
    pub summary: Vec<GroupResult>,
    /// The ids of the job arrays that were just found in Slurm's queue, joined by commas.
    pub job: Option<String>,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It has its figures.
    Finished,
    /// It is not started, under way or stopped.
    Pending,
    /// Its log ends in an error, or its folder can't be read.
    Failed,
}

/// Takes each figure's field, those of its validation value and its sd, and how to read it.
macro_rules! results {
    ($($test:ident, $validation:ident, $sd:ident: $of:expr;)*) => {
        /// One run. Only a finished one has figures.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct RunResult {
            /// What sets it apart from the others, but for its seed.
            pub label: String,
            /// Its seed.
            pub seed: u64,
            /// How far it has come.
            pub state: State,
            $(/// On the test rows.
            pub $test: Option<f64>,)*
            $(/// On the validation rows, if any were held out.
            pub $validation: Option<f64>,)*
            /// The time in the training loop.
            pub seconds: Option<f64>,
            /// Its run folder.
            pub run: String,
            /// Why it failed.
            pub error: Option<String>,
        }

        /// The runs that differ only in their seed.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct GroupResult {
            /// What sets them apart from the others.
            pub label: String,
            /// How many are finished.
            pub finished: usize,
            /// How many there are.
            pub planned: usize,
            $(/// The mean on the test rows, if every finished run has the figure.
            pub $test: Option<f64>,
            /// Its sample standard deviation.
            pub $sd: Option<f64>,)*
        }

        impl RunResult {
            /// A run in `folder` that has no figures yet.
            pub fn pending(label: &str, seed: u64, folder: &Path) -> Self {
                let label = label.to_owned();
                let run = folder.to_string_lossy().into_owned();
                let state = State::Pending;
                Self { label, seed, state, $($test: None, $validation: None,)* seconds: None, run, error: None }
            }

            /// The same run with its figures.
            #[must_use]
            pub fn finished(self, test: &Summary, validation: Option<&Summary>, seconds: f64) -> Self {
                let state = State::Finished;
                let seconds = Some(seconds);
                Self { state, $($test: Some(test).and_then($of), $validation: validation.and_then($of),)* seconds, ..self }
            }
        }

        impl GroupResult {
            fn of(runs: &[&RunResult]) -> Self {
                let finished: Vec<_> = runs.iter().filter(|run| run.state == State::Finished).collect();
                $(let $test = MeanSd::of(finished.iter().map(|run| run.$test));)*
                let label = runs[0].label.clone();
                let finished = finished.len();
                let planned = runs.len();
                Self { label, finished, planned, $($test: $test.map(|of| of.mean), $sd: $test.and_then(|of| of.sd),)* }
            }
        }
    };
}

results! {
    accuracy, val_accuracy, accuracy_sd: |of| Some(of.accuracy);
    ece, val_ece, ece_sd: |of| Some(of.ece);
    mce, val_mce, mce_sd: |of| Some(of.mce);
    nll, val_nll, nll_sd: |of| of.nll;
    brier, val_brier, brier_sd: |of| of.brier;
}

impl RunResult {
    /// The same run, failed for this reason.
    #[must_use]
    pub fn failed(self, error: String) -> Self {
        Self {
            state: State::Failed,
            error: Some(error),
            ..self
        }
    }
}

impl Results {
    /// Summarises together the runs that come with equal keys.
    pub fn gather<K: PartialEq>(runs: impl IntoIterator<Item = (K, RunResult)>) -> Self {
        let (keys, runs): (Vec<K>, Vec<RunResult>) = runs.into_iter().unzip();
        let mut groups: Vec<(&K, Vec<&RunResult>)> = Vec::new();
        for (key, run) in keys.iter().zip(&runs) {
            match groups.iter_mut().rfind(|(other, _)| *other == key) {
                Some((_, group)) => group.push(run),
                None => groups.push((key, vec![run])),
            }
        }
        let summary: Vec<_> = groups
            .iter()
            .map(|(_, group)| GroupResult::of(group))
            .collect();
        let job = None;
        Self { runs, summary, job }
    }
}
