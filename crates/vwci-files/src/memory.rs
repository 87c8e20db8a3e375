//! The memory that there is, and what the process holds of it.

use std::fs;
use std::sync::LazyLock;

/// Less than this is not worth asking the system about.
const LITTLE: u64 = 16 << 20;

/// The bytes of the machine's memory and swap, or a lower limit of the container.
static MACHINE: LazyLock<Option<u64>> = LazyLock::new(|| {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    let memory = Some(system.total_memory()).filter(|&bytes| bytes > 0)?;
    let container = system.cgroup_limits().map(|limits| limits.total_memory);
    let container = container.filter(|&limit| 0 < limit && limit < memory);
    Some(container.unwrap_or(memory + system.total_swap()))
});

/// Bytes of memory.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// The machine's, the container's or the process's limit.
    pub capacity: u64,
    /// What the process holds of that, such as its images.
    pub held: u64,
}

impl Memory {
    /// `None` where the system doesn't tell.
    pub fn now() -> Option<Self> {
        let machine = (*MACHINE)?;
        let limit = number_after("/proc/self/limits", "Max address space");
        let (capacity, held) = match limit {
            Some(limit) if limit <= machine => (limit, "VmSize:"),
            _ => (machine, "RssAnon:"),
        };
        let held = status_bytes(held).unwrap_or(0);
        Some(Self { capacity, held })
    }

    /// The bytes of the process that are in RAM, on Linux.
    pub fn resident() -> Option<u64> {
        status_bytes("VmRSS:")
    }

    /// The most that have been.
    pub fn peak_resident() -> Option<u64> {
        status_bytes("VmHWM:")
    }
}

/// The [capacity](Memory::capacity) alone.
pub fn memory_capacity() -> Option<u64> {
    Some(Memory::now()?.capacity)
}

/// Work that was refused because it would not fit in memory.
#[derive(Debug, thiserror::Error)]
#[error("{what} would need about {} MB of memory, and there are {} MB; give fewer rows at a time", needed / 1_000_000, capacity / 1_000_000)]
pub struct OutOfMemory {
    what: String,
    needed: u64,
    capacity: u64,
}

/// Refuses `what`, if its `bytes` don't fit beside those that are held. A failed allocation would end the process.
pub fn check_memory(bytes: u64, what: &str) -> Result<(), OutOfMemory> {
    let Some(memory) = (bytes > LITTLE).then(Memory::now).flatten() else {
        return Ok(());
    };
    let needed = bytes.saturating_add(memory.held);
    if needed <= memory.capacity {
        return Ok(());
    }
    Err(OutOfMemory {
        what: what.to_owned(),
        needed,
        capacity: memory.capacity,
    })
}

fn status_bytes(key: &str) -> Option<u64> {
    Some(number_after("/proc/self/status", key)? * 1024)
}

/// The number on a line such as `VmRSS: 1024 kB`.
fn number_after(path: &str, key: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(key))?;
    value.split_whitespace().next()?.parse().ok()
}
