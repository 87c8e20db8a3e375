use std::ops::ControlFlow;

use vwci_data::{ImageSet, Progress};

use crate::Epoch;

pub(crate) type Observer<'a> = dyn FnMut(Event<'_>) -> ControlFlow<()> + Send + 'a;

/// What a [`Training`](crate::Training) or a [`Trainer`](crate::trainer::Trainer) tells its observer.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The folder already holds the finished run, so nothing is trained.
    AlreadyFinished,
    /// The first weights are being downloaded.
    Fetching(vwci_data::fetch::Progress<'a>),
    /// Your own images are being listed and decoded. Answering its `Working` with `Break` saves
    /// those that are done, and stops the run.
    Loading(Progress<'a>),
    /// Your own images are split into these sets.
    Loaded {
        /// The rows to train on.
        train: &'a ImageSet,
        /// The rows to calibrate on.
        validation: Option<&'a ImageSet>,
        /// The rows to report on.
        test: &'a ImageSet,
    },
    /// The data and the network are ready.
    Started {
        /// The rows to train on.
        train_rows: usize,
        /// The number of classes.
        classes: usize,
        /// The network's trainable parameters.
        parameters: usize,
        /// The epochs of the whole run.
        epochs: usize,
        /// The steps in each.
        steps_per_epoch: usize,
        /// The steps that a checkpoint restored: 0 for a new run.
        steps_done: usize,
    },
    /// A temperature was to be folded in, but won't be, for this reason. What is known before
    /// training is told before `Started`.
    NotFolding(&'a str),
    /// The rule for α steers by so many rows that are not trained on. With 0, there were too few,
    /// and the rule is `hellinger`'s.
    Steering {
        /// The rows that are not trained on.
        held_out: usize,
    },
    /// The network that the run started from does better on the held-out rows, so it is the one that is saved.
    KeepingStart,
    /// One more step is done.
    Step {
        /// The steps done in the whole run.
        steps_done: usize,
        /// This step's loss. On a GPU, the last that was read, up to 50 steps ago.
        loss: f64,
    },
    /// An epoch is on disk, so no restart repeats it.
    Epoch(&'a Epoch),
}
