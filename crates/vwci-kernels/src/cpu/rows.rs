//! Strided windows on memory that several tasks may share.

use std::marker::PhantomData;

use half::bf16;

/// Rows that lie `stride` values apart. Unlike slices, two of these may interleave, as the
/// channels of one map do, or overlap.
///
/// Like a `&Cell`, a window is `Copy` and may be written through, so it is neither `Send` nor `Sync`.
/// It reaches another thread only through the unsafe `Context::split_writing`.
#[derive(Clone, Copy)]
pub struct Rows<'a, const WRITABLE: bool = false, T = f32> {
    start: *mut T,
    len: usize,
    pub stride: usize,
    memory: PhantomData<&'a [T]>,
}

pub type RowsMut<'a> = Rows<'a, true>;

impl<'a> Rows<'a> {
    pub fn new(values: &'a [f32], stride: usize) -> Self {
        Self {
            start: values.as_ptr().cast_mut(),
            len: values.len(),
            stride,
            memory: PhantomData,
        }
    }
}

impl<'a> RowsMut<'a> {
    pub fn writable(values: &'a mut [f32], stride: usize) -> Self {
        // SAFETY: the slice is borrowed for `'a`.
        unsafe { Self::from_raw(values.as_mut_ptr(), values.len(), stride) }
    }

    /// # Safety
    /// `len` values at `start` stay valid for `'a`, and no slice of them is in use meanwhile.
    pub unsafe fn from_raw(start: *mut f32, len: usize, stride: usize) -> Self {
        Self {
            start,
            len,
            stride,
            memory: PhantomData,
        }
    }

    /// The first `count` values as a slice.
    ///
    /// # Safety
    /// Nothing else touches them while the slice is in use.
    pub unsafe fn slice(self, count: usize) -> &'a mut [f32] {
        // SAFETY: the bounds are checked, and the caller vouches for the rest.
        unsafe { std::slice::from_raw_parts_mut(self.checked(1, count), count) }
    }
}

impl<'a, const WRITABLE: bool> Rows<'a, WRITABLE> {
    /// The same memory as twice as many values. The stride counts those.
    pub fn halves(self) -> Rows<'a, WRITABLE, bf16> {
        Rows {
            start: self.start.cast(),
            len: 2 * self.len,
            stride: self.stride,
            memory: PhantomData,
        }
    }
}

impl<'a, const WRITABLE: bool, T> Rows<'a, WRITABLE, T> {
    pub fn read_only(self) -> Rows<'a, false, T> {
        Rows {
            start: self.start,
            len: self.len,
            stride: self.stride,
            memory: PhantomData,
        }
    }

    /// The window that starts at `row` and `column`.
    #[inline]
    pub fn at(self, row: usize, column: usize) -> Self {
        let offset = row * self.stride + column;
        assert!(offset <= self.len, "a window starts outside its buffer");
        Self {
            start: self.start.wrapping_add(offset),
            len: self.len - offset,
            ..self
        }
    }

    pub fn starts_with(self, other: Self) -> bool {
        self.start == other.start
    }

    pub fn with_stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// The first value's address, once `rows` × `columns` values are known to lie in the buffer.
    #[inline(always)]
    pub fn checked(self, rows: usize, columns: usize) -> *mut T {
        assert!(
            rows == 0 || (rows - 1) * self.stride + columns <= self.len,
            "a window ends outside its buffer"
        );
        self.start
    }
}
