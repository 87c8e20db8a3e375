//! Sorting rows into small groups of like ones, whose means can be shipped where the rows can't.

use std::collections::HashMap;

/// The fewest different rows that one summary stands for.
pub const LEAST_ROWS: usize = 10;

/// Rows that differ by less than this share of the largest value are copies.
const ROUNDING: f32 = 1e-4;
/// A cut leaves at least one part in so many on each side, which bounds the depth.
const MOST_PARTS: usize = 16;
/// The steps of power iteration that find a first direction, and of 2-means that improve it.
const STEPS: [usize; 2] = [2, 3];
/// The most rows that those steps see.
const SAMPLE: usize = 256;

/// Groups the rows of `values` by halving them again and again. Each group has at least `least`
/// different rows, unless there aren't so many in all, and copies stay together.
pub fn group_rows(values: &[f32], width: usize, least: usize) -> Vec<Vec<usize>> {
    let rows: Vec<&[f32]> = values.chunks(width).collect();
    let copies = copies(&rows);
    let points: Vec<&[f32]> = copies.iter().map(|same| rows[same[0]]).collect();
    let least = least.max(1);
    let mut groups = Vec::new();
    let mut waiting = vec![(0..points.len()).collect::<Vec<_>>()];
    while let Some(mut group) = waiting.pop() {
        if group.len() < 2 * least {
            groups.push(
                group
                    .iter()
                    .flat_map(|&point| &copies[point])
                    .copied()
                    .collect(),
            );
            continue;
        }
        let cut = sort_for_cut(&points, &mut group, least);
        waiting.push(group.split_off(cut));
        waiting.push(group);
    }
    groups
}

/// The mean of each group's rows, one after another.
pub fn group_means<'a>(
    groups: &[Vec<usize>],
    width: usize,
    row: impl Fn(usize) -> &'a [f32],
) -> Vec<f32> {
    let means = groups
        .iter()
        .map(|group| mean(group.iter().map(|&at| row(at)), width));
    means.collect::<Vec<_>>().concat()
}

/// The places of each different row.
fn copies(rows: &[&[f32]]) -> Vec<Vec<usize>> {
    // Sizes are in the order of their bits, whose largest is found in vectors.
    let largest = |row: &&[f32]| row.iter().map(|value| value.abs().to_bits()).max();
    let largest = f32::from_bits(rows.iter().filter_map(largest).max().unwrap_or(0));
    let step = ROUNDING * largest.max(f32::MIN_POSITIVE);
    let mut places = HashMap::new();
    let mut copies: Vec<Vec<usize>> = Vec::new();
    for (at, row) in rows.iter().enumerate() {
        let key: Vec<i16> = row.iter().map(|value| (value / step) as i16).collect();
        let place = *places.entry(key).or_insert(copies.len());
        if place == copies.len() {
            copies.push(Vec::new());
        }
        copies[place].push(at);
    }
    copies
}

/// Sorts `group` along the line between its two halves, and gives the size of the first.
fn sort_for_cut(points: &[&[f32]], group: &mut [usize], least: usize) -> usize {
    let width = points[0].len();
    let mean_of = |part: &[usize]| mean(part.iter().map(|&at| points[at]), width);
    let step = group.len().div_ceil(SAMPLE);
    let mut sample: Vec<usize> = group.iter().copied().step_by(step).collect();
    let centre = mean_of(&sample);

    let remoteness = |at: usize| dot(points[at], points[at]) - 2.0 * dot(points[at], &centre);
    let remote = sample.iter().map(|&at| (remoteness(at), at));
    let furthest = remote
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(0, |found| found.1);
    let mut direction = unit_gap(points[furthest], &centre);
    for _ in 0..STEPS[0] {
        let offset = dot(&centre, &direction);
        let mut sum = vec![0.0; width];
        for &at in &sample {
            let place = dot(points[at], &direction) - offset;
            for ((sum, value), centre) in sum.iter_mut().zip(points[at]).zip(&centre) {
                *sum += place * (value - centre);
            }
        }
        direction = unit_gap(&sum, &vec![0.0; width]);
    }
    for _ in 0..STEPS[1] {
        let cut = sort_along(points, &mut sample, &direction, (least / step).max(1));
        direction = unit_gap(&mean_of(&sample[cut..]), &mean_of(&sample[..cut]));
    }
    sort_along(points, group, &direction, least)
}

/// Gives the best cut that leaves `least` on each side.
fn sort_along(points: &[&[f32]], group: &mut [usize], direction: &[f32], least: usize) -> usize {
    let place = |&at: &usize| (dot(points[at], direction), at);
    let mut places: Vec<(f32, usize)> = group.iter().map(place).collect();
    places.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    for (member, place) in group.iter_mut().zip(&places) {
        *member = place.1;
    }
    best_cut(&places, least.max(group.len() / MOST_PARTS))
}

/// The cut of sorted `places` that explains most of their variance.
fn best_cut(places: &[(f32, usize)], least: usize) -> usize {
    let count = places.len();
    let centre = places.iter().map(|place| f64::from(place.0)).sum::<f64>() / count as f64;
    let mut sum = 0.0;
    let mut best = (f64::NEG_INFINITY, least);
    for (before, place) in (1..=count - least).zip(places) {
        sum += f64::from(place.0) - centre;
        let explained = sum * sum / (before as f64 * (count - before) as f64);
        if before >= least && explained > best.0 {
            best = (explained, before);
        }
    }
    best.1
}

fn mean<'a>(rows: impl ExactSizeIterator<Item = &'a [f32]>, width: usize) -> Vec<f32> {
    let count = rows.len().max(1) as f64;
    let mut sums = vec![0.0; width];
    for row in rows {
        for (sum, &value) in sums.iter_mut().zip(row) {
            *sum += f64::from(value);
        }
    }
    sums.into_iter().map(|sum| (sum / count) as f32).collect()
}

/// The direction from `from` to `to`.
fn unit_gap(to: &[f32], from: &[f32]) -> Vec<f32> {
    let gap: Vec<f32> = to.iter().zip(from).map(|(to, from)| to - from).collect();
    let length = dot(&gap, &gap).sqrt().max(f32::MIN_POSITIVE);
    gap.into_iter().map(|value| value / length).collect()
}

/// With a sum for each lane, so that it is vectorised.
fn dot(left: &[f32], right: &[f32]) -> f32 {
    let (left, left_rest) = left.as_chunks::<8>();
    let (right, right_rest) = right.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..8 {
            sums[lane] += left[lane] * right[lane];
        }
    }
    let rest = left_rest.iter().zip(right_rest).map(|(a, b)| a * b);
    sums.into_iter().chain(rest).sum()
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn clumps_become_groups() {
        // Three clumps of 10, 12 and 19 rows on a line.
        let clump = |start: f32, rows: u8| (0..rows).map(move |row| start + f32::from(row));
        let values: Vec<f32> = clump(0.0, 10)
            .chain(clump(100.0, 12))
            .chain(clump(500.0, 19))
            .collect();
        let groups = group_rows(&values, 1, LEAST_ROWS);
        let mut means = group_means(&groups, 1, |row| &values[row..=row]);
        means.sort_by(f32::total_cmp);
        assert_eq!(means, [4.5, 105.5, 509.0]);
    }

    #[test]
    fn every_row_is_in_one_group_of_ten_different_rows() {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        for (different, copies, width) in [
            (3, 20, 2),
            (19, 1, 1),
            (20, 1, 9),
            (45, 12, 3),
            (700, 2, 17),
        ] {
            let once: Vec<f32> = (0..different * width)
                .map(|_| random.random::<f32>().powi(3))
                .collect();
            let groups = group_rows(&once.repeat(copies), width, LEAST_ROWS);
            let mut all = groups.concat();
            all.sort_unstable();
            assert!(all.into_iter().eq(0..different * copies));
            for group in groups {
                let originals = group.iter().filter(|&&row| row < different).count();
                assert_eq!(group.len(), originals * copies);
                assert!(originals >= LEAST_ROWS.min(different), "{originals}");
            }
        }
    }
}
