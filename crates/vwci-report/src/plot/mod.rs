//! Plots as SVG. Each is a panel of one width, and panels can be set side by side.

mod axes;
mod canvas;
mod classes;
mod confidence;
mod lines;
mod reliability;
mod risk;

use crate::Model;
use crate::text::{escape, shorten};
use axes::{LEFT, LEGEND_ROW, LEGEND_TOP, RIGHT, WIDTH};
use canvas::{Canvas, Font, INK};

pub use classes::worst_classes;
pub use confidence::confidence_histogram;
pub use lines::Lines;
pub use reliability::reliability_diagram;
pub use risk::risk_coverage;

/// Where a panel's title ends and its own drawing may start.
const BELOW_TITLE: f64 = 30.0;

/// Where its drawing ends and its legend starts.
const ABOVE_LEGEND: f64 = LEGEND_TOP - LEGEND_ROW / 2.0;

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

/// A finished drawing.
#[derive(Clone, Debug)]
pub struct Plot {
    description: String,
    /// Markup, as are `shapes` and `legend`.
    title: String,
    width: f64,
    height: f64,
    shapes: String,
    legend: String,
}

impl Plot {
    fn panel(canvas: Canvas, title: &str, description: String, height: f64) -> Self {
        let (shapes, legend) = (canvas.markup, canvas.legend);
        Self {
            description,
            title: String::new(),
            width: WIDTH,
            height,
            shapes,
            legend,
        }
        .retitled(title)
    }

    pub(crate) fn retitled(self, title: &str) -> Self {
        let mut canvas = Canvas::default();
        let font = Font::new(14.0, INK).bold().centred();
        canvas.text(((LEFT + RIGHT) / 2.0, 20.0), &shorten(title, 38.0), font);
        Self {
            title: canvas.markup,
            ..self
        }
    }

    fn markup(&self) -> String {
        [&*self.title, &self.shapes, &self.legend].concat()
    }

    /// Sets plots side by side, starting a new row after every `columns` of them. A legend that
    /// they all have is drawn once, at the foot.
    pub fn grid(plots: impl IntoIterator<Item = Plot>, columns: usize) -> Self {
        let mut plots: Vec<Plot> = plots.into_iter().collect();
        let shared = take_shared_legend(&mut plots);
        let (mut width, mut height, mut shapes) = (0.0_f64, 0.0, String::new());
        for row in plots.chunks(columns.max(1)) {
            let mut left = 0.0;
            for plot in row {
                shapes += &moved(&plot.markup(), left, height);
                left += plot.width;
            }
            width = width.max(left);
            height += row.iter().map(|plot| plot.height).fold(0.0, f64::max);
        }
        if let Some((legend, legend_height)) = shared {
            shapes += &moved(&legend, (width - WIDTH) / 2.0, height - ABOVE_LEGEND);
            height += legend_height;
        }
        let descriptions: Vec<&str> = plots.iter().map(|plot| plot.description.as_str()).collect();
        Self {
            description: descriptions.join("; "),
            title: String::new(),
            width,
            height,
            shapes,
            legend: String::new(),
        }
    }

    /// A standalone SVG document on a white background, with no script and nothing to fetch.
    pub fn to_svg(&self) -> String {
        let Self {
            description,
            width,
            height,
            ..
        } = self;
        let shapes = self.markup();
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" role=\"img\" aria-label=\"{}\" \
             font-family=\"Helvetica, Arial, 'Liberation Sans', sans-serif\">\n\
             <rect width=\"{width}\" height=\"{height}\" fill=\"#ffffff\"/>\n{shapes}\n</svg>\n",
            escape(description),
        )
    }
}

/// If every plot has the same legend, cuts it off them and returns it with its height.
fn take_shared_legend(plots: &mut [Plot]) -> Option<(String, f64)> {
    let first = plots.first()?;
    let (legend, height) = (first.legend.clone(), first.height - ABOVE_LEGEND);
    if legend.is_empty() || plots.iter().any(|plot| plot.legend != legend) {
        return None;
    }
    for plot in plots {
        plot.legend.clear();
        plot.height = ABOVE_LEGEND;
    }
    Some((legend, height))
}

fn moved(shapes: &str, right: f64, down: f64) -> String {
    format!("<g transform=\"translate({right} {down})\">{shapes}</g>\n")
}
