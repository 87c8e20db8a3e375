//! The tuned CPU paths.
//!
//! [`plan`] turns a graph into stages, and [`forward`] and [`backward`] run them. Maps are channels
//! last. A stage sees its maps only a row at a time, through a [`stream::Source`] and a
//! [`stream::Sink`], which apply batch norm, ReLU and dropout on the way: those layers never get a
//! sweep over memory, or a buffer, of their own.
//!
//! Every SIMD kernel checks its bounds on entry, through [`rows::Rows`]. What the types don't check
//! is that tasks which run at once write to different rows or channels: each stage splits its work
//! with [`Context::split`], whose ranges are disjoint.

mod arena;
mod backward;
mod buffer;
mod conv;
mod direct;
mod elementwise;
mod executor;
mod footprint;
mod forward;
mod gemm;
mod overlapping_pool;
mod packed;
mod patches;
mod peak;
mod plan;
mod pool;
mod row_kernels;
mod rows;
mod simd;
mod stream;
mod sum;
mod winograd;

use std::ops::Range;

use rayon::prelude::*;

pub(crate) use conv::PackedWeights;
pub(crate) use elementwise::sgd_step;
pub(crate) use executor::{Executor, Inputs, Output};
pub(crate) use forward::Tape;
pub use peak::fma_peak_gflops;
pub(crate) use simd::Isa;

/// Less work than this, in values touched, doesn't pay for waking a thread. Tests split everything.
const LEAST_WORK_PER_TASK: usize = if cfg!(test) { 1 } else { 16_384 };
/// About how many multiply-adds take as long as touching a value.
const PRODUCTS_PER_VALUE: usize = 16;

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
struct Context<'a> {
    isa: Isa,
    memory: &'a buffer::Pool,
    threads: usize,
}

impl Context<'_> {
    /// With the instructions that suit `stage`.
    fn of_stage(self, stage: &plan::Stage) -> Self {
        Self {
            isa: self.isa.for_channels(stage.channels.len()),
            ..self
        }
    }

    /// Runs `task` on disjoint ranges that cover `0..units`. The ranges depend on the thread count
    /// alone and the results come in order, so sums repeat bit for bit.
    fn split<R: Send>(
        self,
        units: usize,
        work: usize,
        task: impl Fn(Range<usize>) -> R + Sync,
    ) -> Vec<R> {
        match self.threads.min(units).min(work / LEAST_WORK_PER_TASK) {
            0 | 1 => vec![task(0..units)],
            tasks => (0..tasks)
                .into_par_iter()
                .with_max_len(1)
                .map(|index| task(units * index / tasks..units * (index + 1) / tasks))
                .collect(),
        }
    }
}

/// `range` in pieces of `size`, the last perhaps shorter.
fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range
        .step_by(size)
        .map(move |start| start..end.min(start + size))
}
