//! Memory that is reused from step to step.

use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::arena::{Arena, Piece};
use super::rows::RowsMut;
use crate::{Error, Result};

/// The length of a buffer that the system refused.
struct Refused(usize);

/// Runs `work`, which ends with an error at the first buffer that the system refuses.
///
/// Buffers are taken deep inside parallel kernels. Unwinding from there, which calls no panic hook,
/// keeps results out of every kernel. `work` must leave nothing half made that outlives it.
pub fn unless_out_of_memory<R>(work: impl FnOnce() -> R) -> Result<R> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|cause| match cause.downcast::<Refused>() {
        Ok(refused) => {
            Error::OutOfMemory((refused.0 as u64).saturating_mul(size_of::<f32>() as u64))
        }
        Err(other) => resume_unwind(other),
    })
}

/// Hands out buffers and takes them back. A fresh mapping costs a page fault per page, which
/// would be most of a small layer's time.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Arena>>);

impl Pool {
    /// A buffer with whatever its last user left in it, aligned to a cache line. If the system
    /// refuses, this leaves for the enclosing [`unless_out_of_memory`].
    pub fn take(&self, len: usize) -> Buffer {
        let piece = self.arena().take(len);
        let piece = piece.unwrap_or_else(|| resume_unwind(Box::new(Refused(len))));
        // In tests each buffer is a heap block of its own, full of NaN. So a value that is read before
        // it is written spoils the result, and valgrind sees an access past either end.
        #[cfg(test)]
        let mut block = vec![f32::NAN; len];
        Buffer {
            #[cfg(test)]
            start: block.as_mut_ptr(),
            #[cfg(not(test))]
            start: piece.start,
            #[cfg(test)]
            _block: block,
            len,
            piece: Some(piece),
            pool: self.clone(),
        }
    }

    pub fn zeros(&self, len: usize) -> Buffer {
        let mut buffer = self.take(len);
        buffer.fill(0.0);
        buffer
    }

    fn arena(&self) -> MutexGuard<'_, Arena> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Goes back to its [`Pool`] when dropped.
pub struct Buffer {
    start: *mut f32,
    len: usize,
    piece: Option<Piece>,
    pool: Pool,
    #[cfg(test)]
    _block: Vec<f32>,
}

// SAFETY: `start` points into the piece that the buffer owns, and `pool` keeps it mapped.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`; writing through `&self` is `unsafe`.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn rows_mut(&mut self, stride: usize) -> RowsMut<'_> {
        RowsMut::writable(self, stride)
    }

    /// A writable window from a shared borrow, for a stage that reads some maps and writes others.
    ///
    /// # Safety
    /// The buffer isn't used as a slice, or by another thread, while the window is.
    pub unsafe fn shared_rows(&self, stride: usize) -> RowsMut<'_> {
        // SAFETY: the piece holds `len` values, and the caller vouches for the rest.
        unsafe { RowsMut::from_raw(self.start, self.len, stride) }
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        // SAFETY: the piece holds `len` aligned values, and a mapping starts out zeroed.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        // SAFETY: as in `deref`, and the piece has no other owner.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(piece) = self.piece.take() {
            self.pool.arena().give_back(piece);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_buffer_is_an_error_and_leaves_the_pool_usable() {
        let pool = Pool::default();
        for len in [usize::MAX / 8, usize::MAX / 2, usize::MAX] {
            let refused = unless_out_of_memory(|| rayon::scope(|_| pool.take(len).len()));
            assert!(matches!(refused, Err(Error::OutOfMemory(_))));
        }
        assert_eq!(*pool.zeros(2), [0.0; 2]);
    }
}
