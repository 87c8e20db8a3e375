//! Keeps a large or damaged file from ending the process.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use crate::{Origin, Result};

/// The most values that one array or table may hold.
const MAX_VALUES: u64 = 1 << 32;

/// The bytes of the machine's memory and swap, or a lower limit of the container or of `ulimit -v`.
pub fn memory_capacity() -> Option<u64> {
    static CAPACITY: LazyLock<Option<u64>> = LazyLock::new(|| {
        let mut system = sysinfo::System::new().ok()?;
        system.refresh_memory();
        let memory = Some(system.total_memory()).filter(|&bytes| bytes > 0)?;
        let container = system.cgroup_limits().map(|limits| limits.total_memory);
        let container = container.filter(|&limit| 0 < limit && limit < memory);
        let limits = std::fs::read_to_string("/proc/self/limits").unwrap_or_default();
        let line = limits.split("Max address space").nth(1);
        let process = line.and_then(|rest| rest.split_whitespace().next()?.parse().ok());
        let lower = container.into_iter().chain(process);
        Some(lower.fold(memory + system.total_swap(), u64::min))
    });
    *CAPACITY
}

/// Refuses `values` that would take `bytes` once unpacked. A quarter of the memory stays free for
/// the program and for the work on them.
pub(crate) fn check_size(origin: &Origin, values: u64, bytes: u64) -> Result<()> {
    let room = memory_capacity().map_or(u64::MAX, |capacity| capacity / 4 * 3);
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
