//! Keeps a large or damaged file from ending the process.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use crate::{Origin, Result, memory_capacity};

/// The most values that one array or table may hold.
const MAX_VALUES: u64 = 1 << 32;

/// Asked for with every row of a table.
static CAPACITY: LazyLock<Option<u64>> = LazyLock::new(memory_capacity);

/// Refuses `values` that would take `bytes` once unpacked. A quarter of the memory stays free for
/// the program and for the work on them.
pub(crate) fn check_size(origin: &Origin, values: u64, bytes: u64) -> Result<()> {
    let room = CAPACITY.map_or(u64::MAX, |capacity| capacity / 4 * 3);
    let [needed, free] = [bytes, room].map(|bytes| bytes / 1_000_000);
    Err(origin.error(match () {
        _ if values > MAX_VALUES => format!("it holds {values} values, and the limit is {MAX_VALUES}"),
        _ if bytes > room => format!("its {values} values need {needed} MB of memory, and there is room for {free} MB; save fewer rows or columns"),
        _ => return Ok(()),
    }))
}

thread_local!(static IS_CAUGHT: Cell<bool> = const { Cell::new(false) });

/// Whether a panic on this thread would now become an [`Error`](crate::Error). The `parquet` crate
/// panics on some damaged files, and a program's panic hook can ask this to keep those quiet.
pub fn is_panic_caught() -> bool {
    IS_CAUGHT.get()
}

/// Runs another crate's decoder, giving `None` if it panics.
pub(crate) fn without_panic<T>(decode: impl FnOnce() -> T) -> Option<T> {
    IS_CAUGHT.set(true);
    let result = catch_unwind(AssertUnwindSafe(decode));
    IS_CAUGHT.set(false);
    result.ok()
}
