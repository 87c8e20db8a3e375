//! The memory that there is, and what the process holds of it.

use std::fs;

use crate::{Error, Result};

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
        let capacity = vwci_files::memory_capacity()?;
        let held = match number_after("/proc/self/limits", "Max address space") {
            Some(limit) if limit == capacity => "VmSize:",
            _ => "RssAnon:",
        };
        let held = status_bytes(held).unwrap_or(0);
        Some(Self { capacity, held })
    }
}

/// Refuses `what`, if its `bytes` don't fit beside those that are held.
pub(crate) fn check(bytes: u64, what: String, advice: &str) -> Result<()> {
    let Some(memory) = Memory::now() else {
        return Ok(());
    };
    let needed = bytes.saturating_add(memory.held);
    if needed <= memory.capacity {
        return Ok(());
    }
    Err(Error::Memory {
        what,
        advice: advice.to_owned(),
        needed,
        available: memory.capacity,
    })
}

/// The bytes that the process holds, on Linux.
pub fn resident() -> Option<u64> {
    status_bytes("VmRSS:")
}

/// The most that it has held.
pub fn peak_resident() -> Option<u64> {
    status_bytes("VmHWM:")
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
