//! Mappings that are cut into pieces of any size, which join up again when they come back.
//!
//! Small maps that the backward pass is done with thus make room for large gradients, and the
//! pages in use stay near the most that is needed at once.

use std::ops::Range;

use memmap2::MmapMut;

/// Two cache lines, so that no two threads' pieces share one that is prefetched.
const GRAIN: usize = 32;
/// Seventeen grains after a piece of a page or more: the next starts in other cache sets.
const STAGGER: usize = 17 * GRAIN;
const PAGE: usize = 1024;
/// A new mapping is as large as all before it, within these bounds. Untouched pages cost nothing.
const MAPPING: Range<usize> = 1 << 20..1 << 28;

/// Lengths are in floats.
#[derive(Default)]
pub struct Arena(Vec<Mapping>);

struct Mapping {
    start: *mut f32,
    len: usize,
    /// In order, and never adjacent.
    free: Vec<Range<usize>>,
    _memory: MmapMut,
}

// SAFETY: `start` points into the memory that the mapping owns.
unsafe impl Send for Mapping {}

/// Floats that belong to its holder alone, until it goes back or the arena is dropped.
pub struct Piece {
    pub start: *mut f32,
    mapping: usize,
    range: Range<usize>,
}

impl Arena {
    /// The first gap that holds `len` floats: the likeliest to be touched already, and in cache.
    /// `None` if the system has no more memory to give.
    pub fn take(&mut self, len: usize) -> Option<Piece> {
        let stagger = if len >= PAGE { STAGGER } else { 0 };
        let len = len
            .max(1)
            .checked_next_multiple_of(GRAIN)?
            .checked_add(stagger)?;
        let mut mappings = self.0.iter().enumerate();
        let found = mappings.find_map(|(index, mapping)| {
            Some((index, mapping.free.iter().position(|gap| gap.len() >= len)?))
        });
        let (index, gap) = found.or_else(|| {
            let total: usize = self.0.iter().map(|mapping| mapping.len).sum();
            let roomy = total.saturating_add(len).clamp(MAPPING.start, MAPPING.end);
            self.0
                .push(Mapping::new(roomy.max(len)).or_else(|| Mapping::new(len))?);
            Some((self.0.len() - 1, 0))
        })?;
        let mapping = &mut self.0[index];
        let at = mapping.free[gap].start;
        mapping.free[gap].start += len;
        if mapping.free[gap].is_empty() {
            mapping.free.remove(gap);
        }
        Some(Piece {
            start: mapping.start.wrapping_add(at),
            mapping: index,
            range: at..at + len,
        })
    }

    pub fn give_back(&mut self, piece: Piece) {
        let free = &mut self.0[piece.mapping].free;
        let mut range = piece.range;
        let next = free.partition_point(|gap| gap.start < range.start);
        if free.get(next).is_some_and(|gap| gap.start == range.end) {
            range.end = free.remove(next).end;
        }
        match free[..next].last_mut() {
            Some(gap) if gap.end == range.start => gap.end = range.end,
            _ => free.insert(next, range),
        }
    }
}

impl Mapping {
    fn new(len: usize) -> Option<Self> {
        let mut memory = MmapMut::map_anon(len.checked_mul(size_of::<f32>())?).ok()?;
        // Only advice: without huge pages everything still works.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Some(Self {
            start: memory.as_mut_ptr().cast(),
            len,
            free: std::iter::once(0..len).collect(),
            _memory: memory,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_never_overlap_and_join_up_again() {
        let mut arena = Arena::default();
        let mut held = Vec::<(Piece, usize)>::new();
        for turn in 1..3000 {
            if turn % 5 < 3 || held.is_empty() {
                let len = turn * 7919 % 40_000;
                let piece = arena.take(len).unwrap();
                assert!(piece.range.len() >= len && piece.range.start.is_multiple_of(GRAIN));
                assert!(piece.range.end <= arena.0[piece.mapping].len);
                for (other, other_len) in &held {
                    assert!(
                        piece.start.wrapping_add(len) <= other.start
                            || other.start.wrapping_add(*other_len) <= piece.start
                    );
                }
                held.push((piece, len));
            } else {
                arena.give_back(held.swap_remove(turn * 31 % held.len()).0);
            }
        }
        held.into_iter()
            .for_each(|(piece, _)| arena.give_back(piece));
        assert!(arena.0.len() > 1);
        for mapping in &arena.0 {
            assert_eq!(
                (mapping.free.len(), mapping.free[0].len()),
                (1, mapping.len)
            );
        }
    }
}
