//! Splitting the sets that weren't given from the training images, class by class.
//!
//! An image's place comes from a hash of its file name. So the split depends on no seed, order or
//! location, and adding images moves few of the others between the sets.

use super::listing::{Photo, Split, file_name};
use super::progress::{Warn, some_of};
use crate::random::{Purpose, Stream};

const TEST_FRACTION: f64 = 0.2;
/// Of what the test set leaves.
const VAL_FRACTION: f64 = 0.125;

/// `photos` are sorted by label. Each of `copies` is some rows that belong in one set.
pub(super) fn complete(
    photos: &mut [Photo],
    classes: &[String],
    copies: &[Vec<usize>],
    val_fraction: Option<f64>,
    warn: &mut Warn<'_>,
) -> Result<(), String> {
    let untrainable = missing_from(Split::Train, photos, classes);
    if !untrainable.is_empty() {
        let names = some_of(untrainable);
        return Err(format!("no training photo of {names} can be read"));
    }
    let leaders = leaders(photos, classes.len(), copies);
    let val = val_fraction.unwrap_or(VAL_FRACTION);
    for (split, fraction) in [(Split::Test, TEST_FRACTION), (Split::Validation, val)] {
        if photos.iter().any(|photo| photo.split == split) {
            if split == Split::Validation && val_fraction.is_some() {
                warn("val-fraction has no effect, since validation photos are given".into());
            }
        } else if fraction == 0.0 {
            continue;
        } else {
            hold_out(photos, &leaders, split, fraction);
        }
        let missing = missing_from(split, photos, classes);
        if missing.len() == classes.len() {
            return Err(format!(
                "there are too few photos for a {split} set; a class needs 3 to be in every set"
            ));
        } else if !missing.is_empty() {
            warn(format!(
                "the {split} set has no photo of {}",
                some_of(missing)
            ));
        }
    }
    Ok(())
}

/// For each row, the row whose set it shares. `None` keeps it where it is: copies with several
/// classes are no fair test, and those of a given test or validation photo belong in no third set.
fn leaders(photos: &[Photo], classes: usize, copies: &[Vec<usize>]) -> Vec<Option<usize>> {
    let mut leaders: Vec<_> = (0..photos.len()).map(Some).collect();
    for group in copies {
        let label = photos[group[0]].label;
        let is_free =
            |&row: &usize| (photos[row].label, photos[row].split) == (label, Split::Train);
        let leader = group.iter().all(is_free).then_some(group[0]);
        group.iter().for_each(|&row| leaders[row] = leader);
    }
    let mut distinct = vec![0; classes];
    for (row, photo) in photos.iter().enumerate() {
        distinct[photo.label as usize] +=
            usize::from(photo.split == Split::Train && leaders[row] == Some(row));
    }
    // Too few different photos to fill three sets: their copies are parted, and warned of.
    for (row, photo) in photos.iter().enumerate() {
        if distinct[photo.label as usize] < 3 {
            leaders[row] = Some(row);
        }
    }
    leaders
}

/// Moves at least one of each class's training photos, but never the last.
fn hold_out(photos: &mut [Photo], leaders: &[Option<usize>], split: Split, fraction: f64) {
    let is_candidate =
        |&row: &usize| photos[row].split == Split::Train && leaders[row] == Some(row);
    let mut rows: Vec<_> = (0..photos.len()).filter(is_candidate).collect();
    rows.sort_by_cached_key(|&row| {
        let hash = crc32fast::hash(file_name(&photos[row].path).as_bytes());
        let place = Stream::new(hash.into(), Purpose::Split, 0, 0).below(u32::MAX as usize);
        (photos[row].label, place)
    });
    let mut is_moved = vec![false; photos.len()];
    for class in rows.chunk_by(|&a, &b| photos[a].label == photos[b].label) {
        let count = (fraction * class.len() as f64).round() as usize;
        for &row in &class[..count.max(1).min(class.len() - 1)] {
            is_moved[row] = true;
        }
    }
    for (photo, leader) in photos.iter_mut().zip(leaders) {
        if leader.is_some_and(|leader| is_moved[leader]) {
            photo.split = split;
        }
    }
}

fn missing_from<'a>(split: Split, photos: &[Photo], classes: &'a [String]) -> Vec<&'a String> {
    let mut present = vec![false; classes.len()];
    for photo in photos.iter().filter(|photo| photo.split == split) {
        present[photo.label as usize] = true;
    }
    let classes = classes.iter().zip(present);
    classes
        .filter_map(|(class, present)| (!present).then_some(class))
        .collect()
}
