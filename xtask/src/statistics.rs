//! Summaries of a few numbers. Each is `None` where it is undefined.

use vwci_metrics::MeanSd;

/// The arithmetic mean.
pub fn mean(values: &[f64]) -> Option<f64> {
    Some(MeanSd::of(values.iter().copied())?.mean)
}

/// The geometric mean of positive values.
pub fn geometric_mean(values: &[f64]) -> Option<f64> {
    let logarithms: Vec<f64> = values.iter().map(|value| value.ln()).collect();
    mean(&logarithms).map(f64::exp)
}

/// The middle and the ends of repeated measurements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub lowest: f64,
    pub median: f64,
    pub highest: f64,
}

impl Spread {
    /// Summarises `values`.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<f64> = values.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        Some(Self {
            lowest: *sorted.first()?,
            median: sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]),
            highest: *sorted.last()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summaries_match_hand_arithmetic() {
        assert!((geometric_mean(&[0.5, 4.0, 32.0]).unwrap() - 4.0).abs() < 1e-12);
        let odd = Spread::of([9.0, 1.0, 2.0]).unwrap();
        assert_eq!([odd.lowest, odd.median, odd.highest], [1.0, 2.0, 9.0]);
        assert_eq!(Spread::of([9.0, 1.0, 2.0, 4.0]).unwrap().median, 3.0);
    }

    #[test]
    fn too_few_values_have_no_summary() {
        assert_eq!(mean(&[]), None);
        assert_eq!(geometric_mean(&[]), None);
        assert_eq!(Spread::of([]), None);
    }
}
