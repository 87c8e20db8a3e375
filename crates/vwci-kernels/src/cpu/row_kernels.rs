//! Batch norm, ReLU and dropout, and their gradients, on one row of pixels.
//!
//! A row moves between its map and a *staged* copy in cache, whose pixels are padded to whole
//! vectors. All kernels check their bounds on entry.

use half::bf16;

use super::Isa;
use super::bf16::with_bf16;
use super::elementwise::{LINES_AHEAD, each_vector};
use super::rows::{Rows, RowsMut};
use super::simd::{MOST_LANES, Vector, dispatch};
use super::stored::{Element, Stored};
use crate::noise::Mask;

/// The staged side of a row.
#[derive(Clone, Copy)]
pub struct Staged<'a> {
    pub rows: RowsMut<'a>,
    pub pixels: usize,
    pub channels: usize,
}

impl Staged<'_> {
    #[inline(always)]
    fn cursor<V: Vector>(self) -> Cursor {
        let start = self
            .rows
            .checked(self.pixels, self.channels.next_multiple_of(V::LANES));
        Cursor {
            start,
            stride: self.rows.stride,
            ahead: 0,
        }
    }

    /// A cursor on the same pixels and channels of a map.
    #[inline(always)]
    fn beside<const WRITABLE: bool, T>(self, map: Rows<'_, WRITABLE, T>) -> Cursor<T> {
        let stride = map.stride;
        Cursor {
            start: map.checked(self.pixels, self.channels),
            stride,
            ahead: LINES_AHEAD * self.pixels * stride,
        }
    }

    #[inline(always)]
    fn per_channel(self, values: &[f32]) -> *const f32 {
        values[..self.channels].as_ptr()
    }
}

#[derive(Clone, Copy)]
struct Cursor<T = f32> {
    start: *mut T,
    stride: usize,
    /// From a value of a map to the one that is prefetched with it.
    ahead: usize,
}

impl<T: Copy> Cursor<T> {
    #[inline(always)]
    fn at(self, pixel: usize, channel: usize) -> *mut T {
        self.start.wrapping_add(pixel * self.stride + channel)
    }

    #[inline(always)]
    fn fetching<V: Vector>(self, pixel: usize, channel: usize) -> *mut T {
        V::prefetch(self.at(pixel, channel + self.ahead).cast());
        self.at(pixel, channel)
    }
}

impl<T: Element> Cursor<T> {
    /// Like [`Vector::get`], and it prefetches.
    #[inline(always)]
    unsafe fn get<V: Vector, const WHOLE: bool>(
        self,
        pixel: usize,
        channel: usize,
        count: usize,
    ) -> V {
        // SAFETY: the caller's.
        unsafe { T::get::<V, WHOLE>(self.fetching::<V>(pixel, channel), count) }
    }
}

/// staged = relu(`scale` × `map` + `shift` + `plus`), each part optional.
pub struct Load<'a> {
    pub map: Stored<'a>,
    pub scale_shift: Option<[&'a [f32]; 2]>,
    /// Stored as `map` is.
    pub plus: Option<Stored<'a>>,
    pub relu: bool,
}

pub fn load(isa: Isa, job: &Load<'_>, staged: Staged<'_>) {
    if job.map.rounded().is_some() {
        with_bf16!(isa, load_with::<V, bf16>(job: &Load<'_>, staged: Staged<'_>))
    } else {
        // SAFETY: `load_with` checks every bound.
        unsafe { load_exact(isa, job, staged) }
    }
}

dispatch!(load_exact = load_with::<V, f32>(job: &Load<'_>, staged: Staged<'_>));

#[inline(always)]
unsafe fn load_with<V: Vector, T: Element>(job: &Load<'_>, staged: Staged<'_>) {
    // SAFETY: `load_row` checks every bound.
    unsafe {
        match (job.scale_shift.is_some(), job.plus.is_some()) {
            (false, false) => load_row::<V, T, false, false>(job, staged),
            (true, false) => load_row::<V, T, true, false>(job, staged),
            (false, true) => load_row::<V, T, false, true>(job, staged),
            (true, true) => load_row::<V, T, true, true>(job, staged),
        }
    }
}

#[inline(always)]
unsafe fn load_row<V: Vector, T: Element, const AFFINE: bool, const PLUS: bool>(
    job: &Load<'_>,
    staged: Staged<'_>,
) {
    let maps = [
        staged.beside(T::rows(job.map)),
        staged.beside(T::rows(job.plus.unwrap_or(job.map))),
    ];
    let to = staged.cursor::<V>();
    let affine = match job.scale_shift {
        Some([scale, shift]) => [staged.per_channel(scale), staged.per_channel(shift)],
        None => [std::ptr::null(); 2],
    };
    // SAFETY: the cursors and coefficients are checked; null ones aren't read.
    unsafe {
        let floor = V::splat(if job.relu { 0.0 } else { f32::NEG_INFINITY });
        // A loop over one vector would cost more than its work.
        if staged.channels == V::LANES {
            for pixel in 0..staged.pixels {
                load_vector::<V, true, AFFINE, PLUS>(0, V::LANES, pixel, maps, to, affine, floor);
            }
            return;
        }
        for pixel in 0..staged.pixels {
            each_vector!(
                staged.channels,
                load_vector::<V, AFFINE, PLUS>(pixel, maps, to, affine, floor)
            );
        }
    }
}

#[inline(always)]
unsafe fn load_vector<V: Vector, const WHOLE: bool, const AFFINE: bool, const PLUS: bool>(
    at: usize,
    count: usize,
    pixel: usize,
    [map, plus]: [Cursor<impl Element>; 2],
    staged: Cursor,
    [scale, shift]: [*const f32; 2],
    floor: V,
) {
    // SAFETY: the caller's.
    unsafe {
        let mut value = map.get::<V, WHOLE>(pixel, at, count);
        if AFFINE {
            value = value.mul_add(
                V::get::<WHOLE>(scale.add(at), count),
                V::get::<WHOLE>(shift.add(at), count),
            );
        }
        if PLUS {
            value = value.add(plus.get::<V, WHOLE>(pixel, at, count));
        }
        value.at_least(floor).store(staged.at(pixel, at));
    }
}

/// Rounds a staged row into `map`, after adding what is there if `add`.
pub fn store_rounded(isa: Isa, map: Rows<'_, true, bf16>, add: bool, staged: Staged<'_>) {
    with_bf16!(isa, store_rounded_with(map: Rows<'_, true, bf16>, add: bool, staged: Staged<'_>))
}

#[inline(always)]
unsafe fn store_rounded_with<V: Vector>(map: Rows<'_, true, bf16>, add: bool, staged: Staged<'_>) {
    let from = staged.cursor::<V>();
    let to = staged.beside(map);
    for pixel in 0..staged.pixels {
        // SAFETY: the cursors are checked.
        unsafe { each_vector!(staged.channels, store_vector::<V>(pixel, from, to, add)) };
    }
}

#[inline(always)]
unsafe fn store_vector<V: Vector, const WHOLE: bool>(
    at: usize,
    count: usize,
    pixel: usize,
    staged: Cursor,
    map: Cursor<bf16>,
    add: bool,
) {
    // SAFETY: the caller's.
    unsafe {
        let place = map.fetching::<V>(pixel, at);
        let mut value = V::load(staged.at(pixel, at));
        if add {
            value = value.add(V::get_rounded::<WHOLE>(place, count));
        }
        value.put_rounded::<WHOLE>(place, count);
    }
}

/// `map` = staged + relu(`map`), after each has had its optional scale and shift.
pub struct Residual<'a> {
    pub map: RowsMut<'a>,
    /// The staged term's, and then the map's.
    pub scale_shifts: [Option<[&'a [f32]; 2]>; 2],
    pub relu: bool,
}

dispatch!(pub add_residual = add_residual_with(job: &Residual<'_>, staged: Staged<'_>));

#[inline(always)]
unsafe fn add_residual_with<V: Vector>(job: &Residual<'_>, staged: Staged<'_>) {
    assert!(staged.channels.is_multiple_of(V::LANES));
    let cursors = [staged.cursor::<V>(), staged.beside(job.map)];
    let affines = job
        .scale_shifts
        .map(|affine| affine.map(|both| both.map(|one| staged.per_channel(one))));
    // SAFETY: the cursors and coefficients are checked.
    unsafe {
        let floor = V::splat(if job.relu { 0.0 } else { f32::NEG_INFINITY });
        for pixel in 0..staged.pixels {
            for at in (0..staged.channels).step_by(V::LANES) {
                let mut terms = [floor; 2];
                for term in 0..2 {
                    terms[term] = V::load(cursors[term].at(pixel, at));
                    if let Some([scale, shift]) = affines[term] {
                        terms[term] =
                            terms[term].mul_add(V::load(scale.add(at)), V::load(shift.add(at)));
                    }
                }
                terms[0]
                    .add(terms[1].at_least(floor))
                    .store(cursors[1].fetching::<V>(pixel, at));
            }
        }
    }
}

dispatch!(pub drop_out = drop_out_with(mask: Mask, first_element: usize, pixel_elements: usize, staged: Staged<'_>));

#[inline(always)]
unsafe fn drop_out_with<V: Vector>(
    mask: Mask,
    first_element: usize,
    pixel_elements: usize,
    staged: Staged<'_>,
) {
    let cursor = staged.cursor::<V>();
    for pixel in 0..staged.pixels {
        for at in (0..staged.channels).step_by(V::LANES) {
            let element = (first_element + pixel * pixel_elements + at) as u32;
            let mut factors = [0.0; MOST_LANES];
            for (lane, factor) in factors[..V::LANES].iter_mut().enumerate() {
                *factor = mask.factor(element.wrapping_add(lane as u32));
            }
            let place = cursor.at(pixel, at);
            // SAFETY: the cursor is checked.
            unsafe { V::load(place).mul(V::load(factors.as_ptr())).store(place) };
        }
    }
}

dispatch!(pub add_moments = add_moments_with(staged: Staged<'_>, sums: [&mut [f64]; 2]));

/// Adds each channel's Σx and Σx² to `sums`.
#[inline(always)]
unsafe fn add_moments_with<V: Vector>(staged: Staged<'_>, [first, second]: [&mut [f64]; 2]) {
    let cursor = staged.cursor::<V>();
    // SAFETY: the cursor is checked.
    unsafe {
        each_vector!(
            staged.channels,
            moments_vector::<V>(cursor, staged.pixels, first, second)
        )
    }
}

#[inline(always)]
unsafe fn moments_vector<V: Vector, const WHOLE: bool>(
    at: usize,
    count: usize,
    staged: Cursor,
    pixels: usize,
    first: &mut [f64],
    second: &mut [f64],
) {
    // Summing about the first pixel keeps f32 exact enough when the mean dwarfs the spread.
    // SAFETY: the caller's.
    let [pivots, sums, squares] = unsafe {
        let pivot = V::load(staged.at(0, at));
        let mut sum = V::splat(0.0);
        let mut square = V::splat(0.0);
        for pixel in 1..pixels {
            let offset = V::load(staged.at(pixel, at)).sub(pivot);
            sum = sum.add(offset);
            square = offset.mul_add(offset, square);
        }
        [widen(pivot), widen(sum), widen(square)]
    };
    let first = &mut first[at..at + count];
    let second = &mut second[at..at + count];
    for lane in 0..count {
        let total = sums[lane] + pixels as f64 * pivots[lane];
        first[lane] += total;
        second[lane] += squares[lane] + pivots[lane] * (sums[lane] + total);
    }
}

#[inline(always)]
fn widen<V: Vector>(vector: V) -> [f64; MOST_LANES] {
    let mut narrow = [0.0; MOST_LANES];
    let mut wide = [0.0; MOST_LANES];
    // SAFETY: `narrow` holds any vector.
    unsafe { vector.store(narrow.as_mut_ptr()) };
    for lane in 0..V::LANES {
        wide[lane] = f64::from(narrow[lane]);
    }
    wide
}

/// Takes a staged gradient g back through relu(`scale` × `map` + `shift`): g is zeroed where the
/// ReLU was shut, Σg and Σg(`map` − `mean`) go to the sums, and `scale` × g is staged.
pub struct Unload<'a> {
    pub map: Stored<'a>,
    pub scale_shift_mean: [&'a [f32]; 3],
    pub relu: bool,
}

pub fn unload(isa: Isa, job: &Unload<'_>, staged: Staged<'_>, sums: [&mut [f64]; 2]) {
    if job.map.rounded().is_some() {
        with_bf16!(isa, unload_with::<V, bf16>(job: &Unload<'_>, staged: Staged<'_>, sums: [&mut [f64]; 2]))
    } else {
        // SAFETY: `unload_with` checks every bound.
        unsafe { unload_exact(isa, job, staged, sums) }
    }
}

dispatch!(unload_exact = unload_with::<V, f32>(job: &Unload<'_>, staged: Staged<'_>, sums: [&mut [f64]; 2]));

#[inline(always)]
unsafe fn unload_with<V: Vector, T: Element>(
    job: &Unload<'_>,
    staged: Staged<'_>,
    mut sums: [&mut [f64]; 2],
) {
    let map = staged.beside(T::rows(job.map));
    let gradients = staged.cursor::<V>();
    let [scale, shift, mean] = job.scale_shift_mean;
    let affine = [
        staged.per_channel(scale),
        staged.per_channel(shift),
        staged.per_channel(mean),
    ];
    // SAFETY: the cursors and coefficients are checked.
    unsafe {
        let floor = V::splat(if job.relu { 0.0 } else { f32::NEG_INFINITY });
        each_vector!(
            staged.channels,
            unload_vector::<V>(map, gradients, staged.pixels, affine, floor, &mut sums)
        );
    }
}

#[allow(clippy::too_many_arguments)]
#[inline(always)]
unsafe fn unload_vector<V: Vector, const WHOLE: bool>(
    at: usize,
    count: usize,
    map: Cursor<impl Element>,
    staged: Cursor,
    pixels: usize,
    [scale, shift, mean]: [*const f32; 3],
    floor: V,
    totals: &mut [&mut [f64]; 2],
) {
    // SAFETY: the caller's.
    let parts = unsafe {
        let scale = V::get::<WHOLE>(scale.add(at), count);
        let shift = V::get::<WHOLE>(shift.add(at), count);
        let mean = V::get::<WHOLE>(mean.add(at), count);
        let zero = V::splat(0.0);
        let mut sum = zero;
        let mut moment = zero;
        for pixel in 0..pixels {
            let value = map.get::<V, WHOLE>(pixel, at, count);
            let gradient =
                value
                    .mul_add(scale, shift)
                    .if_greater(floor, V::load(staged.at(pixel, at)), zero);
            sum = sum.add(gradient);
            moment = gradient.mul_add(value.sub(mean), moment);
            gradient.mul(scale).store(staged.at(pixel, at));
        }
        [widen(sum), widen(moment)]
    };
    for which in 0..2 {
        let totals = &mut totals[which][at..at + count];
        for lane in 0..count {
            totals[lane] += parts[which][lane];
        }
    }
}
