//! Plots as SVG. Each is a panel of one width, and panels can be set side by side.

mod axes;
mod canvas;
mod classes;
mod confidence;
mod lines;
mod panel;
mod reliability;
mod risk;

use crate::Model;

pub use classes::worst_classes;
pub use confidence::confidence_histogram;
pub use lines::Lines;
pub use panel::Plot;
pub use reliability::reliability_diagram;
pub use risk::risk_coverage;

/// A kind of plot that every report holds.
pub(crate) struct Kind {
    pub name: &'static str,
    pub heading: &'static str,
    pub caption: &'static str,
    pub draw: fn(&[Model]) -> Vec<Plot>,
}

pub(crate) const KINDS: &[Kind] = &[
    Kind {
        name: "reliability",
        heading: "Reliability",
        caption: "Rows are grouped by confidence. Points below the diagonal are overconfident, and points \
                  above it underconfident. Intervals are Wilson’s.",
        draw: |models| models.iter().map(reliability_diagram).collect(),
    },
    Kind {
        name: "confidence",
        heading: "Confidence",
        caption: "How the rows spread over confidence. For a calibrated model the two lines meet.",
        draw: confidence::on_one_scale,
    },
    Kind {
        name: "risk-coverage",
        heading: "Risk and coverage",
        caption: "The error rate when only the most confident rows are answered. The area under the curve \
                  (AURC) is small when mistakes come with low confidence.",
        draw: |models| vec![risk_coverage(models)],
    },
    Kind {
        name: "worst-classes",
        heading: "Worst classes",
        caption: "Rows are grouped by predicted class. First come the classes whose mean confidence lies \
                  furthest outside the interval of their accuracy.",
        draw: classes::on_one_scale,
    },
];
