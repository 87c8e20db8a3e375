//! The list of further metrics. One line here gives a metric its field, its JSON key and its row in
//! the table and on the page.

use serde::{Deserialize, Serialize};
use vwci_metrics::{Classwise, Predictions, Reliability, Result, RiskCoverage};

/// What a metric is computed from: the rows, and work that several metrics share.
pub(super) struct Shared<'a> {
    pub rows: &'a Predictions,
    pub bins: usize,
    pub reliability: &'a Reliability,
    pub risk: &'a RiskCoverage,
    pub classwise: Option<&'a Classwise>,
}

macro_rules! metrics {
    ($($key:ident, $name:literal, $convention:literal, |$on:ident| $value:expr;)*) => {
        /// The metrics beyond the basic ones. One that the input can't give is `None`.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub struct Metrics {
            $(#[doc = concat!($name, ": ", $convention, ".")] pub $key: Option<f64>,)*
        }

        impl Metrics {
            pub(super) fn measure(shared: &Shared<'_>) -> Result<Self> {
                Ok(Self { $($key: { let $on = shared; $value.into() },)* })
            }

            /// Each metric's name, value and convention, for figures made with so many `bins`.
            pub fn lines(&self, bins: usize) -> Vec<(&'static str, Option<f64>, String)> {
                vec![$(($name, self.$key, $convention.replace("{bins}", &bins.to_string())),)*]
            }
        }
    };
}

metrics! {
    adaptive_ece, "Adaptive ECE", "top label, {bins} equal-mass bins", |on| on.rows.adaptive_ece(on.bins)?;
    classwise_ece, "Class-wise ECE", "mean over classes, each against the rest", |on| on.classwise.map(Classwise::ece);
    debiased_ece, "Debiased ECE", "root mean square gap, less sampling noise", |on| on.reliability.debiased_ece();
    smooth_ece, "Smooth ECE", "a kernel in place of bins", |on| on.rows.smooth_ece();
    aurc, "AURC", "area under the risk-coverage curve", |on| on.risk.aurc();
    augrc, "AUGRC", "area under risk x coverage", |on| on.risk.augrc();
}
