//! Runs work without the GIL, and lets Ctrl-C end it.
//!
//! Each call has a thread pool of its own. A global pool would hang in a process that was forked
//! after using it, as Python's `multiprocessing` does.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::Result;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

thread_local!(static IS_ABANDONED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() });

/// Runs `work`, and raises at once what a signal's handler raises meanwhile. The work then goes on to
/// its next [`stop_if_abandoned`].
pub fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let is_abandoned = Arc::<AtomicBool>::default();
    let pool = pool(is_abandoned.clone())?;
    let (sender, receiver) = mpsc::channel();
    pool.spawn(move || _ = sender.send(guarded(work)));
    py.detach(move || {
        loop {
            if let Ok(result) = receiver.recv_timeout(SIGNAL_INTERVAL) {
                return result;
            }
            Python::attach(|py| py.check_signals())
                .inspect_err(|_| is_abandoned.store(true, Relaxed))?;
        }
    })
}

/// Runs `work` to its end, so that it may borrow from Python. It should be no more than one pass
/// over an array.
pub fn brief<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let pool = pool(Arc::default())?;
    py.detach(|| pool.install(|| guarded(work)))
}

/// Unwinds the work of this thread, without a message, if nobody waits for it any more.
pub fn stop_if_abandoned() {
    if IS_ABANDONED.with(|flag| flag.get().is_some_and(|flag| flag.load(Relaxed))) {
        resume_unwind(Box::new(()));
    }
}

fn pool(is_abandoned: Arc<AtomicBool>) -> PyResult<ThreadPool> {
    let share = move |_| IS_ABANDONED.with(|flag| _ = flag.set(is_abandoned.clone()));
    let pool = ThreadPoolBuilder::new().start_handler(share).build();
    pool.map_err(|error| PyRuntimeError::new_err(format!("cannot start threads: {error}")))
}

/// A panic in rayon's `spawn` would end the interpreter.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> PyResult<T> {
    let fault = |_| {
        PyRuntimeError::new_err("vwci has met a fault of its own, which standard error describes")
    };
    Ok(catch_unwind(AssertUnwindSafe(work)).map_err(fault)??)
}
