//! How figures are spelt, so that tables, plots and sentences agree.

/// What stands in for a figure that the input can't give.
pub const UNAVAILABLE: &str = "n/a";

/// A share as a percentage: `0.926` is `92.60%`.
pub fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// An error or a score to four places. `None` and NaN are unavailable.
///
/// ```
/// use vwci_eval::number::decimal;
/// assert_eq!(decimal(0.038959), "0.0390");
/// assert_eq!(decimal(f64::INFINITY), "inf");
/// assert_eq!(decimal(None), "n/a");
/// ```
pub fn decimal(value: impl Into<Option<f64>>) -> String {
    match value.into() {
        None => UNAVAILABLE.into(),
        Some(value) if value.is_nan() => UNAVAILABLE.into(),
        Some(value) if value.abs() >= 1e5 => format!("{value:.2e}"),
        // Without this, a tiny negative figure would print as -0.0000.
        Some(value) if value.abs() < 5e-5 => "0.0000".into(),
        Some(value) => format!("{value:.4}"),
    }
}

/// A scale factor, such as a temperature, to about three significant figures.
///
/// ```
/// use vwci_eval::number::significant;
/// assert_eq!([2.1564, 0.01234].map(significant), ["2.16", "1.23e-2"]);
/// ```
pub fn significant(value: f64) -> String {
    match value.abs() {
        0.1..1.0 => format!("{value:.3}"),
        1.0..1e4 => format!("{value:.2}"),
        _ => format!("{value:.2e}"),
    }
}

/// A count with its thousands grouped.
///
/// ```
/// use vwci_eval::number::count;
/// assert_eq!([0, 999, 1_000, 12_345_678].map(count), ["0", "999", "1,000", "12,345,678"]);
/// ```
pub fn count(value: usize) -> String {
    let digits = value.to_string();
    let mut grouped = String::new();
    for (place, digit) in digits.chars().enumerate() {
        if place > 0 && (digits.len() - place).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// A count with a noun whose plural ends in "s": `1 row`, `10,000 rows`.
pub fn counted(value: usize, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(value),
        if value == 1 { "" } else { "s" }
    )
}

/// A confidence threshold, with the decimals that it needs up to ten. The saved rule has them all.
///
/// ```
/// use vwci_eval::number::spell_threshold;
/// assert_eq!([0.85, 0.999_999_999_999_3].map(spell_threshold), ["85%", "100% less 7.0e-11%"]);
/// ```
pub fn spell_threshold(confidence: f64) -> String {
    match 1.0 - confidence {
        gap if gap > 0.0 && gap < 1e-9 => format!("100% less {:.1e}%", 100.0 * gap),
        _ => spell_share(confidence),
    }
}

/// A share as the user would write it: `95%`, `99.9%`.
pub fn spell_share(share: f64) -> String {
    format!("{}%", (share * 1e10).round() / 1e8)
}
