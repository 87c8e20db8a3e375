//! What the user is told while photos load, and while other long work goes on.

use std::ops::ControlFlow;
use std::path::Path;

/// What [`Photos::load_with`](crate::Photos::load_with), and any other long work, tells its observer.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// Something that the user should know, such as files that were left out.
    Warning(&'a str),
    /// How the input was understood, such as which columns of a table were taken.
    Note(&'a str),
    /// Another process is decoding the same photos.
    Waiting,
    /// A long piece of work has moved on. Answering with `Break` stops it, where it can be stopped.
    Working {
        /// Its name, such as "decoding".
        work: &'static str,
        /// How much of it is done.
        done: usize,
        /// How much there is.
        total: usize,
    },
    /// A photo can't be read. Each is told once, after all have been tried.
    Unreadable {
        /// The file.
        path: &'a Path,
        /// What is wrong with it.
        problem: &'a str,
    },
}

pub(super) type Observer<'a> = dyn FnMut(Progress<'_>) -> ControlFlow<()> + 'a;
pub(super) type Warn<'a> = dyn FnMut(String) + 'a;

pub(super) fn warn_through(observer: &mut Observer<'_>) -> impl FnMut(String) {
    |warning| {
        let _ = observer(Progress::Warning(&warning));
    }
}

/// The first few of some names, and how many more there are.
pub(super) fn some_of(names: impl IntoIterator<Item = impl std::fmt::Debug>) -> String {
    const SHOWN: usize = 3;
    let mut names = names.into_iter();
    let shown: Vec<_> = (names.by_ref().take(SHOWN))
        .map(|name| format!("{name:?}"))
        .collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
