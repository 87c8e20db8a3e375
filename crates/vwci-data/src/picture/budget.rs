//! A bound on the memory that threads use for decoding at one time.

use std::sync::{Condvar, Mutex, PoisonError};

/// Bytes that threads share. A holder must not call rayon, which could make it wait for itself.
pub(super) struct Budget {
    total: u64,
    used: Mutex<u64>,
    freed: Condvar,
}

/// Part of a [`Budget`], given back on drop.
pub(super) struct Share<'a> {
    budget: &'a Budget,
    bytes: u64,
}

impl Budget {
    pub const fn new(total: u64) -> Self {
        Self {
            total,
            used: Mutex::new(0),
            freed: Condvar::new(),
        }
    }

    /// Waits until `bytes` are free. Work that needs more than there is takes all, so runs alone.
    pub fn take(&self, bytes: u64) -> Share<'_> {
        let bytes = bytes.min(self.total);
        let used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = (self.freed).wait_while(used, |used| *used + bytes > self.total);
        *waited.unwrap_or_else(PoisonError::into_inner) += bytes;
        Share {
            budget: self,
            bytes,
        }
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let Budget { used, freed, .. } = self.budget;
        *used.lock().unwrap_or_else(PoisonError::into_inner) -= self.bytes;
        freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
    use std::thread;

    use super::*;

    #[test]
    fn holders_never_exceed_the_total_and_a_larger_one_runs_alone() {
        let budget = &Budget::new(10);
        let held = &AtomicU64::new(0);
        thread::scope(|scope| {
            for bytes in [3, 4, 6, 7, 50] {
                scope.spawn(move || {
                    for _ in 0..200 {
                        let _share = budget.take(bytes);
                        let others = held.fetch_add(bytes, SeqCst);
                        thread::yield_now();
                        held.fetch_sub(bytes, SeqCst);
                        assert!(others == 0 || others + bytes <= 10);
                    }
                });
            }
        });
    }
}
