//! A figure over several runs.

/// The mean and the sample standard deviation of a few values.
///
/// ```
/// use vwci_metrics::MeanSd;
///
/// // The deviations from 3 are −2, 0 and 2, so the variance is 8 / 2.
/// let spell = |value| format!("{value:.1}");
/// assert_eq!(MeanSd::of([1.0, 3.0, 5.0]).unwrap().spell(spell), "3.0 ± 2.0");
/// assert_eq!(MeanSd::of([1.0]).unwrap().spell(spell), "1.0");
/// assert_eq!(MeanSd::of([Some(1.0), None]), None);
/// assert_eq!(MeanSd::of([0.0; 0]), None);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MeanSd {
    /// The arithmetic mean.
    pub mean: f64,
    /// The standard deviation that divides by n − 1. One value has none.
    pub sd: Option<f64>,
}

impl MeanSd {
    /// `None` if there are no values or one is missing, since skipping it would flatter the rest.
    pub fn of(values: impl IntoIterator<Item = impl Into<Option<f64>>>) -> Option<Self> {
        let values: Vec<f64> = values.into_iter().map(Into::into).collect::<Option<_>>()?;
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let sd = (count > 1.0).then(|| (squares / (count - 1.0)).sqrt());
        (count > 0.0).then_some(Self { mean, sd })
    }

    /// `mean ± sd`, or the mean alone, with each number written by `number`.
    pub fn spell(self, number: impl Fn(f64) -> String) -> String {
        match self.sd {
            Some(sd) => format!("{} ± {}", number(self.mean), number(sd)),
            None => number(self.mean),
        }
    }
}
