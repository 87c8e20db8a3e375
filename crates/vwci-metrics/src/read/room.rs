//! Refusing predictions that could be read, but not worked on.

use vwci_files::{OutOfMemory, check_memory};

/// The most bytes that any question takes for a row and for a score, beyond the scores themselves.
const ROW_BYTES: u64 = 200;
const SCORE_BYTES: u64 = 10;

/// Refuses so many `rows` of scores if there is no memory to measure, calibrate or decide on them.
pub fn check_room(rows: usize, classes: usize) -> Result<(), OutOfMemory> {
    let bytes = rows as u64 * (ROW_BYTES + SCORE_BYTES * classes.max(2) as u64);
    check_memory(bytes, &format!("the work on {rows} rows"))
}
