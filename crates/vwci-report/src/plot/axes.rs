//! Maps data to pixels, and draws ticks, grid lines and legends.

use super::canvas::{Canvas, Font, GRID, INK, MUTED, Pen, Point};

/// Every panel has this width and these margins, so that panels line up in a row or a column.
pub(super) const WIDTH: f64 = 360.0;
pub(super) const LEFT: f64 = 54.0;
pub(super) const RIGHT: f64 = 342.0;
/// Where the x axis lies; its label and the legend go below.
pub(super) const BOTTOM: f64 = 380.0;
pub(super) const LEGEND_TOP: f64 = BOTTOM + 52.0;
pub(super) const LEGEND_ROW: f64 = 15.0;
/// The height of a panel whose legend has two rows.
pub(super) const HEIGHT: f64 = LEGEND_TOP + 2.0 * LEGEND_ROW;
pub(super) const TICK: Font = Font::new(11.0, MUTED);
pub(super) const LABEL: Font = Font::new(12.0, INK);
pub(super) const SPINE: Pen = Pen::new(MUTED, 0.8);

/// A plotting area whose x runs from `start` to 1, and whose y runs from 0 to `ceiling`.
#[derive(Clone, Copy)]
pub(super) struct Axes {
    pub left: f64,
    pub top: f64,
    pub bottom: f64,
    pub start: f64,
    pub ceiling: f64,
}

impl Axes {
    pub fn new(top: f64, bottom: f64, ceiling: f64) -> Self {
        Self {
            left: LEFT,
            top,
            bottom,
            start: 0.0,
            ceiling,
        }
    }

    pub fn x(&self, value: f64) -> f64 {
        self.left + (value - self.start) / (1.0 - self.start) * (RIGHT - self.left)
    }

    pub fn middle(&self) -> f64 {
        (self.left + RIGHT) / 2.0
    }

    pub fn x_ticks(&self) -> impl Iterator<Item = f64> {
        (0..=5).map(|tick| self.start + (1.0 - self.start) * f64::from(tick) / 5.0)
    }

    pub fn y(&self, value: f64) -> f64 {
        self.bottom - value / self.ceiling * (self.bottom - self.top)
    }

    pub fn at(&self, x: f64, y: f64) -> Point {
        (self.x(x), self.y(y))
    }

    /// The left and right pixels of a bar over `lower..upper`, a hairline short of its neighbours.
    pub fn bar(&self, lower: f64, upper: f64) -> (f64, f64) {
        let inset = ((self.x(upper) - self.x(lower)) * 0.1).min(0.6);
        (self.x(lower) + inset, self.x(upper) - inset)
    }

    pub fn baseline(&self, canvas: &mut Canvas) {
        canvas.line(&[self.at(self.start, 0.0), self.at(1.0, 0.0)], SPINE);
    }

    pub fn x_axis(&self, canvas: &mut Canvas, label: &str) {
        self.baseline(canvas);
        let places = if self.start > 0.5 { 2 } else { 1 };
        for value in self.x_ticks() {
            let x = self.x(value);
            canvas.line(&[(x, self.bottom), (x, self.bottom + 4.0)], SPINE);
            canvas.text(
                (x, self.bottom + 16.0),
                &format!("{value:.places$}"),
                TICK.centred(),
            );
        }
        canvas.text((self.middle(), self.bottom + 33.0), label, LABEL.centred());
    }

    /// A labelled grid line at every `step`.
    pub fn y_grid(&self, canvas: &mut Canvas, step: f64, spell: impl Fn(f64) -> String) {
        for tick in 0..=(self.ceiling / step).round() as u32 {
            let value = f64::from(tick) * step;
            canvas.line(
                &[self.at(0.0, value), self.at(1.0, value)],
                Pen::new(GRID, 0.8),
            );
            canvas.text(
                (self.left - 6.0, self.y(value) + 3.8),
                &spell(value),
                TICK.right(),
            );
        }
    }

    pub fn y_label(&self, canvas: &mut Canvas, label: &str) {
        let middle = (self.top + self.bottom) / 2.0;
        canvas.text((14.0, middle), label, LABEL.centred().upright());
    }
}

/// A round step, and a multiple of it that reaches `largest` (a share) in at most six steps.
pub(super) fn round_scale(largest: f64) -> (f64, f64) {
    let step = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1]
        .into_iter()
        .find(|step| largest <= 6.0 * step)
        .unwrap_or(0.2);
    (step, (largest / step - 1e-9).ceil().max(1.0) * step)
}

/// A tick's share as a percentage, with a decimal only where it has one.
pub(super) fn percent_tick(share: f64) -> String {
    format!("{}%", (share * 1e3).round() / 10.0)
}

/// What a legend shows beside a label.
pub(super) enum Key {
    Patch(&'static str, f64),
    Line(Pen),
    Dot(&'static str),
    Whisker,
}

/// A column of keys under the plot, starting at `x`.
pub(super) fn legend(panel: &mut Canvas, x: f64, entries: &[(Key, &str)]) {
    let canvas = &mut Canvas::default();
    for (row, (key, label)) in entries.iter().enumerate() {
        let y = LEGEND_TOP + row as f64 * LEGEND_ROW;
        match *key {
            Key::Patch(fill, opacity) => {
                canvas.rectangle((x + 2.0, y - 4.5), (x + 14.0, y + 4.5), fill, opacity);
            }
            Key::Line(pen) => canvas.line(&[(x - 1.0, y), (x + 17.0, y)], pen),
            Key::Dot(fill) => canvas.dot((x + 8.0, y), 3.8, fill),
            Key::Whisker => whisker(canvas, (x + 8.0, y), y - 5.0, y + 5.0),
        }
        canvas.text((x + 21.0, y + 3.6), label, Font::new(10.5, INK));
    }
    panel.legend += &canvas.markup;
}

/// An estimate with a vertical interval.
pub(super) fn whisker(canvas: &mut Canvas, (x, y): Point, from: f64, to: f64) {
    canvas.line(&[(x, from), (x, to)], Pen::new(INK, 0.9));
    canvas.dot((x, y), 1.9, INK);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scales_end_on_a_round_tick() {
        for (largest, end) in [(0.0, "0.1%"), (0.074, "8%"), (0.3, "30%"), (1.0, "100%")] {
            assert_eq!(percent_tick(round_scale(largest).1), end);
        }
    }
}

/// A count in at most four characters, to sit on a bar.
pub(super) fn compact(value: usize) -> String {
    let size = value as f64;
    match value {
        0..1_000 => value.to_string(),
        1_000..9_950 => format!("{:.1}k", size / 1e3),
        9_950..999_500 => format!("{:.0}k", size / 1e3),
        999_500..9_950_000 => format!("{:.1}M", size / 1e6),
        _ => format!("{:.0}M", size / 1e6),
    }
}

#[test]
fn counts_are_shortened() {
    let values = [0, 999, 1_000, 9_950, 999_500, 12_345_678];
    let short = ["0", "999", "1.0k", "10k", "1.0M", "12M"];
    assert_eq!(values.map(compact), short);
}
