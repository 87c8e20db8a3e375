//! Where rows of scores come from. Subsets and calibrated predictions are views, so the caller's
//! scores exist once however many `Predictions` are made from them.

use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::math::{normaliser, softmax, vectorised};

const MAX_TASKS: usize = 64;

/// Scores, row after row, in the precision they came in. They are moved, never copied or widened.
#[derive(Clone, Debug, PartialEq)]
pub enum Scores {
    /// Single precision.
    F32(Vec<f32>),
    /// Double precision.
    F64(Vec<f64>),
}

impl Scores {
    /// The number of values: rows × classes.
    pub fn len(&self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::F64(values) => values.len(),
        }
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl From<Vec<f32>> for Scores {
    fn from(values: Vec<f32>) -> Self {
        Self::F32(values)
    }
}

impl From<Vec<f64>> for Scores {
    fn from(values: Vec<f64>) -> Self {
        Self::F64(values)
    }
}

/// What a row of scores means. The caller says which; nothing is guessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScoreKind {
    /// Inputs to a softmax. Log-probabilities are logits too.
    Logits,
    /// Values from 0 to 1 that sum to 1.
    Probabilities,
}

pub(crate) trait RowSource: Send + Sync {
    /// Writes one row into `out`, whose length is the number of classes.
    fn fill(&self, row: usize, out: &mut [f64]);
}

impl RowSource for Scores {
    fn fill(&self, row: usize, out: &mut [f64]) {
        let range = row * out.len()..(row + 1) * out.len();
        match self {
            Self::F64(values) => out.copy_from_slice(&values[range]),
            Self::F32(values) => vectorised(
                #[inline(always)]
                move || {
                    for (wide, &value) in out.iter_mut().zip(&values[range]) {
                        *wide = f64::from(value);
                    }
                },
            ),
        }
    }
}

struct Subset {
    whole: Arc<dyn RowSource>,
    rows: Vec<usize>,
}

impl RowSource for Subset {
    fn fill(&self, row: usize, out: &mut [f64]) {
        self.whole.fill(self.rows[row], out);
    }
}

pub(super) struct Watched {
    pub inner: Arc<dyn RowSource>,
    pub watch: fn(),
}

impl RowSource for Watched {
    fn fill(&self, row: usize, out: &mut [f64]) {
        if row.is_multiple_of(64) {
            (self.watch)();
        }
        self.inner.fill(row, out);
    }
}

/// Rows of scores with their meaning.
#[derive(Clone)]
pub(crate) struct Table {
    pub source: Arc<dyn RowSource>,
    pub kind: ScoreKind,
    pub classes: usize,
}

impl Table {
    pub fn subset(&self, rows: Vec<usize>) -> Self {
        let whole = self.source.clone();
        Self {
            source: Arc::new(Subset { whole, rows }),
            ..*self
        }
    }

    /// The row as probabilities that sum to 1.
    pub fn probabilities(&self, row: usize, out: &mut [f64]) {
        self.source.fill(row, out);
        match self.kind {
            ScoreKind::Logits => _ = softmax(out),
            ScoreKind::Probabilities => {
                let sum = normaliser(out);
                out.iter_mut()
                    .for_each(|value| *value = (*value / sum).min(1.0));
            }
        }
    }

    /// The row as logits. A probability of 0 gives −∞.
    pub fn logits(&self, row: usize, out: &mut [f64]) {
        self.source.fill(row, out);
        if self.kind == ScoreKind::Probabilities {
            out.iter_mut().for_each(|value| *value = value.ln());
        }
    }

    /// Calls `visit(state, row, scratch space for a row)` for every row, in parallel, and merges
    /// the states in row order. The split depends on the shape alone, so even floating-point sums
    /// do not depend on the number of threads.
    pub fn fold_rows<S: Send>(
        &self,
        rows: usize,
        start: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, usize, &mut [f64]) + Sync,
        merge: impl Fn(&mut S, S),
    ) -> S {
        self.fold_in_tasks(MAX_TASKS, rows, start, visit, merge)
    }

    /// [`Self::fold_rows`] with one state for each thread, for large states that merge exactly.
    pub fn fold_rows_exactly<S: Send>(
        &self,
        rows: usize,
        start: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, usize, &mut [f64]) + Sync,
        merge: impl Fn(&mut S, S),
    ) -> S {
        self.fold_in_tasks(rayon::current_num_threads(), rows, start, visit, merge)
    }

    fn fold_in_tasks<S: Send>(
        &self,
        tasks: usize,
        rows: usize,
        start: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, usize, &mut [f64]) + Sync,
        merge: impl Fn(&mut S, S),
    ) -> S {
        let step = rows.div_ceil(tasks).max(self.least_rows_per_task());
        let run = |task: usize| {
            let mut state = start();
            let mut scratch = vec![0.0; self.classes];
            for row in task * step..rows.min((task + 1) * step) {
                visit(&mut state, row, &mut scratch);
            }
            state
        };
        let states: Vec<S> = (0..rows.div_ceil(step)).into_par_iter().map(run).collect();
        let mut states = states.into_iter();
        let mut merged = states.next().unwrap_or_else(&start);
        states.for_each(|state| merge(&mut merged, state));
        merged
    }

    /// Enough rows to be worth handing to another thread.
    pub fn least_rows_per_task(&self) -> usize {
        (1usize << 14).div_ceil(self.classes)
    }
}
