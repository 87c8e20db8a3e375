//! Maps as they lie in memory between stages: in f32, or rounded to bf16, which halves what is moved.

use half::bf16;

use super::buffer::Buffer;
use super::rows::Rows;
use super::simd::Vector;

/// A window on a map, one pixel to a row.
#[derive(Clone, Copy)]
pub enum Stored<'a, const WRITABLE: bool = false> {
    Exact(Rows<'a, WRITABLE>),
    Rounded(Rows<'a, WRITABLE, bf16>),
}

pub type StoredMut<'a> = Stored<'a, true>;

impl<'a> StoredMut<'a> {
    /// The floats of a buffer for `len` values.
    pub fn room(len: usize, is_rounded: bool) -> usize {
        if is_rounded { len.div_ceil(2) } else { len }
    }

    /// # Safety
    /// As for [`Buffer::shared_rows`].
    pub unsafe fn shared(buffer: &'a Buffer, channels: usize, is_rounded: bool) -> Self {
        // SAFETY: the caller's.
        let rows = unsafe { buffer.shared_rows(channels) };
        if is_rounded {
            Self::Rounded(rows.halves())
        } else {
            Self::Exact(rows)
        }
    }
}

impl<'a, const WRITABLE: bool> Stored<'a, WRITABLE> {
    pub fn read_only(self) -> Stored<'a> {
        match self {
            Self::Exact(rows) => Stored::Exact(rows.read_only()),
            Self::Rounded(rows) => Stored::Rounded(rows.read_only()),
        }
    }

    #[inline]
    pub fn at(self, pixel: usize, channel: usize) -> Self {
        match self {
            Self::Exact(rows) => Self::Exact(rows.at(pixel, channel)),
            Self::Rounded(rows) => Self::Rounded(rows.at(pixel, channel)),
        }
    }

    pub fn exact(self) -> Option<Rows<'a, WRITABLE>> {
        match self {
            Self::Exact(rows) => Some(rows),
            Self::Rounded(_) => None,
        }
    }

    pub fn rounded(self) -> Option<Rows<'a, WRITABLE, bf16>> {
        match self {
            Self::Exact(_) => None,
            Self::Rounded(rows) => Some(rows),
        }
    }
}

/// What a map's values are stored as.
pub trait Element: Copy {
    /// The rows of a map that is stored in this type.
    fn rows(map: Stored<'_>) -> Rows<'_, false, Self>;
    /// Like [`Vector::get`].
    unsafe fn get<V: Vector, const WHOLE: bool>(from: *const Self, count: usize) -> V;
}

impl Element for f32 {
    #[inline(always)]
    fn rows(map: Stored<'_>) -> Rows<'_> {
        map.exact().expect("the map is in f32")
    }

    #[inline(always)]
    unsafe fn get<V: Vector, const WHOLE: bool>(from: *const Self, count: usize) -> V {
        // SAFETY: the caller's.
        unsafe { V::get::<WHOLE>(from, count) }
    }
}

impl Element for bf16 {
    #[inline(always)]
    fn rows(map: Stored<'_>) -> Rows<'_, false, Self> {
        map.rounded().expect("the map is in bf16")
    }

    #[inline(always)]
    unsafe fn get<V: Vector, const WHOLE: bool>(from: *const Self, count: usize) -> V {
        // SAFETY: the caller's.
        unsafe { V::get_rounded::<WHOLE>(from, count) }
    }
}
