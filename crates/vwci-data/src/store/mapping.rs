//! A cache file in the address space. This is the only `unsafe` code in the crate.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};

use memmap2::Mmap;

pub(crate) struct Mapping(Mmap);

impl Mapping {
    pub fn new(file: &File) -> io::Result<Self> {
        // SAFETY: the bytes must not change while they are mapped. A cache file is written once, under
        // another name, and is afterwards only replaced or unlinked, which leaves its pages alone.
        unsafe { Mmap::map(file) }.map(Self)
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn bytes(&self, range: Range<usize>) -> Bytes<'_> {
        Bytes {
            bytes: &self.0[range],
            mapping: Some(self),
        }
    }

    /// Drops `part` of the mapping from resident memory. The system's file cache may keep it.
    #[cfg(unix)]
    pub fn release(&self, part: &[u8]) {
        // A page fault also maps the pages around it, up to a huge page's worth.
        const AROUND: usize = 2 << 20;
        let offset = part.as_ptr().addr() - self.0.as_ptr().addr();
        let start = offset.saturating_sub(AROUND);
        let end = self.size().min(offset + part.len() + AROUND);
        let advice = memmap2::UncheckedAdvice::DontNeed;
        // SAFETY: the range is inside the mapping, which is shared and read-only, so any page that
        // is still borrowed comes back from the file with the same bytes.
        let _ = unsafe { self.0.unchecked_advise_range(advice, start, end - start) };
    }

    /// Other systems trim a process's mapped pages only when memory runs short.
    #[cfg(not(unix))]
    pub fn release(&self, _part: &[u8]) {}
}

/// Borrowed bytes. Mapped ones leave the process's resident memory when this is dropped.
pub(crate) struct Bytes<'a> {
    pub bytes: &'a [u8],
    pub mapping: Option<&'a Mapping>,
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl Drop for Bytes<'_> {
    fn drop(&mut self) {
        if let Some(mapping) = self.mapping {
            mapping.release(self.bytes);
        }
    }
}
