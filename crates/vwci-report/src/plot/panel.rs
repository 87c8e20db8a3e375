//! A drawing with its title and legend, alone or in a grid.

use super::axes::{LEFT, LEGEND_ROW, LEGEND_TOP, RIGHT, WIDTH};
use super::canvas::{Canvas, Font, INK};
use crate::text::{escape, shorten};

/// Where a panel's title ends and its own drawing may start.
pub(super) const BELOW_TITLE: f64 = 30.0;

/// Where its drawing ends and its legend starts.
const ABOVE_LEGEND: f64 = LEGEND_TOP - LEGEND_ROW / 2.0;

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
    pub(super) fn panel(canvas: Canvas, title: &str, description: String, height: f64) -> Self {
        let shapes = canvas.markup;
        let legend = canvas.legend;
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
        let mut width = 0.0_f64;
        let mut height = 0.0;
        let mut shapes = String::new();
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
    let legend = first.legend.clone();
    let height = first.height - ABOVE_LEGEND;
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
