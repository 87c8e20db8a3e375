//! Sweeps over plain runs of values.

use rayon::prelude::*;

use super::rows::{Rows, RowsMut};
use super::simd::{Vector, dispatch};
use super::{Context, Isa};
use crate::SgdStep;

/// Stages walk down a map in lines, with other work between them that hides the walk from the CPU's own
/// prefetcher. So a kernel fetches the line that it will be given this many calls later.
pub const LINES_AHEAD: usize = 2;

/// Calls `$kernel::<V, WHOLE, …>(offset, count, arguments…)` on each vector of a run of `$len` values.
macro_rules! each_vector {
    ($len:expr, $kernel:ident::<$V:ident $(, $flag:ident)*>($($argument:expr),*)) => {{
        let whole = $len - $len % $V::LANES;
        let mut offset = 0;
        while offset < whole {
            $kernel::<$V, true $(, $flag)*>(offset, $V::LANES, $($argument),*);
            offset += $V::LANES;
        }
        if whole < $len {
            $kernel::<$V, false $(, $flag)*>(whole, $len - whole, $($argument),*);
        }
    }};
}
pub(super) use each_vector;

/// `to` = `gain` × `from`, plus `to` if `add`, over `rows` × `columns` values.
pub struct Scaled<'a> {
    pub from: Rows<'a>,
    pub to: RowsMut<'a>,
    pub rows: usize,
    pub columns: usize,
    pub gain: f32,
    pub add: bool,
}

impl<'a> Scaled<'a> {
    pub fn copy(from: Rows<'a>, to: RowsMut<'a>, rows: usize, columns: usize) -> Self {
        Self {
            from,
            to,
            rows,
            columns,
            gain: 1.0,
            add: false,
        }
    }

    pub fn times(self, gain: f32) -> Self {
        Self { gain, ..self }
    }

    pub fn added(self, add: bool) -> Self {
        Self { add, ..self }
    }

    pub fn run(&self, isa: Isa) {
        // SAFETY: `scale_with` checks every bound.
        unsafe { scale(isa, self) }
    }
}

dispatch!(scale = scale_with(job: &Scaled<'_>));

#[inline(always)]
unsafe fn scale_with<V: Vector>(job: &Scaled<'_>) {
    let &Scaled {
        from,
        to,
        rows,
        columns,
        gain,
        add,
    } = job;
    let source = from.checked(rows, columns);
    let target = to.checked(rows, columns);
    let ahead = LINES_AHEAD * rows * to.stride;
    // Rows without gaps are one run, and short ones would cost more to start than to copy.
    let (rows, columns) = if [from.stride, to.stride] == [columns; 2] {
        (1, rows * columns)
    } else {
        (rows, columns)
    };
    for row in 0..rows {
        // SAFETY: both extents are checked.
        unsafe {
            let source = source.add(row * from.stride);
            let target = target.add(row * to.stride);
            each_vector!(
                columns,
                scale_vector::<V>(source, target, V::splat(gain), add, ahead)
            );
        }
    }
}

#[inline(always)]
unsafe fn scale_vector<V: Vector, const WHOLE: bool>(
    at: usize,
    count: usize,
    from: *const f32,
    to: *mut f32,
    gain: V,
    add: bool,
    ahead: usize,
) {
    V::prefetch(to.wrapping_add(at + ahead));
    // SAFETY: the caller's.
    unsafe {
        let value = V::get::<WHOLE>(from.add(at), count);
        let value = if add {
            value.mul_add(gain, V::get::<WHOLE>(to.add(at), count))
        } else {
            value.mul(gain)
        };
        value.put::<WHOLE>(to.add(at), count);
    }
}

/// Fills `values` with zeros on all threads.
pub fn clear(context: Context<'_>, values: &mut [f32]) {
    let len = values.len();
    let values = RowsMut::writable(values, 1);
    // SAFETY: the ranges are disjoint.
    unsafe {
        context.split_writing(len, len, |range| {
            values.at(range.start, 0).slice(range.len()).fill(0.0)
        })
    };
}

/// The fused form of [`crate::sgd_step`].
pub fn sgd_step(
    isa: Isa,
    parameters: &mut [f32],
    velocity: &mut [f32],
    gradient: &[f32],
    step: &SgdStep,
) {
    const CHUNK: usize = 1 << 16;
    let chunks = parameters
        .par_chunks_mut(CHUNK)
        .zip(velocity.par_chunks_mut(CHUNK))
        .zip(gradient.par_chunks(CHUNK));
    // SAFETY: `sgd_with` checks every bound.
    chunks.for_each(|((parameters, velocity), gradient)| unsafe {
        sgd(isa, parameters, velocity, gradient, *step)
    });
}

dispatch!(sgd = sgd_with(parameters: &mut [f32], velocity: &mut [f32], gradient: &[f32], step: SgdStep));

#[inline(always)]
unsafe fn sgd_with<V: Vector>(
    parameters: &mut [f32],
    velocity: &mut [f32],
    gradient: &[f32],
    step: SgdStep,
) {
    let len = parameters.len();
    assert!(velocity.len() == len && gradient.len() == len);
    let parameters = parameters.as_mut_ptr();
    let velocity = velocity.as_mut_ptr();
    // SAFETY: all three hold `len` values.
    unsafe {
        each_vector!(
            len,
            sgd_vector::<V>(parameters, velocity, gradient.as_ptr(), step)
        )
    }
}

#[inline(always)]
unsafe fn sgd_vector<V: Vector, const WHOLE: bool>(
    at: usize,
    count: usize,
    parameters: *mut f32,
    velocity: *mut f32,
    gradient: *const f32,
    step: SgdStep,
) {
    // SAFETY: the caller's.
    unsafe {
        let momentum = V::splat(step.momentum);
        let parameter = V::get::<WHOLE>(parameters.add(at), count);
        let gradient = parameter.mul_add(
            V::splat(step.weight_decay),
            V::get::<WHOLE>(gradient.add(at), count),
        );
        let moved = V::get::<WHOLE>(velocity.add(at), count).mul_add(momentum, gradient);
        let direction = if step.nesterov {
            moved.mul_add(momentum, gradient)
        } else {
            moved
        };
        moved.put::<WHOLE>(velocity.add(at), count);
        direction
            .mul_add(V::splat(-step.rate), parameter)
            .put::<WHOLE>(parameters.add(at), count);
    }
}
