//! Plots as SVG. Each is a panel of one width, and panels can be set side by side.

mod axes;
mod canvas;
mod classes;
mod confidence;
mod lines;
mod panel;
mod reliability;
mod risk;

use vwci_eval::{Diagnosis, RuleFigures};

pub use lines::Lines;
pub use panel::Plot;
use reliability::positive_class_diagram;
pub use reliability::reliability_diagram;

/// A kind of plot that every report holds.
pub(crate) struct Kind {
    pub name: &'static str,
    pub heading: &'static str,
    /// `{row}` stands for what a row is called.
    pub caption: &'static str,
    pub draw: fn(&[Diagnosis], Option<&RuleFigures>) -> Vec<Plot>,
}

pub(crate) const KINDS: &[Kind] = &[
    Kind {
        name: "reliability",
        heading: "Reliability",
        caption: "The {row}s are grouped by confidence. Points below the diagonal are overconfident, and points \
                  above it underconfident. Intervals are Wilson’s.",
        draw: |models, _| models.iter().map(reliability_diagram).collect(),
    },
    Kind {
        name: "positive-class",
        heading: "The positive class",
        caption: "The {row}s are grouped by their probability of the positive class. Below the diagonal, that \
                  class is rarer than the model says.",
        draw: |models, _| models.iter().filter_map(positive_class_diagram).collect(),
    },
    Kind {
        name: "confidence",
        heading: "Confidence",
        caption: "How the {row}s spread over confidence. For a calibrated model the two lines meet.",
        draw: |models, _| confidence::on_one_scale(models),
    },
    Kind {
        name: "risk-coverage",
        heading: "Risk and coverage",
        caption: "The error rate when only the most confident {row}s are answered. The area under the curve \
                  (AURC) is small when mistakes come with low confidence.",
        draw: |models, rule| vec![risk::risk_coverage(models, rule)],
    },
    Kind {
        name: "worst-classes",
        heading: "Worst calibrated classes",
        caption: "The {row}s are grouped by predicted class. First come the classes whose mean confidence lies \
                  furthest outside the interval of their accuracy.",
        draw: |models, _| classes::on_one_scale(models),
    },
];
