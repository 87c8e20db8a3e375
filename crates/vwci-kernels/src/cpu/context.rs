//! What every kernel is given, and how it spreads its work over threads.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::simd::Isa;
use super::{buffer, plan};
use crate::profile::Profile;

/// Less work than this, in values touched, doesn't pay for waking a thread. Tests split everything.
const LEAST_WORK_PER_TASK: usize = if cfg!(test) { 1 } else { 16_384 };
/// A task waits so long for the others. Its thread would else fall asleep, and be late for the next stage.
const LONGEST_SPIN: Duration = Duration::from_micros(300);
/// About how many multiply-adds take as long as touching a value.
pub const PRODUCTS_PER_VALUE: usize = 16;

/// The extent of one pass's map.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub batch: usize,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Shape {
    pub fn pixels(self) -> usize {
        self.batch * self.height * self.width
    }

    pub fn len(self) -> usize {
        self.pixels() * self.channels
    }
}

/// What every kernel needs: instructions, memory and threads.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub isa: Isa,
    pub memory: &'a buffer::Pool,
    pub threads: usize,
    pub profile: Option<&'a Profile>,
}

impl<'a> Context<'a> {
    /// For work that is itself one of many tasks.
    pub fn on_one_thread(isa: Isa, memory: &'a buffer::Pool) -> Self {
        Self {
            isa,
            memory,
            threads: 1,
            profile: None,
        }
    }

    /// With the instructions that suit `stage`.
    pub fn of_stage(self, stage: &plan::Stage) -> Self {
        Self {
            isa: self.isa.for_channels(stage.channels.len()),
            ..self
        }
    }

    /// Runs `task` on disjoint ranges that cover `0..units`. The ranges depend on the thread count
    /// alone and the results come in order, so sums repeat bit for bit.
    pub fn split<R: Send>(
        self,
        units: usize,
        work: usize,
        task: impl Fn(Range<usize>) -> R + Sync,
    ) -> Vec<R> {
        match self.threads.min(units).min(work / LEAST_WORK_PER_TASK) {
            0 | 1 => vec![task(0..units)],
            tasks => {
                let running = AtomicUsize::new(0);
                let run = |index| {
                    running.fetch_add(1, Relaxed);
                    let result = task(units * index / tasks..units * (index + 1) / tasks);
                    running.fetch_sub(1, Relaxed);
                    let end = Instant::now() + LONGEST_SPIN;
                    while running.load(Relaxed) > 0 && Instant::now() < end {
                        std::thread::yield_now();
                    }
                    result
                };
                (0..tasks)
                    .into_par_iter()
                    .with_max_len(1)
                    .map(run)
                    .collect()
            }
        }
    }

    /// Like [`Context::split`], for a task that holds windows on shared memory.
    ///
    /// # Safety
    /// No call of `task` reads or writes a value that a call on another range writes. Windows are all
    /// that keeps `task` from being `Sync`.
    pub unsafe fn split_writing<R: Send>(
        self,
        units: usize,
        work: usize,
        task: impl Fn(Range<usize>) -> R,
    ) -> Vec<R> {
        struct Vouched<F>(F);
        // SAFETY: the caller's.
        unsafe impl<F> Sync for Vouched<F> {}
        let task = &Vouched(task);
        self.split(units, work, |range| {
            let Vouched(task) = { task };
            task(range)
        })
    }

    /// Files the time since `start` under `kind`, if profiling. Work on a share of the threads counts
    /// for that share, so that the kinds add up to the time on the clock.
    pub fn spent(self, kind: &'static str, start: Instant) {
        if let Some(profile) = self.profile {
            let share = self.threads as f64 / rayon::current_num_threads() as f64;
            profile.add(kind, start.elapsed().mul_f64(share));
        }
    }
}

/// `range` in pieces of `size`, the last perhaps shorter.
pub fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range
        .step_by(size)
        .map(move |start| start..end.min(start + size))
}
