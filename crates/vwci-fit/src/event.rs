//! What the user is told on the way.

use std::ops::ControlFlow;

use vwci_data::Progress;
use vwci_metrics::read::Loaded;

use crate::{Error, Result};

/// What a [`Fit`](crate::Fit) or an [`Embed`](crate::Embed) tells its observer. Answering
/// [`Progress`](Event::Progress) or [`Training`](Event::Training) with `Break` stops the work.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// How the input was understood, or what is being done.
    Note(&'a str),
    /// Something that the user should know.
    Warning(&'a str),
    /// A long piece of work has moved on.
    #[non_exhaustive]
    Progress {
        /// Its name.
        work: &'static str,
        /// How much of it is done.
        done: usize,
        /// How much there is.
        total: usize,
    },
    /// Weights are being downloaded, or a network is being trained from scratch.
    Training(vwci_train::Event<'a>),
}

pub(crate) struct Observer<'a>(pub &'a mut (dyn FnMut(Event<'_>) -> ControlFlow<()> + Send));

impl Observer<'_> {
    pub fn note(&mut self, note: &str) {
        let _ = self.0(Event::Note(note));
    }

    pub fn warn(&mut self, warning: &str) {
        let _ = self.0(Event::Warning(warning));
    }

    pub fn progress(&mut self, work: &'static str, done: usize, total: usize) -> Result<()> {
        match self.0(Event::Progress { work, done, total }) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Error::Stopped),
        }
    }

    pub fn listing(&mut self, progress: Progress<'_>) -> ControlFlow<()> {
        match progress {
            Progress::Note(note) => self.note(note),
            Progress::Warning(warning) => self.warn(warning),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// Passes on how a file was read.
    pub fn read<T>(&mut self, loaded: Loaded<T>) -> Loaded<T> {
        [&loaded.reading]
            .into_iter()
            .chain(&loaded.notes)
            .for_each(|note| self.note(note));
        loaded
            .warnings
            .iter()
            .for_each(|warning| self.warn(warning));
        loaded
    }
}
