//! Photos with the same pixels, which flatter a model that is trained on one and tested on another.

use std::collections::HashMap;

use super::listing::Photo;
use super::progress::{Warn, some_of};

/// The rows that share each digest that occurs more than once, in order.
pub(super) fn groups(digests: impl Iterator<Item = [u32; 2]>) -> Vec<Vec<usize>> {
    let mut rows = HashMap::<_, Vec<_>>::new();
    for (row, digest) in digests.enumerate() {
        rows.entry(digest).or_default().push(row);
    }
    let mut groups: Vec<_> = rows.into_values().filter(|rows| rows.len() > 1).collect();
    groups.sort();
    groups
}

pub(super) fn warn_of(groups: &[Vec<usize>], photos: &[Photo], warn: &mut Warn<'_>) {
    let mut report = |what: &str, differ: fn(&Photo, &Photo) -> bool| {
        let pair = |group: &Vec<usize>| {
            let first = &photos[group[0]];
            let other = group
                .iter()
                .map(|&row| &photos[row])
                .find(|other| differ(first, other))?;
            Some((&first.path, &other.path))
        };
        let pairs: Vec<_> = groups.iter().filter_map(pair).collect();
        if !pairs.is_empty() {
            warn(format!("identical photos {what}: {}", some_of(pairs)));
        }
    };
    report(
        "are in different sets, which flatters the results",
        |a, b| a.split != b.split,
    );
    report("have different classes", |a, b| a.label != b.label);
    if groups.iter().all(|group| {
        group.iter().all(|&row| {
            let first = &photos[group[0]];
            let other = &photos[row];
            (first.split, first.label) == (other.split, other.label)
        })
    }) {
        report("are kept in the same set", |a, b| a.path != b.path);
    }
}
