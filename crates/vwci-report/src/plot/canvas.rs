//! SVG shapes. Styles are plain attributes, which Inkscape, librsvg and LaTeX's tools all read.

use crate::text::escape;

pub(super) const INK: &str = "#1f2430";
pub(super) const MUTED: &str = "#5c6470";
pub(super) const GRID: &str = "#e7e9ed";
pub(super) const GREY: &str = "#9aa3b0";
// The colours below stay distinct under colour blindness, and in lightness when printed grey.
pub(super) const BLUE: &str = "#3c78b4";
pub(super) const ORANGE: &str = "#e8833a";
pub(super) const NAVY: &str = "#173f73";
pub(super) const SERIES: [&str; 6] = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
];

const DASHES: [&str; 4] = ["none", "6 3", "2 2", "8 2 2 2"];

pub(super) type Point = (f64, f64);

#[derive(Clone, Copy)]
pub(super) struct Pen {
    colour: &'static str,
    width: f64,
    dashes: &'static str,
}

impl Pen {
    pub const fn new(colour: &'static str, width: f64) -> Self {
        let dashes = "none";
        Self {
            colour,
            width,
            dashes,
        }
    }

    pub const fn of_series(index: usize) -> Self {
        Self::new(SERIES[index % SERIES.len()], 1.7).dashed(DASHES[index % DASHES.len()])
    }

    pub const fn dashed(self, dashes: &'static str) -> Self {
        Self { dashes, ..self }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Font {
    size: f64,
    colour: &'static str,
    anchor: &'static str,
    weight: &'static str,
    upright: bool,
}

impl Font {
    pub const fn new(size: f64, colour: &'static str) -> Self {
        Self {
            size,
            colour,
            anchor: "start",
            weight: "normal",
            upright: false,
        }
    }

    pub const fn centred(self) -> Self {
        Self {
            anchor: "middle",
            ..self
        }
    }

    pub const fn right(self) -> Self {
        Self {
            anchor: "end",
            ..self
        }
    }

    pub const fn bold(self) -> Self {
        Self {
            weight: "bold",
            ..self
        }
    }

    /// Reads from bottom to top.
    pub const fn upright(self) -> Self {
        Self {
            upright: true,
            ..self
        }
    }
}

/// Shapes in the order they are painted, in pixels from the top left.
#[derive(Default)]
pub(super) struct Canvas {
    pub markup: String,
    /// Kept apart, so that panels side by side can share it.
    pub legend: String,
}

impl Canvas {
    /// A filled rectangle between two opposite corners.
    pub fn rectangle(&mut self, a: Point, b: Point, fill: &str, opacity: f64) {
        self.markup += &format!(
            r#"<rect x="{:.1}" y="{:.1}" width="{:.2}" height="{:.2}" fill="{fill}" fill-opacity="{opacity:.2}"/>"#,
            a.0.min(b.0),
            a.1.min(b.1),
            (a.0 - b.0).abs(),
            (a.1 - b.1).abs(),
        );
    }

    pub fn line(&mut self, points: &[Point], pen: Pen) {
        let points: Vec<_> = points
            .iter()
            .map(|(x, y)| format!("{x:.1},{y:.1}"))
            .collect();
        let Pen {
            colour,
            width,
            dashes,
        } = pen;
        self.markup += &format!(
            r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}" stroke-linejoin="round"/>"#,
            points.join(" "),
        );
    }

    pub fn dot(&mut self, (x, y): Point, radius: f64, fill: &str) {
        self.markup += &format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius}" fill="{fill}"/>"#);
    }

    /// Text whose baseline passes through the point.
    pub fn text(&mut self, (x, y): Point, text: &str, font: Font) {
        let Font {
            size,
            colour,
            anchor,
            weight,
            upright,
        } = font;
        let place = if upright {
            format!(r#"transform="translate({x:.1} {y:.1}) rotate(-90)""#)
        } else {
            format!(r#"x="{x:.1}" y="{y:.1}""#)
        };
        self.markup += &format!(
            r#"<text {place} font-size="{size}" font-weight="{weight}" fill="{colour}" text-anchor="{anchor}">{}</text>"#,
            escape(text),
        );
    }

    /// Draws a group of shapes that show `tip` under the pointer.
    pub fn with_tip(&mut self, tip: &str, opacity: f64, draw: impl FnOnce(&mut Self)) {
        self.markup += &format!(r#"<g opacity="{opacity}"><title>{}</title>"#, escape(tip));
        draw(self);
        self.markup += "</g>\n";
    }
}
