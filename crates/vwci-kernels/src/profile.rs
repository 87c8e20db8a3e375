//! The time in each kind of layer.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

#[derive(Default)]
pub struct Profile(Mutex<HashMap<&'static str, Duration>>);

impl Profile {
    pub fn add(&self, kind: &'static str, time: Duration) {
        *self.table().entry(kind).or_default() += time;
    }

    /// Longest first.
    pub fn rows(&self) -> Vec<(&'static str, Duration)> {
        let mut rows: Vec<_> = self.table().clone().into_iter().collect();
        rows.sort_by_key(|&(_, time)| Reverse(time));
        rows
    }

    fn table(&self) -> MutexGuard<'_, HashMap<&'static str, Duration>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
