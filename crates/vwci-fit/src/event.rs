//! What the user is told on the way.

use std::ops::ControlFlow;

use vwci_data::Progress;
use vwci_metrics::read::Loaded;

use crate::{Error, Result};

/// What a [`Fit`](crate::Fit) or an [`Embed`](crate::Embed) tells its observer. Answering
/// [`Progress`](Event::Progress) or [`Training`](Event::Training) with `Break` stops the work.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A note, a warning, or how far the work has come.
    Progress(Progress<'a>),
    /// A backbone is being downloaded.
    Fetching(vwci_data::fetch::Progress<'a>),
    /// A network is being trained from scratch.
    Training(vwci_train::Event<'a>),
}

pub(crate) struct Observer<'a>(pub &'a mut (dyn FnMut(Event<'_>) -> ControlFlow<()> + Send));

impl Observer<'_> {
    pub fn note(&mut self, note: &str) {
        let _ = self.0(Event::Progress(Progress::Note(note)));
    }

    pub fn warn(&mut self, warning: &str) {
        let _ = self.0(Event::Progress(Progress::Warning(warning)));
    }

    pub fn progress(&mut self, work: &'static str, done: usize, total: usize) -> Result<()> {
        match self.0(Event::Progress(Progress::Working { work, done, total })) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Error::Stopped),
        }
    }

    pub fn listing(&mut self, progress: Progress<'_>) -> ControlFlow<()> {
        let _ = self.0(Event::Progress(progress));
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
