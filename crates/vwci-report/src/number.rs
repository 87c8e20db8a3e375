//! How figures are spelt, so that tables, plots and sentences agree.

pub use vwci_eval::number::{UNAVAILABLE, count, counted, decimal, percent, significant};

/// A count in at most four characters, to sit on a bar.
pub(crate) fn compact(value: usize) -> String {
    let size = value as f64;
    match value {
        0..1_000 => value.to_string(),
        1_000..9_950 => format!("{:.1}k", size / 1e3),
        9_950..999_500 => format!("{:.0}k", size / 1e3),
        999_500..9_950_000 => format!("{:.1}M", size / 1e6),
        _ => format!("{:.0}M", size / 1e6),
    }
}

#[test]
fn counts_are_shortened() {
    let values = [0, 999, 1_000, 9_950, 999_500, 12_345_678];
    let short = ["0", "999", "1.0k", "10k", "1.0M", "12M"];
    assert_eq!(values.map(compact), short);
}
