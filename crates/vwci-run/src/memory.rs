//! Refusing work that would not fit in memory.

use vwci_files::Memory;

use crate::{Error, Result};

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
