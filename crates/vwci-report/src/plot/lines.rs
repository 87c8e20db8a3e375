//! Any figures against any setting, as lines through their points.

use super::axes::{Axes, BOTTOM, HEIGHT, Key, LABEL, LEFT, LEGEND_ROW, SPINE, TICK, legend};
use super::canvas::{Canvas, GRID, Pen, SERIES};
use super::panel::{BELOW_TITLE, Plot};
use super::reliability::DIAGONAL;
use crate::text::shorten;

/// A line plot. Points that are not finite are left out.
///
/// ```
/// use vwci_report::plot::Lines;
///
/// let lines = Lines::new("VGG-16", "Passes", "ECE").line("VWCI", [(2.0, 0.08), (5.0, 0.05)]);
/// assert!(lines.plot().to_svg().contains("VWCI"));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Lines {
    title: String,
    labels: [String; 2],
    lines: Vec<(String, Vec<(f64, f64)>)>,
    has_diagonal: bool,
}

/// An axis whose ends are round numbers.
struct Scale {
    first: f64,
    steps: u32,
    step: f64,
}

impl Scale {
    fn around(values: impl Iterator<Item = f64> + Clone) -> Self {
        let low = values.clone().reduce(f64::min).unwrap_or(0.0);
        let high = values.reduce(f64::max).unwrap_or(1.0);
        let span = (high - low).max(1e-3 * high.abs()).max(1e-6);
        let power = 10f64.powf((span / 5.0).log10().floor());
        let mut steps = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power);
        let step = steps
            .find(|step| span <= 6.0 * step)
            .unwrap_or(10.0 * power);
        let first = (low / step + 1e-9).floor() * step;
        let steps = ((high - first) / step - 1e-9).ceil().clamp(1.0, 10.0) as u32;
        Self { first, steps, step }
    }

    fn share(&self, value: f64) -> f64 {
        (value - self.first) / (self.step * f64::from(self.steps))
    }

    /// Each tick's share of the axis, and its text.
    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let places = (-self.step.log10() - 1e-9).ceil().max(0.0) as usize;
        let values = (0..=self.steps).map(|tick| self.first + f64::from(tick) * self.step);
        values.map(move |value| (self.share(value), format!("{value:.places$}")))
    }
}

impl Lines {
    /// A plot with no lines yet.
    pub fn new(
        title: impl Into<String>,
        x_label: impl Into<String>,
        y_label: impl Into<String>,
    ) -> Self {
        Self {
            title: title.into(),
            labels: [x_label.into(), y_label.into()],
            lines: Vec::new(),
            has_diagonal: false,
        }
    }

    /// Makes both axes run from 0 to 1, and draws the diagonal of perfect calibration.
    pub fn with_diagonal(self) -> Self {
        Self {
            has_diagonal: true,
            ..self
        }
    }

    /// Adds a line through these (x, y), in their order.
    pub fn line(
        mut self,
        name: impl Into<String>,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        let points = points
            .into_iter()
            .filter(|(x, y)| x.is_finite() && y.is_finite());
        self.lines
            .push((shorten(&name.into(), 40.0).to_string(), points.collect()));
        self
    }

    /// Draws it.
    pub fn plot(&self) -> Plot {
        let corners = [(0.0, 0.0), (1.0, 1.0)]
            .iter()
            .filter(|_| self.has_diagonal);
        let points = self.lines.iter().flat_map(|(_, points)| points);
        let points = points.chain(corners);
        let across = Scale::around(points.clone().map(|point| point.0));
        let up = Scale::around(points.map(|point| point.1));
        let mut canvas = Canvas::default();
        let axes = Axes::new(BELOW_TITLE + 6.0, BOTTOM, 1.0);
        for (share, text) in up.ticks() {
            canvas.line(
                &[axes.at(0.0, share), axes.at(1.0, share)],
                Pen::new(GRID, 0.8),
            );
            canvas.text((LEFT - 6.0, axes.y(share) + 3.8), &text, TICK.right());
        }
        axes.baseline(&mut canvas);
        for (share, text) in across.ticks() {
            let x = axes.x(share);
            canvas.line(&[(x, BOTTOM), (x, BOTTOM + 4.0)], SPINE);
            canvas.text((x, BOTTOM + 16.0), &text, TICK.centred());
        }
        let [x_label, y_label] = &self.labels;
        canvas.text((axes.middle(), BOTTOM + 33.0), x_label, LABEL.centred());
        axes.y_label(&mut canvas, y_label);

        let mut entries = Vec::new();
        if self.has_diagonal {
            canvas.line(&[axes.at(0.0, 0.0), axes.at(1.0, 1.0)], DIAGONAL);
            entries.push((Key::Line(DIAGONAL), "Perfect"));
        }
        for (index, (name, points)) in self.lines.iter().enumerate() {
            let pixels: Vec<_> = points
                .iter()
                .map(|&(x, y)| axes.at(across.share(x), up.share(y)))
                .collect();
            canvas.line(&pixels, Pen::of_series(index));
            for &pixel in &pixels {
                canvas.dot(pixel, 2.6, SERIES[index % SERIES.len()]);
            }
            entries.push((Key::Line(Pen::of_series(index)), name.as_str()));
        }
        legend(&mut canvas, LEFT + 20.0, &entries);
        let height = HEIGHT + LEGEND_ROW * entries.len().saturating_sub(2) as f64;
        let description = format!("{}: {y_label} against {x_label}", self.title);
        Plot::panel(canvas, &self.title, description, height)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        let ticks = |values: &[f64]| {
            Scale::around(values.iter().copied())
                .ticks()
                .map(|tick| tick.1)
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(ticks(&[2.0, 30.0]), "0 5 10 15 20 25 30");
        assert_eq!(ticks(&[0.113, 0.042]), "0.04 0.06 0.08 0.10 0.12");
        assert_eq!(ticks(&[5.0]), "5.000 5.001");
        assert_eq!(ticks(&[]), "0.0 0.2 0.4 0.6 0.8 1.0");
    }
}
